#pragma once

#include "compare/peers.hpp"
#include "compare/upgrade_verdict.hpp"
#include "support/document.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

// The verdict first. With `every_row`, the table of all the differences follows.
document compare_document(const comparison& compared, const upgrade_verdict& verdict, bool every_row);
json compare_json(const comparison& compared, const upgrade_verdict& verdict);
std::string compare_csv(const comparison& compared);
void print_compare_junit(const comparison& compared);

// "NVIDIA H200: 580.178.04 → 590.48.01 (user-mode only)".
std::string series_label(const series& sides);
// "+2 MiB", "×2.4", "unsteady"; empty for a plain change of outcome.
std::string change_text(const difference& found);
// The same for a reader who sees no table: "overlap → host_waited", or "+8.1 %" for a large count.
std::string harm_text(const difference& found);

// `check`, `compare` and the report all show the runs that disagree with their peers, in these forms.

void add_dissents(document& content, const std::vector<dissent>& dissents);
void add_dissents(const junit_sink& suites, const std::vector<dissent>& dissents);
json dissents_json(const std::vector<dissent>& dissents);

// Errors if they fail the command, and otherwise skipped.
void add_gaps(const junit_sink& suites, const std::vector<std::string>& lines, bool strict);

}  // namespace cumemlab

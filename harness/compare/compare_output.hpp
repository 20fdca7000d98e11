#pragma once

#include "compare/compare.hpp"
#include "compare/peers.hpp"
#include "support/document.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

document compare_document(const comparison& compared);
json compare_json(const comparison& compared);
std::string compare_csv(const comparison& compared);
std::string compare_junit(const comparison& compared);

// "NVIDIA H200: 580.178.04 → 590.48.01 (user-mode only)".
std::string series_label(const series& sides);
// "+2 MiB", "×2.4", "unsteady"; empty for a plain change of outcome.
std::string change_text(const difference& found);

// `check`, `compare` and the report all show the runs that disagree with their peers, in these forms.

void add_dissents(document& content, const std::vector<dissent>& dissents);
void add_dissents(std::vector<junit_suite>& suites, const std::vector<dissent>& dissents);
json dissents_json(const std::vector<dissent>& dissents);

}  // namespace cumemlab

#pragma once

#include "bug/reproducer.hpp"
#include "corpus/result.hpp"
#include "support/document.hpp"

namespace cumemlab {

constexpr const char* nvidia_bug_form = "https://developer.nvidia.com/nvidia_bug/add";

std::string bug_title(const bug_subject& subject);
document bug_document(const bug_subject& subject, const std::vector<judgement>& judgements,
                      const reproducer& made, const verification& checked, bool has_plot);

struct workload_verdict;
// For a change of a workload that no experiment shows.
document two_ledgers(const workload_verdict& verdict);

// The parts that a report from `replay --shrink` has too.
void add_claim(document& content, const claim& cited);
void add_steps_to_run(document& content, const reproducer& made);
void add_verification(document& content, const verification& checked);
void add_filing(document& content, const std::optional<environment>& shown_on,
                const std::string& what_to_send);

// DIR.tar.gz, beside the folder.
fs::path archive_path(const fs::path& folder);

// Everything that a report in this folder would replace.
std::vector<fs::path> paths_written(const fs::path& folder, const std::string& experiment);

// Copies the results to evidence/ in the folder.
void add_evidence(const fs::path& folder, std::vector<result> results);

// Copies a finished report from where it was put together, and archives just those files, with no owner.
// An earlier report is replaced whole or not at all.
void publish(const fs::path& draft, const fs::path& folder, const std::string& experiment);

}  // namespace cumemlab

#include "run/case_run.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "corpus/result_file.hpp"
#include "support/privacy.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// What a process printed: its readings, and its other remarks by key.
struct transcript {
  std::vector<reading> readings;
  settings notes;
  std::string unreadable;
};

transcript read_transcript(const std::string& output, const experiment& described) {
  transcript read;
  std::set<std::string> seen;
  std::size_t number = 0;
  try {
    for (const std::string& line : split(output, '\n')) {
      ++number;
      if (trimmed(line).empty()) continue;
      const json_node node = json_node::parse(line, fmt::format("line {}", number));
      if (!node.has("reading")) {
        node.allow_keys({"libcuda", "meter", "inconclusive", "skipped", "error", "completed"});
        for (const auto& [key, text] : node.members()) read.notes.emplace(key, text.text());
        continue;
      }
      reading taken = read_reading(node, "reading");
      const reading_description* declared = find_named(described.readings, base_name(taken.name));
      if (declared == nullptr || declared->unit != taken.unit)
        node.fail(taken.name + " is not a declared reading");
      if (!seen.insert(taken.name).second) node.fail(taken.name + " was recorded twice");
      read.readings.push_back(std::move(taken));
    }
  } catch (const input_error& error) {
    read.unreadable = error.what();
  }
  return read;
}

std::pair<run_status, std::string> conclude(const process_outcome& outcome, transcript& read,
                                            const target& target) {
  using enum run_status;
  settings& notes = read.notes;
  if (outcome.end != process_end::exited) return {error, "the process " + describe_end(outcome)};
  if (!read.unreadable.empty()) return {error, "unreadable output, " + read.unreadable};
  if (notes.contains("error")) return {error, notes["error"]};
  const bool finished = notes.contains("completed") || notes.contains("skipped");
  const bool code_fits =
      outcome.code == 0 || (outcome.code == exit_not_measured && notes.contains("inconclusive"));
  if (!finished || !code_fits)
    return {error, "the process did not finish its case; it " + describe_end(outcome)};
  if (notes["libcuda"] != target.libcuda) {
    return {error, fmt::format("the process loaded \"{}\" in place of {}", notes["libcuda"],
                               target.libcuda.string())};
  }
  if (notes.contains("skipped")) return {skipped, notes["skipped"]};
  if (notes.contains("inconclusive")) return {inconclusive, notes["inconclusive"]};
  if (read.readings.empty()) return {error, "the case recorded nothing"};
  return {completed, ""};
}

}  // namespace

repetition run_case(const std::filesystem::path& program, const experiment& described,
                    const experiment_case& chosen, const target& target) {
  process_request request{{program, "--case", chosen.name, "--json"}, target.variables, target.time_limit};
  for (const auto& [name, text] : chosen.overrides)
    request.arguments.push_back(fmt::format("--{}={}", name, text));
  for (const auto& [name, text] : chosen.variables) request.variables[name] = text;

  const process_outcome outcome = run_process(request);
  transcript read =
      outcome.end == process_end::flooded ? transcript{} : read_transcript(outcome.output, described);
  const auto [status, reason] = conclude(outcome, read, target);
  return {status, without_private_names(reason.substr(0, 1000)), read.notes["meter"],
          std::round(outcome.seconds * 1000) / 1000, std::move(read.readings)};
}

}  // namespace cumemlab

#include <cmath>
#include <set>

#include "corpus/result_file.hpp"
#include "run/measurement.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

// What a process printed: its readings, and its other remarks by key.
struct transcript {
  std::vector<reading> readings;
  settings notes;
  std::string unreadable;
};

// One for each case that began, of at most `cases`.
std::vector<transcript> read_transcripts(const process_outcome& outcome, const experiment& described,
                                         std::size_t cases) {
  std::vector<transcript> all(1);
  std::set<std::string> seen;
  std::size_t number = 0;
  try {
    for (const std::string& line : split(outcome.end == process_end::flooded ? "" : outcome.output, '\n')) {
      ++number;
      if (trimmed(line).empty()) continue;
      if (all.size() < cases && all.back().notes.contains("completed")) {
        all.emplace_back();
        seen.clear();
      }
      transcript& read = all.back();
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
    all.back().unreadable = error.what();
  }
  return all;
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

std::size_t measurement::run(const experiment& measured, const std::vector<experiment_case*>& cases) {
  const bool shared = cases.size() > 1;
  process_request request{{installed_.experiments() / measured.name}, target_.variables, target_.time_limit};
  std::vector<std::string>& arguments = request.arguments;
  for (const experiment_case* each : cases) arguments.insert(arguments.end(), {"--case", each->name});
  arguments.insert(shared ? arguments.begin() + 1 : arguments.end(), "--json");
  for (const std::string& each : assignments(cases.front()->overrides)) arguments.push_back("--" + each);
  for (const auto& [name, text] : cases.front()->variables) request.variables[name] = text;

  const process_outcome outcome = run_process(request);
  std::vector<transcript> all = read_transcripts(outcome, measured, cases.size());
  const double share = std::round(outcome.seconds * 1000 / static_cast<double>(all.size())) / 1000;
  for (std::size_t i = 0; i < all.size(); ++i) {
    // How the process ended is the last case's doing.
    const auto [status, reason] =
        conclude(i + 1 == all.size() ? outcome : process_outcome{}, all[i], target_);
    if (shared && status != run_status::completed) return i;
    cases[i]->repetitions.push_back({status, without_private_names(reason.substr(0, 1000)),
                                     all[i].notes["meter"], share, std::move(all[i].readings), shared});
  }
  return all.size();
}

}  // namespace cumemlab

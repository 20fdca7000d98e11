#pragma once

#include "corpus/driver_version.hpp"
#include "corpus/environment.hpp"
#include "corpus/value.hpp"

namespace cumemlab {

// What every reading that the patterns match must satisfy.
struct condition {
  std::string place;  // In its file, for messages.
  std::vector<std::string> cases;
  std::vector<std::string> readings;
  std::optional<stated_value> equals;
  std::optional<stated_value> at_least;
  std::optional<stated_value> at_most;

  bool covers(const std::string& case_id, const std::string& reading) const;
  bool covers_case(const std::string& case_id) const;
  bool holds_for(const value& value) const;
};

// "out_of_memory", "at least 2 MiB".
std::string to_string(const condition& condition);

struct behaviour {
  std::string says;
  cumemlab::condition condition;
  driver_range drivers;
  bool documented = false;  // NVIDIA promises it, so no GPU has a way of its own.
  std::optional<bool> mps;  // Given only where MPS makes a difference.

  bool applies_to(const environment& environment) const {
    return drivers.contains(environment.driver) && (!mps || mps == environment.mps);
  }
};

// Where a figure holds, the driver aside. A version that is left out matches any.
struct figure_scope {
  std::string gpu;
  settings versions;  // By the keys of library_names.
  bool mig = false;
  bool mps = false;
  settings variables;
  std::optional<bool> user_mode_only;  // Given only where the kernel module has made a difference.

  // A ceiling holds under any variables.
  bool covers(const environment& environment, bool is_ceiling = false) const;
  bool overlaps(const figure_scope& other) const;
  bool operator==(const figure_scope&) const = default;
};

struct recorded_driver {
  driver_version version;
  bool user_mode_only = false;

  bool operator==(const recorded_driver&) const = default;
};

std::string to_string(const recorded_driver& driver);

// What the figures of one entry in the file have in common.
struct figure_terms {
  figure_scope scope;
  driver_range drivers;
  std::vector<recorded_driver> recorded_on;  // Oldest first.
  std::optional<stated_value> tolerance;
  std::string reason;
  bool overrides_behaviour = false;  // Someone accepted that a behaviour no longer holds here.
  bool is_ceiling = false;           // Anything lower holds too.

  double margin() const { return tolerance ? number_or_zero(tolerance->value) : 0; }
  bool operator==(const figure_terms&) const = default;
};

struct figure {
  std::string place;
  figure_terms terms;
  stated_value value;

  condition as_condition(unit unit) const;
  bool holds_for(const cumemlab::value& observed) const {
    return as_condition(unit::count).holds_for(observed);
  }
  bool operator==(const figure& other) const { return terms == other.terms && value == other.value; }
};

// By case, then by reading.
using figure_table = std::map<std::string, std::map<std::string, std::vector<figure>>>;
// Each figure with its case and its reading. They point into the table.
std::vector<std::tuple<const std::string&, const std::string&, const figure&>> figures_in(
    const figure_table& table);

enum class source_kind { documentation, blog, forum_answer, user_report, common_expectation };
constexpr std::string_view listed_names(source_kind /*tag*/) {
  return "NVIDIA documentation, NVIDIA blog, forum answer, user report, common expectation";
}

struct source {
  source_kind kind = source_kind::user_report;
  std::string title;
  std::string url;  // Empty if it is not known.
};

struct workaround {
  std::string says;
  std::string case_name;  // The case that tests it.
};

struct claim {
  std::string name;
  std::string says;
  cumemlab::source source;
  std::vector<condition> tests;
  std::string if_contradicted;  // A bug report's title.
  std::string standing;         // How firm it is, beyond what the kind of source tells.
  std::string control;
  std::optional<cumemlab::workaround> workaround;
};

// Someone else's number. It is shown, and never decides a verdict.
struct reported_value {
  std::string case_name;
  std::string reading;
  stated_value value;
  cumemlab::source source;
  std::string gpu;
  std::string driver;
  std::string note;
};

// A reading under a name for people.
struct key_reading {
  std::string of;
  std::string case_name;
  std::string reading;
};

// Which change of a reading is for the better. Any change of a `same` one is for the worse.
CUMEMLAB_NAMED_ENUM(preference, less, more, same, neither)

// The words that some outcomes can have, by how much they cost a program.
struct ranking {
  std::vector<std::string> readings;
  std::vector<std::vector<std::string>> best_first;  // The words of one inner list are equally good.
  std::vector<std::string> cases{"*"};

  // 0 for the best; empty for a word that has no rank.
  std::optional<std::size_t> rank_of(const std::string& word) const;
};

// Whether the pattern matches the reading, with or without its point in a sweep.
bool names_reading(const std::string& pattern, const std::string& reading);

// The first that covers the reading. Failing that, the ranks that expectations of formats 1 and 2 imply.
const ranking& ranking_for(const std::vector<ranking>& all, const std::string& case_name,
                           const std::string& reading);

// One file of expected/.
struct expectations {
  fs::path path;
  std::string experiment;
  std::string explanation;
  std::string remedy;
  std::vector<std::string> tags;
  std::vector<std::string> symptoms;
  std::vector<std::string> calls;  // The CUDA calls that it is about.
  std::string plot;                // JSON that only the plots package reads.
  settings freed_by;               // For the items of a ledger that it explains: what gives that memory back.
  int revision = 1;
  std::vector<std::string> figures_depend_on;  // Keys of library_names.
  std::vector<behaviour> behaviours;
  std::vector<claim> claims;
  std::vector<reported_value> reported;
  std::vector<key_reading> costs;  // Each answers "what does this cost here?".
  std::vector<key_reading> shows;  // With the costs, what makes the phenomenon's point.
  settings recognise;              // By framework: how it looks there.
  std::vector<std::pair<std::string, preference>>
      better;                          // By reading; the first pattern that matches counts.
  std::vector<std::string> secondary;  // Readings that follow from the others of their case.
  std::vector<ranking> ranks;          // The first that covers a reading counts.
  bool is_workload = false;            // Its name is no experiment's.
  figure_table figures;
  std::map<int, figure_table> other_revisions;  // All that still applies to their results.
};

using expectations_by_name = std::map<std::string, expectations>;

// An experiment with no file has no expectations.
const expectations& expectations_for(const expectations_by_name& all, const std::string& experiment);

}  // namespace cumemlab

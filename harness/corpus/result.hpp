#pragma once

#include <cstdint>

#include "corpus/environment.hpp"
#include "corpus/value.hpp"

namespace cumemlab {

struct parameter_description {
  std::string name;
  std::string meaning;
  std::vector<std::string> choices;  // Empty for a whole number.
  std::int64_t minimum = 0;
  std::int64_t maximum = 0;
};

struct reading_description {
  std::string name;
  cumemlab::unit unit = unit::bytes;
  std::string meaning;
};

struct reading {
  std::string name;  // With its place in a sweep, as in "taken[results=3]".
  cumemlab::unit unit = unit::bytes;
  cumemlab::value value;
};

// From best to worst.
enum class run_status { completed, skipped, inconclusive, error };
inline std::vector<std::string> names_of(run_status /*tag*/) {
  return {"completed", "skipped", "inconclusive", "error"};
}

// One run of a case.
struct repetition {
  run_status status = run_status::completed;
  std::string reason;
  std::string meter;
  double seconds = 0;
  std::vector<reading> readings;
  bool shared = false;  // Its process served other cases too, and `seconds` is its share.
};

struct experiment_case {
  std::string name;
  std::string function;
  bool control = false;
  bool opt_in = false;
  settings parameters;
  settings variables;
  settings overrides;                   // The parameters that --set changed.
  std::vector<repetition> repetitions;  // Empty if the case was not asked for.
  std::string process_group;  // From the program: cases with the same one, if any, may run in one process.
};

// As a program describes itself, and with repetitions once it has run.
struct experiment {
  std::string name;
  std::string title;
  int revision = 1;  // Raised when a reading's meaning changes.
  std::vector<parameter_description> parameters;
  std::vector<reading_description> readings;
  std::vector<experiment_case> cases;
};

struct result {
  fs::path path;
  std::string recorded_at;
  cumemlab::environment environment;
  cumemlab::experiment experiment;
};

// One reading over a case's repetitions.
struct samples {
  std::string name;
  cumemlab::unit unit = unit::bytes;
  std::vector<value> values;
};

// The name, and any overrides: "busy[request=13]". Expectations for "busy" do not apply to that.
std::string case_id(const experiment_case& each);
// "taken" for "taken[results=3]".
std::string base_name(const std::string& reading);

std::vector<samples> samples_of(const experiment_case& each);
// The worst repetition's status and reason. Skipped only sometimes counts as inconclusive.
std::pair<run_status, std::string> status_of(const experiment_case& each);

template <typename Named>
const Named* find_named(const std::vector<Named>& items, const std::string& name) {
  for (const Named& item : items) {
    if (item.name == name) return &item;
  }
  return nullptr;
}

template <typename Named>
std::vector<std::string> names_in(const std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

const experiment_case* find_case(const experiment& experiment, const std::string& id);
// The cumemlab command that measures one case again, or the whole experiment if there is no such case.
std::string repeat_command(const result& result, const std::string& id);

}  // namespace cumemlab

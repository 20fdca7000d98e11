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

  bool operator==(const parameter_description&) const = default;
};

struct reading_description {
  std::string name;
  cumemlab::unit unit = unit::bytes;
  std::string meaning;

  bool operator==(const reading_description&) const = default;
};

struct reading {
  std::string name;  // With its place in a sweep, as in "taken[results=3]".
  cumemlab::unit unit = unit::bytes;
  cumemlab::value value;

  bool operator==(const reading&) const = default;
};

// From best to worst.
CUMEMLAB_NAMED_ENUM(run_status, completed, skipped, inconclusive, error)

// One run of a case.
struct repetition {
  run_status status = run_status::completed;
  std::string reason;
  std::string meter;
  double seconds = 0;
  std::vector<reading> readings;
  bool shared = false;     // Its process served other cases too, and `seconds` is its share.
  std::size_t copies = 1;  // More where the repetitions of duplicates are pooled.

  // The time that it took is no part of what it found.
  bool operator==(const repetition& other) const {
    return std::tie(status, reason, meter, readings) ==
           std::tie(other.status, other.reason, other.meter, other.readings);
  }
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

  bool operator==(const experiment_case&) const = default;
};

// The probe library's control for its meter, which is the same in every experiment that has it.
constexpr const char* meter_control_function = "probe::known_allocation";

struct workload_site {
  std::string item, library, site;
  std::int64_t bytes = 0;

  bool operator==(const workload_site&) const = default;
};

// What the result of a user's own program has beside its readings.
struct workload_facts {
  std::vector<workload_site> sites;  // At the peak of its last repetition.

  bool operator==(const workload_facts&) const = default;
};

// As a program describes itself, and with repetitions once it has run.
struct experiment {
  std::string name;
  std::string title;
  int revision = 1;  // Raised when a reading's meaning changes.
  std::vector<parameter_description> parameters;
  std::vector<reading_description> readings;
  std::vector<experiment_case> cases;
  settings libraries;  // From the program; a result keeps them in its environment.
  std::optional<workload_facts> workload;
  std::string lacks;  // From the program: the framework that it needs, where that is absent.

  bool operator==(const experiment&) const = default;
};

// What sets one file apart from others with the same findings.
struct origin {
  std::string path;
  std::string recorded_at;
  std::vector<float> seconds;  // For each case.
};

struct result {
  fs::path path;
  std::string recorded_at;
  cumemlab::environment environment;
  cumemlab::experiment experiment;
  std::vector<origin> duplicates;  // Other files that hold the same. A fleet is mostly these.
};

// An experiment in PyTorch or JAX. As with an opt-in case, a run is whole without it.
bool is_of_framework(const result& each);

// Its own, then its duplicates'.
std::vector<origin> origins_of(const result& each);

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

// For people: "Held with 1000 alive (streams)", for "held[live=1000]" in that case.
std::string reading_words(const experiment& described, const std::string& case_id,
                          const std::string& reading);

// "17" for pool_walks' reading "walk[seed=17]"; empty for any other.
std::string seed_of_walk(const std::string& reading);

std::vector<samples> samples_of(const experiment_case& each);
// One of those. It has no values if the case never gave it.
samples samples_named(const experiment_case& each, const std::string& reading);
// The same, and it has none either unless that case was completed.
samples completed_samples(const experiment& measured, const std::string& case_id, const std::string& reading);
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
  return transformed(items, &Named::name);
}

const experiment_case* find_case(const experiment& experiment, const std::string& id);
// " --driver drivers/590.48.01", or nothing for an installed driver.
std::string driver_argument(const environment& environment);
// The cumemlab command that measures one case again, or the whole experiment if there is no such case.
std::string repeat_command(const result& result, const std::string& id);

}  // namespace cumemlab

#include "corpus/result.hpp"

#include <algorithm>
#include <unordered_map>

#include "corpus/workload.hpp"

namespace cumemlab {

std::string case_id(const experiment_case& each) {
  return each.overrides.empty() ? each.name : each.name + "[" + to_string(each.overrides) + "]";
}

std::string base_name(const std::string& reading) { return reading.substr(0, reading.find('[')); }

std::string reading_words(const experiment& described, const std::string& case_id,
                          const std::string& reading) {
  const auto spaced = [](std::string name) {
    std::ranges::replace(name, '_', ' ');
    return name;
  };
  const std::string base = base_name(reading);
  if (described.workload && base == workload::row) return "At the peak, in " + workload::row_label(reading);
  const reading_description* declared = find_named(described.readings, base);
  std::string words = declared != nullptr ? declared->meaning : spaced(base);
  std::vector<std::string> where;
  if (!described.workload) where.push_back(spaced(case_id));
  // Such a meaning leans on the one before it.
  if (words.starts_with("The same") || words.starts_with("And ") || words.starts_with("Of th"))
    words = spaced(base);
  const std::string point = reading.size() > base.size() + 2
                                ? reading.substr(base.size() + 1, reading.size() - base.size() - 2)
                                : "";
  for (const std::string& part : point.empty() ? std::vector<std::string>{} : split(point, ',')) {
    const std::size_t equals = part.find('='), blank = words.find("this many");
    const std::string value = part.substr(equals + 1);
    if (blank != std::string::npos && !value.empty() && is_digit(value[0])) {
      words.replace(blank, std::string_view("this many").size(), value);
    } else {
      where.push_back(spaced(part.substr(0, equals) + " " + value));
    }
  }
  return where.empty() ? words : fmt::format("{} ({})", words, joined(where));
}

std::vector<samples> samples_of(const experiment_case& each) {
  std::vector<samples> all;
  std::unordered_map<std::string, std::size_t> places;
  for (const repetition& run : each.repetitions) {
    for (const reading& taken : run.readings) {
      const auto [place, is_new] = places.emplace(taken.name, all.size());
      if (is_new) all.push_back({taken.name, taken.unit});
      all[place->second].values.insert(all[place->second].values.end(), run.copies, taken.value);
    }
  }
  return all;
}

samples samples_named(const experiment_case& each, const std::string& reading) {
  const std::vector<samples> all = samples_of(each);
  return find_named(all, reading) != nullptr ? *find_named(all, reading) : samples{reading};
}

samples completed_samples(const experiment& measured, const std::string& case_id,
                          const std::string& reading) {
  const experiment_case* each = find_case(measured, case_id);
  return each != nullptr && status_of(*each).first == run_status::completed ? samples_named(*each, reading)
                                                                            : samples{reading};
}

std::pair<run_status, std::string> status_of(const experiment_case& each) {
  if (each.repetitions.empty()) return {run_status::skipped, "not asked for"};
  const auto& worst = *std::ranges::max_element(each.repetitions, {}, &repetition::status);
  const auto& best = *std::ranges::min_element(each.repetitions, {}, &repetition::status);
  if (worst.status == run_status::skipped && best.status == run_status::completed) {
    return {run_status::inconclusive, "some repetitions were skipped: " + worst.reason};
  }
  return {worst.status, worst.reason};
}

const experiment_case* find_case(const experiment& experiment, const std::string& id) {
  const auto found = std::ranges::find(experiment.cases, id, case_id);
  return found == experiment.cases.end() ? nullptr : &*found;
}

bool is_of_framework(const result& each) {
  return !each.experiment.workload && std::ranges::any_of(framework_tags, [&](const char* tag) {
    return each.environment.libraries.contains(tag);
  });
}

std::vector<origin> origins_of(const result& each) {
  std::vector<origin> all{{each.path, each.recorded_at}};
  for (const experiment_case& one : each.experiment.cases) {
    float& seconds = all.front().seconds.emplace_back();
    for (const repetition& run : one.repetitions) seconds += static_cast<float>(run.seconds);
  }
  all.insert(all.end(), each.duplicates.begin(), each.duplicates.end());
  return all;
}

std::string seed_of_walk(const std::string& reading) {
  constexpr std::string_view start = "walk[seed=";
  if (!reading.starts_with(start)) return "";
  return reading.substr(start.size(), reading.find_first_not_of("0123456789", start.size()) - start.size());
}

std::string driver_argument(const environment& environment) {
  return environment.user_mode_only ? " --driver drivers/" + environment.driver.text : "";
}

std::string repeat_command(const result& result, const std::string& id) {
  if (result.experiment.workload)
    return fmt::format("cumemlab run --name {}{} -- YOUR_COMMAND", result.experiment.name,
                       driver_argument(result.environment));
  std::string command = "cumemlab run " + shell_word(result.experiment.name);
  const auto add_all = [&](const char* flag, const settings& settings) {
    for (const std::string& each : assignments(settings)) command += flag + shell_word(each);
  };
  if (const experiment_case* each = find_case(result.experiment, id)) {
    command += " --case " + shell_word(each->name);
    add_all(" --set ", each->overrides);
  }
  add_all(" --env ", result.environment.variables);
  return command + driver_argument(result.environment);
}

}  // namespace cumemlab

#include "compare/workload_verdict.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

std::vector<value> values_in(const result& each, const std::string& reading) {
  return samples_named(each.experiment.cases.at(0), reading).values;
}

// A workload on two sides.
struct both_runs {
  const result &before, &after;
  std::vector<const difference*> differences;

  std::int64_t change(const std::string& reading) const {
    return size_in(after, reading) - size_in(before, reading);
  }
  const difference* counted(const std::string& reading) const {
    const auto found = std::ranges::find(differences, reading, &difference::reading);
    return found == differences.end() || (*found)->is_minor ? nullptr : *found;
  }
  // The largest change first.
  std::vector<std::string> changed_rows() const {
    std::vector<std::string> rows;
    for (const difference* each : differences) {
      if (base_name(each->reading) == workload::row && change(each->reading) != 0)
        rows.push_back(each->reading);
    }
    std::ranges::stable_sort(rows, std::greater{},
                             [&](const std::string& each) { return std::abs(change(each)); });
    return rows;
  }
};

std::string worst_outcome(const result& each) {
  const ranking ranks = workload::outcome_ranks();
  std::string worst = workload::succeeded;
  for (const value& one : values_in(each, workload::outcome)) {
    if (ranks.rank_of(plain_text(one)) >= ranks.rank_of(worst)) worst = plain_text(one);
  }
  return worst;
}

bool has_died(const result& each) { return !workload::ended_well(worst_outcome(each)); }

std::string share_words(std::int64_t part, std::int64_t whole) {
  const double share = static_cast<double>(part) / static_cast<double>(whole);
  return share >= 0.9 ? "all of it" : share > 0.5 ? "most of it" : size_text(std::abs(part)) + " of it";
}

// ", all of it tensors, taken at train.py:13".
std::string where_it_went(const both_runs& runs, const std::string& reading) {
  const std::int64_t whole = runs.change(reading);
  const std::vector<site_change> sites =
      changed_sites(runs.before.experiment.workload->sites, runs.after.experiment.workload->sites);
  const bool is_split =
      !values_in(runs.before, workload::tensors).empty() && !values_in(runs.after, workload::tensors).empty();
  const auto is_frameworks = [&](const std::string& item, const std::string& library) {
    return is_split && (library == "PyTorch" || library == "JAX" || item == "pool_idle") &&
           (item == "plain" || item == "vmm" || item.starts_with("pool"));
  };
  std::vector<std::string> parts;
  if (is_split) parts.emplace_back(workload::tensors);
  if (is_split && reading == workload::peak) parts.emplace_back(workload::cache);
  std::ranges::copy_if(runs.changed_rows(), std::back_inserter(parts), [&](const std::string& row) {
    return !std::apply(is_frameworks, workload::item_and_library(row));
  });
  const std::int64_t sign = whole > 0 ? 1 : -1;
  const auto most =
      std::ranges::max_element(parts, {}, [&](const std::string& each) { return sign * runs.change(each); });
  if (most == parts.end() || sign * runs.change(*most) <= 0) return "";
  const bool is_row = base_name(*most) == workload::row;
  std::string text = fmt::format(", {} {}", share_words(runs.change(*most), whole),
                                 is_row                     ? "in " + workload::row_label(*most)
                                 : *most == workload::cache ? "the framework's idle cache"
                                                            : *most);
  // A cache grows at whichever line finds it empty, so only live memory is given a line.
  const site_change* largest = nullptr;
  for (const site_change& each : sites) {
    const bool belongs = is_row
                             ? workload::row_reading(each.item, each.library) == *most && each.item != "base"
                             : *most == workload::tensors && is_frameworks(each.item, each.library);
    if (belongs && (largest == nullptr || sign * each.growth() > sign * largest->growth())) largest = &each;
  }
  if (largest != nullptr && 2 * sign * largest->growth() >= sign * runs.change(*most))
    text += fmt::format(", {} at {}", sign > 0 ? "taken" : "given up", largest->site);
  return text;
}

std::string size_sentence(const both_runs& runs, const std::string& reading) {
  const std::int64_t before = size_in(runs.before, reading), change = runs.change(reading);
  const double percent =
      100 * std::abs(static_cast<double>(change)) / static_cast<double>(std::max<std::int64_t>(before, 1));
  const std::string amount =
      fmt::format("{} ({:.{}f} %)", size_text(std::abs(change)), percent, percent < 1 ? 1 : 0);
  const std::string& name = runs.after.experiment.name;
  return (reading == workload::peak
              ? fmt::format("{}'s peak {} by {}", name, change > 0 ? "rose" : "fell", amount)
              : fmt::format("{} needs {} {}", name, amount, change > 0 ? "more" : "less")) +
         where_it_went(runs, reading);
}

std::string lead_sentence(const both_runs& runs, direction overall) {
  const std::string& name = runs.after.experiment.name;
  if (!runs.differences.empty() && runs.differences.front()->reading.empty())
    return fmt::format("{} could not be compared ({})", name, runs.differences.front()->detail);
  if (runs.counted(workload::outcome) != nullptr)
    return fmt::format("{} {}, and before it {}", name, outcome_words(runs.after),
                       outcome_words(runs.before));
  for (const char* reading : {workload::peak, workload::needed}) {
    const difference* found = runs.counted(reading);
    if (found != nullptr && found->direction == overall && runs.change(reading) != 0)
      return size_sentence(runs, reading);
  }
  if (runs.counted(workload::retries) != nullptr)
    return fmt::format("{}'s allocator had to empty its cache {}, and before {}", name,
                       counted(size_in(runs.after, workload::retries), "time"),
                       size_in(runs.before, workload::retries));
  const std::int64_t change = runs.change(workload::peak);
  return fmt::format(
      "{}'s peak {} {}", name, change == 0 ? "stayed at" : "is",
      size_text(size_in(runs.after, workload::peak)) +
          (change == 0 ? "" : fmt::format(" ({}, which is within its spread)", signed_size(change))));
}

// "PyTorch went from 2.8 to 2.9". The frameworks come first.
std::vector<std::string> other_changes(const both_runs& runs) {
  std::vector<std::string> lines;
  const auto add_all = [&](settings before, settings after, bool is_library) {
    std::vector<std::string> keys{"pytorch", "jax", "cupy"};
    for (const settings* each : {&before, &after}) {
      for (const auto& [key, text] : *each) {
        if (std::ranges::count(keys, key) == 0) keys.push_back(key);
      }
    }
    for (const std::string& key : keys) {
      const auto text = [&](settings& in) { return in[key].empty() ? "none" : in[key]; };
      // One that died may not have come to load it, or to tell of it.
      const bool is_untold =
          (before[key].empty() && has_died(runs.before)) || (after[key].empty() && has_died(runs.after));
      if (before[key] != after[key] && !(is_library && is_untold))
        lines.push_back(fmt::format("{} went from {} to {}", is_library ? library_label(key) : key,
                                    text(before), text(after)));
    }
  };
  // One that died before it had a context has told nothing.
  if (size_in(runs.before, workload::peak) == 0 || size_in(runs.after, workload::peak) == 0) return lines;
  add_all(runs.before.environment.libraries, runs.after.environment.libraries, true);
  add_all(runs.before.experiment.cases.at(0).variables, runs.after.experiment.cases.at(0).variables, false);
  return lines;
}

// By these results, or else by the recordings of these two drivers.
bool has_changed_by(std::int64_t bytes, const expectations& about, const series_comparison& compared,
                    const both_runs& runs) {
  for (const difference& each : compared.differences) {
    if (each.experiment == about.experiment && each.unit == unit::bytes &&
        each.kind == difference_kind::changed &&
        each.after->environment.driver == runs.after.environment.driver &&
        as_number(each.new_values.front()) ==
            number_or_zero(each.old_values.front()) + static_cast<double>(bytes))
      return true;
  }
  for (const auto& [id, readings] : about.figures) {
    for (const auto& [name, figures] : readings) {
      const auto under = [&all = figures](const environment& where) -> std::optional<double> {
        for (const figure& each : all) {
          if (each.value.is_size && each.terms.scope.gpu == where.gpu &&
              each.terms.drivers.contains(where.driver))
            return as_number(each.value.value);
        }
        return std::nullopt;
      };
      const std::optional<double> before = under(runs.before.environment),
                                  after = under(runs.after.environment);
      if (before && after && *after - *before == static_cast<double>(bytes)) return true;
    }
  }
  return false;
}

void add_phenomenon(workload_verdict& into, const both_runs& runs, const series_comparison& compared,
                    const expectations_by_name& corpus) {
  if (runs.before.environment.driver == runs.after.environment.driver) return;
  for (const std::string& row : runs.changed_rows()) {
    const auto [item, library] = workload::item_and_library(row);
    // A library's code and streams are part of what its first use adds to the context.
    const bool by_library = !library.empty() && item != "plain" && item != "vmm" && item != "pool";
    for (const auto& [name, about] : corpus) {
      const bool shows_it = about.freed_by.contains(item) || (by_library && about.freed_by.contains("base"));
      if (!shows_it || !has_changed_by(runs.change(row), about, compared, runs)) continue;
      into.phenomenon = name;
      into.details.emplace_back("Matches",
                                fmt::format("{} in {} is what {} shows between these drivers.",
                                            signed_size(runs.change(row)), workload::row_label(row), name));
      return;
    }
  }
}

std::string spread_words(const both_runs& runs) {
  const auto one = [](const result& each) {
    const std::vector<value> all = values_in(each, workload::peak);
    const auto [least, most] = std::ranges::minmax(all);
    return fmt::format("{} over {} runs",
                       size_text(std::get<std::int64_t>(most) - std::get<std::int64_t>(least)), all.size());
  };
  if (std::min(values_in(runs.before, workload::peak).size(), values_in(runs.after, workload::peak).size()) >
      1)
    return fmt::format("the peak varied by {} before, and by {} after.", one(runs.before), one(runs.after));
  return fmt::format(
      "unknown, with one run on a side, so up to {} of the peak is taken for noise. run --repeat 3 measures "
      "it.",
      size_text(workload::usual_spread(workload::peak, size_in(runs.before, workload::peak))));
}

void add_details(workload_verdict& into, const both_runs& runs) {
  const auto from_to = [&](const char* reading) {
    return fmt::format("{} → {}", size_text(size_in(runs.before, reading)),
                       size_text(size_in(runs.after, reading)));
  };
  if (values_in(runs.before, workload::peak).empty() || values_in(runs.after, workload::peak).empty()) return;
  const std::int64_t card = runs.after.environment.memory_bytes;
  if (card > 0 && !has_died(runs.after)) {
    const std::int64_t peak = size_in(runs.after, workload::peak),
                       needed = size_in(runs.after, workload::needed);
    into.details.emplace_back(
        "Headroom", fmt::format("{} of the card's {} is left at {}'s peak{}.", size_text(card - peak),
                                size_text(card), runs.after.experiment.name,
                                needed == peak ? ""
                                               : fmt::format(", and {} without the framework's idle cache",
                                                             size_text(card - needed))));
  }
  if (!has_died(runs.after) && size_in(runs.after, workload::refusals) > 0 &&
      size_in(runs.before, workload::refusals) == 0)
    into.details.emplace(into.details.begin(), "Refused",
                         "it ran out of memory and went on, which it had not done before.");
  const bool one_died = has_died(runs.before) || has_died(runs.after);
  if (one_died || runs.change(workload::peak) != 0 || runs.change(workload::needed) != 0)
    into.details.emplace_back(
        "Sizes", fmt::format("peak {}; needed {}{}.", from_to(workload::peak), from_to(workload::needed),
                             one_died ? "; a run that died would have needed more" : ""));
  into.details.emplace_back("Spread", spread_words(runs));
}

workload_verdict verdict_of(const both_runs& runs, const series_comparison& compared,
                            const expectations_by_name& corpus) {
  workload_verdict made{&runs.before, &runs.after};
  for (const difference* each : runs.differences) made.direction = std::max(made.direction, each->direction);
  std::vector<std::string> others = other_changes(runs);
  made.sentence = lead_sentence(runs, made.direction) + (others.empty() ? "" : "; " + others.front());
  add_phenomenon(made, runs, compared, corpus);
  if (others.size() > 1)
    made.details.emplace_back("Also", joined({others.begin() + 1, others.end()}, "; ") + ".");
  add_details(made, runs);
  return made;
}

}  // namespace

std::int64_t size_in(const result& workload, const std::string& reading) {
  const std::vector<value> all = values_in(workload, reading);
  return all.empty() ? 0 : static_cast<std::int64_t>(number_or_zero(std::ranges::max(all)));
}

std::string signed_size(std::int64_t bytes) { return (bytes > 0 ? "+" : "") + size_text(bytes); }

std::string outcome_words(const result& each) {
  const std::string worst = worst_outcome(each);
  const std::vector<value> all = values_in(each, workload::outcome);
  const auto times = static_cast<std::size_t>(std::ranges::count(all, value{worst}));
  return (worst == workload::out_of_memory ? "ran out of memory"
          : worst == workload::stopped     ? "ran until it was stopped"
                                           : worst) +
         (times < all.size() ? fmt::format(" in {} of {} runs", times, all.size()) : "");
}

std::vector<workload_verdict> workload_verdicts(const comparison& compared,
                                                const expectations_by_name& corpus) {
  std::vector<workload_verdict> verdicts;
  for (const series_comparison& each : compared.compared) {
    std::map<std::string, const result*> latest;
    for (const side& now : *each.sides) {
      for (const auto& [name, after] : now.experiments) {
        const result* before = after.experiment.workload ? std::exchange(latest[name], &after) : nullptr;
        if (before == nullptr) continue;
        both_runs runs{*before, after};
        for (const difference& found : each.differences) {
          if (found.experiment == name && found.after == &now) runs.differences.push_back(&found);
        }
        verdicts.push_back(verdict_of(runs, each, corpus));
      }
    }
  }
  std::ranges::stable_sort(verdicts, std::greater{}, &workload_verdict::direction);
  return verdicts;
}

}  // namespace cumemlab

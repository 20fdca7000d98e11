#include "command/saved_run.hpp"

#include <algorithm>

#include "accounting/need.hpp"
#include "command/budget.hpp"
#include "command/journal_facts.hpp"
#include "corpus/workload.hpp"

namespace cumemlab {
namespace {

using explain::history;
using gpu_users = std::vector<process_on_gpu>;

// Processes that were on one GPU at the same time, with their sums.
struct overlap {
  gpu_users members;
  std::int64_t peak = 0;
  explain::need need;
};

// For each process, those that were alive when it began.
std::vector<overlap> overlaps_of(const gpu_users& all) {
  const auto needs = transformed(all, [](const auto& each) { return need_of(*each.process, each.device); });
  return transformed(all, [&](const process_on_gpu& latest) {
    const double now = latest.process->began;
    overlap alive;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const history& other = *all[i].process;
      const bool was_alive = other.began <= now && (other.ended == 0 || other.ended > now);
      // A device-wide meter has the others' memory in it already.
      if (latest.peak->ledger.device_wide ? &other != latest.process : !was_alive) continue;
      alive.members.push_back(all[i]);
      alive.peak += all[i].peak->ledger.meter;
      alive.need += needs[i];
    }
    return alive;
  });
}

// A server can outlive a worker that ran out, and ranks can hang after one has, until they are stopped.
std::string outcome_of(const saved_run& run, bool was_stopped) {
  if (!was_stopped && run.state == run_state::succeeded) return workload::succeeded;
  for (const auto& [process, device, peak, end] : current_on_gpus(run)) {
    if (process->died_of_memory || fatal_failure_of(*process, device)) return workload::out_of_memory;
  }
  return run.state == run_state::failed ? workload::failed : workload::stopped;
}

// A result is for sharing, so a site outside the working folder keeps only its file's name.
std::string shareable(const std::string& site) {
  const bool is_outside = site.starts_with('/') || site.starts_with("..");
  return without_private_names(is_outside ? site.substr(site.rfind('/', site.rfind(':')) + 1) : site);
}

std::vector<workload_site> sites_of(const gpu_users& members) {
  std::vector<workload_site> sites;
  for (const process_on_gpu& each : members) {
    for (const explain::site_row& one : each.peak->ledger.sites)
      sites.push_back({describe(one.item).name, library_name(one.owner), shareable(one.site), one.bytes});
  }
  sites = workload::summed(sites);
  constexpr std::size_t most = 1000;
  std::ranges::stable_sort(sites, std::greater{}, &workload_site::bytes);
  sites.resize(std::min(sites.size(), most));
  return sites;
}

// What was needed most can have come at another time than the peak, or on another GPU.
void add_sizes(std::vector<reading>& into, const overlap& highest, const std::vector<overlap>& overlaps) {
  const explain::need all =
      std::ranges::max(transformed(overlaps, &overlap::need), {}, &explain::need::bytes);
  const std::int64_t retries =
      std::ranges::max(transformed(overlaps, [](const overlap& each) { return each.need.retries; }));
  std::int64_t end = 0;
  std::map<std::pair<explain::item, std::string>, std::int64_t> rows;
  for (const process_on_gpu& each : highest.members) {
    end += each.end->ledger.meter;
    for (const explain::row& one : each.peak->ledger.rows)
      rows[{one.item, library_name(one.owner)}] += one.bytes;
  }
  into.insert(into.end(), {{workload::peak, unit::bytes, highest.peak},
                           {workload::needed, unit::bytes, all.bytes},
                           {"end", unit::bytes, end}});
  for (const auto& [key, bytes] : rows) {
    const std::string name = workload::row_reading(describe(key.first).name, key.second);
    if (find_named(into, name) == nullptr) into.push_back({name, unit::bytes, bytes});
  }
  if (all.has_framework)
    into.insert(into.end(), {{workload::tensors, unit::bytes, all.live_peak},
                             {workload::cache, unit::bytes, all.cache},
                             {workload::retries, unit::count, retries}});
}

void add_processes(std::vector<reading>& into, const std::vector<gpu_users>& gpus) {
  std::map<std::pair<double, const history*>, std::int64_t> peaks;
  for (const gpu_users& gpu : gpus) {
    for (const process_on_gpu& each : gpu) {
      std::int64_t& peak = peaks[{each.process->began, each.process}];
      peak = std::max(peak, each.peak->ledger.meter);
    }
  }
  if (peaks.size() < 2 && gpus.size() < 2) return;
  int unranked = 0;
  for (const auto& [key, bytes] : peaks) {
    const std::string& rank = key.second->rank;
    std::string name = fmt::format("process_peak[rank={}]", rank);
    if (rank.empty() || rank.find_first_not_of("0123456789") != std::string::npos ||
        find_named(into, name) != nullptr)
      name = fmt::format("process_peak[process={}]", unranked++);
    into.push_back({name, unit::bytes, bytes});
  }
  for (std::size_t i = 0; i < gpus.size(); ++i)
    into.push_back({fmt::format("gpu_peak[gpu={}]", i), unit::bytes,
                    std::ranges::max(overlaps_of(gpus[i]), {}, &overlap::peak).peak});
}

std::vector<gpu_users> by_gpu(const saved_run& run) {
  std::map<std::string, gpu_users> cards;
  for (const process_on_gpu& each : current_on_gpus(run)) {
    const std::string& card = each.peak->ledger.card;
    cards[card.empty() ? std::to_string(each.device) : card].push_back(each);
  }
  std::vector<gpu_users> gpus = transformed(cards, [](const auto& each) { return each.second; });
  std::ranges::stable_sort(gpus, {}, [](const gpu_users& each) { return each.front().device; });
  return gpus;
}

}  // namespace

void add_repetition(result& into, const saved_run& run, bool was_stopped) {
  experiment_case& only = into.experiment.cases.at(0);
  repetition& made = only.repetitions.emplace_back();
  if (!run.gaps.empty()) {
    made.status = run_status::inconclusive;
    made.reason = without_private_names("its ledger is incomplete: " + run.gaps.front().reason);
  }
  if (run.state == run_state::running || run.state == run_state::vanished)
    made = {run_status::inconclusive, state_words(run.state)};
  made.readings.push_back({workload::outcome, unit::outcome, outcome_of(run, was_stopped)});

  const std::vector<gpu_users> gpus = by_gpu(run);
  std::vector<overlap> overlaps(gpus.empty() ? 1 : 0);  // A run without a GPU has sizes too.
  for (const gpu_users& gpu : gpus) std::ranges::move(overlaps_of(gpu), std::back_inserter(overlaps));
  overlap highest = std::ranges::max(overlaps, {}, &overlap::peak);
  add_sizes(made.readings, highest, overlaps);
  add_processes(made.readings, gpus);
  std::int64_t refusals = 0;
  for (const process_on_gpu& each : current_on_gpus(run))
    refusals += std::ssize(moments_of(*each.process, each.device, explain::occasion::failure));
  if (refusals > 0) made.readings.push_back({workload::refusals, unit::count, refusals});
  if (!highest.members.empty()) into.experiment.workload->sites = sites_of(highest.members);

  // The program's own settings can differ from its launcher's, so the largest process goes first.
  std::ranges::stable_sort(highest.members, std::greater{},
                           [](const process_on_gpu& each) { return each.peak->ledger.meter; });
  for (const process_on_gpu& each : highest.members) {
    for (const auto& [name, text] : each.process->variables)
      only.variables.emplace(name, without_private_names(text));
    for (const auto& [key, version] : each.process->versions) {
      if (key != "libcuda") into.environment.libraries.emplace(key, version);
    }
  }
}

}  // namespace cumemlab

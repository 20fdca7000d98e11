#include "corpus/workload.hpp"

#include <array>
#include <map>

namespace cumemlab::workload {

experiment described(const std::string& name) {
  if (name.empty() || name.size() > 100 || !has_only_name_characters(name, "-.") || name[0] == '.' ||
      name[0] == '-')
    throw input_error(
        fmt::format("--name {:.100}: it names a file, so it takes up to 100 letters, digits, _, - and ., and "
                    "begins with neither of the last two",
                    name));
  return {.name = name,
          .title = "Your own program",
          .readings = {{outcome, unit::outcome, "How it ended"},
                       {peak, unit::bytes, "The most that its processes held on one GPU"},
                       {needed, unit::bytes,
                        "The framework's live peak, plus all that lay outside its allocator"},
                       {"end", unit::bytes, "Held at its end"},
                       {row, unit::bytes, "A row of the ledger at the peak"},
                       {tensors, unit::bytes, "The framework's live peak, by its own counter"},
                       {cache, unit::bytes, "The rest of what the framework had reserved at the peak"},
                       {retries, unit::count, "Times that the framework emptied its cache to go on"},
                       {refusals, unit::count, "The least number of its requests that were refused"},
                       {"process_peak", unit::bytes, "One process's peak"},
                       {"gpu_peak", unit::bytes, "The sum of the peaks of one GPU's processes"}},
          .cases = {{case_name, "workload"}},
          .workload = workload_facts{}};
}

bool decides(const std::string& reading) {
  return reading == outcome || reading == peak || reading == needed || reading == retries;
}

bool ended_well(const value& outcome) { return outcome == value{succeeded} || outcome == value{stopped}; }

ranking outcome_ranks() { return {{outcome}, {{succeeded, stopped}, {failed}, {out_of_memory}}}; }

std::int64_t usual_spread(const std::string& reading, std::int64_t value) {
  return reading == retries ? value : value / 100;
}

std::string row_reading(const std::string& item, const std::string& library) {
  std::string plain = library.substr(0, 100);
  for (char& letter : plain) letter = is_name_character(letter, "-.") ? letter : '_';
  return fmt::format("{}[item={}{}]", row, item, plain.empty() ? "" : ",library=" + plain);
}

std::pair<std::string, std::string> item_and_library(const std::string& reading) {
  const auto part = [&](std::string_view key) {
    const std::size_t start = reading.find(key);
    if (start == std::string::npos) return std::string();
    return reading.substr(start + key.size(), reading.find_first_of(",]", start + 1) - start - key.size());
  };
  return {part("[item="), part(",library=")};
}

std::string row_label(const std::string& reading) {
  const auto [item, library] = item_and_library(reading);
  if (item == "base") return "the bare context";
  const std::string what = item == "plain" ? "cudaMalloc" : item == "observer" ? "tracer" : item;
  return library.empty() ? fmt::format("the row \"{}\"", what)
                         : fmt::format("{}'s {}", library == "program" ? "the program" : library, what);
}

std::vector<workload_site> summed(const std::vector<workload_site>& sites) {
  std::map<std::array<std::string, 3>, std::int64_t> sums;
  for (const workload_site& each : sites) sums[{each.item, each.library, each.site}] += each.bytes;
  std::vector<workload_site> all;
  all.reserve(sums.size());
  for (const auto& [key, bytes] : sums) all.push_back({key[0], key[1], key[2], bytes});
  return all;
}

}  // namespace cumemlab::workload

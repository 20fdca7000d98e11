#include "command/run_output.hpp"
#include "support/console.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

// Process ids and times differ between any two runs, so processes are known by rank alone.
struct place {
  std::string moment, rank;
  int device = 0;
  explain::item item = explain::item::unexplained;
  std::string owner, site;  // No site for the row as a whole.

  auto key() const { return std::tuple(moment != "peak", rank.size(), rank, device, item, owner, site); }
  bool operator<(const place& other) const { return key() < other.key(); }
};

using sizes = std::map<place, std::array<std::int64_t, 2>>;

bool has_sites(const saved_run& run) {
  const explain::snapshot* peak = highest_peak(run).second;
  return peak != nullptr && !peak->ledger.sites.empty();
}

void add_run(sizes& into, const saved_run& run, std::size_t side, bool with_sites) {
  for (const explain::history& process : run.processes) {
    for (const int device : process.is_replaced ? std::vector<int>{} : devices_in(process)) {
      for (const auto& [moment, at] :
           {std::pair("peak", &peak_of(process, device)), std::pair("end", &end_of(process, device))}) {
        for (const explain::row& each : at->ledger.rows)
          into[{moment, process.rank, device, each.item, library_name(each.owner)}].at(side) += each.bytes;
        for (const explain::site_row& each : at->ledger.sites)
          into[{moment, process.rank, device, each.item, library_name(each.owner), each.site}].at(side) +=
              with_sites ? each.bytes : 0;
      }
    }
  }
}

std::string row_name(const place& at) { return std::string(trimmed(label_of(at.item) + " " + at.owner)); }

document difference_document(const sizes& changed, bool with_sites) {
  const std::string scope = with_sites ? "row and call site" : "row; one of the runs has no call sites";
  if (changed.empty()) return {heading{2, "The runs agree at the peak and the end, in every " + scope}};
  std::map<std::string, std::int64_t> totals;
  table rows{{"at the", "where", "row", right_aligned("before"), right_aligned("after"),
              right_aligned("change"), "call site"}};
  for (const auto& [at, both] : changed) {
    if (at.site.empty()) totals[at.moment] += both[1] - both[0];
    rows.rows.push_back(
        {{at.moment},
         {fmt::format("{}GPU {}", at.rank.empty() ? "" : "rank " + at.rank + ", ", at.device)},
         {(at.site.empty() ? "" : "  ") + row_name(at)},
         mebibytes(both[0]),
         mebibytes(both[1]),
         mebibytes(both[1] - both[0]),
         {at.site}});
  }
  const auto signed_size = [](std::int64_t bytes) { return (bytes > 0 ? "+" : "") + size_text(bytes); };
  table lines;
  for (const bool is_site : {false, true}) {
    const auto weight = [&](const auto& each) {
      return each.first.site.empty() != is_site ? std::abs(each.second[1] - each.second[0]) : 0;
    };
    const auto& most = *std::ranges::max_element(changed, {}, weight);
    if (weight(most) > 0)
      lines.rows.push_back(
          {{is_site ? "Call site" : "Row", tone::faint},
           {fmt::format("{} changed most: {} at the {}.", is_site ? most.first.site : row_name(most.first),
                        signed_size(most.second[1] - most.second[0]), most.first.moment)}});
  }
  return {heading{2, fmt::format("The runs differ: {} at the peak and {} at the end",
                                 signed_size(totals["peak"]), signed_size(totals["end"]))},
          lines, heading{3, "MiB by " + scope}, rows};
}

}  // namespace

bool print_difference(const saved_run& before, const saved_run& after, output_format format) {
  const bool with_sites = has_sites(before) && has_sites(after);
  sizes changed;
  add_run(changed, before, 0, with_sites);
  add_run(changed, after, 1, with_sites);
  std::erase_if(changed, [](const auto& each) { return each.second[0] == each.second[1]; });

  json listed = json::array();
  std::string csv = "moment,rank,device,item,owner,site,before,after\n";
  for (const auto& [at, both] : changed) {
    listed.push_back({{"moment", at.moment},
                      {"rank", at.rank},
                      {"device", at.device},
                      {"item", describe(at.item).name},
                      {"owner", at.owner},
                      {"site", at.site},
                      {"before", both[0]},
                      {"after", both[1]}});
    csv += csv_row({at.moment, at.rank, std::to_string(at.device), describe(at.item).name, at.owner, at.site,
                    std::to_string(both[0]), std::to_string(both[1])});
  }
  if (format == output_format::json) print(to_text({{"differences", listed}}));
  if (format == output_format::csv) print(csv);
  if (format == output_format::markdown) print(render_markdown(difference_document(changed, with_sites)));
  if (format == output_format::table) print(difference_document(changed, with_sites));
  return !changed.empty();
}

}  // namespace cumemlab

#include <algorithm>

#include "command/ledger_document.hpp"

namespace cumemlab {
namespace {

std::string request_text(const explain::failure_facts& facts, const explain::ledger& held) {
  std::string text = facts.call;
  if (facts.bytes > 0)
    text += (facts.kind == request_kind::stack ? " needing " : " of ") + size_text(facts.bytes);
  if (!facts.owner.empty() && facts.owner != "program") text += " by " + library_name(facts.owner);
  if (!facts.site.empty()) text += " at " + facts.site;
  if (facts.pool_limit > 0)
    return text + fmt::format(", with {} left under its pool's limit of {}",
                              size_text(facts.pool_limit - facts.pool_live), size_text(facts.pool_limit));
  if (facts.card_free < 0 || facts.kind == request_kind::host_block) return text;
  const std::int64_t idle = held.total(explain::item::pool_idle);
  return text + fmt::format(", with {} free on the card{}", size_text(facts.card_free),
                            idle > 0 ? fmt::format(" and {} unused in pools", size_text(idle)) : "");
}

std::string others_text(const explain::failure_facts& facts) {
  std::vector<std::string> listed;
  for (const explain::neighbour& each : facts.neighbours)
    listed.push_back(fmt::format("{}process {}: {}", each.program.empty() ? "" : each.program + ", ",
                                 each.pid, size_text(each.bytes)));
  return size_text(facts.others) + (listed.empty() ? "" : " (" + joined(listed, "; ") + ")");
}

// A framework's cache hands a block from line to line, so only its tensors say who holds it.
std::optional<explain::site_row> largest_holder(const explain::ledger& held) {
  const bool by_tensor = !held.tensor_sites.empty();
  const std::vector<explain::site_row>& sites = by_tensor ? held.tensor_sites : held.sites;
  const auto most = std::ranges::max_element(sites, {}, &explain::site_row::bytes);
  if (most == sites.end() || most->site.empty() || (!by_tensor && most->owner != "program"))
    return std::nullopt;
  return *most;
}

// Which of the advice's variants hold here.
std::vector<std::string> variants_of(const last_failure& failed) {
  const explain::failure_facts& facts = failed.facts;
  const explain::ledger& held = failed.held;
  const auto has = [&](const char* variable, std::string_view text) {
    return failed.variables.contains(variable) &&
           lowercase(failed.variables.at(variable)).find(text) != std::string::npos;
  };
  // NVML goes on listing a dead parent, and lists nobody for memory that only a descriptor keeps.
  std::int64_t named = 0;
  for (const explain::neighbour& each : facts.neighbours) named += each.program.empty() ? 0 : each.bytes;
  const bool maps_pages = std::ranges::any_of(held.rows, [](const explain::row& each) {
    return each.item == explain::item::vmm && each.owner == explain::pytorch;
  });
  const framework_facts& framework = failed.finding.framework;
  std::vector<std::string> variants{framework.name, "counted"};
  for (const auto& [name, holds] :
       {std::pair("nearly", facts.bytes > 0 && facts.bytes <= facts.card_free),
        {held.tensor_sites.empty() ? "by_site" : "by_tensor", largest_holder(held).has_value()},
        {"unnamed", named < facts.others / 2},
        {"unasked", !framework.idle},
        {"growing_JAX", framework.name == "JAX" && has("XLA_PYTHON_CLIENT_PREALLOCATE", "false")},
        {"expandable", maps_pages || has("PYTORCH_ALLOC_CONF", "expandable_segments:true") ||
                           has("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:true")},
        {"outside_the_pool", facts.kind != request_kind::pool_block},
        {"idle_pool", facts.kind == request_kind::pool_block && held.total(explain::item::pool_idle) > 0},
        {"with_room", facts.card_free >= 0}}) {
    if (holds) variants.emplace_back(name);
  }
  return variants;
}

settings figures_of(const last_failure& failed) {
  const memory_finding& found = failed.finding;
  const explain::site_row largest = largest_holder(failed.held).value_or(explain::site_row{});
  const bool has_newer_name = failed.variables.contains("PYTORCH_ALLOC_CONF") &&
                              !failed.variables.contains("PYTORCH_CUDA_ALLOC_CONF");
  return {{"shortfall", size_text(std::max<std::int64_t>(found.shortfall, 2 << 20))},
          {"largest", size_text(largest.bytes)},
          {"site", largest.site},
          {"others", size_text(failed.facts.others)},
          {"framework", found.framework.name},
          {"reserved", size_text(found.framework.reserved)},
          {"idle", size_text(found.framework.idle.value_or(0))},
          {"allocator_variable", has_newer_name ? "PYTORCH_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF"},
          {"pending", size_text(failed.facts.pool_freed)},
          {"live", size_text(failed.facts.pool_live)},
          {"pinned", size_text(failed.facts.pool_pinned)}};
}

}  // namespace

failure_words words_for(const last_failure& failed, const advice_book& findings) {
  const explain::ledger& held = failed.held;
  const failure_cause cause = failed.finding.cause;
  const advice_words advice = findings.words_for(to_string(cause), variants_of(failed), figures_of(failed));
  // The released word for both.
  const bool is_a_cache = cause == failure_cause::framework_fragments;
  failure_words words{request_text(failed.facts, held),
                      to_string(is_a_cache ? failure_cause::framework_cache : cause), advice.cause,
                      advice.remedy};
  words.holders = fmt::format("this process, {}{}", size_text(held.meter),
                              held.meter > 0 ? " (" + holders_in(held) + ")" : "");
  if (failed.facts.card_free >= 0 && !held.device_wide)
    words.holders +=
        failed.facts.others > 0 ? "; other processes, " + others_text(failed.facts) : "; no other process";
  words.holders += ".";
  return words;
}

}  // namespace cumemlab

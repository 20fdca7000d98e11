#include "logs/log_document.hpp"

#include <algorithm>

#include "corpus/value.hpp"

namespace cumemlab {
namespace {

// A message's "8.91 GiB" is not known to the MiB.
std::string logged_size(std::int64_t bytes) {
  const double gib = static_cast<double>(bytes) / (1 << 30);
  return gib >= 1 && gib < 10 ? fmt::format("{:.2f} GiB", gib) : size_text(bytes);
}

std::string headline(const logged_failure& failed, bool is_first_of_several) {
  const shortage& facts = failed.message.facts;
  std::string text = !failed.rank.empty()  ? "rank " + failed.rank
                     : facts.asker.empty() ? "a CUDA call"
                                           : facts.asker;
  text += failed.message.is_warning ? " was refused memory" : " ran out of memory";
  if (is_first_of_several && !failed.rank.empty()) text += " first";
  if (!failed.site.empty()) text += " at " + short_site(failed.site);
  if (facts.bytes > 0 && failed.findings[0].cause != finding_kind::overflow)
    text += ", asking for " + logged_size(facts.bytes);
  return "cumemlab: " + text;
}

}  // namespace

advice_words words_for(const memory_finding& found, const logged_failure& failed, const advice_book& advice) {
  const shortage& facts = failed.message.facts;
  const framework_facts& own = facts.frameworks.at(0);
  std::vector<std::string> variants{facts.asker, "logged", "logged." + facts.asker};
  if (facts.asker.empty()) variants.emplace_back("logged.bare");
  if (facts.bytes <= facts.card_free) variants.insert(variants.end(), {"logged.nearly", "logged.with_room"});
  if (found.bytes > 0) variants.emplace_back("logged.elsewhere");
  if (facts.capacity == 0) variants.emplace_back("logged.without_card");
  if (own.limit == 0) variants.emplace_back("logged.without_limit");
  if (has_spilled(own, facts)) variants.emplace_back("logged.beyond_card");
  if (!facts.card_free && facts.held > 0 && facts.bytes > 10 * facts.held)
    variants.emplace_back("logged.dwarfs");
  for (const std::string& trait : failed.message.traits) variants.push_back("logged." + trait);
  settings figures{{"framework", facts.asker},
                   {"arrays", advice.words_for("arrays", variants).cause},
                   {"allocator_variable", failed.message.allocator_variable}};
  for (const auto& [name, bytes] : std::initializer_list<std::pair<const char*, std::int64_t>>{
           {"bytes", found.bytes},
           {"shortfall", std::max<std::int64_t>(found.shortfall, 2 << 20)},
           {"capacity", facts.capacity},
           {"card_free", facts.card_free.value_or(0)},
           {"others", facts.others},
           {"reserved", own.reserved},
           {"live", own.reserved - own.idle.value_or(0)}})
    figures[name] = logged_size(bytes);
  return advice.words_for(to_string(found.cause), variants, figures);
}

std::string figures_text(const shortage& facts) {
  const framework_facts& own = facts.frameworks.at(0);
  std::vector<std::string> parts;
  for (const auto& [bytes, words] : std::initializer_list<std::pair<std::int64_t, std::string>>{
           {facts.bytes < 1LL << 60 ? facts.bytes : 0, "{} asked for"},
           {own.idle ? own.reserved - *own.idle : 0, "{} live in " + facts.asker},
           {own.idle.value_or(0), "{} idle in its cache"},
           {own.idle ? 0 : own.reserved, "{} held by " + facts.asker},
           {own.limit, "a limit of {}"},
           {facts.outside, "{} more in this process"},
           {facts.others >= 64 << 20 ? facts.others : 0, "{} in other processes"},
           {facts.elsewhere, "{} elsewhere"}}) {
    if (bytes > 0) parts.push_back(fmt::format(fmt::runtime(words), logged_size(bytes)));
  }
  if (facts.capacity > 0 && facts.card_free)
    parts.push_back(fmt::format("{} free of {}", logged_size(*facts.card_free), logged_size(facts.capacity)));
  return parts.empty() ? "no sizes" : joined(parts);
}

document log_document(const job_log& log, const advice_book& advice, bool in_full) {
  const std::size_t shown = in_full ? log.failures.size() : std::min<std::size_t>(log.failures.size(), 3);
  std::set<int> ranks;
  for (const logged_failure& each : log.failures) ranks.insert(each.ranks.begin(), each.ranks.end());
  document content;
  for (std::size_t i = 0; i < shown; ++i) {
    const logged_failure& failed = log.failures[i];
    table lines;

    const advice_words first = words_for(failed.findings[0], failed, advice);
    lines.add("Cause", first.cause);
    lines.add("What to do", first.remedy);
    if (!failed.message.is_of_cuda) lines.add("Note", "this GPU is not NVIDIA's, and that advice is CUDA's.");
    if (failed.findings.size() > 1) lines.add("Also", words_for(failed.findings[1], failed, advice).cause);
    const std::optional<int> device = failed.message.device;
    lines.add("Message",
              fmt::format("line {}{}: {}.", failed.line, device ? fmt::format(", GPU {}", *device) : "",
                          figures_text(failed.message.facts)));
    const auto numbers = transformed(failed.ranks, [](int rank) { return std::to_string(rank); });
    const std::string from =
        numbers.size() > 1 ? fmt::format(", from ranks {:.200}", ranges_text(numbers)) : "";
    if (failed.count > 1) lines.add("Alike", counted(failed.count, "message") + from + ".");
    if (i == 0 && ranks.size() > 1)
      lines.add("First", log.is_by_time ? "by the log's times." : "by the log's order, as it has no times.");
    if (!first.experiment.empty()) lines.add("Experiment", "cumemlab show " + first.experiment);
    content.insert(content.end(), {heading{2, headline(failed, i == 0 && ranks.size() > 1)}, lines});
  }
  if (shown < log.failures.size())
    content.emplace_back(paragraph{
        fmt::format("There are {} kinds of failure in all, which --all shows.", log.failures.size())});
  if (log.left_out > 0)
    content.emplace_back(
        paragraph{fmt::format("{} of yet other kinds are left out.", counted(log.left_out, "message"))});
  return content;
}

}  // namespace cumemlab

#include <array>
#include <regex>
#include <set>

#include "corpus/value.hpp"
#include "replay/readers.hpp"
#include "replay/scenario_builder.hpp"

namespace cumemlab {
namespace {

using words = std::vector<std::string_view>;

// Splits at spaces, no-break ones too, and in a `pool` line also at equals signs.
void split_words(std::string_view line, bool at_equals, words& found) {
  found.clear();
  line = line.substr(0, line.find('#'));
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    const bool is_wide = line.substr(i).starts_with("\xc2\xa0");
    if (i < line.size() && line[i] != ' ' && line[i] != '\t' && !is_wide && !(at_equals && line[i] == '='))
      continue;
    if (i > start) found.push_back(line.substr(start, i - start));
    start = (i += is_wide ? 1 : 0) + 1;
  }
}

bool is_unit(std::string_view word) {
  const std::string lower = lowercase(word);
  const std::string_view rest = std::string_view(lower).substr(1);
  return lower == "b" || lower == "byte" || lower == "bytes" ||
         (lower.find_first_of("kmgt") == 0 && (rest == "b" || rest == "ib"));
}

// Also those that parse_size must refuse: "25 gigs" is not 25 bytes in a stream of that name.
bool looks_like_unit(std::string_view word) {
  static const std::regex form(
      "([kmgtpe](i|i?b|i?bs|i?bytes?|i?bits?|bi)|[kmg]i?o|(meg|gig)s?|bits?|octets?|"
      "(kilo|mega|giga|tera|peta|kibi|mebi|mibi|gibi|tebi|tibi|pebi)(s|-?b[a-z]*)?)[.,;]?");
  return word.size() < 16 && std::regex_match(lowercase(word), form);
}

bool lacks_unit(std::string_view size) { return is_digit(size.back()) || size.back() == '.'; }

// Takes the size at `next`, with its unit if that stands apart.
std::string size_at(const words& line, std::size_t& next, const scenario_builder& builder) {
  std::string text(line[next++]);
  if (!lacks_unit(text) || next == line.size()) return text;
  const std::string_view word = line[next];
  const bool is_prefix = word.size() == 1 && word.find_first_of("kmgKMGT") == 0;
  if (is_unit(word) || is_prefix || (!builder.has_stream(word) && looks_like_unit(word)))
    return fmt::format("{} {}", text, line[next++]);
  if (text.size() <= 3 && word.size() == 3 && std::ranges::all_of(word, is_digit) &&
      !builder.has_stream(word)) {
    throw input_error(fmt::format(
        R"("{0} {1}" is ambiguous; write {0}{1} for one size, or "{0}B {1}" for a size and a stream)", text,
        word));
  }
  return text;
}

probe::pool_settings read_pool(const words& line, const scenario_builder& builder) {
  probe::pool_settings pool;
  std::set<std::string> given;
  for (std::size_t next = 1; next < line.size();) {
    const std::string key = lowercase(line[next++]);
    if (key != "limit" && key != "keep")
      throw input_error(
          fmt::format("unknown setting \"{}\"; expected pool [limit=SIZE] [keep=SIZE|all]", key));
    if (next == line.size()) throw input_error(key + " has no size");
    if (!given.insert(key).second) throw input_error(key + " is given twice");
    const std::string size = size_at(line, next, builder);
    if (key == "limit") pool.limit = parse_limit(size);
    if (key == "keep") pool.keep = lowercase(size) == "all" ? probe::keep_all : parse_amount(size);
  }
  return pool;
}

void read_step(const words& line, operation op, long long number, scenario_builder& builder,
               std::vector<std::string>& notes) {
  constexpr std::array forms{"alloc NAME SIZE [STREAM]",
                             "free NAME [STREAM]",
                             "busy [STREAM]",
                             "wait STREAM OTHER",
                             "sync [STREAM]",
                             "finish [STREAM]",
                             "trim"};
  constexpr std::array<std::size_t, forms.size()> least_words{3, 2, 1, 3, 1, 1, 1};
  const auto form = static_cast<std::size_t>(op);
  if (line.size() < least_words[form])
    throw input_error(fmt::format("too few words; expected {}", forms[form]));
  std::size_t next = op <= operation::free ? 2 : 1;
  const long long bytes = op == operation::alloc ? parse_amount(size_at(line, next, builder)) : 0;
  // No list holds every way to misspell a unit.
  if (op == operation::alloc && next == 3 && line.size() == 4 && bytes < 1024 && notes.empty() &&
      lacks_unit(line[2]) && std::ranges::none_of(line[3], is_digit) && !builder.has_stream(line[3])) {
    notes.push_back(
        fmt::format("Line {} takes {} in a stream called {}. The units are B, KiB, MiB, GiB and TiB.", number,
                    counted(bytes, "byte"), line[3]));
  }
  const auto stream = [&]() -> std::optional<int> {
    if (next == line.size() || op == operation::trim) return std::nullopt;
    if (is_unit(line[next]))
      throw input_error(fmt::format("\"{}\" is a unit, and cannot name a stream", line[next]));
    return builder.stream(line[next++]);
  };
  const std::optional<int> first = stream();
  const std::optional<int> second = op == operation::wait ? stream() : std::nullopt;
  if (next < line.size())
    throw input_error(fmt::format("\"{}\" is a word too many; expected {}", line[next], forms[form]));

  if (op == operation::free) return builder.free(line[1], first, number);
  const int chosen = first ? *first : op > operation::wait ? probe::every_stream : builder.stream("s0");
  if (op == operation::alloc) return builder.allocate(line[1], bytes, chosen, number);
  builder.add({{op, chosen, 0, second.value_or(0)}, number});
}

}  // namespace

replay_input read_typed_scenario(std::istream& text, const std::string& file) {
  scenario_builder builder;
  std::optional<probe::pool_settings> pool;
  words line;
  std::vector<std::string> notes;
  for_each_line(text, file, [&](std::string_view whole, long long number, bool /*is_ended*/) {
    split_words(whole, false, line);
    if (line.empty()) return;
    const std::string first = lowercase(line[0]);
    if (const auto known = std::ranges::find(operation_names, first); known != operation_names.end())
      return read_step(line, static_cast<operation>(known - operation_names.begin()), number, builder, notes);
    if (builder.empty() && first.find_first_of(",;") != std::string::npos)
      throw input_error(
          "this looks like a table; RMM's log needs its header, with Action, Pointer, Size and Stream");
    if (first != "pool") {
      std::vector<std::string> all = operation_names;
      all.emplace_back("pool");
      throw input_error(
          fmt::format("unknown word \"{}\"; {}", line[0].substr(0, 40), suggestion(first, all)));
    }
    if (pool || !builder.empty()) throw input_error("pool comes once, before the first step");
    split_words(whole, true, line);
    pool = read_pool(line, builder);
  });
  if (builder.empty()) throw input_error(file + ": it has no steps; a first one could be: alloc a 64MiB");
  return {.scenario = builder.finish(pool.value_or(probe::pool_settings{})), .notes = notes};
}

}  // namespace cumemlab

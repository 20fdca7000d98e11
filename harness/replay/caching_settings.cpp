#include "replay/caching_settings.hpp"

#include <bit>
#include <charconv>

#include "replay/allocator_model.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

template <typename Number>
Number setting_number(const std::string& key, const std::string& text, Number least, Number most) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !(number >= least && number <= most))
    throw input_error(fmt::format("{} takes a number from {} to {}, not \"{}\"", key, least, most, text));
  return number;
}

long long power_of_two(const std::string& key, const std::string& text, long long least) {
  const auto number = setting_number<long long>(key, text, least, 1 << 30);
  if (number != 0 && !std::has_single_bit(static_cast<unsigned long long>(number)))
    throw input_error(fmt::format("{} takes powers of two, and {} is none", key, number));
  return number;
}

int place_of_power(long long number) {
  return std::clamp(static_cast<int>(std::bit_width(static_cast<unsigned long long>(number))) - 1, 0, 15);
}

// "4", or "[256:1,512:2,>:4]". A range that such a list passes over is left unrounded.
void read_divisions(caching_settings& into, const std::string& key, const std::string& text) {
  if (!text.starts_with('[')) return into.divisions.fill(power_of_two(key, text, 1));
  if (!text.ends_with(']')) throw input_error(key + " lacks its closing bracket");
  int last = -1;
  for (const std::string& entry : split(text.substr(1, text.size() - 2), ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    if (parts.size() != 2) throw input_error(fmt::format("{} takes MIB:DIVISIONS, not \"{}\"", key, entry));
    const bool is_rest = parts[0] == ">";
    const int place = is_rest ? 15 : place_of_power(power_of_two(key, parts[0], 1));
    const int first = is_rest ? std::max(last, 0) + 1 : last < 0 ? 0 : place;
    for (int i = first; i <= place; ++i) into.divisions.at(i) = power_of_two(key, parts[1], 0);
    last = place;
  }
}

void read_setting(caching_settings& into, const std::string& key, const std::string& text) {
  const auto mebibytes = [&](long long least) {
    return setting_number<long long>(key, text, least, 1 << 30) << 20;
  };
  const auto is_second = [&](const char* first, const char* second) {
    if (text != first && text != second)
      throw input_error(
          fmt::format("PyTorch takes {} or {} for {}, in just that letter case", first, second, key));
    return text == second;
  };
  const std::map<std::string, std::function<void()>> readers{
      {"backend", [&] { into.is_pool = is_second("native", "cudaMallocAsync"); }},
      {"expandable_segments", [&] { into.expandable = is_second("False", "True"); }},
      {"garbage_collection_threshold",
       [&] { into.collection_threshold = setting_number(key, text, 0.001, 0.999); }},
      {"large_segment_size_mb", [&] { into.large_segment = mebibytes(11); }},
      {"max_non_split_rounding_mb", [&] { into.max_waste = mebibytes(20); }},
      {"max_split_size_mb", [&] { into.max_split = mebibytes(20); }},
      {"roundup_power2_divisions", [&] { read_divisions(into, key, text); }}};
  if (readers.contains(key)) return readers.at(key)();
  if (key == "per_process_memory_fraction")
    throw input_error(key + " is not modelled, as a snapshot lacks the card's size; give --limit");
  const auto modelled = transformed(readers, [](const auto& each) { return each.first; });
  throw input_error(fmt::format("the setting \"{}\" is not modelled; {}", key, suggestion(key, modelled)));
}

}  // namespace

long long caching_settings::block_for(long long request) const {
  constexpr long long least = 512;
  const long long parts = divisions.at(place_of_power(request >> 20));
  if (parts <= 1 || request <= least * parts) return rounded_up(std::max(request, 1LL), least);
  return rounded_up(request,
                    static_cast<long long>(std::bit_floor(static_cast<unsigned long long>(request))) / parts);
}

long long caching_settings::segment_for(long long block) const {
  if (block <= largest_small_block) return small_segment;
  return block < 10 << 20 ? large_segment : rounded_up(block, small_segment);
}

std::string plain_conf(const std::string& text) {
  std::string rest = text.substr(text.find("_CONF=") == std::string::npos ? 0 : text.find('=') + 1);
  std::erase_if(
      rest, [](char each) { return std::string_view(" \t\r\n\"'").find(each) != std::string_view::npos; });
  return rest.empty() || lowercase(rest) == "default" ? "default" : rest;
}

caching_settings parse_caching_settings(const std::string& text) {
  std::string rest = plain_conf(text);
  caching_settings read;
  if (rest == "default") return read;
  while (!rest.empty()) {
    const std::size_t bracket = rest.find('[');
    const std::size_t end = rest.find(',', bracket < rest.find(',') ? rest.find(']') : 0);
    const std::string entry = rest.substr(0, end);
    const std::size_t colon = entry.find(':');
    if (colon == std::string::npos)
      throw input_error(fmt::format("\"{}\" is not NAME:VALUE, as in expandable_segments:True", entry));
    read_setting(read, entry.substr(0, colon), entry.substr(colon + 1));
    rest.erase(0, end == std::string::npos ? end : end + 1);
  }
  if (read.max_split < read.large_segment)
    throw input_error("max_split_size_mb is below large_segment_size_mb");
  return read;
}

}  // namespace cumemlab

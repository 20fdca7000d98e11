#include <charconv>
#include <regex>
#include <unordered_set>

#include "replay/readers.hpp"
#include "replay/scenario_builder.hpp"

namespace cumemlab {
namespace {

// No field of the log holds a quote, so quotes only group.
void split_fields(std::string_view line, char separator, std::vector<std::string_view>& fields) {
  fields.clear();
  bool is_quoted = false;
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') is_quoted = !is_quoted;
    if (i < line.size() && (is_quoted || line[i] != separator)) continue;
    const std::string_view field = trimmed(line.substr(start, i - start));
    fields.push_back(field.starts_with('"') ? trimmed(field.substr(1, field.find('"', 1) - 1)) : field);
    start = i + 1;
  }
}

struct log_columns {
  char separator;
  std::size_t action, pointer, size, stream;
  std::size_t event;  // Only the snapshot reader writes it.
  std::size_t count;
};

std::optional<log_columns> columns_of(std::string_view line) {
  const std::string lower = lowercase(line);
  std::vector<std::string_view> names;
  for (const char separator : {',', ';', '\t', '|'}) {
    split_fields(lower, separator, names);
    const auto place = [&](const char* name) -> std::size_t {
      return std::ranges::find(names, name) - names.begin();
    };
    const log_columns found{separator,       place("action"),         place("pointer"), place("size"),
                            place("stream"), place("snapshot event"), names.size()};
    if (std::max({found.action, found.pointer, found.size, found.stream}) < names.size()) return found;
  }
  return std::nullopt;
}

std::string handle_text(unsigned long long handle) {
  std::array<char, 18> text{'0', 'x'};
  return {text.data(), std::to_chars(text.data() + 2, text.end(), handle, 16).ptr};
}

// The log's sizes are whole, so marks between threes are separators, and zeros after the last mark are a
// spreadsheet's decimals.
long long parse_logged_size(std::string_view text) {
  if (std::ranges::all_of(text, [](char letter) { return letter >= '0' && letter <= '9'; }))
    return parse_amount(text);
  static const std::regex form("(\\d+|[1-9]\\d{0,2}(?:(?:[,.' ]|\xc2\xa0|\xe2\x80\xaf)\\d{3})+)(?:[.,]00?)?");
  std::match_results<std::string_view::const_iterator> parts;
  if (text.size() > 40 || !std::regex_match(text.begin(), text.end(), parts, form)) {
    const bool is_rounded = lowercase(text).find("e+") != std::string::npos;
    throw input_error(fmt::format(
        "Size is \"{}\", {}", text.substr(0, 40),
        is_rounded ? "which a spreadsheet has rounded; use the original log" : "not a number of bytes"));
  }
  std::string digits = parts[1];
  std::erase_if(digits, [](char letter) { return letter < '0' || letter > '9'; });
  return parse_amount(digits);
}

// Null is written in three ways, and a spreadsheet adds "0.0".
unsigned long long parse_handle(std::string_view text, const char* column) {
  if (text.starts_with('(') && lowercase(text) == "(nil)") return 0;
  if (text.starts_with("0.0") || text.starts_with("0,0")) return parse_logged_size(text);
  const std::string_view digits = text.substr(text.starts_with("0x") || text.starts_with("0X") ? 2 : 0);
  unsigned long long handle = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), handle, 16);
  if (error != std::errc() || end != digits.end())
    throw input_error(fmt::format("{} is \"{}\", not a hexadecimal number", column, text.substr(0, 40)));
  return handle;
}

struct log_reader {
  log_columns columns;
  scenario_builder builder;
  replay_input input{input_kind::rmm_log};
  std::unordered_set<unsigned long long> pointers;  // All that have been seen.
  std::size_t live_before = 0;

  void read_row(const std::vector<std::string_view>& fields, long long line, bool is_ended) {
    if (fields.size() <= std::max({columns.action, columns.pointer, columns.size, columns.stream}))
      throw input_error(
          fmt::format("{}, where the header has {}", counted(fields.size(), "field"), columns.count));
    const std::string action = lowercase(fields[columns.action]);
    const bool is_failure = action == "allocate failure";
    if (action != "allocate" && action != "free" && !is_failure)
      throw input_error(
          fmt::format("Action is \"{}\", not allocate, free or allocate failure", action.substr(0, 40)));
    const unsigned long long pointer = parse_handle(fields[columns.pointer], "Pointer");
    const long long bytes = parse_logged_size(fields[columns.size]);
    const std::string stream_name = handle_text(parse_handle(fields[columns.stream], "Stream"));
    const auto is_cut_from = [&](const std::string& known) {
      return known != stream_name && known.starts_with(stream_name);
    };
    if (!is_ended && std::ranges::any_of(builder.streams(), is_cut_from))
      throw input_error("Stream is cut short");
    if (columns.event < std::min(columns.count, fields.size())) line = parse_amount(fields[columns.event]);
    if (pointer == 0 && !is_failure) return;

    const int stream = builder.stream(stream_name);
    const std::string name = is_failure ? "refused" : handle_text(pointer);
    // A request that the program was refused is made, and given back at once.
    if (is_failure && input.first_refused_line == 0) input.first_refused_line = line;
    if (pointers.insert(pointer).second && action == "free")
      builder.allocate_at_start(name, bytes, stream), ++live_before;
    if (action != "free") builder.allocate(name, bytes, stream, line);
    if (action != "allocate") builder.free(name, stream, line);
  }
};

}  // namespace

bool is_rmm_header(std::string_view line) { return !trimmed(line).starts_with('#') && columns_of(line); }

replay_input read_rmm_log(std::istream& text, const std::string& file) {
  std::optional<log_reader> reader;
  std::vector<std::string_view> fields;
  for_each_line(text, file, [&](std::string_view line, long long number, bool is_ended) {
    if (!reader) {
      if (is_rmm_header(line)) reader.emplace().columns = *columns_of(line);
      return;
    }
    split_fields(line, reader->columns.separator, fields);
    if (std::ranges::all_of(fields, &std::string_view::empty) || fields[0].starts_with('#')) return;
    try {
      reader->read_row(fields, number, is_ended);
    } catch (const input_error& error) {
      if (is_rmm_header(line)) return;
      const bool is_cut = !is_ended && (fields.size() < reader->columns.count ||
                                        std::string_view(error.what()).starts_with("Stream"));
      if (!is_cut) throw;
      reader->input.notes.push_back(fmt::format("Line {}, the last, is cut off and was left out.", number));
    }
  });
  if (!reader || reader->builder.empty()) throw input_error(file + ": it holds no allocations");
  if (reader->live_before > 0) {
    reader->input.notes.push_back(
        fmt::format("It begins in mid-run. Allocated first, as it has only their frees: {}.",
                    counted(reader->live_before, "block")));
  }
  // As both RMM and PyTorch set up a pool of CUDA's.
  reader->input.scenario = reader->builder.finish({0, probe::keep_all});
  return reader->input;
}

}  // namespace cumemlab

#include <charconv>
#include <regex>
#include <set>
#include <unordered_set>

#include "corpus/value.hpp"
#include "replay/readers.hpp"
#include "replay/row_order.hpp"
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
  std::size_t thread, time;  // These may be missing, and are then `count`.
  std::size_t event;         // Likewise: only the snapshot reader writes it.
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
    const log_columns found{separator,     place("action"),         place("pointer"),
                            place("size"), place("stream"),         place("thread"),
                            place("time"), place("snapshot event"), names.size()};
    if (std::max({found.action, found.pointer, found.size, found.stream}) < names.size()) return found;
  }
  return std::nullopt;
}

std::string handle_text(unsigned long long handle) { return fmt::format("{:#x}", handle); }

// The log's sizes are whole, so marks between threes are separators, and zeros after the last mark are a
// spreadsheet's decimals.
long long parse_logged_size(std::string_view text) {
  if (std::ranges::all_of(text, is_digit)) return parse_amount(text);
  static const std::regex form("(\\d+|[1-9]\\d{0,2}(?:(?:[,.' ]|\xc2\xa0|\xe2\x80\xaf)\\d{3})+)(?:[.,]00?)?");
  std::match_results<std::string_view::const_iterator> parts;
  if (text.size() > 40 || !std::regex_match(text.begin(), text.end(), parts, form)) {
    const bool is_rounded = lowercase(text).find("e+") != std::string::npos;
    throw input_error(fmt::format(
        "Size is \"{}\", {}", text.substr(0, 40),
        is_rounded ? "which a spreadsheet has rounded; use the original log" : "not a number of bytes"));
  }
  std::string digits = parts[1];
  std::erase_if(digits, std::not_fn(is_digit));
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

// What a spreadsheet leaves in a cell that it cannot work out or show, in any language: #N/A, #WERT!, ####.
bool is_error_cell(std::string_view field) {
  return field.size() > 1 && field.starts_with('#') && (field[1] < '0' || field[1] > '9') &&
         std::ranges::none_of(field,
                              [](char letter) { return letter == ' ' || (letter >= 'a' && letter <= 'z'); });
}

bool is_blank_or_comment(const std::vector<std::string_view>& fields, const log_columns& columns) {
  const bool has_more = !std::all_of(fields.begin() + 1, fields.end(), std::mem_fn(&std::string_view::empty));
  if (!fields[0].starts_with('#')) return fields[0].empty() && !has_more;
  return fields[0] != "#N/A" && !(is_error_cell(fields[0]) && has_more && fields.size() >= columns.count);
}

bool looks_like_row(std::string_view line) {
  static const std::regex form(R"x([,;\t|] *"?(allocate|free)"? *[,;\t|] *"?0x[0-9a-f])x", std::regex::icase);
  return line.size() < 1024 && !line.starts_with('#') && std::regex_search("," + std::string(line), form);
}

// A handle is not always one stream: 0 and cudaStreamLegacy are the same, and cudaStreamPerThread is another
// in each thread.
class stream_names {
 public:
  static constexpr std::size_t most_threads = probe::most_streams / 2;

  std::string name_of(unsigned long long handle, std::string_view thread) {
    constexpr unsigned long long legacy = 1;
    constexpr unsigned long long per_thread = 2;
    handles_.insert(handle);
    if (handle <= legacy && !default_handle_) default_handle_ = handle;
    if (handle != per_thread) return handle_text(handle <= legacy ? default_handle_.value_or(0) : handle);
    if (is_error_cell(thread))
      throw input_error(fmt::format("Thread is \"{}\", and stream 0x2 is each thread's own", thread));
    const std::size_t number = threads_.try_emplace(std::string(thread), threads_.size()).first->second;
    return number % most_threads == 0 ? "0x2" : fmt::format("0x2/{}", number % most_threads + 1);
  }

  // Whether it could be the start of one that has been seen.
  bool may_be_cut(unsigned long long handle) const {
    return std::ranges::any_of(handles_, [&](unsigned long long known) {
      return known != handle && handle_text(known).starts_with(handle_text(handle));
    });
  }
  std::size_t threads() const { return threads_.size(); }

 private:
  std::set<unsigned long long> handles_;
  std::optional<unsigned long long> default_handle_;
  std::unordered_map<std::string, std::size_t> threads_;
};

struct log_reader {
  log_columns columns;
  scenario_builder builder;
  stream_names streams;
  row_order order;
  replay_input input{input_kind::rmm_log};
  std::unordered_set<unsigned long long> pointers;  // All that have been seen.
  std::size_t live_before = 0;

  void read_row(const std::vector<std::string_view>& fields, long long line, bool is_ended) {
    const auto optional_field = [&](std::size_t column) {
      return column < std::min(columns.count, fields.size()) ? fields[column] : std::string_view();
    };
    if (fields.size() <= std::max({columns.action, columns.pointer, columns.size, columns.stream}))
      throw input_error(
          fmt::format("{}, where the header has {}", counted(fields.size(), "field"), columns.count));
    if (fields.size() > columns.count && fields[columns.size].size() <= 3 &&
        fields[columns.size + 1].size() == 3 &&
        fields[columns.size + 1].find_first_not_of("0123456789") == std::string_view::npos)
      throw input_error("commas have split Size into several fields; leave them out, or put it in quotes");
    const std::string action = lowercase(fields[columns.action]);
    const bool is_failure = action == "allocate failure";
    const bool is_free = action == "free";
    if (action != "allocate" && !is_free && !is_failure)
      throw input_error(fmt::format("Action is \"{}\", not allocate, free or allocate failure",
                                    fields[columns.action].substr(0, 40)));
    const unsigned long long pointer = parse_handle(fields[columns.pointer], "Pointer");
    const long long bytes = parse_logged_size(fields[columns.size]);
    const unsigned long long handle = parse_handle(fields[columns.stream], "Stream");
    if (!is_ended && streams.may_be_cut(handle)) throw input_error("Stream is cut short");
    const std::string_view thread = optional_field(columns.thread);
    if (const std::string_view event = optional_field(columns.event); !event.empty()) {
      line = parse_amount(event);
    } else {
      order.take({line, thread, optional_field(columns.time),
                  is_free      ? 2U
                  : is_failure ? 1U
                               : 0U,
                  pointer, static_cast<unsigned long long>(bytes), handle});
    }
    if (pointer == 0 && !is_failure) return;

    const int stream = builder.stream(streams.name_of(handle, thread));
    const std::string name = is_failure ? "refused" : handle_text(pointer);
    // A request that the program was refused is made, and given back at once.
    if (is_failure && input.first_refused_line == 0) input.first_refused_line = line;
    if (pointers.insert(pointer).second && is_free) {
      builder.allocate_at_start(name, bytes, stream);
      ++live_before;
    }
    if (builder.is_live(name) != is_free) {
      throw input_error(fmt::format(
          "{} is {}. If the rows have been sorted or filtered, use the log in the "
          "order that RMM wrote it",
          name,
          is_free ? "not allocated: it has been freed already" : "allocated again, with no free between"));
    }
    if (!is_free) builder.allocate(name, bytes, stream, line);
    if (is_free || is_failure) builder.free(name, stream, line);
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
      if (looks_like_row(line))
        throw input_error(
            "this row is above the header, as if both had been sorted; use the log in the order that RMM "
            "wrote it");
      return;
    }
    split_fields(line, reader->columns.separator, fields);
    if (is_blank_or_comment(fields, reader->columns)) return;
    try {
      reader->read_row(fields, number, is_ended);
    } catch (const input_error& error) {
      if (is_rmm_header(line)) return reader->order.restart_clock();
      const bool is_cut = !is_ended && (fields.size() < reader->columns.count ||
                                        std::string_view(error.what()).starts_with("Stream"));
      if (!is_cut) throw;
      reader->input.notes.push_back(fmt::format("Line {}, the last, is cut off and was left out.", number));
    }
  });
  if (!reader || reader->builder.empty()) throw input_error(file + ": it holds no allocations");
  if (const auto doubt = reader->order.judge(file)) reader->input.notes.push_back(*doubt);
  if (reader->streams.threads() > stream_names::most_threads) {
    reader->input.notes.push_back(fmt::format("The own streams of its {} threads are played as {} streams.",
                                              reader->streams.threads(), stream_names::most_threads));
  }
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

#include "replay/readers.hpp"

#include <charconv>
#include <fstream>

#include "corpus/value.hpp"
#include "replay/caching_settings.hpp"
#include "support/file_io.hpp"
#include "support/input_file.hpp"
#include "support/json_reader.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

constexpr const char* not_compressed = "io";

// The module of Python's that opens a file which starts so.
std::string opener_for(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return "gzip";
  if (start.starts_with("\xfd"
                        "7zXZ"))
    return "lzma";
  return start.starts_with("BZh") ? "bz2" : not_compressed;
}

constexpr const char* decompress_script = R"(
import importlib, shutil, sys
opener = importlib.import_module(sys.argv[1])
try:
    shutil.copyfileobj(opener.open(sys.argv[2]), sys.stdout.buffer)
except Exception as error:
    print(f"it cannot be decompressed: {error}", file=sys.stderr)
    sys.exit(2)
)";

// A file that Python reads.
struct python_input {
  std::string python;
  std::string name;  // As the user gave it.
  fs::path path;
  std::string opener;

  void require_success(const process_outcome& outcome) const {
    if (outcome.end == process_end::exited && outcome.code == exit_bad_input)
      throw input_error(fmt::format("{}: {}", name, trimmed(outcome.errors)));
    if (outcome.succeeded()) return;
    throw measurement_error(
        fmt::format("a snapshot or a compressed file is read by Python 3.10 or later, which CUMEMLAB_PYTHON "
                    "can name; {} {}",
                    python, describe_end(outcome)));
  }
};

// Where another process can read it from its start. A pipe is copied for that.
fs::path lasting_path(const fs::path& file, input_file& content, const fs::path& scratch) {
  std::error_code error;
  if (fs::path real = fs::canonical(file, error); file != "-" && fs::is_regular_file(real, error))
    return real;
  std::ofstream copy(scratch / "input", std::ios::binary);
  for (std::string part(64 << 10, '\0'); content && copy;)
    copy.write(part.data(), content.read(part.data(), std::ssize(part)).gcount());
  if (!copy.flush()) {
    throw measurement_error(
        fmt::format("cannot keep a copy of {} in {}; set TMPDIR to a folder with more room", file.string(),
                    scratch.string()));
  }
  return scratch / "input";
}

bool is_pickle(const input_file& content) { return content.start().starts_with('\x80'); }

// From what read_history.py has written and printed.
replay_input read_allocator_history(const fs::path& steps, const json_node& facts, const std::string& file) {
  const auto history = std::make_shared<allocator_history>();
  replay_input input{.first_refused_line = facts["failure"].whole_number(), .history = history};
  history->conf = facts["conf"].text();
  parsed_at(file + ": in its own settings", history->conf, parse_caching_settings);
  for (const json_node& each : facts.items_of("segments"))
    history->segments.push_back({each["stream"].whole_number(), each["address"].whole_number(),
                                 each["bytes"].whole_number(), each["base"].whole_number(),
                                 each.flag("is_small")});
  for (const json_node& each : facts.items_of("peak_lines"))
    history->peak_lines.emplace_back(each["site"].text(), each["bytes"].whole_number());
  for (const json_node& each : facts.items_of("streams")) {
    input.scenario.streams.push_back(each["name"].text());
    history->is_private.push_back(each.flag("is_private"));
  }
  history->room = facts["room"].whole_number();
  history->room_below = facts["room_below"].whole_number();
  history->room_is_card = facts.flag("room_is_card");

  history->steps.resize(fs::file_size(steps) / sizeof(recorded_step));
  std::ifstream(steps, std::ios::binary)
      .read(reinterpret_cast<char*>(history->steps.data()),
            static_cast<std::streamsize>(history->steps.size() * sizeof(recorded_step)));
  if (history->steps.empty()) throw input_error(file + ": it has no allocation to replay");
  input.scenario.for_each = [history](const step_sink& sink) {
    for (const recorded_step& each : history->steps) {
      if (!sink({each.step(), each.event})) return;
    }
  };
  return input;
}

replay_input read_snapshot(const installation& installed, const python_input& file, const fs::path& scratch,
                           int device, bool for_pytorch) {
  const fs::path log = scratch / "steps";
  const fs::path script = for_pytorch ? installed.snapshot_reader().replace_filename("read_history.py")
                                      : installed.snapshot_reader();
  const process_outcome outcome = run_process(
      {.arguments = {file.python, "-I", "-B", script, file.path, file.opener, log, std::to_string(device)},
       .time_limit = std::chrono::minutes(20)});
  file.require_success(outcome);
  const json_node facts = json_node::parse(outcome.output, file.name);
  std::ifstream rows(log);
  replay_input input =
      for_pytorch ? read_allocator_history(log, facts, file.name) : read_rmm_log(rows, file.name);
  input.kind = input_kind::pytorch_snapshot;
  input.pytorch = {facts["device"].whole_number(), facts["peak_reserved"].whole_number(),
                   facts["room_at_failure"].whole_number()};
  for (const json_node& note : facts.items_of("notes")) input.notes.push_back(note.text());
  return input;
}

replay_input read_text(input_file& content, const std::string& file) {
  std::string lines(content.start());
  if (lines.find('\0') != std::string::npos || lines.starts_with("\x28\xb5\x2f\xfd")) {
    throw input_error(fmt::format(
        "{}: neither text nor a pickle; expected a scenario, RMM's CSV log or a PyTorch snapshot. Save a "
        "workbook as CSV, and unpack an archive or any compression but gzip, xz and bzip2",
        file));
  }
  std::ranges::replace(lines, '\r', '\n');
  const auto read =
      std::ranges::any_of(split(lines, '\n'), is_rmm_header) ? read_rmm_log : read_typed_scenario;
  return read(content, file);
}

replay_input read_any(const installation& installed, const fs::path& file, int device, bool for_pytorch) {
  input_file content(file, largest_trace_bytes);
  const std::string opener = opener_for(content.start());
  if (opener == not_compressed && !is_pickle(content)) return read_text(content, file);

  const temporary_folder scratch;
  const python_input input{environment_variable("CUMEMLAB_PYTHON").value_or(own_python(installed)), file,
                           lasting_path(file, content, scratch.path()), opener};
  if (opener != not_compressed) {
    piped_process decompressor({{input.python, "-I", "-B", "-c", decompress_script, opener, input.path}});
    input_file plain(decompressor.open_output(), file, largest_trace_bytes,
                     [&] { input.require_success(decompressor.finish()); });
    if (!is_pickle(plain)) return read_text(plain, file);
  }
  return read_snapshot(installed, input, scratch.path(), device, for_pytorch);
}

// Asked to log to NAME.EXT, RMM's Python package writes NAME.dev0.EXT and so on. Empty if the file is there.
std::map<int, fs::path> logs_by_device(const fs::path& file) {
  std::map<int, fs::path> logs;
  std::error_code ignored;
  if (file == "-" || fs::exists(file, ignored)) return logs;
  const std::string start = file.stem().string() + ".dev";
  for (const fs::path& each : fs::directory_iterator(fs::absolute(file).parent_path(), ignored)) {
    const std::string name = each.filename();
    if (!name.starts_with(start)) continue;
    int device = 0;
    const auto [end, error] = std::from_chars(name.data() + start.size(), name.data() + name.size(), device);
    if (error == std::errc() && end == file.extension().string()) logs[device] = file.parent_path() / name;
  }
  return logs;
}

}  // namespace

long long parse_limit(std::string_view text) {
  const long long bytes = parse_amount(text);
  if (bytes == 0) throw input_error("a limit of 0 would allow nothing; for no limit, leave it out");
  return bytes;
}

replay_input read_replay_input(const installation& installed, const fs::path& file, int device,
                               bool for_pytorch) {
  const std::map<int, fs::path> logs = logs_by_device(file);
  if (logs.empty()) return read_any(installed, file, device, for_pytorch);
  const fs::path& chosen = logs.contains(device) ? logs.at(device) : logs.begin()->second;
  replay_input input = read_any(installed, chosen, device, for_pytorch);
  input.notes.push_back(
      fmt::format("This is {}, as RMM names a device's log{}.", chosen.filename().string(),
                  logs.size() > 1 ? fmt::format("; --device picks another of the {}", logs.size()) : ""));
  return input;
}

}  // namespace cumemlab

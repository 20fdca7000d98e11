#include "replay/readers.hpp"

#include "corpus/value.hpp"
#include "support/file_io.hpp"
#include "support/json_reader.hpp"
#include "support/process.hpp"

namespace cumemlab {

long long parse_amount(std::string_view text) {
  const long long bytes = parse_size(text);
  if (bytes < 0) throw input_error(fmt::format("the size \"{}\" is negative", text));
  return bytes;
}

long long parse_limit(std::string_view text) {
  const long long bytes = parse_amount(text);
  if (bytes == 0) throw input_error("a limit of 0 would allow nothing; for no limit, leave it out");
  return bytes;
}

replay_input read_snapshot(const installation& installed, const fs::path& file, int device) {
  const temporary_folder scratch;
  const fs::path log = scratch.path() / "log.csv";
  const std::string python = environment_variable("CUMEMLAB_PYTHON").value_or(own_python(installed));
  const process_outcome outcome = run_process(
      {.arguments = {python, "-I", "-B", installed.snapshot_reader(), file, log, std::to_string(device)},
       .time_limit = std::chrono::minutes(20)});
  if (outcome.end == process_end::exited && outcome.code == exit_bad_input)
    throw input_error(fmt::format("{}: {}", file.string(), trimmed(outcome.errors)));
  if (!outcome.succeeded()) {
    throw measurement_error(
        fmt::format("a snapshot is read by Python 3.10 or later, which CUMEMLAB_PYTHON can name; {} {}",
                    python, describe_end(outcome)));
  }
  replay_input input = read_rmm_log(*open_text(log), file.string());
  const json_node facts = json_node::parse(outcome.output, file.string());
  input.kind = input_kind::pytorch_snapshot;
  input.pytorch = {facts["device"].whole_number(), facts["peak_reserved"].whole_number(),
                   facts["room_at_failure"].whole_number()};
  for (const json_node& note : facts.items_of("notes")) input.notes.push_back(note.text());
  return input;
}

replay_input read_replay_input(const installation& installed, const fs::path& file, int device) {
  const std::string start = read_text_file(file, 4096);
  if (fs::file_size(file) > largest_trace_bytes)
    throw input_error(
        fmt::format("{}: larger than the limit of {} GiB", file.string(), largest_trace_bytes >> 30U));
  const std::string suffix = lowercase(file.extension().string());
  if (start.starts_with('\x80') || suffix == ".xz" || suffix == ".gz")
    return read_snapshot(installed, file, device);
  if (start.find('\0') != std::string::npos)
    throw input_error(
        fmt::format("{}: neither text nor a pickle; expected a scenario, RMM's CSV log or a PyTorch snapshot",
                    file.string()));
  std::string lines = start;
  std::ranges::replace(lines, '\r', '\n');
  const auto read =
      std::ranges::any_of(split(lines, '\n'), is_rmm_header) ? read_rmm_log : read_typed_scenario;
  return read(*open_text(file), file.string());
}

}  // namespace cumemlab

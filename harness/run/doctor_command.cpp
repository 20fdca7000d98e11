#include <algorithm>
#include <exception>

#include "check/judge.hpp"
#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "run/gpu_holders.hpp"
#include "support/console.hpp"
#include "support/json_writer.hpp"
#include "support/output_format.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

struct checklist {
  table rows;

  void add(const std::string& subject, bool fine, const std::string& text) {
    rows.rows.push_back({fine ? cell{"ok", tone::good} : cell{"note", tone::warning}, {subject}, {text}});
  }
  void fail(const std::string& subject, const std::string& text) {
    rows.rows.push_back({{"problem", tone::bad}, {subject}, {text}});
  }
};

void check_recordings(checklist& list, const expectations_by_name& expected, const environment& found) {
  for (const auto& [name, file] : expected) {
    for (const auto& [id, readings] : file.figures) {
      for (const auto& [reading, figures] : readings) {
        const figure_match match = find_figure(figures, found);
        if (!match.reference) continue;
        const std::string note = reference_note(*match.reference, found);
        list.add("expected values", note.empty(),
                 note.empty() ? "this GPU and driver have been recorded" : note);
        return;
      }
    }
  }
  list.add("expected values", false,
           "none for this GPU, so only behaviours are judged; after a run, record them with cumemlab accept");
}

void check_gpu(checklist& list, const target& gpu) {
  const environment& found = gpu.environment;
  list.add("GPU", true,
           fmt::format("{}, compute capability {}, {} SMs, {} MiB", found.gpu, found.compute_capability,
                       found.sm_count, found.memory_bytes >> 20));
  list.add("driver", true,
           fmt::format("{} from {}, for CUDA up to {}", driver_label(found), gpu.libcuda.string(),
                       found.driver_api));
  list.add("kernel module", true, fmt::format("{} ({})", found.kernel_module, found.kernel_module_flavour));
  list.add(
      "toolkit", found.cublas != "none",
      fmt::format("runtime {}, nvcc {}, cuBLAS {}", found.runtime, found.nvcc,
                  found.cublas == "none" ? "not found; add its folder to LD_LIBRARY_PATH" : found.cublas));
  if (gpu.used_bytes < 0) {
    list.add("NVML", false,
             "libnvidia-ml.so.1 does not answer, so another process's memory could go unnoticed");
  } else {
    list.add("quiet", !is_busy(gpu),
             is_busy(gpu) ? fmt::format("{} MiB are in use by others, so some readings will be inconclusive; "
                                        "stop them, or choose another GPU with --device",
                                        gpu.used_bytes >> 20)
                          : "no other process is using the GPU");
  }
  if (found.mig || found.mps)
    list.add("sharing", false, "MIG or MPS is on; values recorded without it do not apply");
  if (found.display)
    list.add("display", false, "a display is attached, and its memory can move during a case");
}

// What NVML charges to a process that has only a context, where that has been recorded for this GPU.
std::optional<std::int64_t> recorded_context(const expectations_by_name& expected, const environment& found) {
  figure_table figures = expectations_for(expected, "meter_agreement").figures;
  const figure_match match =
      find_figure(figures["every_meter"]["used[when=context,meter=per_process]"], found);
  const auto* bytes =
      match.figure != nullptr ? std::get_if<std::int64_t>(&match.figure->value.value) : nullptr;
  return bytes != nullptr ? std::optional(*bytes) : std::nullopt;
}

json doctor_json(const checklist& list, const std::optional<gpu_holders>& holders) {
  json whole{{"checks", json::array()}, {"used", nullptr}, {"unlisted", nullptr}, {"holders", json::array()}};
  for (const std::vector<cell>& row : list.rows.rows)
    whole["checks"].push_back({{"subject", row[1].text}, {"status", row[0].text}, {"text", row[2].text}});
  if (!holders) return whole;
  whole.update({{"used", holders->used}, {"unlisted", holders->unlisted}});
  const auto known = [](bool is_known, const json& value) { return is_known ? value : json(); };
  for (const gpu_holder& each : holders->processes) {
    const bool is_seen = each.age_seconds.has_value();
    whole["holders"].push_back(
        {{"pid", each.pid},
         {"user", known(is_seen, each.user)},
         {"command", known(is_seen, each.command)},
         {"age_seconds", known(is_seen, each.age_seconds.value_or(0))},
         {"bytes", known(each.bytes.has_value(), each.bytes.value_or(0))},
         {"reason", known(each.reason != holder_reason::none, to_string(each.reason))}});
  }
  return whole;
}

exit_code examine(const installation& installed, const target_options& options, output_format format) {
  checklist list;
  std::optional<gpu_holders> holders;
  document content;
  std::exception_ptr problem;
  const auto attempt = [&](const std::string& subject, const auto& check) {
    try {
      check();
    } catch (const std::runtime_error& error) {
      list.fail(subject, error.what());
      if (!problem) problem = std::current_exception();
    }
  };

  const std::size_t programs = installed_experiments(installed).size();
  list.add("experiments", programs > 0,
           programs > 0 ? fmt::format("{} in {}", programs, installed.experiments().string())
                        : "none; ./quickstart build makes them, given a CUDA toolkit");
  expectations_by_name expected;
  attempt("expectations", [&] {
    expected = load_expectations(installed.expected());
    list.add("expectations", true,
             fmt::format("{} in {}", counted(expected.size(), "file"), installed.expected().string()));
  });
  attempt("GPU", [&] {
    const target gpu = prepare_target(installed, options);
    check_gpu(list, gpu);
    check_recordings(list, expected, gpu.environment);
    if (gpu.used_bytes < 0) return;
    holders = is_busy(gpu) ? holders_of(gpu, recorded_context(expected, gpu.environment))
                           : gpu_holders{gpu.used_bytes, gpu.used_bytes};
    if (is_busy(gpu)) content = holders_document(*holders);
  });
  attempt("tracer", [&] {
    const std::optional<std::string> obstacle = why_tracer_cannot_load(installed);
    if (obstacle && fs::exists(installed.tracer())) throw measurement_error(*obstacle);
    list.add("tracer", !obstacle, obstacle.value_or(installed.tracer().string() + " loads, for explain"));
  });
  if (const auto withheld = withheld_variables(own_variables()); !withheld.empty()) {
    list.add("variables", true,
             joined(withheld) + " will be kept from the cases; pass one on with --env NAME");
  }
  try {
    list.add("plots", true, find_python(installed) + " has matplotlib and Jinja2");
  } catch (const drawing_unavailable& error) {
    list.add("plots", false, error.what());
  }
  table problems_first = list.rows;
  std::stable_partition(problems_first.rows.begin(), problems_first.rows.end(),
                        [](const std::vector<cell>& row) { return row[0].tone == tone::bad; });
  content.emplace_back(problems_first);
  print_as(format, {[&] { return content; }, [&] { print(to_text(doctor_json(list, holders))); }});
  if (problem) std::rethrow_exception(problem);
  return exit_unchanged;
}

}  // namespace

command doctor_command(const installation& installed) {
  static target_options in;
  static output_format format = output_format::table;
  return {"doctor",
          "Say whether this machine is ready to measure, and who holds its GPU",
          {driver_option(in), device_option(in), format_option(format, output_format::json)},
          [&installed] { return examine(installed, in, format); }};
}

}  // namespace cumemlab

#include <exception>

#include "check/judge.hpp"
#include "corpus/catalog.hpp"
#include "corpus/expected_file.hpp"
#include "corpus/installation.hpp"
#include "run/target.hpp"
#include "support/console.hpp"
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

exit_code examine(const installation& installed, const target_options& options) {
  checklist list;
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
  print(document{list.rows});
  if (problem) std::rethrow_exception(problem);
  return exit_unchanged;
}

}  // namespace

command doctor_command(const installation& installed) {
  static target_options in;
  return {"doctor",
          "Say whether this machine is ready to measure",
          {driver_option(in), device_option(in)},
          [&installed] { return examine(installed, in); }};
}

}  // namespace cumemlab

#include "bug/reproducer.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {

std::string to_string(const verification& checked) {
  if (!checked.not_run_because.empty()) return "not verified: " + checked.not_run_because;
  return checked.outcome == reproduced       ? "reproduced"
         : checked.outcome == not_reproduced ? "not reproduced"
                                             : "could not run";
}

verification verify(const reproducer& made, const installation& installed, const target_options& options) {
  target gpu;
  try {
    gpu = prepare_target(installed, options);
  } catch (const no_gpu_error&) {
    return {"the machine that wrote this report has no GPU"};
  } catch (const measurement_error& error) {
    return {without_private_names(error.what())};
  }

  const temporary_folder folder;
  write_file(folder.path() / made.file, made.source);
  settings variables = own_variables();
  variables["TMPDIR"] = folder.path();  // An interrupted nvcc leaves its own files behind.
  const process_outcome build =
      made.build_command.empty()
          ? process_outcome{}
          : run_process({made.build_command, variables, std::chrono::minutes(5), folder.path()});
  if (build.end == process_end::not_started)
    return {"the machine that wrote this report has no nvcc in PATH"};
  if (!build.succeeded()) return {"nvcc " + without_private_names(describe_end(build))};

  const gpu_lock lock(gpu.uuid);
  verification checked{"", gpu.environment};
  const auto run = [&](const std::vector<std::string>& command) {
    const process_outcome outcome =
        run_process({command, gpu.variables, std::chrono::minutes(2), folder.path()});
    checked.transcript +=
        fmt::format("$ {}\n{}({})\n", joined(command, " "), without_private_names(outcome.output),
                    without_private_names(describe_end(outcome)));
    const bool answered = outcome.end == process_end::exited && outcome.code <= reproduced;
    return answered ? static_cast<reproducer_exit>(outcome.code) : could_not_run;
  };
  std::vector<std::string> command = made.run_command;
  checked.outcome = run(command);
  command.emplace_back("--workaround");
  if (made.has_workaround) run(command);
  return checked;
}

}  // namespace cumemlab

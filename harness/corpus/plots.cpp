#include "corpus/installation.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

process_outcome run_plots(const installation& installed, const std::string& python,
                          const std::vector<std::string>& arguments) {
  process_request request{{python, "-B", "-m", "cumemlab_plots"}};
  request.arguments.insert(request.arguments.end(), arguments.begin(), arguments.end());
  request.time_limit = std::chrono::minutes(20);
  if (fs::is_directory(installed.plots())) request.folder = installed.plots();
  return run_process(request);
}

}  // namespace

std::string find_python(const installation& installed) {
  // A distribution's packages serve its own Python, which need not be the first in PATH.
  std::vector<std::string> candidates{own_python(installed), "/usr/bin/python3"};
  if (const auto chosen = environment_variable("CUMEMLAB_PYTHON")) {
    candidates = {fs::path(*chosen).has_parent_path() ? fs::absolute(*chosen).string() : *chosen};
  }
  std::string cause;
  for (const std::string& python : candidates) {
    const process_outcome outcome = run_plots(installed, python, {"--check"});
    if (outcome.succeeded()) return python;
    if (cause.empty())
      cause = outcome.errors.empty() ? python + " " + describe_end(outcome) : trimmed(outcome.errors);
  }
  throw drawing_unavailable(fmt::format(
      "cannot draw: {}. Install Python 3.10 or later with matplotlib and Jinja2 (apt install "
      "python3-matplotlib python3-jinja2, or pip install matplotlib jinja2), or name such a Python in "
      "CUMEMLAB_PYTHON",
      cause));
}

void draw(const installation& installed, const std::string& python,
          const std::vector<std::string>& arguments) {
  const process_outcome outcome = run_plots(installed, python, arguments);
  if (outcome.end == process_end::exited && outcome.code == exit_bad_input)
    throw input_error(std::string(trimmed(outcome.errors)));
  if (!outcome.succeeded()) throw measurement_error("drawing " + describe_end(outcome));
}

}  // namespace cumemlab

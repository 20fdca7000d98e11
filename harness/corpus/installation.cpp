#include "corpus/installation.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>

#include "support/process.hpp"

namespace cumemlab {

constexpr bool is_wheel = CUMEMLAB_WHEEL;

installation find_installation() {
  if (const auto chosen = environment_variable("CUMEMLAB_PREFIX")) return {fs::absolute(*chosen)};
  return {fs::canonical("/proc/self/exe").parent_path().parent_path()};
}

std::string own_python(const installation& installed) {
  const fs::path beside = installed.prefix / "bin/python3";
  return is_wheel && fs::exists(beside) ? beside.string() : "python3";
}

std::vector<fs::path> packaged_library_folders(const installation& installed) {
  if (!is_wheel) return {};
  constexpr const char* script =
      "import glob, nvidia\n"
      "for each in nvidia.__path__: print(*sorted(glob.glob(glob.escape(each) + '/*/lib')), sep='\\n')";
  // From the root folder, so that no module in the user's current one is imported.
  static const process_outcome asked =
      run_process({.arguments = {own_python(installed), "-c", script}, .folder = "/"});
  std::vector<fs::path> folders;
  for (const std::string& line : split(asked.output, '\n')) {
    if (line.starts_with('/')) folders.emplace_back(line);
  }
  return folders;
}

settings variables_for_programs(const installation& installed) {
  settings variables = own_variables();
  for (const fs::path& folder : packaged_library_folders(installed)) {
    std::string& search_path = variables["LD_LIBRARY_PATH"];
    search_path += (search_path.empty() ? "" : ":") + folder.string();
  }
  return variables;
}

std::optional<std::string> why_tracer_cannot_load(const installation& installed) {
  const std::string path = installed.tracer();
  if (std::error_code ignored; !fs::exists(path, ignored))
    return "this cumemlab was built without CUPTI; install its wheel, or build it with a whole CUDA toolkit";

  // The loader crashes on a file that was cut short, so a child tries, and answers through a pipe.
  constexpr std::string_view loaded = "loaded";
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return fmt::format("cannot try the tracer: {}", std::strerror(errno));
  const pid_t child = fork();
  if (child == 0) {
    for (const int crash : {SIGBUS, SIGSEGV}) std::signal(crash, _exit);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    const std::string_view answer =
        library != nullptr && dlsym(library, "InitializeInjection") != nullptr ? loaded : dlerror();
    _exit(write(ends[1], answer.data(), answer.size()) < 0 ? 1 : 0);
  }
  const int fork_error = errno;
  close(ends[1]);
  std::string answer(PIPE_BUF, '\0');
  answer.resize(std::max<ssize_t>(TEMP_FAILURE_RETRY(read(ends[0], answer.data(), answer.size())), 0));
  close(ends[0]);
  if (child < 0) return fmt::format("cannot try the tracer: {}", std::strerror(fork_error));
  waitpid(child, nullptr, 0);
  if (answer == loaded) return std::nullopt;
  return fmt::format("the tracer cannot be loaded: {}; install cumemlab's wheel, or build it on this system",
                     answer.empty() ? path + " is damaged" : answer);
}

}  // namespace cumemlab

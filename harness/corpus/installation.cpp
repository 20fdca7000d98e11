#include "corpus/installation.hpp"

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

}  // namespace cumemlab

#include <fstream>
#include <regex>

#include "run/target.hpp"

namespace cumemlab {
namespace {

constexpr const char* version_form = R"((\d{3,4}\.\d{2,3}(\.\d{2,3})?))";

// Apptainer, for one, mounts the driver under its bare name. libcuda still has its version in the path
// of the application profiles that it reads.
std::optional<driver_version> version_inside(const fs::path& library) {
  static const std::regex form(std::string("nvidia-application-profiles-") + version_form + "-rc");
  std::ifstream file(library, std::ios::binary);
  std::smatch parts;
  for (std::string text; std::getline(file, text, '\0');) {
    if (text.find("application-profiles") != std::string::npos && std::regex_search(text, parts, form)) {
      return parse_driver_version(parts[1].str());
    }
  }
  return std::nullopt;
}

fs::path required_library(const fs::path& folder, const std::string& stem, std::string_view if_missing) {
  const fs::path link = folder / (stem + ".1");
  if (fs::exists(link)) return fs::canonical(link);
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const fs::path& path = entry.path();
    if (!path.filename().string().starts_with(stem + ".") || !entry.is_regular_file()) continue;
    if (!fs::equivalent(path.parent_path(), folder)) {
      throw input_error(fmt::format("{} holds no {}.1; did you mean {}?", folder.string(), stem,
                                    path.parent_path().string()));
    }
    throw input_error(fmt::format("{} lacks the name that programs load; add it with: ln -sf {} {}",
                                  folder.string(), path.filename().string(), link.string()));
  }
  throw input_error(fmt::format("{} holds no {}.1; {}", folder.string(), stem, if_missing));
}

}  // namespace

std::optional<driver_version> library_version(const fs::path& library) {
  static const std::regex form(std::string(R"(.*\.so\.)") + version_form);
  const std::string name = fs::weakly_canonical(library).filename();
  std::smatch parts;
  return std::regex_match(name, parts, form) ? parse_driver_version(parts[1].str()) : version_inside(library);
}

fs::path checked_libcuda(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw input_error(fmt::format("--driver {}: no such folder", folder.string()));
  if (fs::canonical(folder).string().find_first_of(":;") != std::string::npos) {
    throw input_error(
        fmt::format("--driver {}: LD_LIBRARY_PATH cannot hold a path with : or ; in it", folder.string()));
  }
  fs::path libcuda = required_library(
      folder, "libcuda.so",
      "--driver takes the folder of one of NVIDIA's cuda-compat packages (docs/qualify-a-driver.md)");
  const std::optional<driver_version> version = library_version(libcuda);
  if (!version) {
    throw input_error(
        fmt::format("cannot tell the version of {}; keep NVIDIA's name for it, as in libcuda.so.590.48.01",
                    libcuda.string()));
  }
  const std::string why = fmt::format(
      "libcuda {} can crash with any other version's JIT compiler, so copy that library from the same "
      "package",
      version->text);
  const fs::path jit = required_library(folder, "libnvidia-ptxjitcompiler.so", why);
  if (const auto jit_version = library_version(jit); jit_version != version) {
    throw input_error(
        fmt::format("{} is version {}; {}", jit.string(), jit_version ? jit_version->text : "unknown", why));
  }
  return libcuda;
}

std::string missing_companion(const fs::path& libcuda) {
  std::ifstream file(libcuda, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    if (text.starts_with("libnvidia-gpucomp.so.") && text.size() < 64)
      return fs::exists(libcuda.parent_path() / text) ? "" : text;
  }
  return "";
}

}  // namespace cumemlab

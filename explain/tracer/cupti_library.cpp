// A process can hold only one library of a name, so the program's own CUPTI has to come before any other.

#include "tracer/subscription.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <stdexcept>

#include "accounting/variables.hpp"
#include "tracer/caller.hpp"

namespace cumemlab::explain {
namespace {

namespace fs = std::filesystem;

// What PyTorch would load if it were imported later: NVIDIA's package, beside a Python extension in use.
std::vector<std::string> in_python_packages(const fs::path& extension, std::set<fs::path>& searched) {
  std::vector<std::string> found;
  fs::path packages;
  for (const fs::path& part : extension) {
    packages /= part;
    if ((part != "site-packages" && part != "dist-packages") || !searched.insert(packages).second) continue;
    std::error_code none;
    for (const auto& package : fs::directory_iterator(packages / "nvidia", none)) {
      for (const auto& file : fs::directory_iterator(package.path() / "lib", none)) {
        if (file.path().filename().string().starts_with("libcupti.so.")) found.push_back(file.path());
      }
    }
  }
  return found;
}

std::vector<std::string> candidates() {
  const std::vector<std::string> loaded = loaded_libraries();
  for (const std::string& path : loaded) {
    if (fs::path(path).filename().string().starts_with("libcupti")) return {path};
  }
  if (const char* chosen = std::getenv("CUMEMLAB_CUPTI"); chosen != nullptr && *chosen != '\0')
    return {chosen};

  std::vector<std::string> all;
  std::set<fs::path> searched;
  for (auto path = loaded.begin(); path != loaded.end() && all.empty(); ++path)
    all = in_python_packages(*path, searched);
  if (const char* packaged = std::getenv(packaged_cupti_variable)) all.emplace_back(packaged);
  const std::string name = "libcupti.so." + std::to_string(CUDA_VERSION / 1000);
  all.insert(all.end(), {name, CUMEMLAB_CUPTI_FOLDER "/" + name, "/usr/local/cuda/lib64/libcupti.so",
                         "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"});
  return all;
}

}  // namespace

void* open_cupti() {
  std::string cause;
  for (const std::string& path : candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY)) {
      know_as_cupti(path);
      return library;
    }
    if (cause.empty()) cause = dlerror();
  }
  throw std::runtime_error("CUPTI is missing (" + cause + "); name libcupti.so in CUMEMLAB_CUPTI");
}

}  // namespace cumemlab::explain

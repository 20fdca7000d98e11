#include "tracer/library_versions.hpp"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <mutex>
#include <set>

#include "tracer/caller.hpp"

namespace cumemlab::explain {
namespace {

std::string by_properties(void* function) {
  std::string text;
  for (int part = 0, number = 0; part < 3; ++part) {
    if (reinterpret_cast<int (*)(int, int*)>(function)(part, &number) != 0) return "";
    text += (part == 0 ? "" : ".") + std::to_string(number);
  }
  return text;
}

int number_from(void* function) {
  int number = 0;
  reinterpret_cast<int (*)(int*)>(function)(&number);
  return number;
}

std::string of_nccl(void* function) {
  const int number = number_from(function);
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

std::string of_runtime(void* function) {
  const int number = number_from(function);
  return std::to_string(number / 1000) + "." + std::to_string(number / 10 % 100);
}

// None of these functions starts its library. libcudnn.so itself is not asked, since it would load another,
// and abort if it could not.
struct known_library {
  const char *key, *file, *function;
  std::string (*version)(void* function);
};
constexpr auto known_libraries =
    std::to_array<known_library>({{"cublas", "libcublas.so", "cublasGetProperty", by_properties},
                                  {"cudnn", "libcudnn_graph.so", "cudnnGetProperty", by_properties},
                                  {"cudnn", "libcudnn_ops_infer.so", "cudnnGetProperty", by_properties},
                                  {"cufft", "libcufft.so", "cufftGetProperty", by_properties},
                                  {"cusolver", "libcusolver.so", "cusolverGetProperty", by_properties},
                                  {"nccl", "libnccl.so", "ncclGetVersion", of_nccl},
                                  {"runtime", "libcudart", "cudaRuntimeGetVersion", of_runtime}});

}  // namespace

std::string path_of_driver() {
  std::error_code ignored;
  for (const std::filesystem::path path : loaded_libraries()) {
    if (path.filename().string().starts_with("libcuda.so"))
      return std::filesystem::weakly_canonical(path, ignored);
  }
  return "";
}

std::map<std::string, std::string> new_library_versions() {
  static auto& mutex = *new std::mutex;
  static auto& seen = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  std::map<std::string, std::string> versions;
  for (const std::string& path : loaded_libraries()) {
    if (!seen.insert(path).second) continue;
    const std::string name = std::filesystem::path(path).filename();
    for (const known_library& each : known_libraries) {
      void* library = name.starts_with(each.file) ? dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
      if (library == nullptr) continue;
      if (void* function = dlsym(library, each.function)) versions.emplace(each.key, each.version(function));
      dlclose(library);
    }
  }
  return versions;
}

}  // namespace cumemlab::explain

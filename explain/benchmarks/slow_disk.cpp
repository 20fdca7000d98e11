// For LD_PRELOAD. Opening a file in explain's folder blocks for SLOW_DISK_SECONDS, as it can on a file
// server. With SLOW_DISK_GATE it blocks for as long as that file exists.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

extern "C" int open(const char* path, int flags, int mode) {
  const char* folder = std::getenv("CUMEMLAB_EXPLAIN_FOLDER");
  if (folder != nullptr && std::string_view(path).starts_with(folder)) {
    if (const char* seconds = std::getenv("SLOW_DISK_SECONDS")) sleep(std::atoi(seconds));
    for (const char* gate = std::getenv("SLOW_DISK_GATE"); gate != nullptr && access(gate, F_OK) == 0;)
      usleep(1000);
  }
  static const auto real = reinterpret_cast<int (*)(const char*, int, ...)>(dlsym(RTLD_NEXT, "open"));
  return real(path, flags, mode);
}

extern "C" int open64(const char* path, int flags, int mode) { return open(path, flags, mode); }

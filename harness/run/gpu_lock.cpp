#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "run/target.hpp"
#include "support/console.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

// Not TMPDIR, which schedulers set for each job.
std::string lock_folder() { return environment_variable("CUMEMLAB_LOCK_DIR").value_or("/tmp"); }

// Linux can refuse O_CREAT on another user's file in /tmp, so a file that is there is opened without it.
int open_for_anyone(const std::string& path) {
  constexpr int how = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const mode_t mask = umask(0);
  int file = open(path.c_str(), how | O_CREAT | O_EXCL, 0666);
  umask(mask);
  if (file < 0 && errno == EEXIST) file = open(path.c_str(), how);
  return file;
}

}  // namespace

gpu_lock::gpu_lock(const std::string& gpu_id) {
  const std::string path = fmt::format("{}/cumemlab-gpu-{}.lock", lock_folder(), short_hash(gpu_id));
  file_ = open_for_anyone(path);
  if (file_ >= 0 && flock(file_, LOCK_EX | LOCK_NB) == 0) return;
  if (file_ >= 0 && errno == EWOULDBLOCK) {
    tell("Waiting for another cumemlab run on this GPU to finish.");
    waited = true;
    if (flock(file_, LOCK_EX) == 0) return;
  }
  const int cause = errno;
  if (file_ >= 0) close(file_);
  throw measurement_error(fmt::format("cannot lock {}: {}; name another folder in CUMEMLAB_LOCK_DIR", path,
                                      std::strerror(cause)));
}

gpu_lock::~gpu_lock() { close(file_); }

}  // namespace cumemlab

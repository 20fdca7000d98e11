#pragma once

#include <string>

namespace cumemlab {

// Makes cumemlab's runs on one GPU take turns, whoever started them. The kernel lets go of it however the
// holder ends.
class gpu_lock {
 public:
  // Waits, and says so, if another run has the GPU. Throws measurement_error.
  explicit gpu_lock(const std::string& gpu_id);
  gpu_lock(const gpu_lock&) = delete;
  gpu_lock& operator=(const gpu_lock&) = delete;
  ~gpu_lock();

  bool waited = false;

 private:
  int file_ = -1;
};

}  // namespace cumemlab

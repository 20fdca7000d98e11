#include "probe/loaded_driver.hpp"

#include <cuda_runtime.h>
#include <fmt/format.h>

#include <fstream>

namespace probe {
namespace {

std::string mapped_libcuda() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const auto name = line.rfind('/');
    if (name != std::string::npos && line.compare(name, 11, "/libcuda.so") == 0) {
      return line.substr(line.find('/'));
    }
  }
  return "";
}

std::string explain(cudaError_t status, int api_version) {
  switch (status) {
    case cudaErrorStubLibrary:
      return "the toolkit's stub libcuda was loaded in place of a driver; take its stubs folder out of "
             "LD_LIBRARY_PATH";
    case cudaErrorInsufficientDriver:
      if (api_version == 0) return "no NVIDIA driver is installed";
      return fmt::format(
          "the driver supports CUDA {}.{}, but this build uses CUDA {}; build with an older toolkit or "
          "upgrade the driver",
          api_version / 1000, api_version % 1000 / 10, CUDART_VERSION / 1000);
    case cudaErrorNoDevice:
      return "no NVIDIA GPU is visible; if there is one, check CUDA_VISIBLE_DEVICES and the container's "
             "devices";
    case cudaErrorSystemDriverMismatch:
      return "libcuda does not match the kernel module; a driver upgrade needs a reboot, and a user-mode "
             "driver "
             "must be newer than the module and accept its branch as a base, as NVIDIA's table of forward "
             "compatibility shows";
    case cudaErrorCompatNotSupportedOnDevice:
      return "this GPU has no forward compatibility, which is for data-centre GPUs; install the whole "
             "driver instead";
    default:
      return cudaGetErrorString(status);
  }
}

}  // namespace

loaded_driver load_driver() {
  loaded_driver driver;
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  cudaDriverGetVersion(&driver.api_version);
  driver.status = status;
  driver.libcuda = mapped_libcuda();
  if (status != cudaSuccess) {
    driver.problem = fmt::format("{} (CUDA error {})", explain(status, driver.api_version), driver.status);
    driver.no_gpu = status == cudaErrorNoDevice || status == cudaErrorStubLibrary ||
                    (status == cudaErrorInsufficientDriver && driver.api_version == 0);
  }
  return driver;
}

}  // namespace probe

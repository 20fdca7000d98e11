#include "corpus/installation.hpp"

#include "support/process.hpp"

namespace cumemlab {

installation find_installation() {
  if (const auto chosen = environment_variable("CUMEMLAB_PREFIX"))
    return {std::filesystem::absolute(*chosen)};
  return {std::filesystem::canonical("/proc/self/exe").parent_path().parent_path()};
}

}  // namespace cumemlab

#include "corpus/environment.hpp"

#include <cctype>

#include "corpus/value.hpp"

namespace cumemlab {
namespace {

std::string on_or_off(bool on) { return on ? "on" : "off"; }

std::string folder_name(const std::string& gpu) {
  std::string name;
  for (const char letter : lowercase(gpu)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  if (name.starts_with("nvidia-")) name.erase(0, name.find('-') + 1);
  return name.empty() ? "gpu" : name.substr(0, 64);
}

}  // namespace

std::vector<fact> facts_of(const environment& environment) {
  using enum fact_group;
  return {
      {"GPU", environment.gpu, setup},
      {"compute capability", environment.compute_capability, setup},
      {"SMs", std::to_string(environment.sm_count), setup},
      {"GPU memory", format_size(environment.memory_bytes), driver},
      {"driver", driver_label(environment), driver},
      {"driver API", environment.driver_api, driver},
      {"kernel module", environment.kernel_module, driver},
      {"kernel module flavour", environment.kernel_module_flavour, setup},
      {"CUDA runtime", environment.runtime, setup},
      {"cuBLAS", environment.cublas, setup},
      {"nvcc", environment.nvcc, setup},
      {"MIG", on_or_off(environment.mig), setup},
      {"MPS", on_or_off(environment.mps), setup},
      {"environment variables", environment.variables.empty() ? "none" : to_string(environment.variables),
       setup},
      {"display", on_or_off(environment.display), context},
      {"OS", environment.os, context},
      {"kernel", environment.kernel, context},
      {"cumemlab", environment.project_version, context},
  };
}

std::string library_version(const environment& environment, const std::string& key) {
  if (key == "cublas") return environment.cublas;
  if (key == "runtime") return environment.runtime;
  return environment.libraries.contains(key) ? environment.libraries.at(key) : "none";
}

std::string libraries_label(const environment& environment) {
  std::vector<std::string> parts;
  for (const auto& [key, version] : environment.libraries)
    parts.push_back(library_label(key) + " " + version);
  return parts.empty() ? "no library" : joined(parts);
}

std::string driver_label(const environment& environment) {
  return environment.driver.text + (environment.user_mode_only ? " (user-mode only)" : "");
}

std::string environment_label(const environment& environment) {
  return fmt::format("{}, driver {}", environment.gpu, driver_label(environment));
}

std::string environment_folder(const environment& environment) {
  std::string identity;
  for (const fact& each : facts_of(environment)) {
    if (each.group != fact_group::context) identity += each.text + '\n';
  }
  return fmt::format("{}/{}-{:.6}", folder_name(environment.gpu), environment.driver.text,
                     short_hash(identity));
}

}  // namespace cumemlab

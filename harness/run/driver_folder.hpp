#pragma once

#include <filesystem>
#include <optional>

#include "corpus/driver_version.hpp"

namespace cumemlab {

// From the name of the file that the path leads to, or for a renamed copy from its content.
std::optional<driver_version> library_version(const std::filesystem::path& library);

// The libcuda in a folder of user-mode driver libraries, once the folder has proved fit to run under.
// Throws input_error.
std::filesystem::path checked_libcuda(const std::filesystem::path& folder);

}  // namespace cumemlab

#pragma once

#include <string>

namespace cumemlab {

// For free text on its way into a file that people share: takes out home folders, UUIDs, and this
// machine's host and user names.
std::string without_private_names(std::string text);

}  // namespace cumemlab

#pragma once

#include <map>
#include <string>

namespace cumemlab::explain {

// Of NVIDIA's libraries that have been loaded since the last call, by keys such as "cublas". Not for
// use inside a callback, nor while CUDA starts.
std::map<std::string, std::string> new_library_versions();

// Empty if there is none.
std::string path_of_driver();

}  // namespace cumemlab::explain

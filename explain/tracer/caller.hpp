#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cumemlab::explain {

// "cuBLAS" for ".../libcublasLt.so.13", "program" for "", and empty for the libraries that only pass a call
// on: the driver, the runtime, CUPTI and this one.
std::string owner_of_file(std::string_view path);

// For a copy of CUPTI under another name.
void know_as_cupti(const std::string& path);

// The owner of the innermost frame on this thread's stack that has one.
std::string calling_owner();

std::vector<std::string> loaded_libraries();

}  // namespace cumemlab::explain

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/errors.hpp"

namespace cumemlab {

constexpr std::size_t largest_file_bytes = 64U << 20U;

// As UTF-8, also if it was saved as UTF-16. With `first_bytes`, only its start. Throws input_error.
std::string read_text_file(const fs::path& path, std::size_t first_bytes = SIZE_MAX);

// The file appears whole or not at all, in a folder that is made if need be. Throws measurement_error.
void write_file(const fs::path& path, std::string_view text);

// The same for a copy.
void copy_whole_file(const fs::path& from, const fs::path& to);

// Makes the folder and proves that it can be written to, before any work is spent. Throws input_error.
void prepare_folder(const fs::path& folder);

// Removed, with all it holds, at the end of its scope.
class temporary_folder {
 public:
  temporary_folder();
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace cumemlab

#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/errors.hpp"

namespace cumemlab {

constexpr std::size_t largest_file_bytes = 64U << 20U;

// Whether it begins with the mark of UTF-16.
bool is_utf16(std::string_view text);
// These two throw input_error.
std::string from_utf16(const fs::path& path, std::string text);
void require_size_within(const std::string& file, std::uintmax_t bytes, std::uintmax_t most_bytes);

// As UTF-8, also if it was saved as UTF-16. With `first_bytes`, only its start. Throws input_error,
// also for a pipe, which could block: an input_file takes those.
std::string read_text_file(const fs::path& path, std::size_t first_bytes = SIZE_MAX);

// Throws input_error, which names --overwrite, if something is there.
void refuse_to_replace(const fs::path& path);

// Lines end in LF, CRLF or CR, count from 1, and may have 64 KiB. The last may have no end. An input_error
// from `take` gets the file and the line put in front.
using line_sink = std::function<void(std::string_view line, long long number, bool is_ended)>;
void for_each_line(std::istream& text, const std::string& file, const line_sink& take);

// The file appears whole or not at all, in a folder that is made if need be. Throws measurement_error.
void write_file(const fs::path& path, std::string_view text);

// The same for several: none is replaced until all have been written. A file that was there keeps its mode.
void write_files(const std::map<fs::path, std::string_view>& texts);

// The same for a result that was put together elsewhere: each key becomes a copy of its value, a file or a
// folder. A key whose value does not exist is a file left from an earlier result, and is removed.
void replace_together(const std::map<fs::path, fs::path>& sources);

// Makes the folder and proves that it can be written to, before any work is spent. Throws input_error.
void prepare_folder(const fs::path& folder);

// Every file, folder and dangling link, in order of path. Links to folders are followed once; a folder that
// cannot be read seems empty.
std::vector<std::string> everything_under(const fs::path& folder);

// Keeps other cumemlab processes from writing to the folder, where it can be written to and locked at all.
class folder_lock {
 public:
  enum class if_taken { wait, refuse };
  // Throws input_error if it refuses.
  folder_lock(const fs::path& folder, if_taken policy);
  folder_lock(const folder_lock&) = delete;
  folder_lock& operator=(const folder_lock&) = delete;
  ~folder_lock();

 private:
  fs::path path_;
  int file_ = -1;
};

// Removed, with all it holds, at the end of its scope or when cumemlab is interrupted.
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

#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <string>
#include <string_view>

#include "support/errors.hpp"

namespace cumemlab {

// A file or a pipe that the user has named, read once from start to end; "-" is standard input. UTF-16 is
// turned into UTF-8, and is held in memory for that. Reading throws input_error, also past `most_bytes`.
class input_file : private std::streambuf, public std::istream {
 public:
  input_file(const fs::path& path, std::uintmax_t most_bytes);
  // Takes over the descriptor. `at_end` may throw, to say that this was not the whole.
  input_file(int descriptor, std::string name, std::uintmax_t most_bytes, std::function<void()> at_end);

  // Its first 4 KiB, as long as nothing has been read.
  std::string_view start() const { return std::string_view(buffer_).substr(0, 4096); }
  // All that has not been read.
  std::string rest();

 private:
  struct descriptor_owner {
    int number;
    ~descriptor_owner();
  };

  std::streambuf::int_type underflow() override;

  descriptor_owner file_;
  std::string name_;
  std::uintmax_t most_bytes_;
  std::function<void()> at_end_;
  std::uintmax_t bytes_read_ = 0;
  bool has_ended_ = false;
  std::string buffer_;
};

}  // namespace cumemlab

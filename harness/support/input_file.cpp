#include "support/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/file_io.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

int open_to_read(const fs::path& path) {
  const int file =
      path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw input_error(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  return file;
}

}  // namespace

input_file::descriptor_owner::~descriptor_owner() { close(number); }

input_file::input_file(const fs::path& path, std::uintmax_t most_bytes)
    : input_file(open_to_read(path), path, most_bytes, [] {}) {}

input_file::input_file(int descriptor, std::string name, std::uintmax_t most_bytes,
                       std::function<void()> at_end)
    : std::istream(this),
      file_{descriptor},
      name_(std::move(name)),
      most_bytes_(most_bytes),
      at_end_(std::move(at_end)) {
  exceptions(badbit);
  if (struct stat about{}; fstat(descriptor, &about) == 0)
    require_size_within(name_, about.st_size, most_bytes);
  input_file::underflow();
  if (!is_utf16(buffer_)) return;
  most_bytes_ = std::min<std::uintmax_t>(most_bytes, largest_file_bytes);
  buffer_ = from_utf16(name_, rest());
  setg(buffer_.data(), buffer_.data(), buffer_.data() + buffer_.size());
}

std::string input_file::rest() {
  std::string text;
  do {
    text.append(gptr(), egptr());
  } while (input_file::underflow() != EOF);
  return text;
}

std::streambuf::int_type input_file::underflow() {
  buffer_.resize(64 << 10);
  std::size_t filled = 0;
  while (!has_ended_ && filled < buffer_.size()) {
    const ssize_t size = ::read(file_.number, buffer_.data() + filled, buffer_.size() - filled);
    if (size < 0 && errno != EINTR) throw input_error(fmt::format("{}: {}", name_, std::strerror(errno)));
    if (size > 0) filled += static_cast<std::size_t>(size);
    has_ended_ = size == 0;
    if (has_ended_) at_end_();
  }
  bytes_read_ += filled;
  require_size_within(name_, bytes_read_, most_bytes_);
  buffer_.resize(filled);
  setg(buffer_.data(), buffer_.data(), buffer_.data() + filled);
  return filled == 0 ? EOF : static_cast<unsigned char>(buffer_.front());
}

}  // namespace cumemlab

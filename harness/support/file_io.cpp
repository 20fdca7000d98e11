#include "support/file_io.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "support/process.hpp"

namespace cumemlab {
namespace {

std::string from_utf16(const fs::path& path, std::string text) {
  std::string converted(text.size() * 2, '\0');
  char* in = text.data();
  char* out = converted.data();
  std::size_t in_left = text.size();
  std::size_t out_left = converted.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0)
    throw input_error(fmt::format("{}: damaged UTF-16 text; save it as UTF-8", path.string()));
  converted.resize(converted.size() - out_left);
  return converted;
}

bool write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return fsync(file) == 0;
}

}  // namespace

std::string read_text_file(const fs::path& path, std::size_t first_bytes) {
  std::error_code error;
  const std::uintmax_t size = std::min(fs::file_size(path, error), first_bytes);
  if (error) throw input_error(fmt::format("{}: {}", path.string(), error.message()));
  if (size > largest_file_bytes) {
    throw input_error(
        fmt::format("{}: larger than the limit of {} MiB", path.string(), largest_file_bytes >> 20U));
  }
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), static_cast<std::streamsize>(size))) {
    throw input_error(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  }
  const bool utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  return utf16 ? from_utf16(path, std::move(text)) : text;
}

void write_file(const fs::path& path, std::string_view text) {
  const held_signals held;  // Ctrl-C would leave the draft behind.
  std::error_code ignored;  // Whatever stops the folder being made stops open() too, which is reported.
  const fs::path target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path) : path;
  fs::create_directories(target.parent_path(), ignored);
  const fs::path draft =
      target.parent_path() / fmt::format(".{}.{}.tmp", target.filename().string(), getpid());
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  const bool saved = file >= 0 && write_all(file, text) && rename(draft.c_str(), target.c_str()) == 0;
  const int cause = errno;
  if (file >= 0) close(file);
  if (saved) return;
  fs::remove(draft, ignored);
  throw measurement_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(cause)));
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    throw input_error(fmt::format("cannot write to the folder {}: {}", folder.string(), error.message()));
}

void copy_whole_file(const fs::path& from, const fs::path& to) {
  std::ostringstream content;
  if (!(content << std::ifstream(from, std::ios::binary).rdbuf()))
    throw measurement_error(fmt::format("cannot read {}", from.string()));
  write_file(to, content.str());
}

temporary_folder::temporary_folder() {
  std::error_code ignored;
  std::string name;
  // A job can inherit a TMPDIR that its node does not have.
  for (const fs::path& parent : {fs::temp_directory_path(ignored), fs::path("/tmp")}) {
    if (parent.empty()) continue;
    name = fs::absolute(parent) / "cumemlab-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) continue;
    path_ = name;
    return;
  }
  throw measurement_error(fmt::format("cannot make {}: {}", name, std::strerror(errno)));
}

temporary_folder::~temporary_folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace cumemlab

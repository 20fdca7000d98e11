#include "support/file_io.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "support/interruption.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

bool write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return fsync(file) == 0;
}

fs::path draft_of(const fs::path& target) {
  return target.parent_path() / fmt::format(".{}.{}.tmp", target.filename().string(), getpid());
}

std::string bytes_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw measurement_error(fmt::format("cannot read {}", file.string()));
  return {std::istreambuf_iterator<char>(stream), {}};
}

void walk(const fs::path& folder, std::set<fs::path>& seen, std::vector<std::string>& all) {
  std::error_code ignored;
  std::set<fs::path> entries;
  for (fs::directory_iterator each(folder, ignored); each != end(each); each.increment(ignored))
    entries.insert(*each);
  seen.insert(fs::canonical(folder, ignored));
  for (const fs::path& entry : entries) {
    const bool is_folder = fs::is_directory(entry, ignored);
    if (is_folder && seen.contains(fs::canonical(entry, ignored))) continue;
    all.push_back(entry);
    if (is_folder) walk(entry, seen, all);
  }
}

}  // namespace

bool is_utf16(std::string_view text) { return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"); }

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

void require_size_within(const std::string& file, std::uintmax_t bytes, std::uintmax_t most_bytes) {
  if (bytes <= most_bytes) return;
  const bool is_large = most_bytes >= 1U << 30U;
  throw input_error(fmt::format("{}: larger than the limit of {} {}", file,
                                most_bytes >> (is_large ? 30U : 20U), is_large ? "GiB" : "MiB"));
}

std::string read_text_file(const fs::path& path, std::size_t first_bytes) {
  std::error_code error;
  const std::uintmax_t size = std::min(fs::file_size(path, error), first_bytes);
  if (error) throw input_error(fmt::format("{}: {}", path.string(), error.message()));
  require_size_within(path, size, largest_file_bytes);
  std::string text(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(text.data(), static_cast<std::streamsize>(size))) {
    throw input_error(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  }
  return is_utf16(text) ? from_utf16(path, std::move(text)) : text;
}

void refuse_to_replace(const fs::path& path) {
  if (fs::exists(path))
    throw input_error(fmt::format("{} exists; choose another folder with -o, or replace it with --overwrite",
                                  path.string()));
}

void for_each_line(std::istream& text, const std::string& file, const line_sink& take) {
  constexpr std::size_t longest = 64 << 10;
  std::string buffer;
  long long number = 1;
  const auto at_line = [&](std::string_view cause) {
    return input_error(fmt::format("{}: line {}: {}", file, number, cause));
  };
  while (text) {
    const std::size_t kept = buffer.size();
    buffer.resize(kept + longest);
    buffer.resize(kept + text.read(buffer.data() + kept, longest).gcount());
    if (text.bad()) throw at_line(std::strerror(errno));
    std::string_view rest = buffer;
    if (number == 1 && rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
    while (!rest.empty()) {
      const std::size_t end =
          std::ranges::find_if(rest, [](char byte) { return byte == '\n' || byte == '\r'; }) - rest.begin();
      if (end > longest) throw at_line("longer than the limit of 64 KiB");
      if (text && end + 1 >= rest.size()) break;
      try {
        take(rest.substr(0, end), number, end < rest.size());
      } catch (const input_error& error) {
        throw at_line(error.what());
      }
      rest.remove_prefix(std::min(rest.size(), end + (rest.substr(end).starts_with("\r\n") ? 2 : 1)));
      ++number;
    }
    buffer.erase(0, buffer.size() - rest.size());
  }
}

void write_file(const fs::path& path, std::string_view text) { write_files({{path, text}}); }

void write_files(const std::map<fs::path, std::string_view>& texts) {
  const held_signals held;  // Ctrl-C would leave the drafts behind.
  std::error_code ignored;  // Whatever stops the folder being made stops open() too, which is reported.
  std::map<fs::path, fs::path> drafts;
  const auto fail = [&](const fs::path& path, int cause) {
    for (const auto& [target, draft] : drafts) fs::remove(draft, ignored);
    throw measurement_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(cause)));
  };
  for (const auto& [path, text] : texts) {
    const fs::path target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path) : path;
    if (fs::is_directory(target, ignored)) fail(path, EISDIR);
    fs::create_directories(target.parent_path(), ignored);
    const fs::path& draft = drafts[target] = draft_of(target);
    const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file < 0) fail(path, errno);
    if (struct stat old{}; stat(target.c_str(), &old) == 0) {
      std::ignore = fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, -1, old.st_gid) == 0;
      fchmod(file, old.st_mode & ALLPERMS);
    }
    const int cause = write_all(file, text) ? 0 : errno;
    close(file);
    if (cause != 0) fail(path, cause);
  }
  for (const auto& [target, draft] : drafts) {
    if (rename(draft.c_str(), target.c_str()) != 0) fail(target, errno);
  }
}

std::vector<std::string> everything_under(const fs::path& folder) {
  std::set<fs::path> seen;
  std::vector<std::string> all;
  walk(folder, seen, all);
  return all;
}

// A file and not the folder itself, which NFS cannot lock. Its holder removes it, so a waiter may get a stale
// one.
folder_lock::folder_lock(const fs::path& folder, if_taken policy) : path_(folder / ".cumemlab.lock") {
  while ((file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) >= 0) {
    fchmod(file_, 0666);
    if (flock(file_, policy == if_taken::wait ? LOCK_EX : LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return;
      close(file_);
      throw input_error(
          fmt::format("a run on another GPU is writing to {}; give each GPU its own -o", folder.string()));
    }
    struct stat held {
    }, named{};
    if (fstat(file_, &held) != 0 || (stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino)) {
      remove_if_interrupted(path_);
      return;
    }
    close(file_);
  }
}

folder_lock::~folder_lock() {
  if (file_ < 0) return;
  forget_path(path_);
  unlink(path_.c_str());
  close(file_);
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    throw input_error(fmt::format("cannot write to the folder {}: {}", folder.string(), error.message()));
}

void replace_together(const std::map<fs::path, fs::path>& sources) {
  const held_signals held;
  std::error_code ignored;
  std::map<fs::path, std::string> files;
  std::vector<fs::path> folders;
  try {
    for (const auto& [target, source] : sources) {
      if (fs::is_regular_file(source)) files[target] = bytes_of(source);
      if (!fs::is_directory(source)) continue;
      folders.push_back(target);
      for (const fs::path inner : everything_under(source)) {
        if (fs::is_regular_file(inner))
          write_file(draft_of(target) / inner.lexically_relative(source), bytes_of(inner));
      }
    }
    write_files({files.begin(), files.end()});
  } catch (const std::exception&) {
    for (const fs::path& target : folders) fs::remove_all(draft_of(target), ignored);
    throw;
  }
  for (const fs::path& target : folders) {
    fs::remove_all(target);
    fs::rename(draft_of(target), target);
  }
  for (const auto& [target, source] : sources) {
    if (!fs::exists(source)) fs::remove(target, ignored);
  }
}

temporary_folder::temporary_folder() {
  const held_signals held;
  std::error_code ignored;
  std::string name;
  // A job can inherit a TMPDIR that its node does not have.
  for (const fs::path& parent : {fs::temp_directory_path(ignored), fs::path("/tmp")}) {
    if (parent.empty()) continue;
    name = fs::absolute(parent) / "cumemlab-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) continue;
    path_ = name;
    remove_if_interrupted(path_);
    return;
  }
  throw measurement_error(fmt::format("cannot make {}: {}", name, std::strerror(errno)));
}

temporary_folder::~temporary_folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  forget_path(path_);
}

}  // namespace cumemlab

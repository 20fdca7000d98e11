#include "tracer/journal.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "accounting/json_forms.hpp"
#include "accounting/variables.hpp"

namespace cumemlab::explain {
namespace {

constexpr std::size_t longest_label = 200;
constexpr std::size_t most_notes = 32;

bool write_to(const std::string& path, int how, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | how, 0666);
  if (file < 0) return false;
  // Going past `ulimit -f` would end the program with SIGXFSZ.
  rlimit limit{};
  struct stat facts {};
  const bool fits = getrlimit(RLIMIT_FSIZE, &limit) == 0 && fstat(file, &facts) == 0 &&
                    facts.st_size + text.size() <= limit.rlim_cur;
  const bool written = fits && write(file, text.data(), text.size()) == static_cast<ssize_t>(text.size());
  return close(file) == 0 && written;
}

}  // namespace

// A process id alone can come twice: after exec, in a container, or on another node of one job.
journal::journal(const std::string& folder, bool with_events)
    : stem_(folder + "/" + file_prefix + std::to_string(getpid()) + "-" +
            std::to_string(std::random_device()())),
      with_events_(with_events),
      history_{getpid(), program_invocation_short_name} {
  rewrite();
}

void journal::rewrite() {
  const std::string draft = stem_ + ".tmp";
  file_is_whole_ = write_to(draft, O_TRUNC, journal_text(history_)) &&
                   rename(draft.c_str(), (stem_ + journal_suffix).c_str()) == 0;
  if (file_is_whole_) return;
  unlink(draft.c_str());
  next_try_ = std::chrono::steady_clock::now() + std::chrono::seconds(2);
}

void journal::note(const std::string& text) {
  if (history_.notes.size() >= most_notes || std::ranges::count(history_.notes, text) > 0) return;
  history_.notes.push_back(text);
  rewrite();
}

void journal::add(occasion why, const std::string& label, const ledger& held) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  history_.snapshots.push_back({elapsed.count(), why, label.substr(0, longest_label), held});
  if (history_.snapshots.size() >= most_snapshots) {
    thin(history_);
    rewrite();
  } else if (file_is_whole_) {
    file_is_whole_ = write_to(stem_ + journal_suffix, O_APPEND, journal_line(history_.snapshots.back()));
  } else if (why != occasion::change || std::chrono::steady_clock::now() >= next_try_) {
    rewrite();
  }
}

void journal::log(const event& happened) const {
  if (with_events_) write_to(stem_ + event_log_suffix, O_APPEND, event_line(happened));
}

}  // namespace cumemlab::explain

#include "tracer/journal.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include "accounting/json_forms.hpp"
#include "accounting/launchers.hpp"
#include "accounting/variables.hpp"

namespace cumemlab::explain {
namespace {

constexpr std::size_t longest_label = 200;
constexpr std::size_t most_notes = 32;
constexpr std::size_t most_stalls = 500;

void tell_command(const std::string& name, const std::string& message) {
  sockaddr_un address{AF_UNIX};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  std::ignore = sendto(sender, message.data(), message.size(), MSG_NOSIGNAL,
                       reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length);
  if (sender >= 0) close(sender);
}

}  // namespace

bool write_to(const std::string& path, int how, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | how, 0666);
  if (file < 0) return false;
  // Going past `ulimit -f` would end the program with SIGXFSZ.
  rlimit limit{};
  struct stat facts {};
  const bool fits = getrlimit(RLIMIT_FSIZE, &limit) == 0 && fstat(file, &facts) == 0 &&
                    (how == O_APPEND ? facts.st_size : 0) + text.size() <= limit.rlim_cur;
  errno = fits ? ENOSPC : EFBIG;  // A short write sets none.
  const bool written = fits && write(file, text.data(), text.size()) == static_cast<ssize_t>(text.size());
  return close(file) == 0 && written;
}

// A process id alone can come twice: after exec, in a container, or on another node of one job.
journal::journal(const std::string& folder, bool with_events, bool with_stalls)
    : stem_(folder + "/" + file_prefix + std::to_string(getpid()) + "-" +
            std::to_string(std::random_device()())),
      with_events_(with_events),
      history_{getpid(), program_invocation_short_name} {
  history_.rank = own_place_in_job().value_or(job_member{}).rank;
  if (const char* command = std::getenv(command_variable)) history_.started_by = command;
  if (with_stalls) history_.stalls.emplace();
  rewrite();
}

void journal::set_whole(bool is_whole) {
  const std::string cause = std::strerror(errno);
  if (!is_whole) next_try_ = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  if (std::exchange(file_is_whole_, is_whole) == is_whole) return;
  const std::string mark = stem_ + loss_suffix;
  if (is_whole) unlink(mark.c_str());
  if (!is_whole) write_to(mark, O_TRUNC, cause);
  tell_command(history_.started_by, mark.substr(mark.rfind('/') + 1) + "\n" + (is_whole ? "" : cause));
}

void journal::rewrite() {
  const std::string draft = stem_ + ".tmp";
  drop_needless_sites(history_);
  set_whole(write_to(draft, O_TRUNC, journal_text(history_)) &&
            rename(draft.c_str(), (stem_ + journal_suffix).c_str()) == 0);
  if (!file_is_whole_) unlink(draft.c_str());
  appended_ = 0;
  has_new_stalls_ = false;
}

void journal::note(const std::string& text) {
  if (history_.notes.size() >= most_notes || std::ranges::count(history_.notes, text) > 0) return;
  history_.notes.push_back(text);
  rewrite();
}

void journal::add(snapshot taken) {
  taken.seconds = seconds_at(std::chrono::steady_clock::now());
  taken.label.resize(std::min(taken.label.size(), longest_label));
  const bool is_urgent = taken.occasion != occasion::change;
  const std::string line = journal_line(taken);
  history_.snapshots.push_back(std::move(taken));
  // Every line has its sites, since any may be the last. A rewrite drops them.
  appended_ += line.size();
  const bool is_full = history_.snapshots.size() >= most_snapshots ||
                       (appended_ > 1 << 18 && history_.snapshots.size() > most_snapshots / 2);
  if (is_full) thin(history_);
  if (is_full || appended_ > 4 << 20) return rewrite();
  if (file_is_whole_) return set_whole(write_to(stem_ + journal_suffix, O_APPEND, line));
  catch_up(is_urgent);
}

void journal::add(const stall& one) {
  std::vector<stall>& all = history_.stalls ? *history_.stalls : history_.stalls.emplace();
  const auto find = [&](const std::string& site) {
    return std::ranges::find_if(all, [&](const stall& each) {
      return each.kind == one.kind && each.site == site && each.call == one.call;
    });
  };
  const std::string site = all.size() < most_stalls || find(one.site) != all.end() ? one.site : other_sites;
  stall& group =
      find(site) != all.end() ? *find(site) : all.emplace_back(stall{one.kind, one.call, one.owner, site});
  ++group.count;
  group.seconds += one.seconds;
  if (one.seconds > group.longest) group.longest = one.seconds, group.longest_at = one.longest_at;
  has_new_stalls_ = true;
}

void journal::catch_up(bool is_forced) {
  const auto now = std::chrono::steady_clock::now();
  if ((file_is_whole_ && !has_new_stalls_) || (!is_forced && now < next_try_)) return;
  next_try_ = now + std::chrono::seconds(1);
  if (!file_is_whole_ || history_.snapshots.empty() || !history_.stalls || appended_ > 1 << 20)
    return rewrite();
  // They ride on a repeat of the last ledger, which a reader of any release takes for no change.
  const snapshot& last = history_.snapshots.back();
  const std::string line = journal_line({last.seconds, occasion::change, "", last.ledger}, &*history_.stalls);
  appended_ += line.size();
  has_new_stalls_ = false;
  set_whole(write_to(stem_ + journal_suffix, O_APPEND, line));
}

void journal::log(const event& happened) {
  if (!with_events_ || write_to(stem_ + event_log_suffix, O_APPEND, event_line(happened))) return;
  with_events_ = false;
  note(std::string("its event log stops early: ") + std::strerror(errno));
}

}  // namespace cumemlab::explain

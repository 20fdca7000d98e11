#include "run/gpu_holders.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "corpus/value.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

fs::path folder_of(int pid) { return fs::path("/proc") / std::to_string(pid); }

std::string command_of(int pid) {
  return std::string(trimmed(joined(split(process_text(pid, "cmdline"), '\0'), " ")));
}

struct process_status {
  char state;
  int parent, session;
  bool is_plain_fork;  // It has not called exec.
  std::int64_t start_ticks;
  std::string stack_address;  // A plain fork has its parent's.
};

std::optional<process_status> status_of(int pid) {
  const std::string line = process_text(pid, "stat");
  // Numbered as in proc(5), from the third on. The name before them may hold anything.
  const std::vector<std::string> fields = split(trimmed(line.substr(line.rfind(')') + 1)), ' ');
  const auto field = [&](std::size_t number) { return fields.at(number - 3); };
  if (fields.size() < 26 || field(3) == "Z") return std::nullopt;
  constexpr unsigned forked_without_exec = 0x40;
  return process_status{field(3).front(),      std::stoi(field(4)),
                        std::stoi(field(6)),   (std::stoul(field(9)) & forked_without_exec) != 0,
                        std::stoll(field(22)), field(28)};
}

// Nothing where its files cannot be seen, as another user's cannot.
std::optional<bool> has_open(int pid, const fs::path& device) {
  std::error_code error;
  for (fs::directory_iterator each(folder_of(pid) / "fd", error); !error && each != end(each);
       each.increment(error)) {
    std::error_code unread;
    if (fs::read_symlink(*each, unread) == device) return true;
    if (unread == std::errc::permission_denied) return std::nullopt;
  }
  return error || device.empty() ? std::nullopt : std::optional(false);
}

// A process begins in its parent's session, and a plain fork as its parent's copy. One that is neither has
// been adopted. A daemon leads a session of its own, and is no orphan.
bool is_orphan(int pid, const process_status& own) {
  const std::optional<process_status> parent = status_of(own.parent);
  if (!parent || own.session == pid) return false;
  // Only those who may trace a process see its stack's address. Its command line is public.
  const bool is_copy = parent->stack_address != "0" && own.stack_address != "0"
                           ? parent->stack_address == own.stack_address
                           : command_of(own.parent) == command_of(pid);
  return parent->session != own.session || (own.is_plain_fork && !is_copy);
}

bool is_in_another_container(int pid) {
  std::error_code hidden;
  const fs::path theirs = fs::read_symlink(folder_of(pid) / "ns/pid", hidden);
  return !hidden && theirs != fs::read_symlink("/proc/self/ns/pid", hidden);
}

gpu_holder described(int pid, const process_status& status) {
  gpu_holder holder{pid};
  if (struct stat owner{}; stat(folder_of(pid).c_str(), &owner) == 0) {
    const passwd* account = getpwuid(owner.st_uid);
    holder.user = account != nullptr ? account->pw_name : std::to_string(owner.st_uid);
  }
  holder.command = command_of(pid);
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  holder.age_seconds =
      std::max<std::int64_t>(since_boot.tv_sec - status.start_ticks / sysconf(_SC_CLK_TCK), 0);
  return holder;
}

gpu_holder listed_holder(int pid, std::int64_t bytes, const target& gpu,
                         std::optional<std::int64_t> context) {
  using enum holder_reason;
  const std::optional<process_status> status = status_of(pid);
  // In a container NVML may give the host's ids, and one of ours may have the same by chance.
  const bool is_here = status && has_open(pid, gpu.device_file) != false;
  gpu_holder holder = is_here ? described(pid, *status) : gpu_holder{.pid = pid, .reason = another_container};
  if (bytes > 0) holder.bytes = bytes;
  if (!is_here) return holder;
  constexpr std::int64_t first_kernels = 8 << 20;
  if (status->state == 'T' || status->state == 't') {
    holder.reason = stopped;
  } else if (is_orphan(pid, *status)) {
    holder.reason = orphan;
  } else if (context && bytes > 0 && bytes <= *context + first_kernels) {
    holder.reason = only_a_context;
  } else if (is_in_another_container(pid)) {
    holder.reason = another_container;
  }
  return holder;
}

std::string age_text(std::int64_t seconds) {
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds < 7200) return fmt::format("{} min", seconds / 60);
  return seconds < 172800 ? fmt::format("{} h", seconds / 3600) : fmt::format("{} days", seconds / 86400);
}

// What is so, and what to do about it.
std::pair<std::string, std::string> words_for(const gpu_holder& holder) {
  const std::string end_it = fmt::format("If its job is over, end it: kill {}", holder.pid);
  switch (holder.reason) {
    case holder_reason::orphan:
      return {holder.bytes ? "its parent has ended, and it runs on"
                           : "its parent has ended, and it still has the device open (forked_child)",
              end_it};
    case holder_reason::stopped:
      return {"it is stopped, as by Ctrl-Z, and keeps its memory",
              fmt::format("Let it go on with kill -CONT {0}, or end it with kill -KILL {0}", holder.pid)};
    case holder_reason::only_a_context:
      return {"it has a context, and no more (context_per_process)",
              "If it needs no GPU, hide this one from it with CUDA_VISIBLE_DEVICES"};
    case holder_reason::another_container:
      if (holder.age_seconds)
        return {"it is in another container", "Stop that container, or use another GPU"};
      return {"it cannot be seen from here: it is in another container, or hidden, or has ended",
              "Run cumemlab doctor on the host, as root"};
    case holder_reason::ended:
      return {"it has ended or cannot be seen; an orphan keeps an ended parent's memory", ""};
    case holder_reason::none:
      break;
  }
  return {"", "Wait for it, ask its owner, or choose another GPU with --device"};
}

}  // namespace

gpu_holders holders_of(const target& gpu, std::optional<std::int64_t> context) {
  gpu_holders found{gpu.used_bytes, gpu.used_bytes};
  for (const auto& [pid, bytes] : gpu.listed) {
    found.processes.push_back(listed_holder(pid, bytes, gpu, context));
    found.unlisted -= std::min(bytes, found.unlisted);
  }
  bool has_forked_orphan = false;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const int pid = std::atoi(entry.path().filename().c_str());
    const std::optional<process_status> status =
        pid > 0 && !gpu.listed.contains(pid) ? status_of(pid) : std::nullopt;
    if (!status || !status->is_plain_fork || !is_orphan(pid, *status) ||
        has_open(pid, gpu.device_file) != true)
      continue;
    found.processes.push_back(described(pid, *status));
    found.processes.back().reason = holder_reason::orphan;
    has_forked_orphan = true;
  }
  for (gpu_holder& each : found.processes) {
    if (has_forked_orphan && !each.age_seconds) each.reason = holder_reason::ended;
  }
  // An unlisted orphan stands for the memory of the ended.
  std::int64_t of_ended = found.unlisted;
  for (const gpu_holder& each : found.processes)
    of_ended += each.reason == holder_reason::ended ? each.bytes.value_or(0) : 0;
  std::ranges::stable_sort(found.processes, std::greater{}, [&](const gpu_holder& each) {
    return each.bytes.value_or(each.reason == holder_reason::orphan ? of_ended + 1 : 0);
  });
  return found;
}

document holders_document(const gpu_holders& found) {
  document content{heading{2, fmt::format("This GPU is not free: {} are in use", size_text(found.used))}};
  table lead;
  if (found.processes.empty() || found.unlisted > found.used / 2) {
    lead.rows = {
        {{"Largest"}, {size_text(found.unlisted) + " belong to no listed process"}},
        {{"What to do"},
         {"Run cumemlab doctor on the host, as root; managed and shared memory are on nobody's account"}}};
  }
  if (!found.processes.empty() &&
      (lead.rows.empty() || found.processes.front().reason == holder_reason::orphan)) {
    const gpu_holder& first = found.processes.front();
    const auto [state, remedy] = words_for(first);
    lead.rows = {{{"Largest"},
                  {fmt::format("process {}{}{}{}", first.pid, first.user.empty() ? "" : " of " + first.user,
                               first.bytes ? ", with " + size_text(*first.bytes) : "",
                               state.empty() ? "" : ": " + state)}},
                 {{"What to do"}, {remedy}}};
  }
  table all{{"process", "user", "age", "memory", "command", "note"}};
  for (const gpu_holder& each : found.processes) {
    all.rows.push_back({{std::to_string(each.pid)},
                        {each.user},
                        {each.age_seconds ? age_text(*each.age_seconds) : ""},
                        {each.bytes ? size_text(*each.bytes) : ""},
                        {fmt::format("{:.60}", each.command)},
                        {words_for(each).first, tone::warning}});
  }
  all.rows.push_back({{"none"},
                      {},
                      {},
                      {size_text(found.unlisted)},
                      {},
                      {"the driver's own, a display's, and managed or shared memory", tone::faint}});
  content.insert(content.end(), {lead, all});
  return content;
}

}  // namespace cumemlab

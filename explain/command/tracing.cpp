#include "command/tracing.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "accounting/command_socket.hpp"
#include "accounting/json_forms.hpp"
#include "accounting/variables.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

// Empty if the library can be injected.
std::string find_obstacle(const installation& installed) {
  settings inherited = own_variables();
  const std::string& injected = inherited[explain::injection_variable];
  if (!injected.empty() && injected != inherited[explain::library_variable])
    return fmt::format("a profiler has set {} to {}", explain::injection_variable, injected);
  return why_tracer_cannot_load(installed).value_or("");
}

settings injection(const installation& installed, const fs::path& folder, const tracing_options& options,
                   const std::string& command) {
  settings variables{{explain::injection_variable, installed.tracer()},
                     {explain::library_variable, installed.tracer()},
                     {explain::folder_variable, fs::absolute(folder)},
                     {explain::command_variable, command},
                     {explain::restart_variable, std::to_string(options.restart)}};
  for (const auto& [name, is_wanted] : {std::pair(explain::events_variable, options.events),
                                        {explain::stalls_variable, options.stalls},
                                        {explain::sites_variable, options.sites},
                                        {explain::record_variable, options.record},
                                        {explain::no_python_variable, options.no_python}})
    variables[name] = is_wanted ? "1" : "";
  std::error_code ignored;
  for (const fs::path& packaged : packaged_library_folders(installed)) {
    for (const fs::path& file : fs::directory_iterator(packaged, ignored)) {
      if (file.filename().string().starts_with("libcupti.so."))
        variables.emplace(explain::packaged_cupti_variable, file);
    }
  }
  return variables;
}

// Null unless the file is one.
std::shared_ptr<explain::backlog> map_backlog(int file) {
  constexpr std::size_t size = sizeof(explain::backlog);
  struct stat facts {};
  void* shared = fstat(file, &facts) == 0 && facts.st_size == size
                     ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (shared == MAP_FAILED) return nullptr;
  return {static_cast<explain::backlog*>(shared), [](void* mapped) { munmap(mapped, size); }};
}

}  // namespace

std::string new_command_name() {
  return fmt::format("cumemlab-{:08x}{:08x}", std::random_device()(), std::random_device()());
}

tracing::tracing(const installation& installed, const std::string& name, fs::path folder,
                 const tracing_options& options, std::string obstacle)
    : folder_(std::move(folder)),
      tracer_(installed.tracer()),
      record_{name},
      socket_(explain::open_command_socket(name)) {
  if (obstacle.empty()) obstacle = find_obstacle(installed);
  if (!obstacle.empty()) {
    record_.gaps.push_back({explain::gap_kind::not_traced, "there is no ledger, because " + obstacle});
  } else {
    variables_ = injection(installed, folder_, options, record_.name);
  }
}

tracing::~tracing() { close(socket_); }

void tracing::keep_up() {
  while (const std::optional<explain::command_message> message = explain::next_message(socket_)) {
    const std::string& file = message->file_name;
    const auto is_a = [&](const char* suffix) {
      return file.find('/') == std::string::npos &&
             matches(explain::file_prefix + ("*-" + record_.name) + suffix, file);
    };
    if (is_a(explain::loss_suffix) && message->text.empty()) record_.losses.erase(file);
    if (is_a(explain::loss_suffix) && !message->text.empty()) record_.losses[file] = message->text;
    if (message->descriptor < 0) continue;
    if (auto backlog = is_a(explain::journal_suffix) ? map_backlog(message->descriptor) : nullptr) {
      record_.journals.push_back(file);
      unclosed_[file] = {message->text, std::move(backlog)};
    }
    close(message->descriptor);
  }
  std::erase_if(unclosed_, [](const auto& each) { return each.second.backlog->is_closed.load(); });
  if (!variables_.empty()) untraced_.look(tracer_);
}

// What cannot be finished stays open, which a reader takes for a gap.
void tracing::finish_journal(const std::string& name, const traced_process& process) try {
  const fs::path file = folder_ / name;
  if (process.backlog->has_failed_to_write) return;
  explain::history told = explain::parse_journal(fs::exists(file) ? read_text_file(file) : process.heading);
  if (!fs::exists(file) && process.backlog->has_written) return;
  process.backlog->finish(told);
  write_file(file, explain::journal_text(told));
  fs::remove(fs::path(file).replace_extension(explain::draft_suffix));
} catch (const std::exception&) {
  return;
}

const command_record& tracing::finish(bool has_succeeded) {
  keep_up();
  for (const auto& [name, process] : unclosed_) {
    process.backlog->has_died() ? finish_journal(name, process) : record_.outlived.push_back(name);
  }
  if (untraced_.found()) record_.gaps.push_back(*untraced_.found());
  record_.state = has_succeeded ? run_state::succeeded : run_state::failed;
  try {
    if (fs::is_directory(folder_)) save_record(folder_, record_);
  } catch (const measurement_error&) {
    // What it knows is told all the same.
  }
  return record_;
}

}  // namespace cumemlab

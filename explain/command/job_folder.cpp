#include "command/job_folder.hpp"

#include "accounting/launchers.hpp"
#include "accounting/variables.hpp"
#include "command/saved_run.hpp"
#include "support/file_io.hpp"
#include "support/json_writer.hpp"
#include "support/process.hpp"

namespace cumemlab {
namespace {

constexpr const char* job_file = "job.json";

struct job_record {
  std::string job;
  settings ranks;  // "running" or "ended".
};

job_record load_job(const fs::path& file) {
  const json_node root = json_node::parse(read_text_file(file), file.string());
  root.require_format(1);
  return {root["job"].text(), root.settings_of("ranks")};
}

void save_job(const fs::path& file, const job_record& record) {
  write_file(file, to_text({{"format", 1}, {"job", record.job}, {"ranks", record.ranks}}));
}

// torchrun starts the same ranks again after a failure.
std::string attempt_of(const explain::job_member& member) {
  const std::string restarts = environment_variable("TORCHELASTIC_RESTART_COUNT").value_or("0");
  return valid_utf8(member.rank + (restarts == "0" ? "" : ", restart " + restarts));
}

}  // namespace

void join_folder(const fs::path& folder) {
  prepare_folder(folder);
  const std::optional<explain::job_member> member = explain::own_place_in_job();
  std::optional<folder_lock> lock;
  if (member) lock.emplace(folder, folder_lock::if_taken::wait);
  const bool has_journals = !process_files(folder, explain::journal_suffix).empty() ||
                            !process_files(folder, explain::loss_suffix).empty();
  const bool has_job = fs::exists(folder / job_file);
  job_record record =
      has_job ? load_job(folder / job_file) : job_record{member ? valid_utf8(member->job) : ""};
  // Some launchers give two jobs one name, and then a rank that comes twice tells them apart.
  const bool is_own = member && record.job == valid_utf8(member->job) &&
                      !(has_journals && record.ranks.contains(attempt_of(*member)));
  if (has_job ? !is_own : has_journals) {
    throw input_error(fmt::format(
        "{0} holds an earlier run{1}; choose another folder, or read it with --show {0}",
        shell_word(folder.string()), record.job.empty() || !has_job ? "" : ", of job " + record.job));
  }
  if (!member) return;
  record.ranks[attempt_of(*member)] = "running";
  save_job(folder / job_file, record);
}

bool leave_folder(const fs::path& folder) {
  const std::optional<explain::job_member> member = explain::own_place_in_job();
  if (!member) return true;
  const folder_lock lock(folder, folder_lock::if_taken::wait);
  job_record record = load_job(folder / job_file);
  record.ranks[attempt_of(*member)] = "ended";
  save_job(folder / job_file, record);
  return std::ranges::none_of(record.ranks, [](const auto& each) { return each.second == "running"; });
}

}  // namespace cumemlab

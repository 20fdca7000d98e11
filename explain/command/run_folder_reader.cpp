// Reads a folder's journals, and works out what they lack.

#include <algorithm>
#include <climits>
#include <set>

#include "accounting/json_forms.hpp"
#include "accounting/variables.hpp"
#include "command/job_folder.hpp"
#include "command/journal_facts.hpp"
#include "command/recordings.hpp"
#include "command/saved_run.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

using explain::gap_kind;
using explain::history;

std::string loss_sentence(const fs::path& file, const std::string& cause, const history* read) {
  const std::string why = cause.empty() ? "the disk may be full, or ulimit -f too low" : cause.substr(0, 200);
  const std::string remedy = "Give -o or TMPDIR a folder that it can write to, with room";
  if (read == nullptr || read->snapshots.empty())
    return fmt::format(
        "process {} used CUDA, but its ledger is lost: its journal could not be written ({}). {}",
        split(file.stem().string(), '-').at(1), why, remedy);
  return fmt::format(
      "the ledger of {} stops at {:.2f} s, as its journal could not be written ({}): its real peak and end "
      "are lost. {}",
      name_of(*read), read->snapshots.back().seconds, why, remedy);
}

class folder_reader {
 public:
  // Reads only the files that have `wanted` in their names.
  folder_reader(const fs::path& folder, std::map<std::string, command_record> records,
                const std::string& wanted)
      : records_(std::move(records)) {
    for (const auto& [name, record] : records_) {
      losses_.insert(record.losses.begin(), record.losses.end());
      unread_.insert(record.journals.begin(), record.journals.end());
      run_.gaps.insert(run_.gaps.end(), record.gaps.begin(), record.gaps.end());
    }
    if (std::error_code none; fs::is_directory(folder, none)) {
      for (const fs::path& mark : process_files(folder, explain::loss_suffix, wanted))
        losses_.try_emplace(mark.filename(), read_text_file(mark, 200));
      for (const fs::path& file : process_files(folder, explain::journal_suffix, wanted)) read_journal(file);
    }
    for (const auto& [mark, cause] : losses_) {
      unread_.erase(fs::path(mark).replace_extension(explain::journal_suffix));
      run_.gaps.push_back({gap_kind::not_written, loss_sentence(mark, cause, nullptr)});
    }
    for (const std::string& name : unread_)
      run_.gaps.push_back({gap_kind::not_written, "the journal " + name + " is missing"});
  }

  void check_ranks(const std::vector<listed_rank>& listed) {
    std::set<std::string> ranks, commands, replaced;
    for (const history& each : run_.processes) {
      ranks.insert(each.rank);
      commands.insert(each.started_by);
    }
    std::vector<std::string> missing;
    for (const listed_rank& each : listed) {
      // An older file does not say which command a rank was, and a rank may number its own processes.
      const bool has_journal = !each.command.empty()
                                   ? commands.contains(each.command)
                                   : ranks.contains(each.rank) || commands.size() >= listed.size();
      if (each.is_replaced && !each.command.empty()) replaced.insert(each.command);
      if (!each.is_replaced && !has_journal) missing.push_back(each.rank);
    }
    for (history& each : run_.processes) each.is_replaced = replaced.contains(each.started_by);
    for (const std::string& command : replaced) records_.erase(command);
    if (missing.empty() || run_.is_empty()) return;
    std::ranges::sort(missing, {}, [](const std::string& each) { return std::pair(each.size(), each); });
    run_.gaps.push_back(
        {gap_kind::rank_missing, fmt::format("job.json lists {} with no journal: rank {:.100}",
                                             counted(missing.size(), "rank"), joined(missing))});
  }

  saved_run take() {
    for (const auto& [name, record] : records_) run_.state = std::max(run_.state, record.state);
    std::ranges::stable_sort(run_.processes, {}, [](const history& each) {
      return std::tuple(each.is_replaced ? -each.restart : INT_MIN, each.rank.size(), each.rank);
    });
    return std::move(run_);
  }

 private:
  void read_journal(const fs::path& file) {
    const std::string mark = file.stem().string() + explain::loss_suffix;
    unread_.erase(file.filename());
    std::string text;
    try {
      text = read_text_file(file);
      if (trimmed(text).empty())
        return void(losses_.try_emplace(mark, file.filename().string() + " is empty"));
      history& process = run_.processes.emplace_back(explain::parse_journal(text));
      add_live_peaks(process);
      process.prediction = prediction_for(process, file.parent_path());
      for (const explain::gap& each : process.gaps)
        run_.gaps.push_back(
            {each.kind, fmt::format("{}{}: {}", name_of(process),
                                    process.snapshots.empty() ? " has no ledger" : "", each.reason)});
      if (const auto lost = losses_.extract(mark)) {
        run_.gaps.push_back({gap_kind::not_written, loss_sentence(file, lost.mapped(), &process)});
        process.is_open = process.is_cut = false;
      }
      check_end(file.filename(), process);
    } catch (const std::invalid_argument& error) {
      const bool is_cut =
          text.starts_with('{') && text.find('\n') == std::string::npos && !text.ends_with('}');
      run_.gaps.push_back(
          is_cut ? explain::gap{gap_kind::cut_short, file.string() + " was cut short in its first line"}
                 : explain::gap{gap_kind::damaged, fmt::format("{}: {:.300}", file.string(), error.what())});
    } catch (const input_error& error) {
      run_.gaps.push_back({gap_kind::damaged, error.what()});
    }
  }

  void check_end(const std::string& name, history& process) {
    const auto found = records_.find(process.started_by);
    const command_record record = found != records_.end() ? found->second : command_record{};
    process.ended_badly = record.state == run_state::failed;
    const bool has_outlived = process.is_open && std::ranges::count(record.outlived, name) > 0;
    if (has_outlived) found->second.state = std::max(record.state, run_state::running);
    process.is_running = process.is_open && record.state == run_state::running;
    const bool may_be_open =
        has_outlived || record.state == run_state::running || record.state == run_state::vanished;
    // A reader can meet a line that is just being written.
    if ((!process.is_cut || (process.is_open && record.state == run_state::running)) &&
        (!process.is_open || may_be_open))
      return;
    run_.gaps.push_back(
        {gap_kind::cut_short,
         fmt::format("the journal of {} was cut short at {:.2f} s, so its real peak and end are not known",
                     name_of(process), process.snapshots.empty() ? 0 : process.snapshots.back().seconds)});
  }

  std::map<std::string, command_record> records_;
  settings losses_;
  std::set<std::string> unread_;  // Journals that a command heard of.
  saved_run run_;
};

}  // namespace

std::vector<fs::path> process_files(const fs::path& folder, std::string_view suffix,
                                    std::string_view wanted) {
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename();
    if (name.starts_with(explain::file_prefix) && file.extension() == suffix &&
        name.find(wanted) != std::string::npos)
      files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

saved_run load_run(const fs::path& folder, const std::optional<command_record>& own) {
  std::map<std::string, command_record> records = load_records(folder);
  if (own) records[own->name] = *own;
  folder_reader reader(folder, std::move(records), "");
  reader.check_ranks(ranks_in(folder));
  return reader.take();
}

saved_run load_own_run(const fs::path& folder, const command_record& own) {
  return folder_reader(folder, {{own.name, own}}, own.name).take();
}

}  // namespace cumemlab

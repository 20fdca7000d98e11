#include "bug/bug_report.hpp"
#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace cumemlab {

void remove_private_names(result& each) {
  for (auto& [name, text] : each.environment.variables) text = without_private_names(text);
  for (experiment_case& one : each.experiment.cases) {
    for (repetition& run : one.repetitions) run.reason = without_private_names(run.reason);
  }
}

fs::path archive_path(const fs::path& folder) {
  fs::path whole = fs::weakly_canonical(fs::absolute(folder));
  if (!whole.has_filename()) whole = whole.parent_path();
  whole += ".tar.gz";
  return folder.is_absolute() ? whole : fs::proximate(whole);
}

std::vector<fs::path> paths_written(const fs::path& folder, const std::string& experiment) {
  return {folder / "report.md", folder / "report.txt",          folder / "repro.cu",
          folder / "evidence",  folder / (experiment + ".png"), folder / (experiment + ".svg"),
          archive_path(folder)};
}

void add_evidence(const fs::path& folder, std::vector<result> results) {
  for (result& each : results) {
    const fs::path stem = folder / "evidence" / environment_folder(each.environment) / each.experiment.name;
    each.path = stem.string() + ".json";
    for (int number = 2; fs::exists(each.path); ++number)
      each.path = fmt::format("{}-{}.json", stem.string(), number);
    save_result(each);
  }
}

void publish(const fs::path& draft, const fs::path& folder) {
  const fs::path packed = draft.string() + ".tar.gz";
  const process_outcome outcome =
      run_process({{"tar", "--create", "--gzip", "--file", packed, "--owner=0", "--group=0",
                    "--numeric-owner", "--directory", draft.parent_path(), draft.filename()}});
  prepare_folder(folder);
  fs::remove_all(folder / "evidence");
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft)) {
    if (entry.is_regular_file())
      copy_whole_file(entry.path(), folder / entry.path().lexically_relative(draft));
  }
  if (!outcome.succeeded())
    throw measurement_error(fmt::format("{} is written, but tar {}", folder.string(), describe_end(outcome)));
  copy_whole_file(packed, archive_path(folder));
}

}  // namespace cumemlab

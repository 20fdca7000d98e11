#include "bug/bug_report.hpp"
#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace cumemlab {

fs::path archive_path(const fs::path& folder) {
  fs::path whole = fs::weakly_canonical(fs::absolute(folder));
  if (!whole.has_filename()) whole = whole.parent_path();
  whole += ".tar.gz";
  return folder.is_absolute() ? whole : fs::proximate(whole);
}

std::vector<fs::path> paths_written(const fs::path& folder, const std::string& experiment) {
  return {folder / "report.md",
          folder / "report.txt",
          folder / "repro.cu",
          folder / "repro.py",
          folder / "evidence",
          folder / (experiment + ".png"),
          folder / (experiment + ".svg"),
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

void publish(const fs::path& draft, const fs::path& folder, const std::string& experiment) {
  const fs::path packed = draft.string() + ".tar.gz";
  const process_outcome outcome =
      run_process({{"tar", "--create", "--gzip", "--file", packed, "--owner=0", "--group=0",
                    "--numeric-owner", "--directory", draft.parent_path(), draft.filename()}});
  prepare_folder(folder);
  std::map<fs::path, fs::path> sources;
  const auto add_files_of = [&](const std::string& name) {
    for (const fs::path& path : paths_written(folder, name)) sources[path] = draft / path.filename();
  };
  add_files_of(experiment);
  // The earlier report may be of another experiment, after which its plots are named.
  for (const fs::path file : everything_under(folder / "evidence")) {
    if (file.extension() == ".json") add_files_of(file.stem());
  }
  sources[archive_path(folder)] = outcome.succeeded() ? packed : fs::path();
  replace_together(sources);
  if (!outcome.succeeded())
    throw measurement_error(fmt::format("{} is written, but tar {}", folder.string(), describe_end(outcome)));
}

}  // namespace cumemlab

// Finds the results among the files that people keep.

#include <algorithm>
#include <functional>
#include <future>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "corpus/catalog.hpp"
#include "corpus/result_file.hpp"
#include "support/file_io.hpp"
#include "support/input_file.hpp"

namespace cumemlab {
namespace {

// A file that cannot be read is a damaged result if it has an experiment's name or begins as a result does,
// and otherwise no concern of ours.
std::optional<json_node> parse_if_result(const fs::path& path, const std::set<std::string>& experiments) {
  std::error_code ignored;
  bool is_ours = experiments.contains(path.stem()) && !fs::equivalent(path, "/proc/self/fd/1", ignored);
  try {
    if (!is_ours) {
      const std::set<std::string> keys = top_level_keys(read_text_file(path, 4096));
      if (std::ranges::none_of(result_keys, [&](const std::string& key) { return keys.contains(key); }))
        return std::nullopt;
      is_ours = keys.contains("format") && keys.contains("experiment");
    }
    json_node root = json_node::parse(read_text_file(path), path);
    const bool has_content = root.has("environment") || root.has("cases");
    if (has_content && (root.has("format") || root.has("experiment"))) return root;
  } catch (const input_error&) {
    if (is_ours) throw;
  }
  return std::nullopt;
}

struct result_list {
  bool merges_duplicates = false;
  std::vector<result> results;
  std::unordered_multimap<std::size_t, std::size_t> places;  // By a hash of the values.

  void add(result each) {
    if (!merges_duplicates) return results.push_back(std::move(each));
    std::size_t hash = std::hash<std::string>{}(each.experiment.name + each.environment.driver.text);
    for (const experiment_case& one : each.experiment.cases) {
      for (const repetition& run : one.repetitions) {
        for (const reading& taken : run.readings) hash = hash * 31 + std::hash<value>{}(taken.value);
      }
    }
    for (auto [place, end] = places.equal_range(hash); place != end; ++place) {
      result& first = results[place->second];
      if (first.environment != each.environment || first.experiment != each.experiment) continue;
      std::ranges::move(origins_of(each), std::back_inserter(first.duplicates));
      return;
    }
    places.emplace(hash, results.size());
    results.push_back(std::move(each));
  }
};

// Parsing is most of the work on a large folder. The results keep their order, and so does the first error.
std::size_t read_files(const std::vector<std::string>& files, result_list& into) {
  const std::size_t shares = std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, 8);
  const std::set<std::string> experiments = known_experiments(find_installation());
  const auto read_share = [&](std::size_t share) {
    result_list list{into.merges_duplicates};
    for (std::size_t i = files.size() * share / shares; i < files.size() * (share + 1) / shares; ++i) {
      if (const auto root = parse_if_result(files[i], experiments)) list.add(read_result(*root, files[i]));
    }
    return std::move(list.results);
  };
  std::vector<std::future<std::vector<result>>> readers(shares);
  for (std::size_t share = 0; share < shares; ++share) readers[share] = std::async(read_share, share);
  std::size_t found = 0;
  for (auto& reader : readers) {
    for (result& each : reader.get()) {
      into.add(std::move(each));
      ++found;
    }
  }
  return found;
}

bool is_json_file(const fs::path& file) {
  std::error_code ignored;
  // Hidden files include the "._name.json" that macOS adds to archives.
  return !file.filename().string().starts_with('.') && lowercase(file.extension().string()) == ".json" &&
         fs::is_regular_file(file, ignored);
}

std::vector<std::string> json_files_in(const fs::path& folder) {
  std::vector<std::string> files = everything_under(folder);
  std::erase_if(files, std::not_fn(is_json_file));
  return files;
}

std::vector<result> load(const std::vector<fs::path>& paths, result_list list) {
  std::unordered_set<std::string> seen;
  const auto is_repeated = [&](const fs::path& file) {
    std::error_code is_nameless;  // As a pipe is.
    const fs::path name = fs::canonical(file, is_nameless);
    return !is_nameless && !seen.insert(name).second;
  };
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      result each = read_result(json_node::parse(input_file(path, largest_file_bytes).rest(), path), path);
      if (!is_repeated(path)) list.add(std::move(each));
      continue;
    }
    std::vector<std::string> files = json_files_in(path);
    const std::size_t repeated = std::erase_if(files, is_repeated);
    if (read_files(files, list) + repeated == 0)
      throw input_error(fmt::format("{}: this folder holds no result files", path.string()));
  }
  return std::move(list.results);
}

}  // namespace

std::vector<result> results_in_folder(const fs::path& folder) {
  result_list list;
  read_files(json_files_in(folder), list);
  return std::move(list.results);
}

bool holds_other_results(const fs::path& folder, const std::set<fs::path>& files) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& file = entry.path();
    if (!is_json_file(file) || files.contains(fs::canonical(file))) continue;
    try {
      if (parse_if_result(file, known_experiments(find_installation()))) return true;
    } catch (const input_error&) {
      return true;
    }
  }
  return false;
}

std::vector<result> load_results(const std::vector<fs::path>& paths) { return load(paths, {}); }

std::vector<result> load_distinct_results(const std::vector<fs::path>& paths) {
  return load(paths, {.merges_duplicates = true});
}

}  // namespace cumemlab

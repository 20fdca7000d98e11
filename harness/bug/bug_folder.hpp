#pragma once

#include <filesystem>
#include <vector>

#include "corpus/result.hpp"

namespace cumemlab {

// Takes host names, user names, UUIDs and home folders out of a result's free text.
void remove_private_names(result& each);

// DIR.tar.gz, beside the folder.
std::filesystem::path archive_path(const std::filesystem::path& folder);

// Everything that a report in this folder would replace.
std::vector<std::filesystem::path> paths_written(const std::filesystem::path& folder,
                                                 const std::string& experiment);

// Copies the results to evidence/ in the folder.
void add_evidence(const std::filesystem::path& folder, std::vector<result> results);

// Copies a finished report from where it was put together, and archives just those files, with no owner.
void publish(const std::filesystem::path& draft, const std::filesystem::path& folder);

}  // namespace cumemlab

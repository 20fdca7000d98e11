#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "check/judgement.hpp"
#include "support/file_io.hpp"
#include "support/process.hpp"

namespace cumemlab {

using testing::HasSubstr;
using testing::Not;

constexpr std::int64_t mib = 1 << 20;
inline const fs::path project = PROJECT_FOLDER;

// The first release's results and expectations, which never change.
inline const fs::path released = RELEASED_PREFIX "/share/cumemlab";

// A copy of the H100's released recording under a driver of that branch.
result recording(const std::string& experiment, int branch = 580);
result relabelled(result original, const std::string& driver);

experiment_case& case_in(result& whole, const std::string& name);
// In every repetition.
void alter(result& whole, const std::string& case_name, const std::string& reading, const value& to);
const finding& finding_for(const judgement& judged, const std::string& case_name, const std::string& reading);
judgement judge_released(const result& whole);

// Expectations as a file with this text, for the experiment "context_growth", would give them.
expectations expectations_from(const std::string& members);
std::string replaced(std::string text, const std::string& from, const std::string& to);
// The message of the input_error that this throws.
std::string complaint_of(const std::function<void()>& action);

// Runs the real program in a scratch folder.
struct command_test : testing::Test {
  temporary_folder scratch;
  settings variables = own_variables();

  command_test();
  process_outcome cumemlab(std::vector<std::string> arguments) const;
  fs::path at(const std::string& name) const { return scratch.path() / name; }
  void save(result whole, const std::string& name) const;
};

}  // namespace cumemlab

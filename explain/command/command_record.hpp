#pragma once

#include "accounting/history.hpp"
#include "support/json_reader.hpp"

namespace cumemlab {

// From the best for a budget's sake to the worst. `vanished` is a command that recorded no end, and is not
// seen to run: it was killed, or runs on another machine.
CUMEMLAB_NAMED_ENUM(run_state, succeeded, vanished, running, failed)

// What one `explain` knows of its program, and no journal does.
struct command_record {
  std::string name;
  run_state state = run_state::succeeded;
  std::vector<std::string> journals;  // The file names of those that it heard of.
  std::vector<std::string> outlived;  // Those whose process was still there when the program ended.
  std::vector<explain::gap> gaps;
  settings losses;  // The cause of each write that failed for good, by the name of its mark.
};

// Says in the folder that the command is running, for as long as it is.
class running_mark {
 public:
  running_mark(const fs::path& folder, const std::string& command);
  running_mark(const running_mark&) = delete;
  running_mark& operator=(const running_mark&) = delete;
  ~running_mark();

 private:
  fs::path path_;
  int file_;
};

json gap_json(const explain::gap& found);
// Throws measurement_error.
void save_record(const fs::path& folder, const command_record& record);
// By name. Throws input_error.
std::map<std::string, command_record> load_records(const fs::path& folder);
// Those of the commands that have ended.
void remove_records(const fs::path& folder);

}  // namespace cumemlab

#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace cumemlab {

// Tells whether the rows of RMM's log are still in the order in which they were written. Time cannot put them
// back: it has no date, it has ties, and a spreadsheet rounds it to tenths of a second.
class row_order {
 public:
  struct row {
    long long line = 0;
    std::string_view thread, time;  // Empty if the log lacks them.
    // The other columns as a spreadsheet would rank them.
    unsigned long long action = 0, pointer = 0, size = 0, stream = 0;
  };

  void take(const row& next);
  // Another run's rows follow.
  void restart_clock();

  // Throws input_error if the rows have been sorted. Returns a note if they may have been.
  std::optional<std::string> judge(const std::string& file) const;

 private:
  struct column_trend {
    const char* name;
    unsigned long long last = 0;
    bool has_risen = false, has_fallen = false;
  };
  struct thread_times {
    long long own = 0;     // Of its last row.
    long long latest = 0;  // Of all the rows up to that one.
  };
  void take_time(const row& next);

  std::array<column_trend, 5> trends_{{{"Action"}, {"Pointer"}, {"Size"}, {"Stream"}, {"Thread"}}};
  long long rows_ = 0;

  // Microseconds that go on counting past midnight.
  std::optional<long long> previous_;
  long long latest_ = 0;
  std::unordered_map<std::string, thread_times> threads_;

  bool has_advanced_ = false;
  bool is_sorted_across_midnight_ = false;
  long long steps_back_ = 0;
  long long first_line_back_ = 0;
};

}  // namespace cumemlab

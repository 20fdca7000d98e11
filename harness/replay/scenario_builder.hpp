#pragma once

#include <fstream>
#include <memory>
#include <unordered_map>

#include "replay/scenario.hpp"
#include "support/file_io.hpp"

namespace cumemlab {

constexpr long long most_steps = 100'000'000;

// Takes a reader's steps, checks them, and keeps them in a temporary file. Its complaints are input_errors
// that leave the place to the reader. Names are of any letter case.
class scenario_builder {
 public:
  scenario_builder();

  int stream(std::string_view name);
  bool has_stream(std::string_view name) const { return stream_numbers_.contains(lowercase(name)); }
  bool is_live(std::string_view name) const { return live_.contains(lowercase(name)); }
  bool empty() const { return steps_ == 0; }

  void allocate(std::string_view name, long long bytes, int stream, long long line);
  // For a block that turns out to have been live before the first step.
  void allocate_at_start(std::string_view name, long long bytes, int stream);
  // In the block's own stream, unless one is given.
  void free(std::string_view name, std::optional<int> stream, long long line);
  void add(const scenario_step& next);

  scenario finish(const probe::pool_settings& pool);

 private:
  struct block {
    int number = 0;
    int stream = 0;
    long long bytes = 0;
    long long line = 0;
  };
  void write(std::ofstream& file, const scenario_step& next);

  std::shared_ptr<temporary_folder> folder_ = std::make_shared<temporary_folder>();
  std::ofstream start_, rest_;
  stream_order order_;
  std::vector<std::string> streams_;
  std::unordered_map<std::string, int> stream_numbers_;
  std::unordered_map<std::string, block> live_;
  std::vector<int> unused_numbers_;
  int block_numbers_ = 0;
  long long steps_ = 0;
};

}  // namespace cumemlab

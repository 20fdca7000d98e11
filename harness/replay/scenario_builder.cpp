#include "replay/scenario_builder.hpp"

#include <cstring>

namespace cumemlab {
namespace {

// The name follows it.
struct stored_step {
  probe::step step;
  long long line;
  std::streamsize name_length;
};

}  // namespace

scenario_builder::scenario_builder()
    : start_(folder_->path() / "start", std::ios::binary),
      rest_(folder_->path() / "rest", std::ios::binary) {}

int scenario_builder::stream(std::string_view name) {
  const auto [place, is_new] = stream_numbers_.try_emplace(lowercase(name), streams_.size());
  if (is_new) streams_.emplace_back(name);
  if (streams_.size() > probe::most_streams)
    throw input_error(fmt::format("more than the limit of {} streams", probe::most_streams));
  return place->second;
}

void scenario_builder::allocate(std::string_view name, long long bytes, int stream, long long line) {
  if (unused_numbers_.empty()) unused_numbers_.push_back(block_numbers_++);
  const auto [place, is_new] =
      live_.try_emplace(lowercase(name), block{unused_numbers_.back(), stream, bytes, line});
  if (!is_new)
    throw input_error(
        fmt::format("{} is allocated again, with no free since line {}", name, place->second.line));
  unused_numbers_.pop_back();
  add({{operation::alloc, stream, place->second.number, 0, bytes}, line, name});
}

void scenario_builder::allocate_at_start(std::string_view name, long long bytes, int stream) {
  const scenario_step first{{operation::alloc, stream, block_numbers_++, 0, bytes}, 0, name};
  live_[lowercase(name)] = {first.block, stream, bytes};
  order_.take(first);
  write(start_, first);
}

void scenario_builder::free(std::string_view name, std::optional<int> stream, long long line) {
  const auto found = live_.find(lowercase(name));
  if (found == live_.end())
    throw input_error(fmt::format("{} is not allocated: it is misspelt, or has been freed already", name));
  const block freed = found->second;
  if (stream && !order_.may_free(freed.number, *stream)) {
    throw input_error(
        fmt::format("the free of {0} in {1} is not ordered after its allocation in {2}, which is busy; put "
                    "\"wait {1} {2}\" before it",
                    name, streams_[*stream], streams_[freed.stream]));
  }
  live_.erase(found);
  unused_numbers_.push_back(freed.number);
  add({{operation::free, stream.value_or(freed.stream), freed.number, 0, freed.bytes}, line, name});
}

void scenario_builder::add(const scenario_step& next) {
  order_.take(next);
  write(rest_, next);
}

void scenario_builder::write(std::ofstream& file, const scenario_step& next) {
  if (++steps_ > most_steps) throw input_error(fmt::format("more than the limit of {} steps", most_steps));
  const stored_step stored{next, next.line, std::ssize(next.name)};
  file.write(reinterpret_cast<const char*>(&stored), sizeof stored)
      .write(next.name.data(), stored.name_length);
}

scenario scenario_builder::finish(const probe::pool_settings& pool) {
  if (!start_.flush() || !rest_.flush()) {
    throw measurement_error(
        fmt::format("cannot keep the steps in {}: {}; set TMPDIR to a folder with more room",
                    folder_->path().string(), std::strerror(errno)));
  }
  if (streams_.empty()) stream("s0");
  return {pool, streams_, [folder = folder_](const step_sink& sink) {
            std::string name;
            for (const char* part : {"start", "rest"}) {
              std::ifstream file(folder->path() / part, std::ios::binary);
              if (!file) throw measurement_error(fmt::format("{} has been removed", folder->path().string()));
              for (stored_step stored{}; file.read(reinterpret_cast<char*>(&stored), sizeof stored);) {
                name.resize(stored.name_length);
                file.read(name.data(), stored.name_length);
                if (!sink({stored.step, stored.line, name})) return;
              }
            }
          }};
}

}  // namespace cumemlab

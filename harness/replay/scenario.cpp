#include "replay/scenario.hpp"

#include "corpus/value.hpp"

namespace cumemlab {
namespace {

std::string size_word(long long bytes) {
  std::string text = bytes == probe::keep_all ? "all" : format_size(bytes);
  std::erase(text, ' ');
  return text;
}

}  // namespace

scenario scenario_of(const probe::pool_settings& pool, std::vector<probe::step> steps) {
  scenario made{pool};
  for (const probe::step& each : steps) {
    while (std::ssize(made.streams) <= std::max(each.stream, each.awaited))
      made.streams.push_back(fmt::format("s{}", made.streams.size()));
  }
  made.for_each = [steps = std::move(steps)](const step_sink& sink) {
    std::map<int, long long> sizes;
    for (const probe::step& each : steps) {
      const std::string name = each.block < 26 ? std::string(1, static_cast<char>('a' + each.block))
                                               : fmt::format("block{}", each.block + 1);
      scenario_step next{each};
      if (each.op == operation::alloc) sizes[each.block] = each.bytes;
      if (each.op <= operation::free) {
        next.name = name;
        next.bytes = sizes[each.block];
      }
      if (!sink(next)) return;
    }
  };
  return made;
}

scenario with_host_ahead(scenario original) {
  original.for_each = [inner = original.for_each](const step_sink& sink) {
    stream_order order;
    std::vector<bool> is_busy(probe::most_streams);
    std::vector<int> stream_of;
    const auto pass_on = [&](const scenario_step& next) {
      order.take(next);
      return sink(next);
    };
    inner([&](const scenario_step& next) {
      if (next.op == operation::sync || next.op == operation::finish) is_busy.assign(is_busy.size(), false);
      if (next.op > operation::free) return pass_on(next);
      if (!is_busy[next.stream] && !pass_on({{operation::busy, next.stream}})) return false;
      is_busy[next.stream] = true;
      stream_of.resize(std::max<std::size_t>(stream_of.size(), next.block + 1));
      if (next.op == operation::alloc) stream_of[next.block] = next.stream;
      // The program must have ordered such a free in some way that a trace does not show.
      const bool needs_wait = next.op == operation::free && !order.may_free(next.block, next.stream);
      return (!needs_wait || pass_on({{operation::wait, next.stream, 0, stream_of[next.block]}})) &&
             pass_on(next);
    });
  };
  return original;
}

std::string to_string(const scenario_step& step, const scenario& in) {
  std::vector<std::string> words{operation_names[static_cast<int>(step.op)]};
  if (step.op <= operation::free) words.emplace_back(step.name);
  if (step.op == operation::alloc) words.push_back(size_word(step.bytes));
  if (step.op == operation::wait ||
      (in.streams.size() > 1 && step.op != operation::trim && step.stream != probe::every_stream))
    words.push_back(in.streams[step.stream]);
  if (step.op == operation::wait) words.push_back(in.streams[step.awaited]);
  return joined(words, " ");
}

std::string to_string(const scenario& whole) {
  std::string text = fmt::format("pool {}keep={}\n",
                                 whole.pool.limit == 0 ? "" : "limit=" + size_word(whole.pool.limit) + " ",
                                 whole.pool.keep == 0 ? "0" : size_word(whole.pool.keep));
  whole.for_each([&](const scenario_step& each) {
    text += to_string(each, whole) + "\n";
    return true;
  });
  return text;
}

void stream_order::take(const probe::step& next) {
  gates_.take(next, ++number_);
  awaited_.resize(gates_.behind.size());
  if (next.op == operation::wait && next.stream != next.awaited) {
    std::map<int, long long>& mine = awaited_[next.stream];
    for (const auto& [other, number] : awaited_[next.awaited]) mine[other] = std::max(mine[other], number);
    mine[next.awaited] = number_;
  }
  if (next.op != operation::alloc) return;
  allocations_.resize(std::max<std::size_t>(allocations_.size(), next.block + 1));
  allocations_[next.block] = {next.stream, number_};
}

bool stream_order::may_free(int block, int stream) const {
  const allocation& made = allocations_.at(block);
  if (made.stream == stream || made.number < gates_.held_from(made.stream)) return true;
  if (stream >= std::ssize(awaited_)) return false;
  const auto awaited = awaited_[stream].find(made.stream);
  return awaited != awaited_[stream].end() && awaited->second > made.number;
}

}  // namespace cumemlab

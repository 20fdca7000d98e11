#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "accounting/event.hpp"
#include "tracer/journal.hpp"

namespace cumemlab::explain {

// A device's default pool is 0.
using pool_key = std::pair<int, handle>;

// Writes each pool's calls as a scenario for `cumemlab replay`. Its user does the locking.
class scenario_writer {
 public:
  using busy_test = std::function<bool(handle stream)>;

  explicit scenario_writer(explain::journal& journal) : journal_(journal) {}

  void set_limit(const pool_key& pool, std::int64_t bytes);
  void set_keep(const pool_key& pool, std::uint64_t bytes);
  // Before an allocation: whether the frees have run is what decides it.
  void notice_idle_streams(const pool_key& pool, const busy_test& is_busy);
  // With an address of 0 if it was refused.
  void allocate(const pool_key& pool, handle address, std::int64_t bytes, handle stream);
  void free(handle address, handle stream, const busy_test& is_busy);
  // As by cudaFree, which takes the block to be out of use. Any other address is passed over.
  void free_at_once(handle address);
  void trim(const pool_key& pool);
  void end(const pool_key& pool);
  void record_event(handle event, handle stream);
  void wait(handle stream, handle event);
  // With none, every stream.
  void synchronize(std::optional<handle> stream);
  void synchronize_event(handle event);
  void flush();

 private:
  struct script {
    int number = 0;  // Of its file, from its first step on.
    std::int64_t limit = 0;
    std::uint64_t keep = 0;
    bool has_new_settings = true;
    bool has_frees = false;  // Since the last synchronization of every stream.
    bool is_lost = false;
    std::string unwritten;
    std::set<handle> streams, busy;
  };
  struct block {
    pool_key pool;
    handle stream;
  };
  void add(script& to, const std::string& line);
  void flush(script& each);

  explain::journal& journal_;
  std::map<pool_key, script> scripts_;
  std::unordered_map<handle, block> blocks_;
  std::unordered_map<handle, handle> event_streams_;
  int files_ = 0;
};

}  // namespace cumemlab::explain

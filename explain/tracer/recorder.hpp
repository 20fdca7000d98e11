#pragma once

#include "accounting/account.hpp"
#include "tracer/driver_query_thread.hpp"
#include "tracer/journal.hpp"
#include "tracer/meter.hpp"

namespace cumemlab::explain {

// Feeds the account with events and readings, and the journal with ledgers. Its user does the locking.
class recorder {
 public:
  // Throws std::runtime_error if NVML or the driver cannot be used.
  explicit recorder(explain::journal& journal) : journal_(journal) {}

  void record(const event& happened);
  void note(const std::string& text) { journal_.note(text); }
  const explain::account& account() const { return account_; }
  explain::journal& journal() { return journal_; }
  driver_query_thread& driver() { return driver_; }

  // Around a call that may create a context. A device that cannot be measured gets a note, and no ledger.
  void expect_context(int device);
  void add_context(int device, handle context);
  bool knows(int device) const { return devices_.contains(device) && devices_.at(device).measurable; }
  std::vector<int> known_devices() const;

  // What to ask the driver about. The next reading then asks, whether or not the meter has moved.
  watched_memory& change_watched(int device);
  const watched_memory& watched(int device) { return devices_[device].watched; }

  // Alone it is safe in the middle of a call, when the driver may hold its locks.
  bool read_meter(int device);
  // Reads the meter, and the driver's counters if the events so far do not account for it. Says whether
  // the reading is complete.
  bool read(int device, std::chrono::milliseconds time_limit = std::chrono::milliseconds(200));
  // Follows a reading, and charges what that left unexplained.
  void end_call(const events::call_ended& call);
  // Writes the ledger to the journal: a change only if there is one.
  void publish(int device, occasion why = occasion::change, const std::string& label = "");
  // Follows a reading. Adds what the card and the account know, and returns it.
  failure_facts publish_failure(events::refused call, const std::string& label);
  std::int64_t resident_threads(int device) const { return devices_.at(device).facts.resident_threads; }
  // Since the last call.
  std::int64_t take_peak();

 private:
  struct device_state {
    bool measurable = false;
    events::device_found facts;
    watched_memory watched;
    std::int64_t meter = 0;
    std::optional<std::int64_t> unexplained;  // When the counters were last known to be right.
    ledger published;
  };

  void give_up(int device, const std::string& cause);

  explain::journal& journal_;
  explain::account account_;
  explain::meter meter_;
  driver_query_thread driver_;
  std::map<int, device_state> devices_;
  std::int64_t peak_ = 0;  // Of any one device.
};

}  // namespace cumemlab::explain

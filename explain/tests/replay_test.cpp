// logs/ holds what `explain --events` wrote in tests/test_explain_gpu.py, on an H100 under driver 580.178.04.

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "accounting/account.hpp"
#include "accounting/json_forms.hpp"
#include "rows.hpp"

namespace cumemlab::explain {
namespace {

// The last ledger with the highest meter, leaving out the lines that contain `without`.
ledger replay_to_peak(const std::string& program, const std::string& without = "\n") {
  std::ifstream log(LOG_FOLDER "/" + program + ".events");
  account books;
  ledger peak;
  for (std::string line; std::getline(log, line);) {
    if (line.find(without) != std::string::npos) continue;
    const event next = parse_event(line);
    // A free is recorded before the reading that shows it.
    const bool adds = !std::holds_alternative<events::freed>(next) &&
                      !std::holds_alternative<events::unmapped>(next) &&
                      !std::holds_alternative<events::handle_released>(next) &&
                      !std::holds_alternative<events::context_destroyed>(next);
    books.apply(next);
    if (const ledger now = books.ledger_of(0); adds && now.meter >= peak.meter) peak = now;
  }
  return peak;
}

TEST(replay, planted_amounts_reach_their_rows) {
  const ledger peak = replay_to_peak("planted");
  // To what planted.cu asks for, and the corpus's figures, it adds a stream and an 8-byte block of its own.
  const std::map<item, std::int64_t> planted{
      {item::plain, 60}, {item::rounding, 20 + 2}, {item::pool, 100},    {item::pool_idle, 28},
      {item::vmm, 48},   {item::graph_pool, 256},  {item::arrays, 16},   {item::stack, 4 * 264},
      {item::heap, 66},  {item::code, 32 + 138},   {item::streams, 546}, {item::graphs, 24}};
  for (const auto& [which, size] : planted)
    EXPECT_LE(std::abs(peak.total(which) - size * mib), 2 * mib) << describe(which).name;
  EXPECT_EQ(peak.total(item::base) + peak.total(item::observer), (518 - 264 + 12) * mib);
  EXPECT_EQ(peak.total(item::unexplained), 0);
}

TEST(replay, a_cublas_handle_is_66_mib_of_allocations_and_a_stream) {
  const ledger peak = replay_to_peak("first_matmul");
  EXPECT_EQ(bytes_in(peak, item::plain, "cuBLAS") + bytes_in(peak, item::rounding, "cuBLAS"), 66 * mib);
  EXPECT_EQ(bytes_in(peak, item::streams, "cuBLAS"), 2 * mib);
}

TEST(replay, every_library_of_a_pytorch_program_is_accounted_for) {
  const ledger peak = replay_to_peak("many_libraries");
  EXPECT_GT(bytes_in(peak, item::vmm, "NCCL"), 0);
  EXPECT_GT(bytes_in(peak, item::streams, "cuDNN"), 0);
  EXPECT_EQ(peak.total(item::unexplained), 0);
}

TEST(replay, calls_that_were_not_seen_are_unexplained_and_charged_to_no_other) {
  const ledger whole = replay_to_peak("many_libraries");
  const ledger partial = replay_to_peak("many_libraries", R"("item":"streams")");
  EXPECT_GT(whole.total(item::streams), 0);
  EXPECT_EQ(partial.total(item::unexplained), whole.total(item::streams));
}

TEST(replay, the_journal_of_the_same_run_has_the_same_peak) {
  std::stringstream text;
  text << std::ifstream(LOG_FOLDER "/first_matmul.jsonl").rdbuf();
  const history process = parse_journal(text.str());
  EXPECT_EQ(peak_of(process, 0).ledger, replay_to_peak("first_matmul"));
}

}  // namespace
}  // namespace cumemlab::explain

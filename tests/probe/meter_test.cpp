// Each test needs a process of its own, as CTest gives it.

#include "probe/meter.hpp"

#include <gmock/gmock.h>

#include <functional>

#include "stand_in_gpu.hpp"

namespace {

using testing::HasSubstr;
constexpr long long mib = 1 << 20;

// What a case prints that takes 64 MiB while something else happens.
std::string measured(const std::function<void()>& meanwhile = [] {}) {
  testing::internal::CaptureStdout();
  probe::state state({}, {{"taken", {"taken", probe::unit::bytes, ""}}}, false);
  probe::meter meter(state);
  gpu.own += 64 * mib;
  meanwhile();
  meter.total("taken");
  return testing::internal::GetCapturedStdout();
}

const auto is_sound = testing::AllOf(HasSubstr("checked per process"), HasSubstr("64.00 MiB"),
                                     testing::Not(HasSubstr("inconclusive")));

TEST(meter, finds_its_own_entry_in_the_stable_list) { EXPECT_THAT(measured(), is_sound); }

TEST(meter, asks_the_mig_instance_and_not_its_card) {
  gpu.mig = true;
  EXPECT_THAT(measured(), is_sound);
}

TEST(meter, takes_the_mps_server_for_neither_company_nor_itself) {
  gpu.mps = true;
  EXPECT_THAT(measured(), is_sound);
  EXPECT_THAT(measured([] { gpu.neighbour = 100 * mib; }), HasSubstr("another process disturbed"));
  gpu.lists_clients = false;
  EXPECT_THAT(measured(), HasSubstr("NVML did not answer"));
}

TEST(meter, blames_the_host_where_it_shares_the_memory) {
  gpu = {.integrated = true, .host = 4096 * mib};
  EXPECT_THAT(measured(), is_sound);
  EXPECT_THAT(measured([] { gpu.host += 2 * mib; }), HasSubstr("the host, which shares this GPU's memory"));
}

TEST(meter, takes_a_failed_query_for_no_value) {
  EXPECT_THAT(measured([] { gpu.lists_processes = false; }), HasSubstr("NVML did not answer"));
}

}  // namespace

#include "accept/accept.hpp"

#include <random>

#include "check/judge.hpp"
#include "corpus/expected_file.hpp"
#include "fixtures.hpp"

namespace cumemlab {
namespace {

std::vector<verdict> verdicts_of(const result& each, const expectations& expected) {
  std::vector<verdict> verdicts;
  for (const finding& found : judge(each, expected).findings) verdicts.push_back(found.verdict);
  return verdicts;
}

TEST(accept, any_sequence_leaves_every_accepted_result_passing_and_the_second_time_changes_nothing) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const temporary_folder folder;
    const fs::path file = folder.path() / "context_growth.json";
    fs::copy_file(released / "expected/context_growth.json", file);
    std::vector<result> accepted{recording("context_growth", 580), recording("context_growth", 590),
                                 recording("context_growth", 595)};
    for (int step = 0; step < 8; ++step) {
      result next =
          relabelled(accepted.front(), fmt::format("{}.{}.01", 570 + 5 * (random() % 9), 10 + 11 * step));
      if (random() % 4 == 0) next.environment.gpu = "Another GPU";
      if (random() % 4 == 0) next.environment.cublas = "14.0.0";
      alter(next, "lazy", "handle", static_cast<std::int64_t>(68 + 2 * (random() % 3)) * mib);
      if (random() % 3 == 0) alter(next, "lazy", "sgemm_again", 2 * mib);
      SCOPED_TRACE(fmt::format("seed {}, driver {}", seed, next.environment.driver.text));

      const expectations before = load_expectations(folder.path()).at("context_growth");
      save_figures(plan_acceptance({judge(next, before)}).updated);
      const expectations after = load_expectations(folder.path()).at("context_growth");
      for (const result& older : accepted) ASSERT_EQ(verdicts_of(older, after), verdicts_of(older, before));
      ASSERT_THAT(verdicts_of(next, after), testing::Each(verdict::ok));
      ASSERT_THAT(plan_acceptance({judge(next, after)}).results, testing::IsEmpty());
      accepted.push_back(next);
    }
  }
}

struct accept_command : command_test {
  fs::path file = at("expected/context_growth.json");
  result newer = relabelled(recording("context_growth", 595), "620.10.01");

  accept_command() { write_file(file, read_text_file(released / "expected/context_growth.json")); }
  process_outcome accept(std::vector<std::string> more = {}) {
    save(newer, "new/one.json");
    more.insert(more.begin(), {"accept", "new", "--expected", "expected"});
    return cumemlab(more);
  }
  int strict_check() const { return cumemlab({"check", "--strict", "new", "--expected", "expected"}).code; }
  std::vector<std::string> ranges_of(const std::string& reading) const {
    std::vector<std::string> ranges;
    const expectations_by_name all = load_expectations(at("expected"));
    for (const figure& each : all.at("context_growth").figures.at("lazy").at(reading)) {
      if (each.terms.scope.covers(newer.environment)) ranges.push_back(to_string(each.terms.drivers));
    }
    return ranges;
  }
};

TEST_F(accept_command, shows_the_difference_and_splits_only_the_range_that_changed) {
  alter(newer, "lazy", "handle", 70 * mib);
  const std::string original = read_text_file(file);
  EXPECT_THAT(accept({"--dry-run"}).output, testing::ContainsRegex("handle .* 68 MiB +70 MiB"));
  EXPECT_EQ(read_text_file(file), original);
  EXPECT_EQ(strict_check(), exit_changed);

  EXPECT_EQ(accept().code, 0);
  EXPECT_EQ(strict_check(), 0);
  EXPECT_THAT(ranges_of("handle"), testing::ElementsAre(testing::EndsWith(" <620.10.01"), ">=620.10.01"));
  EXPECT_EQ(ranges_of("second_handle").size(), 1U);
  const std::string once = read_text_file(file);
  const auto before_figures = [](const std::string& text) {
    return text.substr(0, text.find("\"figures\":"));
  };
  EXPECT_EQ(before_figures(once), before_figures(original));
  EXPECT_THAT(accept().output, HasSubstr("Nothing to accept"));
  EXPECT_EQ(read_text_file(file), once);
}

TEST_F(accept_command, takes_a_new_gpu_or_experiment_to_a_strict_pass) {
  newer.environment.gpu = "Another GPU";
  save(newer, "new/one.json");
  EXPECT_EQ(strict_check(), exit_changed);
  EXPECT_EQ(accept().code, 0);
  EXPECT_EQ(strict_check(), 0);
  fs::remove(file);
  EXPECT_EQ(accept().code, 0);
  EXPECT_EQ(strict_check(), 0);
}

TEST_F(accept_command, a_changed_behaviour_needs_the_flag_and_does_not_reach_older_drivers) {
  alter(newer, "lazy", "sgemm_again", 2 * mib);
  const std::string original = read_text_file(file);
  const process_outcome refused = accept();
  EXPECT_EQ(refused.code, exit_changed);
  EXPECT_THAT(refused.errors, HasSubstr("--allow-behaviour-change"));
  EXPECT_EQ(read_text_file(file), original);
  EXPECT_EQ(accept({"--allow-behaviour-change"}).code, 0);
  EXPECT_EQ(strict_check(), 0);
  save(relabelled(newer, "610.10.01"), "new/one.json");
  EXPECT_EQ(strict_check(), exit_changed);
  for (repetition& run : case_in(newer, "lazy").repetitions) run.readings.pop_back();
  save(newer, "new/one.json");
  EXPECT_EQ(strict_check(), exit_not_measured);
}

TEST_F(accept_command, a_full_install_and_a_user_mode_recording_of_one_version_can_differ) {
  newer = recording("context_growth", 590);
  save(newer, "new/user_mode.json");
  newer.environment.user_mode_only = false;
  alter(newer, "lazy", "handle", 70 * mib);
  save(newer, "full.json");
  EXPECT_EQ(cumemlab({"accept", "full.json", "--expected", "expected"}).code, 0);
  EXPECT_THAT(accept().output, HasSubstr("Nothing to accept"));
  save(recording("context_growth", 580), "new/older.json");
  save(recording("context_growth", 595), "new/newer.json");
  EXPECT_EQ(strict_check(), 0);
}

TEST_F(accept_command, leaves_out_what_failed_or_is_inconclusive_and_takes_the_rest) {
  alter(newer, "lazy", "handle", 70 * mib);
  alter(newer, "eager", "handle", 70 * mib);
  for (const run_status status : {run_status::inconclusive, run_status::error}) {
    case_in(newer, "eager").repetitions.at(0).status = status;
    const process_outcome outcome = accept();
    EXPECT_EQ(outcome.code, exit_not_measured);
    EXPECT_THAT(outcome.errors, HasSubstr("Left out new/one.json: eager: " + to_string(status)));
    EXPECT_EQ(ranges_of("handle").size(), 2U);
    EXPECT_THAT(read_text_file(file), Not(testing::ContainsRegex("\"eager\": \\{\"handle\": \"70")));
  }
}

TEST_F(accept_command, refuses_conflicting_results) {
  const std::string original = read_text_file(file);
  save(newer, "new/two.json");
  alter(newer, "lazy", "handle", 70 * mib);
  const process_outcome conflict = accept();
  EXPECT_EQ(conflict.code, exit_bad_input);
  EXPECT_THAT(conflict.errors, HasSubstr("another of these results"));
  EXPECT_EQ(read_text_file(file), original);
}

TEST_F(accept_command, keeps_tolerances_reasons_and_comments) {
  const std::string written = R"({"format": 1, "experiment": "context_growth",  // my remark
    "figures": [{"gpu": ")" + newer.environment.gpu +
                              R"(", "drivers": ">=580", "tolerance": "2 MiB", "reason": "my reason",
                 "values": {"lazy": {"handle": "60 MiB"}}}]})";
  write_file(file, written);
  EXPECT_THAT(accept().errors, HasSubstr("context_growth.json.orig"));
  EXPECT_EQ(read_text_file(file.string() + ".orig"), written);
  const std::vector<figure> figures =
      load_expectations(at("expected")).at("context_growth").figures.at("lazy").at("handle");
  ASSERT_EQ(figures.size(), 2U);
  for (const figure& each : figures) {
    EXPECT_EQ(each.terms.reason, "my reason");
    EXPECT_EQ(to_string(each.terms.tolerance.value()), "2 MiB");
  }
}

TEST_F(accept_command, a_new_revision_gets_its_own_figures_and_the_old_one_keeps_its) {
  save(newer, "old.json");
  newer.experiment.revision = 2;
  alter(newer, "lazy", "handle", 70 * mib);
  save(newer, "new/one.json");
  const process_outcome before = cumemlab({"check", "new", "--expected", "expected"});
  EXPECT_THAT(before.output,
              testing::AllOf(HasSubstr("recorded at revision 2"), HasSubstr(" 0 ok, 0 changed")));
  EXPECT_THAT(accept().errors, HasSubstr("move to revision 2"));
  EXPECT_THAT(read_text_file(file), HasSubstr(R"("format": 2)"));
  EXPECT_EQ(cumemlab({"check", "--strict", "new", "old.json", "--expected", "expected"}).code, 0);
  EXPECT_THAT(cumemlab({"accept", "old.json", "--expected", "expected"}).errors, HasSubstr("older revision"));
}

}  // namespace
}  // namespace cumemlab

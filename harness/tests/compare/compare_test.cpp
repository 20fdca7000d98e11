#include "compare/compare.hpp"

#include "fixtures.hpp"

namespace cumemlab {
namespace {

struct compare_two : testing::Test {
  result before = recording("graph_reservation", 580);
  result after = relabelled(before, "620.10.01");
  std::vector<series> sides;
  comparison compared;

  const std::vector<difference>& differences() {
    sides = pair_up({before}, {after});
    compared = compare(sides);
    return compared.compared.at(0).differences;
  }
};

TEST_F(compare_two, finds_the_one_altered_reading) {
  EXPECT_THAT(differences(), testing::IsEmpty());
  EXPECT_THAT(compared.warnings, testing::IsEmpty());
  EXPECT_EQ(exit_code_for(compared), exit_unchanged);
  alter(after, "nodes_10000", "after_trim", 26 * mib);
  ASSERT_EQ(differences().size(), 1U);
  EXPECT_EQ(differences()[0].reading, "after_trim");
  EXPECT_EQ(differences()[0].kind, difference_kind::changed);
  EXPECT_EQ(exit_code_for(compared), exit_changed);
}

TEST_F(compare_two, marks_a_difference_that_is_not_steady) {
  case_in(after, "nodes_1").repetitions.at(1).readings.at(0).value = 2 * mib;
  ASSERT_EQ(differences().size(), 1U);
  EXPECT_EQ(differences()[0].kind, difference_kind::unsteady);
}

TEST_F(compare_two, a_time_needs_five_samples_a_side_and_a_ratio_of_two) {
  const auto timed = [](result& whole, std::size_t samples, double seconds) {
    case_in(whole, "nodes_1")
        .repetitions.assign(samples, {.readings = {{"latency", unit::seconds, seconds}}});
  };
  timed(before, 5, 1.0);
  for (const auto& [samples, seconds, count] :
       {std::tuple{5U, 1.99, 0U}, {4U, 10.0, 0U}, {5U, 2.0, 1U}, {5U, 0.5, 1U}}) {
    timed(after, samples, seconds);
    EXPECT_EQ(differences().size(), count) << samples << " of " << seconds;
  }
}

TEST_F(compare_two, lists_cases_on_one_side_and_those_that_failed) {
  case_in(before, "nodes_1").repetitions.clear();
  case_in(after, "nodes_1000").repetitions.clear();
  ASSERT_EQ(differences().size(), 2U);
  EXPECT_EQ(differences()[0].kind, difference_kind::only_after);
  EXPECT_EQ(differences()[1].kind, difference_kind::only_before);
  EXPECT_EQ(exit_code_for(compared), exit_changed);
  case_in(before, "nodes_1").opt_in = case_in(before, "nodes_1000").opt_in = true;
  EXPECT_EQ(differences().size(), 2U);
  EXPECT_EQ(exit_code_for(compared), exit_unchanged);
  case_in(after, "nodes_5000").repetitions.at(0).status = run_status::inconclusive;
  EXPECT_EQ(differences().at(2).kind, difference_kind::not_comparable);
  EXPECT_EQ(exit_code_for(compared), exit_not_measured);
}

TEST_F(compare_two, warns_of_everything_else_that_differs) {
  environment& other = after.environment;
  other.gpu = other.nvcc = other.cublas = other.source_hash = other.variables["CUDA_X"] = "another";
  differences();
  EXPECT_THAT(compared.warnings,
              testing::UnorderedElementsAre(HasSubstr("in GPU"), HasSubstr("in nvcc"), HasSubstr("in cuBLAS"),
                                            HasSubstr("variables")));
}

TEST_F(compare_two, revisions_are_neither_compared_nor_pooled) {
  after.experiment.revision = 2;
  alter(after, "nodes_1", "after_trim", 4 * mib);
  EXPECT_THAT(differences(), testing::Each(testing::Field(&difference::detail, HasSubstr("and revision 2"))));
  EXPECT_EQ(exit_code_for(compared), exit_not_measured);
  sides = pair_up({before, relabelled(after, before.environment.driver.text)}, {after});
  EXPECT_EQ(exit_code_for(compare(sides)), exit_unchanged);
  EXPECT_THAT(compare(sides).warnings, testing::ElementsAre(HasSubstr("several revisions")));
}

TEST_F(compare_two, warns_when_a_control_differs) {
  alter(after, "known_allocation", "known_allocated", 0 * mib);
  differences();
  EXPECT_THAT(compared.warnings, testing::ElementsAre(HasSubstr("the control known_allocation")));
}

TEST_F(compare_two, nothing_in_after_goes_uncompared) {
  result regressed = relabelled(before, "630.10.01");
  alter(regressed, "nodes_1", "after_trim", 4 * mib);
  EXPECT_EQ(exit_code_for(compare(pair_up({before, after}, {before, after, regressed}))), exit_changed);
  EXPECT_EQ(exit_code_for(compare(pair_up({before, after}, {after}))), exit_unchanged);
  after.environment.gpu = "Another GPU";
  EXPECT_EQ(exit_code_for(compare(pair_up({before}, {before, after}))), exit_changed);
}

TEST(compare_many, names_the_last_old_and_first_new_driver_within_each_gpu) {
  const result old_value = recording("graph_reservation");
  result new_value = old_value;
  alter(new_value, "nodes_1", "after_trim", 4 * mib);
  result without_the_case = old_value;
  case_in(without_the_case, "nodes_1").repetitions.clear();
  result other_gpu = new_value;
  other_gpu.environment.gpu = "Other";

  const std::vector<series> all =
      order_by_driver({relabelled(new_value, "600.1"), other_gpu, relabelled(old_value, "580.105.08"),
                       relabelled(without_the_case, "585.1"), relabelled(new_value, "590.1"),
                       relabelled(old_value, "580.95.05")});
  ASSERT_EQ(all.size(), 2U);
  const std::vector<difference> found = compare(all).compared.at(0).differences;
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].kind, difference_kind::only_before);
  EXPECT_EQ(found[1].before->environment.driver.text, "580.105.08");
  EXPECT_EQ(found[1].after->environment.driver.text, "590.1");
}

}  // namespace
}  // namespace cumemlab

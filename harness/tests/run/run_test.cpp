#include "fake_installation.hpp"
#include "run/target.hpp"

namespace cumemlab {
namespace {

TEST_F(run_command, measures_saves_and_judges_with_plain_output) {
  const process_outcome outcome = run("fine", {"--repeat", "2"});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.output, HasSubstr("Nothing changed. Readings: 3 ok"));
  EXPECT_THAT(outcome.output + outcome.errors, Not(testing::ContainsRegex("[\x1b\r]")));
  EXPECT_EQ(saved("subject").size(), 2U);
  EXPECT_THAT(saved("whole_card"), testing::IsEmpty());
}

TEST_F(run_command, a_changed_case_is_repeated_to_tell_steady_from_flaky) {
  const process_outcome steady = run("changed");
  EXPECT_EQ(steady.code, exit_changed);
  EXPECT_THAT(steady.output, testing::ContainsRegex("expected +1 B\n +observed +2 B"));
  EXPECT_EQ(saved("subject").size(), 3U);
  EXPECT_EQ(saved("after").size(), 1U);
  const process_outcome flaky = run("flaky", {"--overwrite"});
  EXPECT_EQ(flaky.code, exit_not_measured);
  EXPECT_THAT(flaky.output, HasSubstr("the repetitions disagree"));
}

TEST_F(run_command, a_skipped_case_says_why_and_all_skipped_is_a_failure) {
  const process_outcome one = run("skip");
  EXPECT_EQ(one.code, 0);
  EXPECT_THAT(one.output, HasSubstr("needs more memory"));
  EXPECT_EQ(run("skip", {"--overwrite", "--strict"}).code, exit_not_measured);
  EXPECT_EQ(run("skip_all", {"--overwrite"}).code, exit_not_measured);
}

TEST_F(run_command, with_no_gpu_it_writes_nothing) {
  variables["FAKE_GPU"] = "none";
  const process_outcome outcome = run("fine");
  EXPECT_EQ(outcome.code, exit_no_gpu);
  EXPECT_THAT(outcome.errors, HasSubstr("no GPU"));
  EXPECT_EQ(cumemlab({"doctor"}).code, exit_no_gpu);
  variables["CUMEMLAB_REQUIRE_GPU"] = "1";
  EXPECT_EQ(run("fine").code, exit_not_measured);
  EXPECT_FALSE(fs::exists(at("out")));
}

TEST_F(run_command, never_overwrites_unasked_and_resumes_only_the_same_environment) {
  run("fine");
  EXPECT_EQ(run("crash").code, exit_bad_input);
  EXPECT_THAT(run("fine", {"--resume", "--repeat", "2"}).errors, HasSubstr("other options"));
  const process_outcome resumed = run("fine", {"second", "--resume"});
  EXPECT_THAT(resumed.errors, HasSubstr("first on 500.10.01: ok (already recorded)"));
  EXPECT_EQ(load_results({at("out")}).size(), 2U);
  variables["FAKE_CUBLAS"] = "1.0.0";
  EXPECT_THAT(run("fine", {"--resume"}).errors, HasSubstr("cuBLAS was 0.0.0 and is 1.0.0"));
}

TEST_F(run_command, inherited_cuda_variables_are_withheld_unless_passed_on) {
  variables["CUDA_OTHER"] = variables["CUBLAS_OTHER"] = "x";
  variables["CUDA_VISIBLE_DEVICES"] = "4,6";
  run("variables");
  EXPECT_EQ(plain_text(saved("subject").at(0).readings.at(0).value), "//c/4,6");
  fs::remove_all(at("out"));
  run("variables", {"--env", "CUDA_OTHER", "--env", "CUBLAS_OTHER=a b", "--device", "1"});
  EXPECT_EQ(plain_text(saved("subject").at(0).readings.at(0).value), "x/a b/c/6");
  EXPECT_THAT(repeat_command(load_results({at("out")}).at(0), "subject"),
              HasSubstr("--env 'CUBLAS_OTHER=a b' --env CUDA_OTHER=x"));
}

TEST_F(run_command, set_changes_the_chosen_cases_and_leaves_the_controls) {
  EXPECT_THAT(run("fine", {"--case", "subject", "--set", "size=7"}).output,
              testing::ContainsRegex("subject.size=7. +size +7 B"));
  EXPECT_EQ(plain_text(saved("control").at(0).readings.at(0).value), "1");
  EXPECT_THAT(saved("after"), testing::IsEmpty());
  run("fine", {"--overwrite", "--case", "*"});
  EXPECT_THAT(saved("whole_card"), testing::IsEmpty());
  run("fine", {"--overwrite", "--opt-in"});
  EXPECT_EQ(saved("whole_card").size(), 1U);
}

TEST_F(run_command, bad_options_are_explained_before_anything_runs) {
  fs::create_directories(at("empty"));
  const std::vector<std::pair<std::vector<std::string>, std::string>> faults{
      {{"secnod"}, R"(did you mean "second")"},
      {{"--case", "subjetc"}, R"(did you mean "subject")"},
      {{"--set", "size=100"}, "from 1 to 99"},
      {{"--set", "sise=1"}, "unknown parameter"},
      {{"--set", "size"}, "NAME=VALUE"},
      {{"--env", "CUDA_UNSET"}, "not set"},
      {{"--repeat", "0"}, "--repeat"},
      {{"--device", "9"}, "no such GPU"},
      {{"--driver", "absent"}, "no such folder"},
      {{"--driver", "empty"}, "holds no libcuda.so.1"},
      {{"--driver", driver("600.10.01", "")}, "holds no libnvidia-ptxjitcompiler.so.1"},
      {{"--driver", driver("601.10.01", "590.48.01")}, "is version 590.48.01"},
      {{"--driver", driver("602.10.01", "602.10.01"), "--driver", "602.10.01"}, "given twice"}};
  for (const auto& [arguments, cause] : faults) {
    const process_outcome outcome = run("fine", arguments);
    EXPECT_EQ(outcome.code, exit_bad_input) << cause;
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
    EXPECT_FALSE(fs::exists(at("out"))) << cause;
  }
}

TEST_F(run_command, a_driver_that_fails_or_is_not_loaded_stops_the_suite_before_it_starts) {
  const process_outcome too_old =
      run("fine", {"--driver", "installed", "--driver", driver("470.10.01", "470.10.01")});
  EXPECT_EQ(too_old.code, exit_not_measured);
  EXPECT_THAT(too_old.errors, HasSubstr("--driver 470.10.01: libcuda does not match the kernel module"));
  variables["FAKE_GPU"] = "ignores_path";
  EXPECT_THAT(run("fine", {"--driver", driver("600.10.01", "600.10.01")}).errors,
              HasSubstr("was loaded in place of"));
  EXPECT_FALSE(fs::exists(at("out")));
}

TEST_F(run_command, several_drivers_are_recorded_apart_and_compared) {
  const process_outcome outcome =
      run("by_driver", {"--driver", driver("600.10.01", "600.10.01"), "--driver", "installed"});
  EXPECT_EQ(outcome.code, exit_changed);
  EXPECT_THAT(outcome.output, HasSubstr("500.10.01 → 600.10.01 (user-mode only)\n1 difference"));
  EXPECT_THAT(outcome.output, HasSubstr("Upgrade, at a small cost: from driver 500.10.01 to 600.10.01"));
  EXPECT_THAT(outcome.output, HasSubstr("Exit code 1 says only that something differs"));
  const environment newer = load_results({at("out")}).at(1).environment;
  EXPECT_EQ(newer.driver.text, "600.10.01");
  EXPECT_EQ(newer.kernel_module, "500.10.01");
  variables["CUMEMLAB_DRIVER"] = "600.10.01";
  EXPECT_THAT(run("fine", {"--overwrite"}).output, HasSubstr("driver 600.10.01 (user-mode only)"));
}

TEST_F(run_command, a_missing_python_costs_no_measurement) {
  variables["CUMEMLAB_PYTHON"] = "/absent/python";
  const process_outcome outcome = cumemlab({"run", "-o", "out"});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.errors, HasSubstr("pip install matplotlib jinja2"));
  EXPECT_EQ(load_results({at("out")}).size(), 2U);
  EXPECT_EQ(cumemlab({"report", "out", "-o", "page"}).code, exit_not_measured);
}

TEST_F(run_command, list_puts_the_name_first) {
  EXPECT_EQ(cumemlab({"list"}).output, "first   A fake\nsecond  A fake\n");
}

TEST_F(run_command, experiments_are_found_by_symptom_call_and_tag) {
  write_file(at("share/cumemlab/expected/second.json"),
             R"({"format": 1, "experiment": "second", "tags": ["pool"],
      "symptoms": ["out of memory with room to spare"], "calls": ["cudaFreeAsync"]})");
  for (const std::vector<std::string>& words : {std::vector<std::string>{"list", "Out of", "memory"},
                                                {"list", "out-of-memory"},
                                                {"list", "cudafreeasync"},
                                                {"list", "--tag", "Pool"}}) {
    EXPECT_EQ(cumemlab(words).output, "second  A fake\n") << words.back();
  }
  EXPECT_THAT(cumemlab({"list", "hang"}).errors, HasSubstr("No experiment"));
  EXPECT_THAT(cumemlab({"run", "--tag", "pol"}).errors, HasSubstr(R"(did you mean "pool")"));
  cumemlab({"run", "--tag", "pool", "-o", "out", "--no-report"});
  ASSERT_EQ(load_results({at("out")}).size(), 1U);
  EXPECT_EQ(load_results({at("out")}).at(0).experiment.name, "second");
}

TEST_F(run_command, an_experiment_that_lacks_a_library_is_skipped_and_costs_no_other) {
  const fs::path program = at("libexec/cumemlab/experiments/second");
  write_file(program,
             "#!/bin/sh\necho 'x: error while loading shared libraries: libcublas.so.13: cannot open' "
             ">&2\nexit 127\n");
  fs::permissions(program, fs::perms::owner_all);
  const process_outcome outcome = run("fine", {"second"});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.output, HasSubstr("Skipped: second needs libcublas.so.13;"));
  EXPECT_THAT(cumemlab({"list"}).output, HasSubstr("first   A fake\nsecond  (second needs libcublas.so.13;"));
  EXPECT_EQ(cumemlab({"check", "--strict", "out"}).code, exit_not_measured);
  EXPECT_EQ(run("fine", {"second", "--strict", "--overwrite"}).code, exit_not_measured);
  EXPECT_EQ(cumemlab({"run", "second"}).code, exit_not_measured);
}

TEST_F(run_command, a_renamed_libcuda_is_known_by_its_content) {
  write_file(at("libcuda.so.1"),
             std::string("535.54.02\0/usr/share/nvidia-application-profiles-590.48.01-rc:\0", 63));
  EXPECT_EQ(library_version(at("libcuda.so.1")).value().text, "590.48.01");
  write_file(at("libcuda.so.1"), "535.54.02");
  EXPECT_FALSE(library_version(at("libcuda.so.1")).has_value());
}

TEST_F(run_command, the_meter_control_runs_once_and_a_group_shares_a_process) {
  variables["FAKE_CONTROL"] = "probe::known_allocation";
  variables["FAKE_GROUP"] = "both";
  EXPECT_THAT(run("fine", {"second"}).output, HasSubstr("Readings: 6 ok"));
  EXPECT_EQ(read_text_file(at("processes")),
            "hold\nfirst --case control --json\nfirst --json --case subject --case after\n"
            "second --json --case subject --case after\n");
  EXPECT_TRUE(saved("after").at(0).shared);
}

TEST_F(run_command, a_fault_or_change_in_a_shared_process_is_tried_again_alone) {
  variables["FAKE_GROUP"] = "both";
  run("crash");
  EXPECT_THAT(saved("subject").at(0).reason, HasSubstr("signal 11"));
  EXPECT_EQ(saved("after").at(0).status, run_status::completed);
  EXPECT_EQ(run("changed", {"--overwrite"}).code, exit_changed);
  EXPECT_FALSE(saved("subject").at(2).shared);
}

TEST_F(run_command, the_driver_is_started_afresh_once_a_case_leaves_memory_behind) {
  run("leaves_memory");
  EXPECT_THAT(read_text_file(at("processes")),
              testing::EndsWith("subject --json\nhold\nfirst --case after --json\n"));
}

TEST_F(run_command, a_case_that_the_started_driver_disturbs_is_run_without_it) {
  EXPECT_EQ(run("dislikes_holder").code, 0);
  EXPECT_EQ(saved("subject").size(), 1U);
}

TEST_F(run_command, another_revision_is_recorded_not_judged_and_not_resumed) {
  run("fine");
  variables["FAKE_REVISION"] = "2";
  EXPECT_THAT(run("fine", {"--resume"}).errors, HasSubstr("its revision was 1 and is 2"));
  EXPECT_THAT(run("changed", {"--overwrite"}).output, HasSubstr("0 ok, 0 changed, 3 unrecorded"));
  EXPECT_EQ(load_results({at("out")}).at(0).experiment.revision, 2);
}

TEST_F(run_command, the_time_limit_covers_asking_the_driver) {
  variables["FAKE_GPU"] = "hangs";
  EXPECT_THAT(run("fine", {"--timeout", "0.5"}).errors, HasSubstr("about the GPU timed out"));
}

TEST_F(command_test, without_the_programs_the_recordings_are_listed) {
  EXPECT_THAT(cumemlab({"list", "cudaEventCreate"}).output,
              testing::StartsWith("stream_memory  Streams cost"));
}

TEST_F(run_command, it_ends_with_the_costs_that_the_corpus_names) {
  write_file(at("share/cumemlab/expected/first.json"), R"({"format": 2, "experiment": "first",
      "costs": [{"of": "A thing", "case": "subject", "reading": "size"}]})");
  EXPECT_THAT(run("fine").output,
              testing::ContainsRegex("What things cost on Fake GPU.*\n.*\n +A thing +0 KiB\n\nNothing"));
}

TEST_F(run_command, a_driver_folder_without_the_compiler_library_that_it_names_is_warned_of) {
  driver("600.10.01", "600.10.01");
  write_file(at("600.10.01/libcuda.so.600.10.01"), std::string("\0libnvidia-gpucomp.so.600.10.01\0", 32));
  EXPECT_THAT(run("fine", {"--driver", "600.10.01"}).errors,
              HasSubstr("lacks libnvidia-gpucomp.so.600.10.01"));
  write_file(at("600.10.01/libnvidia-gpucomp.so.600.10.01"), "");
  EXPECT_THAT(run("fine", {"--driver", "600.10.01", "--overwrite"}).errors, Not(HasSubstr("Warning")));
}

}  // namespace
}  // namespace cumemlab

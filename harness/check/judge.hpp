#pragma once

#include "check/judgement.hpp"
#include "corpus/expectations.hpp"
#include "corpus/installation.hpp"
#include "corpus/result.hpp"

namespace cumemlab {

// A result of another revision than the expectations is held to that revision's figures alone.
judgement judge(const result& result, const expectations& expected);

// The behaviours that a reading is held to there.
std::vector<const behaviour*> behaviours_for(const expectations& expected, const environment& environment,
                                             const std::string& case_id, const std::string& reading);

// Validates the expectations against the results and the installed experiments, and judges each result.
// Judgements come in order of GPU, driver and folder. Throws input_error.
std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed);

// One sound reading against a claim contradicts it. It is upheld only if every test had sound readings.
std::vector<claim_finding> test_claims(const std::vector<claim>& claims,
                                       const std::vector<finding>& findings);

// Refuses expectations that could never be tested: a case or reading that none of these versions of the
// experiment has, a value of the wrong kind, or two behaviours that contradict each other. Throws
// input_error.
void validate(const expectations& expected, const std::vector<const experiment*>& versions);

struct figure_match {
  const cumemlab::figure* figure = nullptr;
  std::optional<recorded_driver> reference;  // Empty for a figure that was written by hand.
};

// Any earlier driver is nearer than any later one.
bool is_nearer(const recorded_driver& a, const recorded_driver& b, const driver_version& driver);

// The figure whose range holds the driver; failing that, the nearest earlier recorded driver's, else the
// nearest later one's. Only the driver falls back: the rest of the scope must match.
figure_match find_figure(const std::vector<figure>& figures, const environment& environment);

// Why none of these figures applies.
std::string why_unrecorded(const std::vector<figure>& figures, const environment& environment);

// What the reader should know about the recording that a result was judged against; empty if it is its own.
std::string reference_note(const recorded_driver& reference, const environment& environment);

// A warning for each rule that is well formed, but that no run of these versions could ever meet.
std::vector<std::string> unreachable_rules(const expectations& expected,
                                           const std::vector<const result*>& results);

}  // namespace cumemlab

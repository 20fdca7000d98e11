#pragma once

#include <string>
#include <vector>

#include "check/judgement.hpp"
#include "corpus/installation.hpp"

namespace cumemlab {

// A result of another revision than the expectations is held to that revision's figures alone.
judgement judge(const result& result, const expectations& expected);

// The behaviours that a reading is held to under this driver.
std::vector<const behaviour*> behaviours_for(const expectations& expected, const driver_version& driver,
                                             const std::string& case_id, const std::string& reading);

// Validates the expectations against the results and the installed experiments, and judges each result.
// Judgements come in order of GPU, driver and folder. Throws input_error.
std::vector<judgement> judge_all(const std::vector<result>& results, const expectations_by_name& expected,
                                 const installation& installed);

// One sound reading against a claim contradicts it. It is upheld only if every test had sound readings.
std::vector<claim_finding> test_claims(const std::vector<claim>& claims,
                                       const std::vector<finding>& findings);

}  // namespace cumemlab

#pragma once

#include "compare/peers.hpp"
#include "support/document.hpp"
#include "support/json_reader.hpp"
#include "support/junit.hpp"

namespace cumemlab {

// `check`, `compare` and the report all show the runs that disagree with their peers, in these forms.

void add_dissents(document& content, const std::vector<dissent>& dissents);
void add_dissents(std::vector<junit_suite>& suites, const std::vector<dissent>& dissents);
json dissents_json(const std::vector<dissent>& dissents);

}  // namespace cumemlab

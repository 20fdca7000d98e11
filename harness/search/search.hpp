#pragma once

#include "corpus/expectations.hpp"
#include "support/command_line.hpp"

namespace cumemlab {

inline option tag_option(std::vector<std::string>& tags) {
  return {"--tag", &tags, "The experiments with this tag; repeat for any of several", "TAG"};
}

// Those with any of the tags, or all if none is given. A tag that none of them has is an input_error.
std::vector<std::string> with_tags(const std::vector<std::string>& tags, std::vector<std::string> names,
                                   const expectations_by_name& expected);

// Those whose name, tags, symptoms or calls hold the phrase, whatever its letter case and punctuation.
std::vector<std::string> mentioning(const std::string& phrase, std::vector<std::string> names,
                                    const expectations_by_name& expected);

}  // namespace cumemlab

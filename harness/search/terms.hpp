#pragma once

#include <string>
#include <vector>

namespace cumemlab {

// Its runs of letters and digits, in lower case.
std::vector<std::string> words_of(const std::string& text, bool with_underscores = false);

// What a text is compared by: the stems of its words, with one term for all the ways of saying a thing,
// and each pair of neighbours. Letter case makes no difference. A name such as `empty_cache` counts whole
// and by its parts.
std::vector<std::string> terms_of(const std::string& text);

// "cuda Malloc Async" for "cudaMallocAsync".
std::string with_camel_case_split(const std::string& text);

inline bool is_single_word(const std::string& term) { return term.find_first_of(" _") == std::string::npos; }

}  // namespace cumemlab

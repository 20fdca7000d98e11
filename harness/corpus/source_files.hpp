#pragma once

#include "support/text.hpp"

namespace cumemlab {

enum class token_kind { word, literal, symbol, comment };

struct token {
  token_kind kind;
  std::string_view text;  // Points into the source.
};

// Enough of C++ to tell code from comments, strings and spacing. Raw strings must use R"( )".
std::vector<token> tokenize(std::string_view source);

// The probe headers that a file includes, at any depth, each after those it needs; then the file itself.
std::vector<fs::path> with_included_headers(const fs::path& sources, const fs::path& file);

// Covers the experiment and what it uses of the probe library. In C++ it is blind to comments and
// spacing. Empty if the experiment's source is not there.
std::string source_hash(const fs::path& sources, const std::string& experiment);

}  // namespace cumemlab

#pragma once

#include <string_view>
#include <vector>

namespace cumemlab {

enum class token_kind { word, literal, symbol, comment };

struct token {
  token_kind kind;
  std::string_view text;  // Points into the source.
};

// Enough of C++ to tell code from comments, strings and spacing. Raw strings must use R"( )".
std::vector<token> tokenize(std::string_view source);

}  // namespace cumemlab

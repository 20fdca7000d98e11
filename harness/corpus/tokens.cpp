#include <algorithm>
#include <cctype>

#include "corpus/source_files.hpp"

namespace cumemlab {
namespace {

bool in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

std::size_t through(std::string_view rest, std::string_view end) {
  const std::size_t found = rest.find(end, 2);
  return found == std::string_view::npos ? rest.size() : found + end.size();
}

token first_token(std::string_view rest) {
  if (rest.starts_with("//")) return {token_kind::comment, rest.substr(0, rest.find('\n'))};
  if (rest.starts_with("/*")) return {token_kind::comment, rest.substr(0, through(rest, "*/"))};
  if (rest.starts_with("R\"(")) return {token_kind::literal, rest.substr(0, through(rest, ")\""))};
  std::size_t end = 1;
  if (rest[0] == '"' || rest[0] == '\'') {
    while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
    return {token_kind::literal, rest.substr(0, end + 1)};
  }
  if (!in_word(rest[0])) return {token_kind::symbol, rest.substr(0, 1)};
  const bool number = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
  while (end < rest.size() && (in_word(rest[end]) || (number && rest[end] == '\''))) ++end;
  return {number ? token_kind::literal : token_kind::word, rest.substr(0, end)};
}

}  // namespace

std::vector<token> tokenize(std::string_view source) {
  std::vector<token> tokens;
  while (true) {
    source.remove_prefix(std::min(source.find_first_not_of(" \t\r\n"), source.size()));
    if (source.empty()) return tokens;
    source.remove_prefix(tokens.emplace_back(first_token(source)).text.size());
  }
}

}  // namespace cumemlab

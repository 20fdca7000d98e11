#include "corpus/source_files.hpp"

#include <algorithm>
#include <set>

#include "support/file_io.hpp"

namespace cumemlab {
namespace {

void visit(const fs::path& sources, const fs::path& file, std::set<fs::path>& seen,
           std::vector<fs::path>& order) {
  if (!seen.insert(file).second) return;
  for (const std::string& line : split(read_text_file(file), '\n')) {
    if (line.starts_with("#include \"")) visit(sources, sources / split(line, '"').at(1), seen, order);
  }
  order.push_back(file);
}

std::string code_of(const fs::path& file) {
  const std::string source = read_text_file(file);
  std::string code;
  for (const token& each : tokenize(source)) {
    if (each.kind != token_kind::comment) code.append(each.text).push_back(' ');
  }
  return code;
}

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
  if (!is_name_character(rest[0])) return {token_kind::symbol, rest.substr(0, 1)};
  const bool number = is_digit(rest[0]);
  while (end < rest.size() && is_name_character(rest[end], number ? "'" : "")) ++end;
  return {number ? token_kind::literal : token_kind::word, rest.substr(0, end)};
}

}  // namespace

std::vector<fs::path> with_included_headers(const fs::path& sources, const fs::path& file) {
  std::set<fs::path> seen;
  std::vector<fs::path> order;
  visit(sources, file, seen, order);
  return order;
}

std::string source_hash(const fs::path& sources, const std::string& experiment) {
  if (const fs::path script = sources / (experiment + ".py"); fs::exists(script))
    return short_hash(read_text_file(script) + read_text_file(sources / "probe/print_only.py"));
  const fs::path main_file = sources / (experiment + ".cu");
  if (!fs::exists(main_file)) return "";
  const std::vector<fs::path> included = with_included_headers(sources, main_file);
  std::set<fs::path> files(included.begin(), included.end());
  std::error_code no_library;
  for (const fs::directory_entry& entry : fs::directory_iterator(sources / "probe", no_library)) {
    if (entry.path().extension() == ".cpp") files.insert(entry.path());
  }
  std::string code;
  for (const fs::path& file : files) code += code_of(file);
  return short_hash(code);
}

std::vector<token> tokenize(std::string_view source) {
  std::vector<token> tokens;
  while (true) {
    source.remove_prefix(std::min(source.find_first_not_of(" \t\r\n"), source.size()));
    if (source.empty()) return tokens;
    source.remove_prefix(tokens.emplace_back(first_token(source)).text.size());
  }
}

}  // namespace cumemlab

#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <utility>
#include <variant>

#include "support/text.hpp"

namespace cumemlab {

using json = nlohmann::ordered_json;

using json_scalar = std::variant<std::int64_t, double, std::string>;

constexpr int deepest_nesting = 32;

// A value in a JSON document that knows where it is. Every complaint is an input_error that names the
// file, the place and the cause.
class json_node {
 public:
  // Takes comments and a byte-order mark; refuses a repeated key.
  static json_node parse(std::string_view text, const std::string& file);

  json_node operator[](const std::string& key) const;
  std::optional<json_node> find(const std::string& key) const;
  bool has(const std::string& key) const;
  // Refuses any other key, so that a misspelling cannot turn a check off.
  void allow_keys(const std::vector<std::string>& keys) const;
  std::vector<std::pair<std::string, json_node>> members() const;
  std::vector<json_node> items() const;
  // The items of a list that may be left out.
  std::vector<json_node> items_of(const std::string& key) const;

  std::string text() const;
  std::string text_or_empty(const std::string& key) const;
  // A list of texts, or one alone.
  std::vector<std::string> texts() const;
  bool flag(const std::string& key) const;
  settings settings_of(const std::string& key) const;
  std::int64_t whole_number() const;
  double number() const;
  json_scalar scalar() const;

  // Applies a parser to the text, adding this place to its complaint.
  template <typename Parser>
  auto parsed(Parser parser) const {
    const std::string source = text();
    try {
      return parser(source);
    } catch (const input_error& error) {
      fail(error.what());
    }
  }

  // Refuses a document whose "format" is newer.
  void require_format(int newest) const;
  int revision(int otherwise = 1) const;
  [[noreturn]] void fail(std::string_view cause) const;
  std::string place() const;
  const json& raw() const { return *value_; }
  std::string dump() const;

 private:
  struct document;
  json_node(std::shared_ptr<const document> owner, const json* value, std::string path);
  json_node child(const std::string& key, const json& value) const;
  void require(bool holds, std::string_view expected) const;

  std::shared_ptr<const document> document_;
  const json* value_;
  std::string path_;
};

// Of a document that may be damaged or cut short.
std::set<std::string> top_level_keys(std::string_view start);

// Whether a document that json_node::parse takes has comments in it.
bool has_comments(std::string_view text);

// With U+FFFD for each byte that is not.
std::string valid_utf8(const std::string& text);

}  // namespace cumemlab

#include "support/json_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace cumemlab {
namespace {

constexpr double largest_whole_number = 1LL << 53;

std::string place_in(const std::string& file, const std::string& path) {
  return path.empty() ? file : fmt::format("{}: {}", file, path);
}

std::string with_key(const std::string& path, const std::string& key) {
  return path.empty() ? key : path + "." + key;
}

// Finds what building the tree would hide or suffer from: a repeated key, and nesting without end.
class structure_check final : public json::json_sax_t {
 public:
  explicit structure_check(std::string file) : file_(std::move(file)) {}

  bool null() override { return next(); }
  bool boolean(bool /*value*/) override { return next(); }
  bool number_integer(number_integer_t /*value*/) override { return next(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return next(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return next(); }
  bool string(string_t& /*value*/) override { return next(); }
  bool binary(binary_t& /*value*/) override { return next(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    levels_.back().key = name;
    if (!levels_.back().keys.insert(name).second) fail("this key appears twice");
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    const std::string message = error.what();
    const bool cut = message.find("unexpected end of input") != std::string::npos ||
                     message.find("an empty input") != std::string::npos ||
                     message.find("missing closing quote") != std::string::npos;
    throw input_error(fmt::format("{}: {:.300}{}", file_, message.substr(message.find("] ") + 2),
                                  cut ? " (is the file cut short?)" : ""));
  }

 private:
  struct level {
    std::set<std::string> keys;
    std::string key;
    std::size_t index = 0;
  };

  bool next() {
    if (!levels_.empty()) ++levels_.back().index;
    return true;
  }
  bool enter() {
    if (levels_.size() == deepest_nesting)
      fail(fmt::format("nested deeper than the limit of {}", deepest_nesting));
    levels_.emplace_back();
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return next();
  }
  [[noreturn]] void fail(std::string_view cause) const {
    std::string path;
    for (const level& each : levels_) {
      path = each.keys.empty() ? fmt::format("{}[{}]", path, each.index) : with_key(path, each.key);
    }
    throw input_error(fmt::format("{}: {}", place_in(file_, path), cause));
  }

  std::string file_;
  std::vector<level> levels_;
};

}  // namespace

struct json_node::document {
  std::string file;
  json root;
};

json_node::json_node(std::shared_ptr<const document> owner, const json* value, std::string path)
    : document_(std::move(owner)), value_(value), path_(std::move(path)) {}

json_node json_node::parse(std::string_view text, const std::string& file) {
  constexpr bool ignore_comments = true;
  structure_check check(file);
  json::sax_parse(text, &check, json::input_format_t::json, true, ignore_comments);
  auto parsed = std::make_shared<document>(document{file, json::parse(text, nullptr, true, ignore_comments)});
  return {parsed, &parsed->root, ""};
}

bool has_comments(std::string_view text) { return !json::accept(text); }

std::string json_node::place() const { return place_in(document_->file, path_); }

std::string json_node::dump() const { return value_->dump(); }

void json_node::fail(std::string_view cause) const {
  throw input_error(fmt::format("{}: {}", place(), cause));
}

void json_node::require(bool holds, std::string_view expected) const {
  if (!holds) fail(fmt::format("expected {}, found {:.60}", expected, value_->dump(-1, ' ', true)));
}

json_node json_node::child(const std::string& key, const json& value) const {
  return {document_, &value, with_key(path_, key)};
}

bool json_node::has(const std::string& key) const { return value_->contains(key); }

std::optional<json_node> json_node::find(const std::string& key) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return child(key, *found);
}

json_node json_node::operator[](const std::string& key) const {
  std::optional<json_node> found = find(key);
  if (!found) fail(fmt::format("the key \"{}\" is missing", key));
  return *std::move(found);
}

void json_node::allow_keys(const std::vector<std::string>& keys) const {
  require(value_->is_object(), "an object");
  for (const auto& member : value_->items()) {
    if (std::ranges::find(keys, member.key()) == keys.end()) {
      fail(fmt::format("unknown key \"{}\"; {}", member.key(), suggestion(member.key(), keys)));
    }
  }
}

std::vector<std::pair<std::string, json_node>> json_node::members() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, json_node>> all;
  for (const auto& member : value_->items())
    all.emplace_back(member.key(), child(member.key(), member.value()));
  return all;
}

std::vector<json_node> json_node::items() const {
  require(value_->is_array(), "a list");
  std::vector<json_node> all;
  for (const json& item : *value_)
    all.push_back({document_, &item, fmt::format("{}[{}]", path_, all.size())});
  return all;
}

std::vector<json_node> json_node::items_of(const std::string& key) const {
  const std::optional<json_node> list = find(key);
  return list ? list->items() : std::vector<json_node>{};
}

std::string json_node::text() const {
  require(value_->is_string(), "text in quotes");
  return value_->get<std::string>();
}

std::string json_node::text_or_empty(const std::string& key) const {
  const std::optional<json_node> found = find(key);
  return found ? found->text() : "";
}

std::vector<std::string> json_node::texts() const {
  if (!value_->is_array()) return {text()};
  std::vector<std::string> all;
  for (const json_node& item : items()) all.push_back(item.text());
  return all;
}

bool json_node::flag(const std::string& key) const {
  const std::optional<json_node> found = find(key);
  if (!found) return false;
  found->require(found->value_->is_boolean(), "true or false");
  return found->value_->get<bool>();
}

settings json_node::settings_of(const std::string& key) const {
  settings all;
  if (const std::optional<json_node> found = find(key)) {
    for (const auto& [name, node] : found->members()) all[name] = node.text();
  }
  return all;
}

double json_node::number() const {
  require(value_->is_number(), "a number");
  return value_->get<double>();
}

std::int64_t json_node::whole_number() const {
  const double real = number();
  require(real == std::trunc(real) && std::abs(real) <= largest_whole_number, "a whole number up to 2^53");
  return static_cast<std::int64_t>(real);
}

json_scalar json_node::scalar() const {
  if (value_->is_string()) return text();
  require(value_->is_number(), "a number or text");
  if (number() == std::trunc(number())) return whole_number();
  return number();
}

void json_node::require_format(int supported) const {
  const json_node format = (*this)["format"];
  const std::int64_t found = format.whole_number();
  if (found > supported) {
    format.fail(fmt::format("format {} is newer than this cumemlab, which reads format {}; upgrade it", found,
                            supported));
  }
  if (found != supported) format.fail(fmt::format("there is no format {}", found));
}

}  // namespace cumemlab

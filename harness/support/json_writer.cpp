#include "support/json_writer.hpp"

#include <algorithm>

namespace cumemlab {
namespace {

constexpr std::size_t longest_line = 120;

// dump() sets a serializer up at every call, which takes longer than copying text that needs no escape.
std::string in_quotes(const std::string& text) {
  const auto is_plain = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) return '"' + text + '"';
  return json(text).dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string scalar_text(const json& value) {
  if (value.is_string()) return in_quotes(value.get_ref<const std::string&>());
  return value.type() == json::value_t::number_integer ? std::to_string(value.get<std::int64_t>())
                                                       : value.dump();
}

bool is_flat(const json& value) {
  const auto is_plain = [](const json& item) { return item.is_primitive(); };
  return std::all_of(value.begin(), value.end(), [&](const json& item) {
    return is_plain(item) ||
           (value.is_object() && item.is_array() && std::all_of(item.begin(), item.end(), is_plain));
  });
}

std::string laid_out(const json& value, const std::string& indent) {
  if (value.is_primitive() || value.empty()) return scalar_text(value);
  const std::string inner = indent + "  ";
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back((value.is_object() ? in_quotes(item.key()) + ": " : "") + laid_out(item.value(), inner));
  }
  const std::string open = value.is_object() ? "{" : "[";
  const std::string close = value.is_object() ? "}" : "]";
  if (is_flat(value)) {
    std::string line = open + joined(parts) + close;
    if (indent.size() + line.size() <= longest_line) return line;
  }
  return open + "\n" + inner + joined(parts, ",\n" + inner) + "\n" + indent + close;
}

}  // namespace

std::string to_text(const json& document) { return laid_out(document, "") + "\n"; }

std::string to_text(const json& head, const std::string& key, std::size_t count,
                    const std::function<json(std::size_t)>& item) {
  std::string text = "{\n";
  for (const auto& member : head.items())
    text += "  " + in_quotes(member.key()) + ": " + laid_out(member.value(), "  ") + ",\n";
  text += "  " + in_quotes(key) + ": [";
  for (std::size_t i = 0; i < count; ++i) text += (i == 0 ? "\n    " : ",\n    ") + laid_out(item(i), "    ");
  return std::move(text) + "\n  ]\n}\n";
}

}  // namespace cumemlab

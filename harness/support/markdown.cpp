#include <cctype>

#include "support/document.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

std::string escaped(const std::string& original) {
  const std::string text = printable(original);
  const auto in_word = [&](std::size_t place) {
    return place < text.size() && std::isalnum(static_cast<unsigned char>(text[place])) != 0;
  };
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    // An underscore inside a word starts no emphasis, and names are full of them.
    const bool special = std::string_view("\\`*[]|$~#").find(letter) != std::string_view::npos ||
                         (letter == '_' && !(in_word(i - 1) && in_word(i + 1)));
    if (letter == '<' || letter == '>' || letter == '&') {
      safe += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : "&amp;";
    } else {
      if (special) safe += '\\';
      safe += letter == '\n' ? ' ' : letter;
    }
  }
  return safe;
}

std::string autolink(const std::string& url) {
  std::string safe;
  for (const char letter : url) {
    const bool plain = letter > ' ' && letter != '<' && letter != '>' && letter != '\x7f';
    safe += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return "<" + safe + ">";
}

std::string toned(const std::string& text, tone tone) {
  return tone == tone::bad && !text.empty() ? "**" + escaped(text) + "**" : escaped(text);
}

struct markdown_renderer {
  std::string operator()(const heading& block) const {
    return std::string(static_cast<std::size_t>(block.level), '#') + " " + escaped(block.text) + "\n";
  }

  std::string operator()(const paragraph& block) const {
    return toned(block.text, block.tone) + (block.link.empty() ? "" : " " + autolink(block.link)) + "\n";
  }

  std::string operator()(const bullets& block) const {
    std::string text;
    for (const std::string& item : block.items) text += "- " + escaped(item) + "\n";
    return text;
  }

  std::string operator()(const table& block) const {
    std::string text;
    if (block.columns.empty()) {
      for (const auto& row : block.rows)
        text += fmt::format("- **{}**: {}\n", escaped(row.at(0).text), escaped(row.at(1).text));
      return text;
    }
    for (const std::string& column : block.columns) text += "| " + escaped(column) + " ";
    text += "|\n";
    for (std::size_t i = 0; i < block.columns.size(); ++i) text += "|---";
    text += "|\n";
    for (const auto& row : block.rows) {
      for (const cell& each : row) text += "| " + toned(each.text, each.tone) + " ";
      text += "|\n";
    }
    return text;
  }

  std::string operator()(const code& block) const {
    std::string fence = "```";
    while (block.text.find(fence) != std::string::npos) fence += '`';
    return fmt::format("{0}\n{1}\n{0}\n", fence, printable(block.text));
  }

  std::string operator()(const image& block) const {
    return fmt::format("![{}]({})\n", escaped(block.caption), block.file);
  }
};

}  // namespace

std::string render_markdown(const document& content) {
  return joined(
      transformed(content, [](const auto& block) { return std::visit(markdown_renderer{}, block); }), "\n");
}

}  // namespace cumemlab

#include <fmt/color.h>

#include <algorithm>

#include "support/document.hpp"
#include "support/json_reader.hpp"
#include "support/text.hpp"

namespace cumemlab {
namespace {

std::string one_line(const std::string& text) { return joined(split(printable(text), '\n'), " "); }

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; });
}

struct text_renderer {
  bool colour;

  std::string styled(const std::string& text, fmt::text_style style) const {
    return colour ? fmt::format(style, "{}", text) : text;
  }

  std::string painted(const std::string& text, tone tone) const {
    static const std::map<cumemlab::tone, fmt::text_style> styles{
        {tone::good, fmt::fg(fmt::terminal_color::green)},
        {tone::warning, fmt::fg(fmt::terminal_color::yellow)},
        {tone::bad, fmt::fg(fmt::terminal_color::red) | fmt::emphasis::bold},
        {tone::faint, fmt::emphasis::faint}};
    return tone == tone::plain ? text : styled(text, styles.at(tone));
  }

  std::string operator()(const heading& block) const {
    return styled(one_line(block.text), fmt::emphasis::bold) + "\n";
  }

  std::string operator()(const paragraph& block) const {
    return painted(one_line(block.text), block.tone) +
           (block.link.empty() ? "" : " " + one_line(block.link)) + "\n";
  }

  std::string operator()(const bullets& block) const {
    std::string text;
    for (const std::string& item : block.items) text += "  - " + one_line(item) + "\n";
    return text;
  }

  std::string operator()(const table& block) const {
    std::vector<std::vector<cell>> rows;
    if (!block.columns.empty()) rows.emplace_back();
    for (const std::string& column : block.columns) rows.back().push_back({column, tone::faint});
    rows.insert(rows.end(), block.rows.begin(), block.rows.end());
    std::vector<std::size_t> widths;
    for (std::vector<cell>& row : rows) {
      while (!row.empty() && row.back().text.empty()) row.pop_back();
      widths.resize(std::max(widths.size(), row.size()));
      for (std::size_t i = 0; i < row.size(); ++i) {
        row[i].text = one_line(row[i].text);
        widths[i] = std::max(widths[i], width_of(row[i].text));
      }
    }
    std::string text;
    for (const std::vector<cell>& row : rows) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        text += "  " + painted(row[i].text, row[i].tone);
        if (i + 1 < row.size()) text.append(widths[i] - width_of(row[i].text), ' ');
      }
      text += "\n";
    }
    return text;
  }

  std::string operator()(const code& block) const {
    std::string text;
    for (const std::string& line : split(printable(block.text), '\n'))
      text += (line.empty() ? "" : "    ") + line + "\n";
    return text;
  }

  std::string operator()(const image& block) const {
    return one_line(block.caption + ": see " + block.file) + "\n";
  }
};

}  // namespace

std::string printable(std::string_view text) {
  std::string shown(text);
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte >= ' ' && byte <= '~'; })) return shown;
  shown = valid_utf8(shown);
  std::ranges::replace(shown, '\t', ' ');
  for (std::size_t i = 0; i < shown.size(); ++i) {
    const std::string_view rest = std::string_view(shown).substr(i, 3);
    const auto between = [&](std::string_view first, std::string_view end) {
      return rest >= first && rest < end;
    };
    // The control characters of ASCII and of Latin-1, and the two characters that XML forbids.
    const std::size_t length = (rest < " " && rest[0] != '\n') || rest[0] == '\x7f' ? 1
                               : between("\xc2\x80", "\xc2\xa0")                    ? 2
                               : between("\xef\xbf\xbe", "\xf0")                    ? 3
                                                                                    : 0;
    if (length > 0) shown.replace(i, length, "?");
  }
  return shown;
}

std::vector<std::vector<std::string>> table::texts() const {
  return transformed(rows, [](const std::vector<cell>& row) {
    return transformed(row, [](const cell& each) { return printable(each.text); });
  });
}

void add_section(document& content, const heading& title, const table& block) {
  if (!block.rows.empty()) content.insert(content.end(), {title, block});
}

void add_section(document& content, const heading& title, const std::vector<std::string>& items) {
  if (!items.empty()) content.insert(content.end(), {title, bullets{items}});
}

std::string render_text(const document& content, bool colour) {
  std::string text;
  bool after_heading = true;
  for (const auto& block : content) {
    const bool is_heading = std::holds_alternative<heading>(block);
    if (!text.empty() && (is_heading || !after_heading)) text += "\n";
    text += std::visit(text_renderer{colour}, block);
    after_heading = is_heading;
  }
  return text;
}

}  // namespace cumemlab

#include <pugixml.hpp>
#include <sstream>

#include "support/document.hpp"

namespace cumemlab {
namespace {

constexpr const char* page_style =
    "body{max-width:72rem;margin:1rem auto;padding:0 1rem;font:15px/1.45 "
    "system-ui,sans-serif;color:#1c2128;overflow-wrap:anywhere}"
    "h1{font-size:1rem;color:#57606a}h2{font-size:1.2rem;margin:1.6rem 0 .4rem}img{max-width:100%}"
    "div{overflow-x:auto;margin:.8rem 0}table{border-collapse:collapse}td,th{padding:.15rem "
    ".6rem;text-align:left;vertical-align:top}"
    ".grid td,.grid th{white-space:pre;font:.85rem ui-monospace,monospace;border-top:1px solid #d8dee4}.grid "
    "th{font-weight:bold}"
    ".faint{color:#57606a;white-space:pre}.bad{color:#7a1f14;font-weight:bold}.warning{border-left:3px solid "
    "#e69f00;padding-left:.6rem}";

struct html_renderer {
  pugi::xml_node body;
  const settings& drawings;

  static pugi::xml_node add(pugi::xml_node to, const char* tag, const std::string& text,
                            tone tone = tone::plain) {
    pugi::xml_node made = to.append_child(tag);
    made.text() = printable(text).c_str();
    if (tone != tone::plain)
      made.append_attribute("class") =
          std::array{"", "good", "warning", "bad", "faint"}.at(static_cast<std::size_t>(tone));
    return made;
  }

  void operator()(const heading& block) const {
    add(body, fmt::format("h{}", block.level).c_str(), block.text);
  }
  void operator()(const paragraph& block) const {
    add(body, "p", block.text + (block.link.empty() ? "" : " " + block.link), block.tone);
  }
  void operator()(const code& block) const { add(body, "pre", block.text); }

  void operator()(const bullets& block) const {
    const pugi::xml_node list = add(body, "ul", "");
    for (const std::string& item : block.items) add(list, "li", item);
  }

  void operator()(const table& block) const {
    pugi::xml_node made = add(add(body, "div", ""), "table", "");
    if (!block.columns.empty()) made.append_attribute("class") = "grid";
    const pugi::xml_node titles = add(made, "tr", "");
    for (const std::string& column : block.columns) add(titles, "th", column);
    for (const std::vector<cell>& row : block.rows) {
      const pugi::xml_node line = add(made, "tr", "");
      for (const cell& each : row) add(line, "td", each.text, each.tone);
    }
  }

  // As an image, a drawing can run nothing and restyle nothing.
  void operator()(const image& block) const {
    std::string address = "data:image/svg+xml,";
    for (const unsigned char byte : drawings.at(block.file))
      address += byte < ' ' || byte > '~' ||
                         std::string_view("%#<>\"").find(static_cast<char>(byte)) != std::string_view::npos
                     ? fmt::format("%{:02X}", byte)
                     : std::string(1, static_cast<char>(byte));
    pugi::xml_node made = pugi::xml_node(body).append_child("img");
    made.append_attribute("alt") = printable(block.caption).c_str();
    made.append_attribute("src") = address.c_str();
  }
};

}  // namespace

std::string render_html(const std::string& title, const document& content, const settings& drawings) {
  pugi::xml_document page;
  page.load_string(
      R"(<html lang="en"><head><meta charset="utf-8"/><meta name="viewport" content="width=device-width"/></head><body/></html>)");
  const pugi::xml_node root = page.child("html");
  html_renderer::add(root.child("head"), "title", title);
  html_renderer::add(root.child("head"), "style", page_style);
  html_renderer::add(root.child("body"), "h1", title);
  for (const auto& block : content) std::visit(html_renderer{root.child("body"), drawings}, block);
  std::ostringstream text;
  page.save(text, "", pugi::format_raw | pugi::format_no_declaration);
  return "<!DOCTYPE html>\n" + text.str() + "\n";
}

}  // namespace cumemlab

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <regex>

#include "support/text.hpp"

namespace cumemlab {
namespace {

// Whole names only: a user called "al" is no reason to change "allocation".
void replace_name(std::string& text, const std::string& name, const std::string& replacement) {
  if (name.size() < 2) return;
  const auto in_word = [&](std::size_t place) {
    return place < text.size() && is_name_character(text[place]);
  };
  for (std::size_t place = text.find(name); place != std::string::npos; place = text.find(name, place)) {
    if (in_word(place - 1) || in_word(place + name.size())) {
      ++place;
    } else {
      text.replace(place, name.size(), replacement);
      place += replacement.size();
    }
  }
}

}  // namespace

std::string without_private_names(std::string text) {
  if (text.empty()) return text;
  static const std::regex home(R"((/home|/Users)/[^/\s"']{1,64}|/root\b)");
  static const std::regex uuid("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}");
  if (const char* own_home = std::getenv("HOME")) replace_name(text, own_home, "~");
  text = std::regex_replace(std::regex_replace(text, home, "~"), uuid, "<uuid>");
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  replace_name(text, host.data(), "<host>");
  replace_name(text, split(host.data(), '.').front(), "<host>");
  if (const passwd* user = getpwuid(getuid())) replace_name(text, user->pw_name, "<user>");
  return text;
}

}  // namespace cumemlab

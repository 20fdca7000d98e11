#include "search/search.hpp"

#include <algorithm>
#include <cctype>
#include <set>

namespace cumemlab {
namespace {

// With a space before each word, so that a search for "hang" does not find "change".
std::string plain_words(const std::string& text) {
  std::string words = " ";
  for (const char letter : lowercase(text)) {
    const bool in_word = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (in_word || words.back() != ' ') words += in_word ? letter : ' ';
  }
  if (words.size() > 1 && words.back() == ' ') words.pop_back();
  return words;
}

}  // namespace

std::vector<std::string> with_tags(const std::vector<std::string>& tags, std::vector<std::string> names,
                                   const expectations_by_name& expected) {
  if (tags.empty()) return names;
  std::set<std::string> known;
  std::set<std::string> wanted;
  for (const std::string& name : names) {
    for (const std::string& tag : expectations_for(expected, name).tags) known.insert(lowercase(tag));
  }
  for (const std::string& tag : tags) {
    if (known.contains(*wanted.insert(lowercase(tag)).first)) continue;
    throw input_error(
        fmt::format("--tag {}: unknown tag; {}", tag, suggestion(tag, {known.begin(), known.end()})));
  }
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(expectations_for(expected, name).tags,
                                [&](const std::string& tag) { return wanted.contains(lowercase(tag)); });
  });
  return names;
}

std::vector<std::string> mentioning(const std::string& phrase, std::vector<std::string> names,
                                    const expectations_by_name& expected) {
  const std::string wanted = plain_words(phrase);
  const auto holds_it = [&](const std::string& text) {
    return plain_words(text).find(wanted) != std::string::npos;
  };
  std::erase_if(names, [&](const std::string& name) {
    const expectations& about = expectations_for(expected, name);
    return !holds_it(name) && std::ranges::none_of(about.tags, holds_it) &&
           std::ranges::none_of(about.symptoms, holds_it) && std::ranges::none_of(about.calls, holds_it);
  });
  return names;
}

}  // namespace cumemlab

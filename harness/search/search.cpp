#include "search/search.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "search/terms.hpp"

namespace cumemlab {
namespace {

// With a space before each word, so that a search for "hang" does not find "change".
std::string plain_words(const std::string& text) { return " " + joined(words_of(text), " "); }

struct entry {
  std::string name;
  bool is_exact = false;
  std::map<std::string, double> weights;  // How often each term occurs, by how much each place counts.
  double length = 0;
  double score = 0;
  double covered = 0;  // The rarity of the single words of the search that it has.

  void add(const std::string& text, double weight) {
    std::set<std::string> terms;
    for (const std::string& form : {text, with_camel_case_split(text)}) {
      for (const std::string& term : terms_of(form)) terms.insert(term);
    }
    for (const std::string& term : terms) weights[term] += weight;
    length += weight * static_cast<double>(terms.size());
  }
};

entry entry_for(const std::string& name, const expectations& about, const std::string& wanted) {
  entry made{name};
  for (const std::vector<std::string>& texts : {{name}, about.tags, about.symptoms, about.calls}) {
    for (const std::string& text : texts) {
      made.is_exact = made.is_exact || plain_words(text).find(wanted) != std::string::npos;
      made.add(text, 1);
    }
  }
  made.add(name, 2);
  for (const std::string& call : about.calls) made.add(call.starts_with("cuda") ? call.substr(4) : call, 1);
  for (const claim& each : about.claims) made.add(each.says + ". " + each.source.title, 0.25);
  for (const auto& [framework, sign] : about.recognise) made.add(fmt::format("{}. {}", framework, sign), 0.5);
  made.add(about.explanation, 0.5);
  made.add(about.remedy, 0.25);
  return made;
}

// A long word that no entry has stands for the longest one that it begins with, as
// cudaGraphInstantiateWithFlags and fftconvolve do.
std::string nearest_word(const std::string& term, const std::vector<entry>& entries) {
  constexpr std::size_t shortest_call = 8, shortest_word = 3, shortest_rest = 5, longest = 64;
  if (!is_single_word(term) || term.size() > longest) return term;
  const bool is_call = term.starts_with("cu");
  for (std::string start = term; start.size() >= (is_call ? shortest_call : shortest_word);
       start.pop_back()) {
    const bool may_stand_for_it = is_call || start == term || start.size() + shortest_rest <= term.size();
    if (may_stand_for_it &&
        std::ranges::any_of(entries, [&](const entry& each) { return each.weights.contains(start); }))
      return start;
  }
  return term;
}

// A call's name says more than any everyday word.
double weight_of(const std::string& term) {
  if (!is_single_word(term)) return 0.5;
  return term.starts_with("cuda") || term.starts_with("cumem") ? 1.5 : 1;
}

// Returns the rarity of all the single words of the search.
double score(std::vector<entry>& entries, const std::set<std::string>& terms) {
  constexpr double saturation = 1.2;
  constexpr double by_length = 0.4;
  const auto count = static_cast<double>(entries.size());
  double mean_length = 0;
  for (const entry& each : entries) mean_length += each.length / count;
  double whole = 0;
  for (const std::string& term : terms) {
    const auto with_it = static_cast<double>(
        std::ranges::count_if(entries, [&](const entry& each) { return each.weights.contains(term); }));
    const double rarity = std::log(1 + (count - with_it + 0.5) / (with_it + 0.5));
    if (is_single_word(term)) whole += rarity;
    for (entry& each : entries) {
      const auto found = each.weights.find(term);
      if (found == each.weights.end()) continue;
      const double damping = saturation * (1 - by_length + by_length * each.length / mean_length);
      each.score += weight_of(term) * rarity * found->second / (found->second + damping);
      if (is_single_word(term)) each.covered += rarity;
    }
  }
  return whole;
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

search_result search(const std::string& text, const std::vector<std::string>& names,
                     const expectations_by_name& expected, const std::vector<std::string>& diagnosed) {
  const std::string wanted = plain_words(text);
  std::vector<entry> entries = transformed(names, [&](const std::string& name) {
    return entry_for(name, expectations_for(expected, name), wanted);
  });
  if (entries.empty()) return {};
  std::set<std::string> terms;
  for (const std::string& term : terms_of(text)) terms.insert(nearest_word(term, entries));
  const double whole = score(entries, terms);
  for (entry& each : entries) each.is_exact = each.is_exact || std::ranges::count(diagnosed, each.name) > 0;
  std::ranges::stable_sort(entries, std::greater{}, [&](const entry& each) {
    return std::tuple(diagnosed.end() - std::ranges::find(diagnosed, each.name), each.is_exact, each.score);
  });

  // A few words fit if most of them are there. A long message fits if enough of it is.
  constexpr double convincing = 3;
  const entry& best = entries.front();
  search_result found{{}, best.is_exact || best.covered > whole / 2 || best.score > convincing};
  const std::size_t most = found.fits_well ? 8 : 3;
  for (const entry& each : entries) {
    if (each.is_exact || (found.names.size() < most && each.score > 0.4 * best.score))
      found.names.push_back(each.name);
  }
  return found;
}

}  // namespace cumemlab

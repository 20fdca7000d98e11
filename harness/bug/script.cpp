// The reproducer of an experiment in Python.

#include <algorithm>
#include <set>

#include "bug/reproducer.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

constexpr const char* ending = R"(try:
{steps}    reproduced = {tests}
except Exception as error:
    print("COULD NOT RUN:", error)
    sys.exit(2)
print("REPRODUCED" if reproduced else "NOT REPRODUCED")
sys.exit(int(reproduced))
)";

// Formatted Python has two blank lines between its head and each definition, and nowhere else.
std::vector<std::string> blocks_of(const fs::path& file) {
  const std::string source = read_text_file(file);
  std::vector<std::string> blocks;
  for (std::size_t start = 0, end = 0; start < source.size(); start = end + 3) {
    end = std::min(source.find("\n\n\n", start), source.size());
    blocks.emplace_back(trimmed(source.substr(start, end - start)));
  }
  return blocks;
}

std::string steps_of(const experiment_case& each, settings variables, const std::string& indent) {
  for (const auto& [name, text] : each.variables) variables[name] = text;
  std::string steps;
  for (const auto& [name, text] : variables)
    steps += fmt::format("{}os.environ[{}] = {}\n", indent, literal(name), literal(text));
  std::vector<std::string> parameters;
  for (const auto& [name, text] : each.parameters) parameters.push_back(literal(name) + ": " + literal(text));
  return steps + fmt::format("{}{}(state := State({{{}}}))\n", indent, each.function, joined(parameters));
}

std::string test_of(const symptom& each, bool holds) {
  std::vector<std::string> parts;
  const condition& rule = each.expected;
  for (const auto& [bound, sign] :
       {std::pair(&rule.equals, "=="), {&rule.at_least, ">="}, {&rule.at_most, "<="}}) {
    if (!*bound) continue;
    const std::string text = plain_text((*bound)->value);
    parts.push_back(fmt::format("state.readings[{}] {} {}", literal(each.observed.name), sign,
                                as_number((*bound)->value) ? text : literal(text)));
  }
  return fmt::format("{}({})", holds ? "" : "not ", joined(parts, " and "));
}

}  // namespace

reproducer make_script(const fs::path& sources, const bug_subject& subject) {
  const result& shown = *subject.judged->result;
  const settings& variables = shown.environment.variables;
  const auto tests = transformed(subject.symptoms, [&](const symptom& each) {
    return test_of(each, subject.kind == subject_kind::observation);
  });
  std::string code = fmt::format(
      ending, fmt::arg("tests", joined(tests, " and ")),
      fmt::arg("steps", subject.workaround == nullptr
                            ? steps_of(*subject.shown_by, variables, "    ")
                            : fmt::format("    if len(sys.argv) == 1:\n{}    else:  # The workaround.\n{}",
                                          steps_of(*subject.shown_by, variables, "        "),
                                          steps_of(*subject.workaround, variables, "        "))));

  const fs::path file = sources / (shown.experiment.name + ".py");
  const std::vector<std::string> own = blocks_of(file);
  std::vector<std::string> blocks = blocks_of(sources / "probe/print_only.py");
  blocks.insert(blocks.end(), own.begin(), own.end());
  std::set<std::string> imports{"import os", "import sys"};
  // A definition comes before its uses, so one pass from the end finds all that are needed.
  std::ranges::reverse(blocks);
  for (const std::string& block : blocks) {
    const std::size_t start = block.find(' ') + 1;
    const std::string name = block.substr(start, block.find_first_of("(:") - start);
    if ((block.starts_with("def ") || block.starts_with("class ")) &&
        code.find(name + "(") != std::string::npos)
      code.insert(0, block + "\n\n\n");
    for (const std::string& line : split(block, '\n')) {
      if (line.starts_with("import ") || (line.starts_with("from ") && !line.starts_with("from probe")))
        imports.insert(line);
    }
  }
  if (code.find("def " + subject.shown_by->function + "(") == std::string::npos)
    throw input_error(
        fmt::format("{} has no function {}; record it again", file.string(), subject.shown_by->function));
  const std::size_t opening = own.at(0).find(R"(""")");
  reproducer made{.has_workaround = subject.workaround != nullptr,
                  .parameters = subject.shown_by->parameters,
                  .file = "repro.py",
                  .run_command = {"python3", "repro.py"}};
  made.source = fmt::format("{}\n\n# Run: {}\n# Exits with {}.\n\n{}\n\nMIB = 1 << 20\n\n\n{}",
                            own[0].substr(opening, own[0].find("\n\n") - opening), made.usage(),
                            exit_meanings, joined({imports.begin(), imports.end()}, "\n"), code);
  return made;
}

}  // namespace cumemlab

#include "bug/reproducer.hpp"

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "bug/declarations.hpp"
#include "corpus/source_files.hpp"
#include "support/file_io.hpp"

namespace cumemlab {
namespace {

constexpr const char* main_template = R"(int main({arguments}) try {{
  probe::state state;
{steps}  const bool reproduced = {tests};
  puts(reproduced ? "REPRODUCED" : "NOT REPRODUCED");
  return reproduced;
}} catch (const std::exception& error) {{
  printf("COULD NOT RUN: %s\n", error.what());
  return 2;
}}
)";

std::string number(const stated_value& stated) {
  const double in_mib = as_number(stated.value).value_or(0) / (1 << 20);
  const bool is_round = in_mib != 0 && in_mib == std::round(in_mib);
  return is_round ? fmt::format("{} * probe::mib", in_mib) : plain_text(stated.value);
}

std::string expression(const std::string& reading, const condition& rule, bool holds) {
  if (rule.equals && !as_number(rule.equals->value)) {
    return fmt::format("state.readings.at({}) {} {}", literal(reading),
                       holds ? "==" : "!=", literal(plain_text(rule.equals->value)));
  }
  std::vector<std::string> parts;
  const auto add = [&](const std::optional<stated_value>& bound, const char* sign) {
    if (bound)
      parts.push_back(fmt::format("state.reading({}) {} {}", literal(reading), sign, number(*bound)));
  };
  add(rule.equals, holds ? "==" : "!=");
  add(rule.at_least, holds ? ">=" : "<");
  add(rule.at_most, holds ? "<=" : ">");
  return parts.size() == 1 ? parts.front() : "(" + joined(parts, holds ? " && " : " || ") + ")";
}

// A case has a value for each of the experiment's parameters, and reads only some.
settings parameters_read(const experiment_case& each, const std::vector<declaration>& available) {
  const std::vector<declaration> reached = needed_by(each.function, available);
  settings parameters = each.parameters;
  std::erase_if(parameters, [&](const auto& parameter) {
    return std::ranges::none_of(reached, [&](const declaration& one) {
      return one.text.find(literal(parameter.first)) != std::string::npos;
    });
  });
  return parameters;
}

std::string steps_of(const experiment_case& each, const environment& environment,
                     const std::vector<declaration>& available, const std::string& indent) {
  settings variables = each.variables;
  variables.insert(environment.variables.begin(), environment.variables.end());
  std::string steps;
  for (const auto& [key, text] : variables)
    steps += fmt::format("{}setenv({}, {}, 1);\n", indent, literal(key), literal(text));
  std::vector<std::string> parameters;
  for (const auto& [key, text] : parameters_read(each, available))
    parameters.push_back(fmt::format("{{{}, {}}}", literal(key), literal(text)));
  if (!parameters.empty()) steps += fmt::format("{}state.parameters = {{{}}};\n", indent, joined(parameters));
  return steps + indent + each.function + "(state);\n";
}

std::string main_function(const bug_subject& subject, const std::vector<declaration>& available) {
  const environment& where = subject.judged->result->environment;
  const std::string steps =
      subject.workaround == nullptr
          ? steps_of(*subject.shown_by, where, available, "  ")
          : fmt::format("  if (argc == 1) {{\n{}  }} else {{  // The workaround.\n{}  }}\n",
                        steps_of(*subject.shown_by, where, available, "    "),
                        steps_of(*subject.workaround, where, available, "    "));
  const auto tests = transformed(subject.symptoms, [&](const symptom& each) {
    return expression(each.observed.name, each.expected, subject.kind == subject_kind::observation);
  });
  return fmt::format(
      main_template, fmt::arg("arguments", subject.workaround != nullptr ? "int argc, char**" : ""),
      fmt::arg("tests", joined(tests, " &&\n                          ")), fmt::arg("steps", steps));
}

// These statements protect a neighbour and the readings from each other. A reproducer asks for an idle GPU.
std::string without_guards(const std::string& source) {
  static const std::regex guard(R"(\n +(probe::)?(require_free|doubt_if_crowded)\([^;]*\);)");
  return std::regex_replace(source, guard, "");
}

// The NVML binding, the print-only forms, the probe headers that have no such form, and the experiment.
std::vector<source_outline> available_code(const fs::path& sources, const fs::path& experiment_file) {
  std::vector<fs::path> files{sources / "probe/nvml.hpp", sources / "probe/print_only.hpp"};
  for (const fs::path& start : {sources / "probe/controls.hpp", experiment_file}) {
    for (const fs::path& file : with_included_headers(sources, start)) {
      // A header with a .cpp file is the library's bookkeeping, which a reproducer does without.
      if (!fs::exists(fs::path(file).replace_extension(".cpp")) && std::ranges::count(files, file) == 0)
        files.push_back(file);
    }
  }
  std::vector<source_outline> outlines;
  std::set<std::string> replaced{"main"};
  for (const fs::path& file : files) {
    auto& declarations = outlines.emplace_back(outline_of(without_guards(read_text_file(file)))).declarations;
    std::erase_if(declarations, [&](const declaration& each) { return replaced.contains(each.name); });
    if (file != files[1]) continue;
    for (const declaration& each : declarations) replaced.insert(each.name);
  }
  return outlines;
}

// The helpers are set close and without comments, so that the eye goes to the experiment.
std::string laid_out(const std::vector<declaration>& declarations) {
  std::string helpers;
  std::string experiment;
  for (const declaration& each : declarations) {
    if (!each.in_probe) {
      experiment += each.text + "\n\n";
      continue;
    }
    for (const std::string& line : split(each.text, '\n'))
      helpers += line.empty() || trimmed(line).starts_with("//") ? "" : line + "\n";
  }
  return fmt::format(
      "namespace probe {{  // Helpers; the experiment follows them.\n{}}}  // namespace probe\n\n{}", helpers,
      experiment);
}

std::vector<std::string> build_command(const environment& environment,
                                       const std::set<std::string>& includes) {
  std::string architecture = environment.compute_capability;
  std::erase_if(architecture, std::not_fn(is_digit));
  std::vector<std::string> command{"nvcc", "-std=c++17", "-O2",     "-arch=sm_" + architecture,
                                   "-o",   "repro",      "repro.cu"};
  const settings library_of{{"benchmark/benchmark.h", "benchmark"},
                            {"cublas_v2.h", "cublas"},
                            {"cublasLt.h", "cublasLt"},
                            {"cufft.h", "cufft"},
                            {"cusolverDn.h", "cusolver"},
                            {"nccl.h", "nccl"}};
  for (const auto& [header, library] : library_of) {
    if (includes.contains("#include <" + header + ">")) command.push_back("-l" + library);
  }
  return command;
}

reproducer assembled(const bug_subject& subject, const std::string& comment,
                     const std::set<std::string>& includes, const std::string& code) {
  reproducer made{subject.workaround != nullptr,
                  build_command(subject.judged->result->environment, includes)};
  made.source = fmt::format("{}\n// Build: {}\n// Run:   {}\n// Exits with {}.\n\n{}\n{}", comment,
                            joined(made.build_command, " "), made.usage(), exit_meanings,
                            joined({includes.begin(), includes.end()}, "\n"), code);
  return made;
}

// A case may have a program of its own. That judges for itself, so it serves only while the case behaves as
// it was recorded.
std::optional<reproducer> written_program(const fs::path& sources, const bug_subject& subject) {
  const result& shown = *subject.judged->result;
  const std::string id = case_id(*subject.shown_by);
  const fs::path file = sources / "reproducers" / fmt::format("{}.{}.cu", shown.experiment.name, id);
  const bool has_changed = std::ranges::any_of(subject.judged->findings, [&](const finding& each) {
    return each.case_id == id && each.verdict == verdict::changed;
  });
  if (subject.kind == subject_kind::driver_change || has_changed || !shown.environment.variables.empty() ||
      !fs::exists(file))
    return std::nullopt;
  const source_outline own = outline_of(read_text_file(file));
  const source_outline common = outline_of(read_text_file(sources / "reproducers/common.cuh"));
  std::string code;
  for (const declaration& each : own.declarations) code += "\n" + each.text + "\n";
  if (subject.workaround != nullptr && code.find("argc") == std::string::npos) return std::nullopt;
  std::set<std::string> includes(common.system_includes.begin(), common.system_includes.end());
  includes.insert(own.system_includes.begin(), own.system_includes.end());
  std::string helpers;
  for (const declaration& each : needed_by(code, common.declarations))
    helpers += (each.text.find('\n') == std::string::npos ? "" : "\n") + each.text + "\n";
  reproducer made = assembled(subject, own.opening_comment, includes, helpers + code);
  made.description = std::regex_replace(own.opening_comment.substr(3), std::regex("\n// "), " ");
  return made;
}

reproducer cut_program(const fs::path& sources, const bug_subject& subject) {
  const fs::path file = sources / (subject.judged->result->experiment.name + ".cu");
  const std::vector<source_outline> outlines = available_code(sources, file);
  std::vector<declaration> available;
  for (const source_outline& each : outlines)
    std::ranges::copy(each.declarations, std::back_inserter(available));
  for (const experiment_case* each : {subject.shown_by, subject.workaround}) {
    if (each != nullptr && find_named(available, split(each->function, ':').back()) == nullptr) {
      throw input_error(
          fmt::format("{} has no function {}, which the case {} was recorded with; record it again",
                      file.string(), each->function, each->name));
    }
  }
  const std::string generated = main_function(subject, available);
  const std::vector<declaration> needed = needed_by(generated, available);
  std::set<std::string> includes;
  for (const source_outline& each : outlines) {
    const auto is_needed = [&](const declaration& one) { return find_named(needed, one.name) != nullptr; };
    if (&each == &outlines.back() || std::ranges::any_of(each.declarations, is_needed))
      includes.insert(each.system_includes.begin(), each.system_includes.end());
  }
  includes.erase("#include <cuda_runtime.h>");  // nvcc includes it.
  reproducer made =
      assembled(subject, outlines.back().opening_comment, includes, "\n" + laid_out(needed) + generated);
  made.parameters = parameters_read(*subject.shown_by, available);
  return made;
}

}  // namespace

std::string literal(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
    quoted += plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
  }
  return quoted + "\"";
}

reproducer make_reproducer(const fs::path& sources, const bug_subject& subject) {
  if (is_of_framework(*subject.judged->result)) return make_script(sources, subject);
  const std::optional<reproducer> written = written_program(sources, subject);
  return written ? *written : cut_program(sources, subject);
}

}  // namespace cumemlab

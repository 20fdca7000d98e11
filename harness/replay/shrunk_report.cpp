#include "replay/shrunk_report.hpp"

#include "bug/bug_report.hpp"
#include "corpus/expected_file.hpp"
#include "support/file_io.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

std::string origin_of(const shrunk_scenario& cut, const replay_answer& answer) {
  std::string origin = fmt::format(
      "{} {} from {}",
      cut.is_rebuilt ? "Rebuilt from its state at the failure, with the same request and cause, in"
                     : "Cut down to",
      counted(cut.steps.size(), "step"), answer.lead().summary.steps);
  if (cut.divisor > 1) origin += fmt::format(", with the sizes divided by {}", cut.divisor);
  return origin;
}

std::string title_for(const diagnosis& found) {
  const char* when = found.cause == finding_kind::over_limit ? ""
                     : found.cause == finding_kind::pool_survivors
                         ? ", when small blocks are scattered through the pool"
                         : ", while earlier frees are pending";
  return fmt::format("cudaMallocFromPoolAsync: {}{}", failure_sentence(found), when);
}

// The corpus has what NVIDIA's texts lead one to expect of each phenomenon.
void add_expectation(document& content, const installation& installed, finding_kind cause) {
  const expectations_by_name corpus = corpus_data(installed);
  for (const claim& each : expectations_for(corpus, to_string(cause)).claims) {
    if (!each.if_contradicted.empty()) return add_claim(content, each);
  }
}

std::string script_of(const scenario& cut, const std::string& conf) {
  std::string text =
      fmt::format(R"("""PyTorch's allocator is predicted to refuse the last request."""

import os

os.environ.pop("PYTORCH_ALLOC_CONF", None)
os.environ["PYTORCH_CUDA_ALLOC_CONF"] = {}
import torch

torch.cuda.set_per_process_memory_fraction({} / torch.cuda.mem_get_info()[1])
streams = [torch.cuda.Stream() for _ in range({})]
blocks = {{}}


def allocate(name, size, stream):
    with torch.cuda.stream(streams[stream]):
        blocks[name] = torch.empty(size, dtype=torch.uint8, device="cuda")


)",
                  json(conf == "default" ? "" : conf).dump(), cut.pool.limit + 1, cut.streams.size());
  cut.for_each([&](const scenario_step& next) {
    if (next.op == operation::alloc)
      text += fmt::format("allocate(\"{}\", {}, {})\n", next.name, next.bytes, next.stream);
    if (next.op == operation::free) text += fmt::format("del blocks[\"{}\"]\n", next.name);
    if (next.op == operation::trim) text += "torch.cuda.empty_cache()\n";
    return true;
  });
  return text;
}

}  // namespace

document write_shrunk(const replay_answer& answer, const installation& installed,
                      const std::vector<target_options>& gpus, long long allowed, const fs::path& draft,
                      const fs::path& folder) {
  const std::optional<disagreement>& parted = answer.lead().from_prediction;
  const std::optional<shrunk_scenario> cut =
      parted && parted->number <= answer.diagnosis->failure.number ? std::nullopt : shrink(answer.scenario);
  if (!cut) {
    throw measurement_error(
        "nothing was shrunk: that is done on the model, which parts from this driver before the failure. "
        "--model --shrink shrinks the model's own first failure, and tries the result on the GPU");
  }
  const scenario shrunk = scenario_of(cut->pool, cut->steps);
  const diagnosis found = *answer_for(shrunk, pace::idle, {installed}, true).diagnosis;
  const std::string title = title_for(found);
  const bool has_workaround = found.remedies.front().works;
  const reproducer made = straight_line_reproducer(*cut, title, has_workaround);
  std::string origin = origin_of(*cut, answer);
  if (cut->divisor > 1 || cut->pool.limit != answer.scenario.pool.limit)
    origin += fmt::format("; the limit was {}", rounded_size(answer.scenario.pool.limit));

  document report{
      heading{1, title},
      paragraph{found.advice.cause},
      heading{2, "Expected and observed"},
      paragraph{fmt::format(
          "The pool's maxSize is {}. In the calls below, \"busy\" launches a kernel that is still running "
          "during the steps after it. The last allocation {} It returns cudaErrorMemoryAllocation.",
          rounded_size(found.limit),
          found.cause == finding_kind::over_limit
              ? "does not fit, so this is no defect of the driver's."
              : "fits beside what is live, and was expected to succeed.")},
      code{std::string(trimmed(to_string(shrunk)))},
      paragraph{origin + ". These steps and sizes are predicted by a model of the pool; only a run below "
                         "is a measurement."}};
  add_expectation(report, installed, found.cause);
  add_steps_to_run(report, made);
  table summary{{},
                {{{"scenario"}, {(folder / "shrunk.scenario").string()}},
                 {{"report"}, {(folder / "report.md").string()}}}};
  std::optional<environment> shown_on;
  for (const target_options& gpu : gpus) {
    const verification checked = memory_needed(shrunk) > allowed
                                     ? verification{"it takes more than 4 GiB, and --opt-in was not given"}
                                     : verify(made, installed, gpu);
    add_verification(report, checked);
    const bool ran = checked.not_run_because.empty();
    summary.rows.push_back(
        {{"reproducer"},
         {to_string(checked) + (ran ? " on " + environment_label(checked.environment) : "")}});
    if (checked.outcome == reproduced && !shown_on) shown_on = checked.environment;
  }
  add_section(report, {2, "Workarounds"}, remedy_table(found));
  if (has_workaround) report.emplace_back(paragraph{"To try the first, run ./repro --workaround."});
  if (found.cause != finding_kind::over_limit)
    add_filing(report, shown_on, "Paste this report and attach repro.cu.");

  const std::string text = fmt::format("# {}.\n{}", origin, to_string(shrunk));
  write_files({{draft / "shrunk.scenario", text},
               {draft / "repro.cu", made.source},
               {draft / "report.md", render_markdown(report)}});
  return {heading{2, origin}, code{std::string(trimmed(to_string(shrunk)))}, summary};
}

document write_shrunk_script(const what_if& found, const fs::path& draft, const fs::path& folder) {
  scenario plain = found.answer.scenario;
  plain.model = [settings = parse_caching_settings(found.asked.conf)](const probe::pool_settings& pool) {
    return std::make_unique<caching_model>(caching_setup{settings}, pool.limit);
  };
  const std::optional<shrunk_scenario> cut = shrink(plain);
  if (!cut) {
    throw measurement_error(
        "nothing was shrunk: the failure depends on what came before the history, on the order of its "
        "segments or on a graph's pool");
  }
  const scenario shrunk = scenario_of({cut->pool.limit}, cut->steps);
  const std::string origin = origin_of(*cut, found.answer);
  write_files({{draft / "shrunk.scenario",
                fmt::format("# {}. Replay it with --allocator pytorch.\n{}", origin, to_string(shrunk))},
               {draft / "repro.py", script_of(shrunk, found.asked.conf)}});
  return {heading{2, origin}, code{std::string(trimmed(to_string(shrunk)))},
          paragraph{fmt::format("{} is predicted to fail in the same way; it has not been run.",
                                (folder / "repro.py").string())}};
}

}  // namespace cumemlab

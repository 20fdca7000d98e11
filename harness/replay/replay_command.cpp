#include "probe/walks.hpp"
#include "replay/shrunk_report.hpp"
#include "support/console.hpp"
#include "support/file_io.hpp"
#include "support/output_format.hpp"

namespace cumemlab {
namespace {

CUMEMLAB_NAMED_ENUM(allocator_kind, pool, pytorch)

struct replay_options {
  fs::path file;
  int seed = 0;
  std::string limit;
  std::string pace = "idle";
  std::string allocator = "pool";
  std::string conf;
  std::vector<std::string> drivers;
  target_options target;
  output_format format = output_format::table;
  fs::path output;
  bool model = false;
  bool opt_in = false;
  bool shrink = false;
  bool overwrite = false;
};

void check_options(const replay_options& options, bool for_pytorch) {
  if (options.file.empty() == (options.seed == 0))
    throw input_error("replay takes one FILE (a scenario, a PyTorch snapshot or RMM's log), or --seed");
  if (options.model && !options.shrink && !options.drivers.empty())
    throw input_error("--model plays nothing under a driver; leave out one of --model and --driver");
  for (const std::string& name : for_pytorch ? shrunk_script_files : shrunk_files) {
    if (options.shrink && !options.overwrite) refuse_to_replace(options.output / name);
  }
  if (for_pytorch && (!options.drivers.empty() || options.pace != "idle"))
    throw input_error("--allocator pytorch is a prediction, to which --driver and --pace do not apply");
}

replay_input input_for(const installation& installed, const replay_options& options, bool for_pytorch) {
  if (options.seed == 0)
    return read_replay_input(installed, options.file, options.target.device, for_pytorch);
  const probe::walk walk = probe::random_walk(options.seed);
  return {input_kind::scenario, scenario_of(walk.pool, walk.steps)};
}

scenario at_pace(const scenario& written, pace pace) {
  return pace == pace::busy ? with_host_ahead(written) : written;
}

// The answer that was not asked for never costs the one that was.
replay_answer other_answer(const scenario& played, pace pace, const replay_setup& setup) {
  std::string cause;
  try {
    if (!setup.targets.empty()) require_allowed(played, setup.allowed);
    return answer_for(played, pace, setup, true);
  } catch (const std::runtime_error& error) {
    cause = error.what();
  }
  replay_answer predicted = answer_for(played, pace, {setup.installed}, true);
  predicted.not_played_because = cause;
  return predicted;
}

// Returns what to tell the user.
document write_folder(const installation& installed, const replay_options& options,
                      const replay_answer& answer, const std::vector<std::string>& shrunk,
                      const std::function<document(const fs::path& draft)>& write_shrunk_files) {
  const temporary_folder draft;
  std::map<fs::path, fs::path> sources;
  const auto add = [&](const fs::path& name) { sources[options.output / name] = draft.path() / name; };
  document said;
  if (options.shrink && answer.diagnosis) {
    said = write_shrunk_files(draft.path());
    std::ranges::for_each(shrunk, add);
  } else if (options.shrink) {
    const std::string nothing = "Nothing fails, so there is nothing to shrink.";
    if (std::ranges::any_of(shrunk, [&](const auto& name) { return fs::exists(options.output / name); }))
      return {paragraph{nothing + " That folder holds an earlier result, and is left as it was."}};
    said = {paragraph{nothing}};
  }
  try {
    draw_pool(installed, answer, draft.path());
    said.emplace_back(image{"The pool's addresses over time", options.output / pool_figure});
  } catch (const drawing_unavailable& error) {
    tell(fmt::format("Warning: there is no plot: {}.", error.what()));
    if (sources.empty()) return said;
  }
  add(pool_figure);
  add(fs::path(pool_figure).replace_extension(".svg"));
  replace_together(sources);
  return said;
}

void tell_folder(const document& said, output_format format) {
  if (format != output_format::table) return tell(trimmed(render_text(said, false)));
  print("\n");
  print(said);
}

exit_code replay_for_pytorch(const installation& installed, const replay_options& options,
                             const replay_input& input, long long limit) {
  if (!options.output.empty()) prepare_folder(options.output);
  const what_if found = predict_pytorch(input, options.conf, limit, options.format == output_format::csv,
                                        load_advice_book(installed));
  print_as(options.format,
           {[&] { return what_if_document(found); }, [&] { print(what_if_json(options.file, found)); },
            [&] { print_replay_csv(found.answer); }});
  if (!options.output.empty())
    tell_folder(write_folder(
                    installed, options, found.answer, shrunk_script_files,
                    [&](const fs::path& draft) { return write_shrunk_script(found, draft, options.output); }),
                options.format);
  if (!found.asked.fits) return exit_changed;
  return found.limit > 0 && found.lacks_history() ? exit_not_measured : exit_unchanged;
}

exit_code replay_on_pool(const installation& installed, const replay_options& options, replay_input input,
                         long long limit, pace asked) {
  if (!options.conf.empty() && input.pytorch) input.scenario.pool.limit = input.pytorch->room_at_failure;
  if (limit != 0) input.scenario.pool.limit = limit;
  const scenario played = at_pace(input.scenario, asked);

  replay_setup setup{installed, {}, options.opt_in ? LLONG_MAX : default_allowance};
  std::optional<gpu_lock> lock;
  if (!options.model) {
    require_allowed(played, setup.allowed);
    try {
      setup.targets = prepare_targets(installed, options.target, options.drivers);
    } catch (const no_gpu_error&) {
      tell(input.pytorch
               ? "With no GPU, --allocator pytorch predicts PyTorch's own allocator, and --model CUDA's pool."
               : "With --model, replay predicts the same with no GPU.");
      throw;
    }
    lock.emplace(setup.targets.front().uuid);
  }
  if (!options.output.empty()) prepare_folder(options.output);

  const bool is_csv = options.format == output_format::csv;
  replay_outcome outcome{options.file, input,
                         answer_for(played, asked, setup, !is_csv || !options.output.empty())};
  if (input.kind != input_kind::scenario && !is_csv) {
    const pace other = asked == pace::idle ? pace::busy : pace::idle;
    outcome.other = other_answer(at_pace(input.scenario, other), other, setup);
  }
  lock.reset();

  print_as(options.format,
           {[&] { return replay_document(outcome); }, [&] { print(replay_json(outcome, options.conf)); },
            [&] { print_replay_csv(outcome.asked); }});
  if (is_csv) {
    for (const std::string& note : input.notes) tell(note);
    if (const std::string doubt = doubt_about(played); options.model && !doubt.empty()) tell(doubt);
  }
  if (!options.output.empty()) {
    const auto write_files = [&](const fs::path& draft) {
      return write_shrunk(outcome.asked, installed, for_each_driver(options.target, options.drivers),
                          setup.allowed, draft, options.output);
    };
    tell_folder(write_folder(installed, options, outcome.asked, shrunk_files, write_files), options.format);
  }
  const bool differ = outcome.asked.drivers_differ();
  return differ || outcome.asked.lead().summary.failures > 0 ? exit_changed : exit_unchanged;
}

exit_code replay(const installation& installed, replay_options options) {
  const bool is_pytorch =
      parsed_at("--allocator", options.allocator, parse_enum<allocator_kind>) == allocator_kind::pytorch;
  if (!is_pytorch && !options.conf.empty()) throw input_error("--conf is for --allocator pytorch");
  const bool is_caching = is_pytorch && !parsed_at("--conf", options.conf, parse_caching_settings).is_pool;
  options.model = options.model || is_pytorch;
  if (!options.conf.empty()) options.conf = plain_conf(options.conf);
  check_options(options, is_caching);
  const pace asked = parsed_at("--pace", options.pace, parse_enum<pace>);
  const long long limit = options.limit.empty() ? 0 : parsed_at("--limit", options.limit, parse_limit);
  const replay_input input = input_for(installed, options, is_caching);
  return is_caching ? replay_for_pytorch(installed, options, input, limit)
                    : replay_on_pool(installed, options, input, limit, asked);
}

}  // namespace

command replay_command(const installation& installed) {
  static replay_options in;
  return {"replay",
          "Play allocations on CUDA's pool, or predict that or PyTorch's allocator, and say why one fails",
          {{"FILE", &in.file, "A scenario, a PyTorch memory snapshot or RMM's CSV log; - for standard input"},
           {.names = "--seed",
            .into = &in.seed,
            .meaning = "In place of a file: this walk of pool_walks",
            .range = {1, INT_MAX}},
           {"--model", &in.model, "Predict, with no GPU"},
           {"--allocator", &in.allocator,
            "pool: CUDA's (default); pytorch: predict PyTorch's own, and rank its settings", "pool|pytorch"},
           {"--conf", &in.conf, "For pytorch: predict just this PYTORCH_CUDA_ALLOC_CONF, or \"default\"",
            "SETTINGS"},
           {"--limit", &in.limit, "The allocator's cap, in place of the file's", "SIZE"},
           {"--pace", &in.pace,
            "idle: the GPU keeps up, unless a scenario says busy (default); busy: the host runs ahead",
            "idle|busy"},
           {"--driver", &in.drivers, "Play under this user-mode driver, or \"installed\"; repeat to compare",
            "DIR"},
           device_option(in.target),
           {"--opt-in", &in.opt_in, "Allow it more than 4 GiB of the GPU"},
           format_option(in.format, output_format::csv),
           output_option(in.output, "Draw the pool's addresses over time here"),
           {.names = "--shrink",
            .into = &in.shrink,
            .meaning = "Also write the shortest failing scenario, repro.cu and report.md",
            .needs = "--output"},
           {"--overwrite", &in.overwrite, "Replace those if they are there"}},
          [&installed] { return replay(installed, in); },
          nullptr,
          "",
          "0 every allocation succeeded, 1 one failed or the drivers differ"};
}

}  // namespace cumemlab

#include "command/run_output.hpp"

#include "accounting/json_forms.hpp"
#include "support/json_writer.hpp"

namespace cumemlab {
namespace {

json finding_json(const memory_finding& found, const advice_words& words, const std::string& site,
                  const json& pid, const json& device) {
  return {{"finding", to_string(found.cause)},
          {"bytes", known(found.bytes)},
          {"site", known(site)},
          {"holder", known(found.cause == finding_kind::stall ? "" : found.holder.name)},
          {"experiment", known(words.experiment)},
          {"remedy", known(words.remedy)},
          {"explanation", words.cause},
          {"made_at", known(found.holder.made_at)},
          {"bytes_per_second", known(found.rate)},
          {"shortfall", known(found.shortfall)},
          {"pid", pid},
          {"device", device}};
}

json failure_json(json start, const memory_finding& first, const advice_words& words,
                  const std::string& request) {
  start.update({{"cause", released_cause(first)},
                {"finding", to_string(first.cause)},
                {"request", request},
                {"explanation", words.cause},
                {"remedy", words.remedy}});
  return start;
}

}  // namespace

std::string run_json(const saved_run& run, const ledger_view& view) {
  json whole = json::parse(explain::timeline_text(run.processes, view.advised));
  whole["losses"] = reasons_of(run);
  whole["complete"] = run.gaps.empty();
  whole["gaps"] = transformed(run.gaps, gap_json);
  whole["state"] = to_string(run.state);
  whole["failures"] = json::array();
  for (const auto& [process, device, peak, end] : all_on_gpus(run)) {
    const std::optional<last_failure> failed = last_failure_of(*process, device);
    if (!failed) continue;
    const told_finding first = told(failed->findings.front(), *process, device, &*failed, view.advice());
    whole["failures"].push_back(failure_json({{"pid", process->pid},
                                              {"device", device},
                                              {"seconds", failed->at->seconds},
                                              {"bytes", failed->facts.bytes},
                                              {"recovered", failed->is_recovered}},
                                             first.finding, first.words, request_text(*failed)));
  }
  whole["findings"] = json::array();
  for (const told_finding& each : findings_of(run, view.advice()))
    whole["findings"].push_back(
        finding_json(each.finding, each.words, each.site, each.process->pid, each.device));
  return whole.dump(-1, ' ', true, json::error_handler_t::replace) + "\n";
}

std::string log_json(const job_log& log, const advice_book& advice) {
  json whole{{"failures", json::array()}, {"findings", json::array()}};
  for (const logged_failure& failed : log.failures) {
    const json device = failed.message.device ? json(*failed.message.device) : json();
    whole["failures"].push_back(
        failure_json({{"pid", nullptr},
                      {"device", device},
                      {"seconds", nullptr},
                      {"bytes", failed.message.facts.bytes},
                      {"recovered", nullptr},
                      {"framework", known(failed.message.facts.asker)},
                      {"line", failed.line},
                      {"rank", failed.rank.empty() ? json() : json(std::stoi(failed.rank))},
                      {"ranks", failed.ranks},
                      {"count", failed.count}},
                     failed.findings[0], words_for(failed.findings[0], failed, advice),
                     figures_text(failed.message.facts)));
    for (const memory_finding& each : failed.findings)
      whole["findings"].push_back(
          finding_json(each, words_for(each, failed, advice), failed.site, nullptr, device));
  }
  return to_text(whole);
}

std::string run_csv(const saved_run& run, const ledger_view& view) {
  std::string text = "pid,program,rank,device,gpu,moment,label,seconds,item,owner,site,bytes\n";
  for (const explain::history& process : run.processes) {
    const auto add = [&](const char* moment, const explain::snapshot& at) {
      const auto line = [&](const explain::row& in, const std::string& site, std::int64_t bytes) {
        text += csv_row({std::to_string(process.pid), process.program, process.rank,
                         std::to_string(at.ledger.device), at.ledger.gpu, moment, at.label,
                         fmt::to_string(at.seconds), describe(in.item).name, library_name(in.owner), site,
                         std::to_string(bytes)});
      };
      for (const explain::row& each : at.ledger.rows) {
        std::int64_t rest = each.bytes;
        for (const explain::site_row& one : at.ledger.sites) {
          if (!view.sites || one.item != each.item || one.owner != each.owner) continue;
          line(each, one.site, one.bytes);
          rest -= one.bytes;
        }
        if (rest != 0 || each.bytes == 0) line(each, "", rest);
      }
    };
    for (const int device : devices_in(process)) {
      add("peak", peak_of(process, device));
      add("end", end_of(process, device));
      for (const explain::snapshot* each : moments_of(process, device, explain::occasion::mark))
        add("mark", *each);
      for (const explain::snapshot* each : moments_of(process, device, explain::occasion::failure))
        add("failure", *each);
    }
  }
  return text;
}

}  // namespace cumemlab

#pragma once

#include <memory>

#include "accounting/backlog.hpp"
#include "command/command_record.hpp"
#include "command/untraced.hpp"
#include "corpus/installation.hpp"

namespace cumemlab {

struct tracing_options {
  bool events = false;
  bool stalls = false;
  bool sites = false;
  bool record = false;
  bool no_python = false;
  int restart = 0;
};

std::string new_command_name();

// The command's side of the tracer, for one run of a program.
class tracing {
 public:
  // `obstacle` is a reason not to trace that is known already.
  tracing(const installation& installed, const std::string& name, fs::path folder,
          const tracing_options& options, std::string obstacle = "");
  tracing(const tracing&) = delete;
  tracing& operator=(const tracing&) = delete;
  ~tracing();

  const std::string& name() const { return record_.name; }
  // For the program's environment. Empty if the tracer cannot be used, which the record then says.
  const settings& variables() const { return variables_; }
  // To be called several times a second while the program runs. It touches no disk.
  void keep_up();
  // Finishes the journals of the processes that could not, and saves the record where there is room.
  const command_record& finish(bool has_succeeded);

 private:
  struct traced_process {
    std::string heading;
    std::shared_ptr<explain::backlog> backlog;
  };
  void finish_journal(const std::string& name, const traced_process& process);

  fs::path folder_, tracer_;
  command_record record_;
  settings variables_;
  int socket_;
  std::map<std::string, traced_process> unclosed_;  // By their journals.
  untraced_search untraced_;
};

}  // namespace cumemlab

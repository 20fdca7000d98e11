#pragma once

#include <chrono>
#include <memory>
#include <set>

#include "accounting/backlog.hpp"
#include "command/command_record.hpp"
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

// Looks among this process's descendants for one that has a CUDA context and no tracer. Without this, such a
// program could not be told from one that uses no CUDA.
class untraced_search {
 public:
  // It takes a small share of the time, however often it is called.
  void look(const fs::path& tracer);
  const std::optional<explain::gap>& found() const { return found_; }

 private:
  std::chrono::steady_clock::time_point next_look_;
  std::set<pid_t> suspects_;
  std::optional<explain::gap> found_;
};

// The command's side of the tracer, for one run of a program.
class tracing {
 public:
  // `obstacle` is a reason not to trace that is known already.
  tracing(const installation& installed, const std::string& name, fs::path folder,
          const tracing_options& options, std::string obstacle = "");
  tracing(const tracing&) = delete;
  tracing& operator=(const tracing&) = delete;
  ~tracing();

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

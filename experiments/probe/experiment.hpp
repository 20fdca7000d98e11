#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "probe/state.hpp"

namespace probe {

struct named_function {
  const char* name;
  void (*run)(state&);
};

// Keeps the function's name, by which a bug report finds it in the source.
#define NAMED(function) (probe::named_function{#function, function})

struct parameter_description {
  std::string name;
  std::string default_value;
  std::string meaning;
  std::vector<std::string> choices;  // Empty for a whole number.
  long long minimum = 0;
  long long maximum = 0;
};

struct case_description {
  std::string name;
  named_function function;
  bool is_control = false;
  bool is_opt_in = false;
  std::map<std::string, std::string> parameters;
  std::map<std::string, std::string> variables;
  std::string process_group;  // Cases with the same one, if any, may run in one process.

  case_description& with(const std::string& parameter, long long value);
  case_description& with(const std::string& parameter, const std::string& word);
  case_description& with_variable(const std::string& variable, const std::string& value);
  // Runs only when asked for, as a case that fills the card must.
  case_description& opt_in();
};

// An experiment's description of itself, and its command line.
struct experiment {
  std::string name;
  std::string title;
  int revision = 1;                              // Raised when a reading's meaning changes.
  bool forks = false;                            // Its cases begin before CUDA has started.
  std::map<std::string, std::string> libraries;  // The versions that its figures are tied to.
  std::vector<parameter_description> parameters;
  std::vector<reading_description> readings;
  std::deque<case_description> cases;

  experiment(std::string experiment_name, std::string experiment_title);

  void add_number(const std::string& parameter, long long value, long long minimum, long long maximum,
                  const std::string& meaning);
  // The first word is the default.
  void add_choice(const std::string& parameter, const std::vector<std::string>& words,
                  const std::string& meaning);
  void add_reading(const std::string& reading, probe::unit unit, const std::string& meaning);
  case_description& add_case(const std::string& case_name, named_function function);
  case_description& add_control(const std::string& case_name, named_function function);
  // The control for any experiment that records with the meter.
  void add_meter_control();

  // Does what the command line asks, and returns the exit code.
  int run(int argc, char** argv) const;
};

// What the body of EXPERIMENT can say.
class declarations {
 public:
  explicit declarations(experiment& declared) : declared_(declared) {}

 protected:
  void number(const char* name, long long value, long long minimum, long long maximum, const char* meaning);
  // `words` is "first|second", and the first is the default.
  void choice(const char* name, const char* words, const char* meaning);

  void bytes(const char* name, const char* meaning) { declared_.add_reading(name, unit::bytes, meaning); }
  void count(const char* name, const char* meaning) { declared_.add_reading(name, unit::count, meaning); }
  void seconds(const char* name, const char* meaning) { declared_.add_reading(name, unit::seconds, meaning); }
  void ratio(const char* name, const char* meaning) { declared_.add_reading(name, unit::ratio, meaning); }
  void outcome(const char* name, const char* meaning) { declared_.add_reading(name, unit::outcome, meaning); }

  void meter_control() { declared_.add_meter_control(); }
  void family_meter_control();
  // Leaves CUDA unstarted for each case, which can then fork children that use it.
  void forks() { declared_.forks = true; }
  void library(const char* name, int major, int minor, int patch);
  // The cases so far with these functions leave nothing behind that a later one could notice.
  void share_process(std::initializer_list<void (*)(state&)> functions);

  // Settings are "size=1|2 call=free CUDA_VARIABLE=x": a case for each combination, with "{size}" in its name
  // standing for that value. A name in capitals is an environment variable.
  void add_cases(case_description each, const std::string& settings);

 private:
  experiment& declared_;
};

#define CUMEMLAB_CASES(control, opt_in, name, function, settings, ...) \
  add_cases({name, NAMED(function), control, opt_in, {}, {}, {}}, settings)
// Each takes a name, a function, and optionally settings.
#define CASE(...) CUMEMLAB_CASES(false, false, __VA_ARGS__, "", )
#define CONTROL(...) CUMEMLAB_CASES(true, false, __VA_ARGS__, "", )
#define OPT_IN_CASE(...) CUMEMLAB_CASES(false, true, __VA_ARGS__, "", )

// Defines main(). A block of declarations follows it.
#define EXPERIMENT(name, present_revision, title)                  \
  struct experiment_declarations : probe::declarations {           \
    explicit experiment_declarations(probe::experiment& declared); \
  };                                                               \
  int main(int argc, char** argv) {                                \
    probe::experiment declared(name, title);                       \
    declared.revision = present_revision;                          \
    const experiment_declarations all(declared);                   \
    return declared.run(argc, argv);                               \
  }                                                                \
  experiment_declarations::experiment_declarations(probe::experiment& declared) : declarations(declared)

}  // namespace probe

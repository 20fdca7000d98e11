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
  int revision = 1;  // Raised when a reading's meaning changes.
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

}  // namespace probe

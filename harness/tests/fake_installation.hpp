#pragma once

#include <fstream>
#include <thread>

#include "corpus/result_file.hpp"
#include "fixtures.hpp"

namespace cumemlab {

// An installation whose GPU and experiments are the scripts in fakes/.
struct run_command : command_test {
  run_command() {
    const fs::path fakes = project / "harness/tests/fakes";
    const fs::path libexec = at("libexec/cumemlab");
    fs::create_directories(libexec / "experiments");
    for (const char* name : {"gpu_info", "libcuda.sh"}) fs::copy_file(fakes / name, libexec / name);
    for (const std::string name : {"first", "second"}) {
      fs::copy_file(fakes / "experiment", libexec / "experiments" / name);
      write_file(
          at("share/cumemlab/expected/" + name + ".json"),
          R"({"format": 1, "experiment": ")" + name +
              R"(", "behaviours": [{"says": "It is 1.", "case": "*", "reading": "size", "equals": "1 B"}]})");
    }
    variables["CUMEMLAB_PREFIX"] = variables["FAKE_STATE"] = variables["CUMEMLAB_LOCK_DIR"] = scratch.path();
  }

  process_outcome run(const std::string& mode, std::vector<std::string> more = {}) {
    variables["FAKE_CASE"] = mode;
    more.insert(more.begin(), {"run", "first", "-o", "out", "--no-report"});
    return cumemlab(more);
  }
  // The script has the program as $0.
  process_outcome shell(const std::string& script) const {
    return run_process({{"env", "--default-signal=INT", "sh", "-c", script, CUMEMLAB_PROGRAM},
                        variables,
                        std::chrono::seconds(60),
                        scratch.path()});
  }
  std::vector<repetition> saved(const std::string& name) const {
    result whole = load_results({at("out")}).at(0);
    return case_in(whole, name).repetitions;
  }
  std::string driver(const std::string& version, const std::string& jit_version) const {
    for (const auto& [stem, number] :
         {std::pair{"libcuda.so.", version}, {"libnvidia-ptxjitcompiler.so.", jit_version}}) {
      if (number.empty()) continue;
      write_file(at(version) / (stem + number), "");
      fs::create_symlink(stem + number, at(version) / (std::string(stem) + "1"));
    }
    return version;
  }
  bool child_has_ended() const {
    const fs::path status = fs::path("/proc") / trimmed(read_text_file(at("child"))) / "stat";
    for (int attempt = 0; attempt < 200;
         ++attempt, std::this_thread::sleep_for(std::chrono::milliseconds(25))) {
      std::string line;
      if (!std::getline(std::ifstream(status), line) || line.find(") Z") != std::string::npos) return true;
    }
    return false;
  }
};

}  // namespace cumemlab

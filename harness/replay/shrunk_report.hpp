#pragma once

#include "bug/reproducer.hpp"
#include "replay/shrink.hpp"
#include "replay/what_if.hpp"

namespace cumemlab {

inline const std::vector<std::string> shrunk_files{"shrunk.scenario", "repro.cu", "report.md"};
inline const std::vector<std::string> shrunk_script_files{"shrunk.scenario", "repro.py"};

// The calls one after another. With --workaround it synchronizes before the last, if `has_workaround`.
reproducer straight_line_reproducer(const shrunk_scenario& shrunk, const std::string& title,
                                    bool has_workaround);

// Shrinks the answer's first failure and writes those files to `draft`, with the reproducer run on each of
// `gpus` if it is allowed. Returns what to tell the user once they are in `folder`.
document write_shrunk(const replay_answer& answer, const installation& installed,
                      const std::vector<target_options>& gpus, long long allowed, const fs::path& draft,
                      const fs::path& folder);
// The same for PyTorch's allocator, with a script that is not run.
document write_shrunk_script(const what_if& found, const fs::path& draft, const fs::path& folder);

}  // namespace cumemlab

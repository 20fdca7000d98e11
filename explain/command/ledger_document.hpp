#pragma once

#include "command/budget.hpp"
#include "command/findings.hpp"
#include "corpus/value.hpp"
#include "support/document.hpp"

namespace cumemlab {

struct ledger_view {
  explain::advice_by_item advised;  // By item, and for the blocks of some libraries by library.
  advice_book findings;
  bool sites = false;
  bool mark_columns = false;
  std::vector<std::string> between;  // Two marks; else the first and the last.
  std::optional<memory_budget> budget;
  bool in_full = false;  // Else what fits a screen.

  advice_source advice() const { return {findings, sites}; }
};

// What to know first: why memory ran out, or else who holds it. Then for each process and device the ledger
// at the peak and the end, its marks and its stalls.
document ledger_document(const saved_run& run, const ledger_view& view);

// The parts of that.
document lead_document(const saved_run& run, const ledger_view& view);
void add_sites(document& content, const explain::history& process, int device, const ledger_view& view);
void add_holders(document& content, const look& seen, const ledger_view& view);
void add_stalls(document& content, std::vector<explain::stall> stalls, bool are_asked, bool in_full);
void add_gpu_totals(document& content, const saved_run& run);

// "parameters 2 GiB, gradients 2 GiB; idle: releasable 1 GiB."
std::string split_text(const look& seen);
// "PyTorch 948 MiB, the context 530 MiB".
std::string holders_in(const explain::ledger& held);
explain::advice advice_for(explain::item which, const std::string& owner,
                           const explain::advice_by_item& advised);

// The two marks of the view, if the process has them.
std::optional<std::pair<const explain::snapshot*, const explain::snapshot*>> marks_compared(
    const explain::history& process, int device, const ledger_view& view);
// Largest growth first. Where both ledgers have them, PyTorch's tensors stand in for its cache's blocks.
std::vector<explain::site_row> site_growth(const explain::ledger& before, const explain::ledger& after);
std::string phenomenon_of(explain::stall_kind kind);

cell mebibytes(std::int64_t bytes);
// An item as people read it. JSON and CSV have its name.
std::string label_of(explain::item which);
std::string right_aligned(const std::string& text);

}  // namespace cumemlab

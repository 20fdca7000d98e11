#pragma once

#include "accounting/history.hpp"
#include "support/document.hpp"

namespace cumemlab {

// For each process and device: the peak and the end, the marks, and the last time that memory ran out.
document ledger_document(const std::vector<explain::history>& processes,
                         const explain::advice_by_item& advised);

}  // namespace cumemlab

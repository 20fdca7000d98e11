#pragma once

#include "support/document.hpp"

namespace cumemlab {

// Data goes to standard output. Throws measurement_error if it cannot be written.
void print(std::string_view text);
// In colour on a terminal, unless NO_COLOR is set.
void print(const document& content);

// Messages go to standard error, in place of any progress bar.
void tell(std::string_view message);
// Only on a terminal.
void show_progress(std::size_t done, std::size_t total, const std::string& now);

}  // namespace cumemlab

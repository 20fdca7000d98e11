#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corpus/expectations.hpp"

namespace cumemlab {

struct figure_match {
  const cumemlab::figure* figure = nullptr;
  std::optional<recorded_driver> reference;  // Empty for a figure that was written by hand.
};

// Any earlier driver is nearer than any later one.
bool is_nearer(const recorded_driver& a, const recorded_driver& b, const driver_version& driver);

// The figure whose range holds the driver; failing that, the nearest earlier recorded driver's, else the
// nearest later one's. Only the driver falls back: the rest of the scope must match.
figure_match find_figure(const std::vector<figure>& figures, const environment& environment);

// Why none of these figures applies.
std::string why_unrecorded(const std::vector<figure>& figures, const environment& environment);

// What the reader should know about the recording that a result was judged against; empty if it is its own.
std::string reference_note(const recorded_driver& reference, const environment& environment);

}  // namespace cumemlab

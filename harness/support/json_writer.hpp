#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "support/json_reader.hpp"

namespace cumemlab {

// Indented, but with a short object or list of plain values on one line, so that a reading is one line of
// a diff.
std::string to_text(const json& document);
// The same for an object that ends with a long list, of which only one item exists at a time.
std::string to_text(const json& head, const std::string& key, std::size_t count,
                    const std::function<json(std::size_t)>& item);

}  // namespace cumemlab

#pragma once

#include <nlohmann/json.hpp>

#include "support/json_reader.hpp"

namespace cumemlab {

// In ASCII, so that no text in it can steer a terminal.
inline std::string to_text(const json& document) {
  return document.dump(2, ' ', true, json::error_handler_t::replace) + "\n";
}

}  // namespace cumemlab

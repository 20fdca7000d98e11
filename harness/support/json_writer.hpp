#pragma once

#include <nlohmann/json.hpp>

#include "support/json_reader.hpp"

namespace cumemlab {

inline std::string to_text(const json& document) {
  return document.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace cumemlab

#pragma once

#include "accounting/ledger.hpp"

namespace cumemlab::explain {

constexpr std::int64_t mib = 1 << 20;

inline std::int64_t bytes_in(const ledger& held, item which, const std::string& owner) {
  for (const row& each : held.rows) {
    if (each.item == which && each.owner == owner) return each.bytes;
  }
  return 0;
}

}  // namespace cumemlab::explain

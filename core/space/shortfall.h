#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "tilesmith/v1/error.pb.h"
#include "tilesmith/v1/plan.pb.h"

namespace tilesmith {

// REASON_DOES_NOT_FIT, naming each scope that `plan` overflows; there must be one. `nearest` holds
// the nearest values of the pinned variables that fit, if any do.
absl::Status RefuseOverflowing(const v1::Plan& plan, const std::map<std::string, int64_t>& nearest);

int64_t ExcessBytes(const v1::Shortfall& shortfall);

}  // namespace tilesmith

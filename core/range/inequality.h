#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/range/bounds.h"

namespace tilesmith::range {

// Tries to prove small + gap <= large for two registers that cannot fault, where their intervals
// overlap. Intervals alone forget that min(tile, n) and n move together, or that a last tile is
// never negative. False only means that no proof was found. Adds what it did to `work`.
bool ProveAtMost(absl::Span<const Fact> facts, Register small, Register large, int64_t gap,
                 int64_t& work);

}  // namespace tilesmith::range

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"

namespace tilesmith {

// One register for each half of a box.
using IntervalPair = std::array<Interval, 2>;

// An instruction of the search's inner loop, which bounds both halves of a box in one pass: finding
// the next operation costs more than doing it.
struct PairStep {
  // `divisor` is what operand b stays within.
  PairStep(const Instruction& source, const Interval& divisor);

  uint8_t kind;
  uint8_t shift = 0;
  Instruction instruction;
};

// Runs the steps that depend on any of the `changed` variables.
void RunPairs(absl::Span<const PairStep> code, uint32_t changed, IntervalPair* registers);

}  // namespace tilesmith

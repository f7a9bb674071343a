#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"

namespace tilesmith::range {

// What is true of one register for every input in a box.
struct Fact {
  Interval range;  // Of its values where it does not fault.
  bool may_fault = false;
  int64_t divisor = 1;  // Divides every value; 0 if they are all 0.
  // Bit i is set if it may vary with the i-th of the first 32 inputs that are not points.
  uint32_t inputs = 0;
  Register same_as = 0;  // The first register that always equals it.
  // For ceildiv(n, size) where the size is at least ceildiv(n, parts): the parts, which bound it.
  std::optional<Register> at_most;
  // What computes it, with each operand's `same_as`. For an input or a constant, kSymbol.
  Instruction step = {.op = ExprOp::kSymbol};

  bool is_constant() const { return !may_fault && range.is_point(); }
};

// Bounds code that has no variables over boxes of its parameters. As in a tiling function, the
// lowest 64-bit number counts as a fault.
class BoxBounds {
 public:
  // Starts on a box. `code` must outlive the calls that follow.
  void Reset(const FlatCode& code, absl::Span<const Interval> inputs);

  // Runs as much of the code as that takes.
  const Fact& FactOf(Register index);
  // Whether it is proven that the register never faults and is never 0.
  bool Holds(Register condition);

  // The instructions and inequalities worked on so far, over all boxes.
  int64_t work() const { return work_; }

 private:
  Fact Derive(const Instruction& step) const;
  bool CoversInParts(const Fact& size, Register whole, std::optional<Register>& parts,
                     int depth) const;
  bool IsTrue(const Fact& fact, int depth);

  absl::Span<const Instruction> pending_;
  std::vector<Fact> facts_;
  int64_t work_ = 0;
};

}  // namespace tilesmith::range

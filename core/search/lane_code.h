// The search's inner loop: code that bounds a problem on several boxes at once, one in each lane of
// the processor's vectors.
//
// A step computes one end of an interval. A minimised cost needs only its low end, and so does
// nearly all that it is made of. The numbers are doubles, which vectors can divide, and which hold
// integers exactly up to kLargestInLane. A lane that meets a larger one, or a divisor that is not
// positive, says so, and its box is left to the checked intervals of core/expr.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"
#include "core/search/problem.h"

namespace tilesmith {

inline constexpr size_t kLanes = 8;
inline constexpr int64_t kLargestInLane = (int64_t{1} << 51) - 1;

struct alignas(64) Lanes {
  std::array<double, kLanes> lane;
};

// An array of Lanes. It aligns them itself, since glibc's aligned allocations fragment the heap: a
// run of searches held 140 MB more.
class LaneSlots {
 public:
  explicit LaneSlots(size_t count);

  Lanes& operator[](size_t slot) const { return first_[slot]; }

 private:
  std::unique_ptr<std::byte[]> bytes_;  // NOLINT(modernize-avoid-c-arrays)
  Lanes* first_;
};

// Immutable.
class LaneCode {
 public:
  // An index into the LaneSlots. The ends of variable i are in slots 2i and 2i + 1.
  using Slot = uint32_t;

  // In the order in which formulas of costs tend to use them, which is the order of their turns.
  enum class Op : uint8_t {
    kInput,  // Set from outside, and not run.
    kMin,
    kCeilDiv,
    kMul,
    kMulAdd,  // a + b * c
    kAdd,
    kSelectLow,  // Of b and c, by a condition from a to d.
    kDiv,
    kSub,
    kLess,
    kMax,
    kLessEqual,
    kSelectHigh,  // As kSelectLow.
    kRequire,     // The lane fails if a < b.
  };

  // Of a slot, in bytes.
  using Offset = uint32_t;

  struct Step {
    Op op = Op::kInput;
    Offset a = 0;
    Offset b = 0;
    Offset c = 0;
    Offset d = 0;
    Offset result = 0;
  };

  // Reads the problem's code, whose inputs are its variables and so many parameters.
  LaneCode(const Problem& problem, size_t parameters);

  size_t slots() const { return slots_; }
  // Readies so many slots for boxes inside the one that `registers` starts with; the rest of those
  // are as FlatCode::Bind leaves them. False if a number is too large, or has a sign that is not
  // expected.
  bool Bind(absl::Span<const Interval> registers, const LaneSlots& slots) const;
  // Runs every lane. Bit i of the result is set if lane i has failed.
  uint32_t Run(const LaneSlots& slots) const;
  // What that counts for if so many lanes hold a box, in the steps of an Effort.
  int64_t StepsToRun(size_t lanes) const;

  // The place of the first constraint that cannot hold, or else their number.
  Slot first_broken() const { return outputs_[0]; }
  // The low ends.
  Slot objective() const { return outputs_[1]; }
  Slot tiebreak() const { return outputs_[2]; }

  // The first two of those as expressions of the problem's parameters and of each variable's two
  // ends, none of which is negative.
  struct Formulas {
    Expr first_broken;
    Expr objective;
    Expr apply = 1;  // They mean nothing where a divisor may be negative.
  };
  Formulas AsFormulas(const Problem& problem, absl::Span<const Expr> parameters,
                      absl::Span<const Expr> ends) const;

 private:
  class Builder;

  // One end of a register that the body reads and does not compute.
  struct Input {
    Slot slot;
    Register index;
    Interval expected;
  };

  std::vector<Step> steps_;  // A kInput ends them.
  std::vector<Input> inputs_;
  std::vector<std::pair<Slot, double>> literals_;
  std::array<Slot, 3> outputs_ = {};
  size_t slots_ = 0;
};

}  // namespace tilesmith

// The search's inner loop: flat code that bounds both halves of a box at once.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"

namespace tilesmith {

// It has two ways to run, with the same results. Integers work for any box. Doubles take the two
// halves in one SIMD instruction, and are exact once a box is small enough.
class PairCode {
 public:
  PairCode() = default;
  // `root` holds the registers for the box that all later ones lie in. The first `first_part` of
  // the steps can run without the rest. Get takes only `outputs`.
  PairCode(std::vector<Instruction> steps, size_t first_part, absl::Span<const Register> outputs,
           absl::Span<const Interval> root);

  size_t size() const { return steps_.size(); }

  void Set(size_t variable, const Interval& first, const Interval& second);
  // Each runs the steps that depend on a variable that was set since it last ran.
  void RunFirstPart();
  void RunRest();
  Interval Get(Register index, size_t half) const;

  // Whether doubles are exact inside that half. Both parts must have run.
  bool SuitsDoubles(size_t half) const;
  void UseDoubles(bool in_doubles);

 private:
  using Lanes [[gnu::vector_size(2 * sizeof(double))]] = double;
  struct LaneBounds {
    Lanes low;
    Lanes high;
  };

  static LaneBounds ToLanes(const Interval& first, const Interval& second);
  void Run(absl::Span<const Instruction> steps, uint32_t changed);
  void RunInDoubles(absl::Span<const Instruction> steps, uint32_t changed);

  std::vector<Instruction> steps_;
  size_t first_part_ = 0;
  // The steps that may fault, or that doubles cannot hold, somewhere in the root box.
  std::vector<Instruction> risky_steps_;
  std::array<std::vector<Interval>, 2> integers_;
  std::vector<LaneBounds> doubles_;
  bool in_doubles_ = false;
  uint32_t stale_first_ = 0;
  uint32_t stale_rest_ = 0;
};

}  // namespace tilesmith

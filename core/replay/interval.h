// The results that a right program may give. Only the order of a sum or a product is free, so most
// intervals hold one value; the others carry that freedom through every later op.
#pragma once

#include <cstdint>
#include <limits>

#include "core/replay/meaning.h"
#include "core/replay/number.h"

namespace tilesmith::replay {

struct Interval {
  Word low = 0;
  Word high = 0;

  static Interval Exactly(Word word) { return {word, word}; }
  // Any value, NaN included. These ends are out of order in every dtype.
  static Interval Unspecified() { return {1, 0}; }

  bool exact() const { return low == high; }
  bool unspecified() const { return low == 1 && high == 0; }
};

// The freedom that a run has.
struct Tolerance {
  // The longest chain of rounded partial results in a sum or product.
  int64_t roundings = 0;
  // Whether Exp, Tanh and the like are a chip's, and so inexact.
  bool chip_functions = false;
};
inline constexpr Tolerance kChipTolerance = {std::numeric_limits<int64_t>::max(), true};

// The least interval that holds both.
Interval Hull(DType dtype, Interval a, Interval b);

// NaN equals NaN, and the zeros equal each other.
bool Contains(DType dtype, Interval interval, Word word);

Interval Bound(const Operation& operation, Interval a, Interval b = {}, Interval c = {});

}  // namespace tilesmith::replay

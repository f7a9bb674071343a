// The results that a right program may give for ops on a whole row of terms. In a sum or product,
// no term passes through more than `roundings` partial results.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/replay/interval.h"
#include "core/replay/meaning.h"

namespace tilesmith::replay {

// The relative error of `roundings` roundings in a row, and of adding `terms` doubles.
double RelativeError(DType dtype, int64_t roundings, int64_t terms);

// From `low` to `high`, each rounded to a float dtype.
Interval Rounded(DType dtype, double low, double high);

// The exponent of the lowest bit set in a finite number that is not zero.
int GridOf(double real);

Interval BoundReduction(const Operation& operation, absl::Span<const Interval> terms,
                        int64_t roundings);

// One result for each term.
std::vector<Interval> BoundCumSum(const Operation& operation, absl::Span<const Interval> terms,
                                  int64_t roundings);

// The `k` best values in order, or their indices.
std::vector<Interval> BoundTopValues(const Operation& operation, absl::Span<const Interval> terms,
                                     int64_t k);
std::vector<Interval> BoundTopIndices(const Operation& operation, absl::Span<const Interval> terms,
                                      int64_t k);

}  // namespace tilesmith::replay

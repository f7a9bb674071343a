// The results that a right program may give for MatMul and GroupedMatMul. Their terms are summed in
// float32, or in int32, in any order.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/types/span.h"
#include "core/replay/interval.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

// So many multiplications and additions cost about as much as one element of any other op.
inline constexpr int64_t kTermsPerElement = 16;

// K for a product, the number of keys for Attention, and 0 for any other op.
int64_t DepthOf(const Model& model, const Value& value);

// An operand, with a reader of its elements in row-major order.
struct BoundedTensor {
  const TensorType& type;
  std::function<Interval(int64_t)> at;
};

// A real number that is within `radius` of `middle`. The radius is infinite if nothing is known.
struct Estimate {
  double middle = 0;
  double radius = 0;
};

Estimate EstimateOf(DType dtype, Interval interval);
// What a float32 that lies within `estimate` may be once it is cast to `dtype`.
Interval CastEstimate(Estimate estimate, DType dtype);

// A row of a product's left operand, or a column of its right one.
struct Factors {
  Factors(const BoundedTensor& tensor, int64_t start, int64_t stride, int64_t count);

  std::vector<Estimate> terms;
  // The greatest size of a term. It is infinite if one may be NaN.
  double largest = 0;
  bool exact = true;
  // Every finite term is a multiple of 2^grid.
  int grid = 1024;
};

// A bound on the products that make up one sum.
struct Terms {
  // Of them all, without their signs.
  double size = 0;
  // Each is exactly a multiple of 2^grid.
  int grid = 1024;
};

struct DotProduct {
  Estimate sum;
  Terms terms;
};

// In float32, where no term passes through more than `roundings` partial sums.
DotProduct Dot(const Factors& row, const Factors& column, int64_t roundings);

// For a MatMul or a GroupedMatMul. It fills `result`, which has the elements of `value`, at least
// one, and `terms` too unless that is empty.
void BoundProducts(const Value& value, absl::Span<const BoundedTensor> operands, int64_t roundings,
                   absl::Span<Interval> result, absl::Span<Terms> terms);

// A float32 `sum` of `count` products, plus a `bias` that the sum may have started from.
Interval BoundBiased(Interval sum, Terms terms, int64_t count, Interval bias, int64_t roundings);

}  // namespace tilesmith::replay

#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Where in a tensor the nest's axes point: by axis of the tensor or, past a reshape that cuts
// across them, only by the place in its row-major order.
struct TensorIndex {
  std::vector<Affine> by_axis;
  std::optional<Affine> flat;

  friend bool operator==(const TensorIndex&, const TensorIndex&) = default;
};

// It has no term for a stride of 0, along which a value is broadcast.
Affine AddressOf(absl::Span<const Affine> by_axis, const Shape& strides);
Affine Flatten(absl::Span<const Affine> by_axis, const Shape& shape);
Affine Flatten(const TensorIndex& index, const Shape& shape);

TensorIndex BeforeReshape(const TensorIndex& index, const Shape& result, const Shape& input,
                          const Nest& nest);

// The index into an operand that is broadcast to `result`; nothing if a flat index cannot say.
std::optional<TensorIndex> BeforeBroadcast(const TensorIndex& index, const Shape& result,
                                           const Shape& operand);

// Removes from the front of `axes` those that together walk `extent`, and returns their index in
// it.
std::optional<Affine> TakeAxes(const Expr& extent, const Nest& nest, AxisList& axes);

// The coarsest shape that splits the axes of both, such as [4, 2, 3] for [8, 3] and [4, 6]. Nothing
// if there is none. Neither may have an extent of 1.
std::optional<Shape> CommonSplit(Shape a, Shape b);

}  // namespace tilesmith

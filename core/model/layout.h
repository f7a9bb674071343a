// Where a value's elements lie, as formulas of the dims.
#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "core/space/tensor.h"

namespace tilesmith::model {

inline constexpr ValueId kNoValue = -1;

struct Layout {
  // The input or computed value whose memory holds them. A generated value has none.
  ValueId base = kNoValue;
  Expr offset;
  Shape strides;
  // No graph op spells the way from the base, so a reader cannot share a kernel with its producer.
  bool needs_memory = false;
};

Expr ElementsIn(const Shape& shape);
Shape DenseStrides(const Shape& shape);
bool IsDense(const Shape& shape, const Shape& strides);

// The layout of `move`'s result, given its operand's. Nothing if strides of 0 or more cannot
// express it. `move` is a Reshape, a Transpose, an Expand or a Slice.
std::optional<Layout> LayoutAfter(const tilesmith::Value& move, const Shape& before, Layout layout);

}  // namespace tilesmith::model

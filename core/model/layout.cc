#include "core/model/layout.h"

#include <utility>

#include "core/expr/simplify.h"

namespace tilesmith::model {
namespace {

// Axes that follow each other in memory form a run. A reshape is a view if it cuts each run by
// itself.
std::optional<Shape> ReshapedStrides(const Shape& before, const Shape& strides,
                                     const Shape& after) {
  struct Run {
    Expr extent;
    Expr stride;
  };
  std::vector<Run> runs;  // The innermost first.
  for (size_t axis = before.size(); axis-- > 0;) {
    if (before[axis].Is(1)) continue;
    if (!runs.empty() && strides[axis] == Simplify(runs.back().stride * runs.back().extent)) {
      runs.back().extent = Simplify(runs.back().extent * before[axis]);
    } else {
      runs.push_back({before[axis], strides[axis]});
    }
  }
  if (runs.empty() || ElementsIn(before).Is(0)) return DenseStrides(after);
  Shape result(after.size());
  size_t run = 0;
  Expr covered = 1;
  for (size_t axis = after.size(); axis-- > 0;) {
    if (run + 1 < runs.size() && covered == runs[run].extent) {
      ++run;
      covered = 1;
    }
    result[axis] = Simplify(runs[run].stride * covered);
    covered = Simplify(covered * after[axis]);
  }
  // The two shapes hold as many elements, so the outermost run is right if it was reached.
  return run + 1 == runs.size() ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace

Expr ElementsIn(const Shape& shape) { return Simplify(Product(shape)); }

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = Simplify(strides[axis] * shape[axis]);
  return strides;
}

bool IsDense(const Shape& shape, const Shape& strides) {
  const Shape dense = DenseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].Is(1) && strides[axis] != dense[axis]) return false;
  }
  return true;
}

std::optional<Layout> LayoutAfter(const tilesmith::Value& move, const Shape& before,
                                  Layout layout) {
  const Shape& after = move.type.shape;
  const Shape strides = layout.strides;
  if (move.op == Op::kReshape) {
    std::optional<Shape> reshaped = ReshapedStrides(before, strides, after);
    if (!reshaped) return std::nullopt;
    layout.strides = *std::move(reshaped);
  } else if (move.op == Op::kTranspose) {
    for (size_t axis = 0; axis < after.size(); ++axis)
      layout.strides[axis] = strides[move.axes[axis]];
  } else if (move.op == Op::kExpand) {
    layout.strides.assign(after.size(), 0);
    for (size_t back = 1; back <= before.size(); ++back) {
      if (!before[before.size() - back].Is(1))
        layout.strides[after.size() - back] = strides[before.size() - back];
    }
  } else {
    if (!IsNonNegative(move.step)) return std::nullopt;
    const int axis = move.axes[0];
    layout.offset = Simplify(layout.offset + move.start * strides[axis]);
    layout.strides[axis] = Simplify(move.step * strides[axis]);
  }
  return layout;
}

}  // namespace tilesmith::model

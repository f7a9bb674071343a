#include "core/replay/shapes.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <utility>

#include "absl/status/statusor.h"
#include "core/replay/formula.h"
#include "core/replay/launch.h"
#include "core/replay/meaning.h"

namespace tilesmith::replay {
namespace {

// An expr of the request's dims, which must come to 0 or more.
absl::StatusOr<int64_t> BindSize(const std::string& text, const std::string& name,
                                 const v1::TileRequest& request) {
  Formulas formulas;
  absl::StatusOr<int64_t> size = formulas.ValueOf(text, BindDims(request, formulas));
  if (!size.ok() || *size < 0) return Unreadable(name, "\"", text, "\" is negative or unbound");
  return size;
}

// For a Tensor or a Node.
template <typename Shaped>
absl::StatusOr<Shape> BindShape(const Shaped& shaped, const std::string& name,
                                const v1::TileRequest& request) {
  Shape shape(shaped.shape().begin(), shaped.shape().end());
  int next = 0;
  for (int64_t& size : shape) {
    if (size == -1 && next < shaped.dynamic_dims_size()) {
      TS_ASSIGN_OR_RETURN(size, BindSize(shaped.dynamic_dims(next++), name, request));
    }
    if (size < 0) return Unreadable(name, "a size is negative or unbound");
  }
  return shape;
}

absl::Status CountElements(const std::string& name, TensorType& type) {
  type.elements = std::ranges::count(type.shape, 0) > 0 ? 0 : 1;
  for (const int64_t size : type.shape) {
    if (__builtin_mul_overflow(type.elements, size, &type.elements)) {
      return Unreadable(name, "its size passes 64 bits");
    }
  }
  return absl::OkStatus();
}

absl::Status BroadcastInto(Value& value, const Shape& other) {
  Shape& shape = value.shape;
  if (shape.size() < other.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& size = shape[shape.size() - other.size() + i];
    if (size == 1) size = other[i];
    if (other[i] != 1 && other[i] != size) return Unreadable(value.name, "shapes clash");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> AxisOf(const Value& value, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) return Unreadable(value.name, "there is no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

// For an op that works along one axis of `shape`, which its result starts from.
absl::Status InferAlong(int64_t given, const Shape& shape, Value& value) {
  TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, given, shape));
  value.axes = {axis};
  value.shape = shape;
  return absl::OkStatus();
}

absl::Status InferReduction(const v1::Node& node, const Shape& from, Value& value) {
  for (const int64_t given : node.axes()) {
    TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, given, from));
    value.axes.push_back(axis);
  }
  const Op fold = MeaningOf(value.operation.op).fold;
  const bool needs_terms = fold == Op::kMax || fold == Op::kMin;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (node.axes().empty()) value.axes.push_back(axis);
    const bool reduced = std::ranges::count(value.axes, axis) > 0;
    if (reduced && needs_terms && from[axis] == 0) return Unreadable(value.name, "it has no terms");
    if (!reduced || node.keep_dims()) value.shape.push_back(reduced ? 1 : from[axis]);
  }
  return absl::OkStatus();
}

absl::Status InferTranspose(const v1::Node& node, const Shape& from, Value& value) {
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    const int64_t given = i < node.perm_size() ? node.perm(static_cast<int>(i)) : -1 - i;
    TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, given, from));
    if (std::ranges::count(value.axes, axis) > 0) return Unreadable(value.name, "an axis repeats");
    value.axes.push_back(axis);
    value.shape.push_back(from[axis]);
    value.strides.push_back(DenseStrides(from)[axis]);
  }
  return absl::OkStatus();
}

absl::Status InferSlice(const v1::Node& node, const Shape& from, Value& value) {
  if (node.ends_size() != node.starts_size()) return Unreadable(value.name, "ends are missing");
  value.shape = from;
  value.strides = DenseStrides(from);
  for (int i = 0; i < node.starts_size(); ++i) {
    TS_ASSIGN_OR_RETURN(const int64_t axis,
                        AxisOf(value, i < node.axes_size() ? node.axes(i) : i, from));
    const int64_t step = i < node.steps_size() ? node.steps(i) : 1;
    if (step == 0) return Unreadable(value.name, "a step is 0");
    const int64_t size = from[axis];
    if (size == 0) continue;
    // Going backwards, a slice starts at the last element at most, and may end before the first.
    const int64_t back = step < 0 ? 1 : 0;
    const auto clamp = [&](int64_t place, int64_t least) {
      return std::clamp(place < 0 ? place + size : place, least, size - back);
    };
    const int64_t start = clamp(node.starts(i), 0);
    const int64_t end = clamp(node.ends(i), -back);
    const int64_t last = step < 0 ? end + 1 : end - 1;
    value.start += value.strides[axis] * start;
    value.shape[axis] = (step < 0 ? last > start : last < start) ? 0 : (last - start) / step + 1;
    if (value.shape[axis] > 1) value.strides[axis] *= step;
  }
  return absl::OkStatus();
}

absl::Status InferConcat(const Model& model, const v1::Node& node, const Shape& from,
                         Value& value) {
  TS_RETURN_IF_ERROR(InferAlong(node.axis(), from, value));
  const int64_t axis = value.axes[0];
  for (size_t i = 1; i < value.operands.size(); ++i) {
    Shape part = model.values[value.operands[i]].shape;
    if (part.size() != from.size() ||
        __builtin_add_overflow(value.shape[axis], std::exchange(part[axis], from[axis]),
                               &value.shape[axis]) ||
        part != from) {
      return Unreadable(value.name, "shapes clash");
    }
  }
  return absl::OkStatus();
}

absl::Status InferGather(const v1::Node& node, const Shape& from, const Shape& indices,
                         Value& value) {
  TS_RETURN_IF_ERROR(InferAlong(node.axis(), from, value));
  const int64_t axis = value.axes[0];
  value.shape.insert(value.shape.erase(value.shape.begin() + axis), indices.begin(), indices.end());
  return absl::OkStatus();
}

absl::Status InferTopK(const v1::Node& node, const Shape& from, Value& value) {
  TS_RETURN_IF_ERROR(InferAlong(node.has_axis() ? node.axis() : -1, from, value));
  int64_t& size = value.shape[value.axes[0]];
  if (node.k() < 0 || node.k() > size) return Unreadable(value.name, "k is out of range");
  size = node.k();
  return absl::OkStatus();
}

absl::Status InferGatherElements(const v1::Node& node, const Shape& from, const Shape& indices,
                                 Value& value) {
  TS_RETURN_IF_ERROR(InferAlong(node.axis(), indices, value));
  bool fits = from.size() == indices.size();
  for (int64_t axis = 0; fits && axis < std::ssize(from); ++axis) {
    fits = axis == value.axes[0] || indices[axis] <= from[axis];
  }
  return fits ? absl::OkStatus() : Unreadable(value.name, "shapes clash");
}

// Its axes are the leading ones that each index names.
absl::Status InferScatter(const Shape& from, const Shape& indices, const Shape& updates,
                          Value& value) {
  if (indices.empty() || indices.back() > std::ssize(from)) {
    return Unreadable(value.name, "its indices name too many axes");
  }
  Shape wanted(indices.begin(), indices.end() - 1);
  wanted.insert(wanted.end(), from.begin() + indices.back(), from.end());
  if (updates != wanted) return Unreadable(value.name, "shapes clash");
  value.shape = from;
  for (int64_t axis = 0; axis < indices.back(); ++axis) value.axes.push_back(axis);
  return absl::OkStatus();
}

absl::Status InferMatMul(const Shape& a, const Shape& b, Value& value) {
  if (a.empty() || b.empty() || a.back() != b[b.size() > 1 ? b.size() - 2 : 0]) {
    return Unreadable(value.name, "shapes clash");
  }
  value.shape = BatchAxesOf(a);
  TS_RETURN_IF_ERROR(BroadcastInto(value, BatchAxesOf(b)));
  if (a.size() > 1) value.shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) value.shape.push_back(b.back());
  return absl::OkStatus();
}

absl::Status InferGroupedMatMul(const Shape& x, const Shape& weights, const Shape& ends,
                                Value& value) {
  if (x.size() != 2 || weights.size() != 3 || x[1] != weights[1] || ends != Shape{weights[0]}) {
    return Unreadable(value.name, "shapes clash");
  }
  value.shape = {x[0], weights[2]};
  return absl::OkStatus();
}

absl::Status InferAttention(const Shape& q, const Shape& k, const Shape& v, const Shape& mask,
                            Value& value) {
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || q[0] != k[0] || q[3] != k[3] ||
      !std::equal(k.begin(), k.end() - 1, v.begin())) {
    return Unreadable(value.name, "shapes clash");
  }
  if (q[1] > 0 && (k[1] == 0 || q[1] % k[1] != 0)) {
    return Unreadable(value.name, "its heads do not divide");
  }
  const Shape scores = value.shape = {q[0], q[1], q[2], k[2]};
  TS_RETURN_IF_ERROR(BroadcastInto(value, mask));
  if (value.shape != scores) return Unreadable(value.name, "its mask is larger than its scores");
  value.shape.back() = v[3];
  return absl::OkStatus();
}

absl::Status InferSizes(const v1::TileRequest& request, const Model& model, const v1::Node& node,
                        Value& value) {
  const auto shape_of = [&](size_t i) -> const Shape& {
    return model.values[value.operands[i]].shape;
  };
  switch (FamilyOf(value.operation.op)) {
    case Family::kElementwise:
      for (size_t i = 0; i < value.operands.size(); ++i) {
        TS_RETURN_IF_ERROR(BroadcastInto(value, shape_of(i)));
      }
      return absl::OkStatus();
    case Family::kReduction:
      return InferReduction(node, shape_of(0), value);
    case Family::kGather:
      return InferGather(node, shape_of(0), shape_of(1), value);
    case Family::kGatherElements:
      return InferGatherElements(node, shape_of(0), shape_of(1), value);
    case Family::kScatter:
      return InferScatter(shape_of(0), shape_of(1), shape_of(2), value);
    case Family::kCumSum:
      return InferAlong(node.axis(), shape_of(0), value);
    case Family::kTopK:
      return InferTopK(node, shape_of(0), value);
    case Family::kIota: {
      TS_ASSIGN_OR_RETURN(const Shape shape, BindShape(node, value.name, request));
      return InferAlong(node.axis(), shape, value);
    }
    case Family::kMatMul:
      return InferMatMul(shape_of(0), shape_of(1), value);
    case Family::kGroupedMatMul:
      return InferGroupedMatMul(shape_of(0), shape_of(1), shape_of(2), value);
    case Family::kAttention:
      return InferAttention(shape_of(0), shape_of(1), shape_of(2),
                            value.operands.size() > 3 ? shape_of(3) : Shape(), value);
    case Family::kTranspose:
      return InferTranspose(node, shape_of(0), value);
    case Family::kSlice:
      return InferSlice(node, shape_of(0), value);
    case Family::kConcat:
      return InferConcat(model, node, shape_of(0), value);
    case Family::kReshape: {
      TS_ASSIGN_OR_RETURN(value.shape, BindShape(node, value.name, request));
      TS_RETURN_IF_ERROR(CountElements(value.name, value));
      if (value.elements != model.values[value.operands[0]].elements) {
        return Unreadable(value.name, "it changes the number of elements");
      }
      value.strides = DenseStrides(value.shape);
      return absl::OkStatus();
    }
    case Family::kExpand: {
      TS_ASSIGN_OR_RETURN(value.shape, BindShape(node, value.name, request));
      TS_RETURN_IF_ERROR(BroadcastInto(value, shape_of(0)));
      value.strides = BroadcastStrides(shape_of(0), value.shape);
      return absl::OkStatus();
    }
    case Family::kConstant:
      return absl::OkStatus();
    case Family::kCopy:
    case Family::kInput:
      return Unreadable(value.name, "no graph has that op");
  }
  std::abort();
}

}  // namespace

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 0);
  if (std::ranges::count(shape, 0) > 0) return strides;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) strides[i] = stride;
  return strides;
}

Shape BroadcastStrides(const Shape& from, const Shape& to) {
  Shape strides = DenseStrides(from);
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Shape BatchAxesOf(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)};
}

absl::Status InferShape(const v1::TileRequest& request, const Model& model, const v1::Node& node,
                        Value& value) {
  TS_RETURN_IF_ERROR(InferSizes(request, model, node, value));
  return CountElements(value.name, value);
}

absl::StatusOr<TensorType> InferStrides(const v1::TileRequest& request, const v1::Tensor& input,
                                        Value& view) {
  if (input.strides_size() != std::ssize(view.shape)) {
    return Unreadable(view.name, "it needs one stride for each axis");
  }
  Wide span = 1;
  for (const int64_t size : view.shape) {
    const std::string& text = input.strides(static_cast<int>(view.strides.size()));
    TS_ASSIGN_OR_RETURN(view.strides.emplace_back(), BindSize(text, view.name, request));
    if (view.elements > 0) span += Wide{size - 1} * view.strides.back();
    if (span > std::numeric_limits<int64_t>::max()) {
      return Unreadable(view.name, "its size passes 64 bits");
    }
  }
  const int64_t elements = view.elements > 0 ? static_cast<int64_t>(span) : 0;
  return TensorType{view.dtype, {elements}, elements};
}

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, const v1::TileRequest& request) {
  TensorType type;
  TS_ASSIGN_OR_RETURN(type.dtype, ParseDType(tensor.dtype(), "dtype"));
  TS_ASSIGN_OR_RETURN(type.shape, BindShape(tensor, tensor.name(), request));
  TS_RETURN_IF_ERROR(CountElements(tensor.name(), type));
  return type;
}

}  // namespace tilesmith::replay

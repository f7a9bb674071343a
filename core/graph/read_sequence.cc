#include "core/graph/read_sequence.h"

#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/expr/simplify.h"

namespace tilesmith {
namespace {

// Twice this many candidates, with their scratch, still fit UB.
constexpr int64_t kMaxRanked = 2048;

ValueId Zeros(NodeContext& node, TensorType type) {
  const ValueId zero =
      node.Add({.op = Op::kConstant, .type = {type.dtype, {}}, .scalar = {.integer = 0}});
  return node.Add({.op = Op::kExpand, .type = std::move(type), .inputs = {zero}});
}

ValueId Flipped(NodeContext& node, ValueId id, int axis) {
  const TensorType type = node.TypeOfValue(id);
  return node.Add({.op = Op::kSlice,
                   .type = type,
                   .inputs = {id},
                   .axes = {axis},
                   .start = Simplify(type.shape[axis] - 1),
                   .step = -1});
}

ValueId SwappedWithLastAxis(NodeContext& node, ValueId id, int axis) {
  Value swap{.op = Op::kTranspose, .type = node.TypeOfValue(id), .inputs = {id}};
  if (axis + 1 == std::ssize(swap.type.shape)) return id;
  swap.axes.resize(swap.type.shape.size());
  std::iota(swap.axes.begin(), swap.axes.end(), 0);
  std::swap(swap.axes[axis], swap.axes.back());
  std::swap(swap.type.shape[axis], swap.type.shape.back());
  return node.Add(std::move(swap));
}

}  // namespace

absl::StatusOr<ValueId> ReadCumSum(NodeContext& node) {
  const v1::Node& message = node.node();
  TS_ASSIGN_OR_RETURN(const auto axes, node.ReadAxes({message.axis()}, "axis"));
  const TensorType type = node.TypeOf(0);
  if (type.shape[axes[0]].Is(1)) return message.exclusive() ? Zeros(node, type) : node.IdOf(0);
  const auto in_order = [&](ValueId id) {
    return message.reverse() ? Flipped(node, id, axes[0]) : id;
  };
  return in_order(node.Add({.op = Op::kCumSum,
                            .type = type,
                            .inputs = {in_order(node.IdOf(0))},
                            .axes = axes,
                            .exclusive = message.exclusive()}));
}

absl::StatusOr<Operand> ReadTopK(NodeContext& node) {
  const v1::Node& message = node.node();
  if (message.outputs_size() != 2)
    return node.Bad("needs two `outputs`: a name for the values, and one for the indices");
  const int64_t k = message.k();
  if (!message.has_k() || k < 0) return node.Bad("needs `k`; give one of 0 or more");
  if (k > kMaxRanked)
    return node.Refusal(v1::REASON_UNSUPPORTED, "`k` is ", k, "; use at most ", kMaxRanked);
  TS_ASSIGN_OR_RETURN(const auto axes,
                      node.ReadAxes({message.has_axis() ? message.axis() : -1}, "axis"));
  const int axis = axes[0];
  TensorType type = node.TypeOf(0);
  const Expr length = std::exchange(type.shape[axis], k);
  TS_RETURN_IF_ERROR(node.Require(
      LessEqual(k, length), node.Bad("`k` is ", k, ", which is more than the axis has; lower it")));
  if (k == 0 || length.Is(1)) {
    const ValueId values = k == 0 ? Zeros(node, type) : node.IdOf(0);
    return Operand{.id = values, .second_result = Zeros(node, {DType::kInt64, type.shape})};
  }
  std::swap(type.shape[axis], type.shape.back());
  Value result{.op = Op::kTopK,
               .type = type,
               .inputs = {SwappedWithLastAxis(node, node.IdOf(0), axis)},
               .axes = {static_cast<int>(type.shape.size()) - 1},
               .smallest = message.smallest()};
  const ValueId values = node.Add(result);
  result.type.dtype = DType::kInt64;
  result.gives_indices = true;
  const ValueId indices = node.Add(std::move(result));
  return Operand{.id = SwappedWithLastAxis(node, values, axis),
                 .second_result = SwappedWithLastAxis(node, indices, axis)};
}

}  // namespace tilesmith

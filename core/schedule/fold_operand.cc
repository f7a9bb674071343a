#include "core/schedule/fold_operand.h"

#include <optional>
#include <utility>

#include "core/schedule/layout.h"

namespace tilesmith {
namespace {

// Lets a Fuser pull through moves alone, and calls each value's tensor by the value's id.
class MovesOnly final : public Storage {
 public:
  MovesOnly(const Graph& graph, const Storage& stored, bool through_gathers)
      : graph_(graph), stored_(stored), through_gathers_(through_gathers) {}

  std::optional<TensorId> Find(ValueId value) const override {
    const Op op = graph_[value].op;
    const bool folds = op == Op::kTranspose || op == Op::kReshape || op == Op::kSlice ||
                       op == Op::kExpand || op == Op::kView ||
                       (op == Op::kGather && through_gathers_);
    return folds && !stored_.Find(value) ? std::nullopt : std::optional(value);
  }
  TensorId Require(ValueId value) override { return value; }
  bool IsFarBehind(ValueId /*value*/) const override { return false; }
  int CountComputation(ValueId /*value*/) override { return 0; }

 private:
  const Graph& graph_;
  const Storage& stored_;
  bool through_gathers_;
};

}  // namespace

Access TraceOperand(const Graph& graph, const Storage& storage, ValueId id,
                    const TensorIndex& index, const std::vector<Axis>& axes, bool through_gathers) {
  MovesOnly moves(graph, storage, through_gathers);
  Nest scratch{.axes = axes};
  const Policy policy;
  const OpId op = Fuser(graph, policy, moves, scratch).Pull(id, index);
  return scratch.ops[op].action == Action::kLoad ? scratch.ops[op].access
                                                 : DenseOperand(graph, id, index);
}

Access DenseOperand(const Graph& graph, ValueId id, const TensorIndex& index) {
  return {.tensor = id, .address = Flatten(index, graph[id].type.shape)};
}

OpId AddOperand(DType dtype, Access traced, Storage& storage, Nest& nest) {
  traced.tensor = storage.Require(traced.tensor);
  for (Lookup& lookup : traced.lookups) lookup.tensor = storage.Require(lookup.tensor);
  const AxisSet axes = traced.address.axes() | traced.lookup_axes();
  nest.ops.push_back(
      {.action = Action::kOperand, .dtype = dtype, .axes = axes, .access = std::move(traced)});
  return static_cast<OpId>(nest.ops.size()) - 1;
}

bool IsPitch(const Expr& stride) { return !stride.Is(0) && !RunsBackwards(stride); }

}  // namespace tilesmith

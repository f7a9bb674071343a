#include "core/schedule/split_product.h"

#include <limits>
#include <utility>
#include <vector>

#include "core/ir/symbols.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// A shorter part would not pay for the barrier that joins it.
constexpr int64_t kLeastPart = 128;
// With this many of the largest blocks for each core, every core has work enough.
constexpr int64_t kEnoughBlocksPerCore = 2;
constexpr int64_t kQueriesPerBlock = 128;

struct LongSum {
  Expr length;
  Expr blocks;  // About how many there are without a split.
};

std::optional<LongSum> LongSumOf(const Graph& graph, const Value& value, const Chip& chip) {
  const Shape& shape = value.type.shape;
  if (value.op == Op::kMatMul) {
    return LongSum{graph[value.inputs[0]].type.shape.back(),
                   Product(shape) / (chip.l0c_bytes / BytesOf(DType::kFloat32))};
  }
  // A causal block's keys end at its own queries, so a few of those have few keys.
  if (value.op != Op::kAttention || value.is_causal) return std::nullopt;
  const Shape& keys = graph[value.inputs[1]].type.shape;
  return LongSum{keys[2],
                 Max(shape[0] * keys[1], shape[0] * shape[1] * shape[2] / kQueriesPerBlock)};
}

class PartJoiner {
 public:
  PartJoiner(Graph& graph, Value whole) : graph_(graph), whole_(std::move(whole)) {}

  ValueId Join(const Expr& parts) {
    Value partial = whole_;
    partial.is_partial = true;
    partial.type.dtype = SumDTypeOf(graph_[whole_.inputs[0]].type.dtype);
    partial.type.shape.insert(partial.type.shape.begin(), parts);
    if (whole_.op == Op::kMatMul) return Finish(Reduce(Op::kReduceSum, Add(std::move(partial)), 0));

    partial.type.shape.insert(partial.type.shape.begin(), 3);
    const ValueId planes = Add(std::move(partial));
    const ValueId greatest = Plane(planes, 1);
    const ValueId weights =
        Apply(Op::kExp, {Apply(Op::kSub, {greatest, Reduce(Op::kReduceMax, greatest, 1)})});
    const auto weighted_sum = [&](int plane) {
      return Reduce(Op::kReduceSum, Apply(Op::kMul, {Plane(planes, plane), weights}), 1);
    };
    const ValueId values = weighted_sum(0);
    // A row that sees no key has sums of 0.
    const ValueId least = Add({.op = Op::kConstant,
                               .type = {DType::kFloat32, {}},
                               .scalar = {.real = std::numeric_limits<float>::min()}});
    return Finish(Apply(Op::kDiv, {values, Apply(Op::kMax, {weighted_sum(2), least})}));
  }

 private:
  ValueId Add(Value value) {
    value.origin = whole_.origin;
    return graph_.Add(std::move(value));
  }

  ValueId Apply(Op op, absl::InlinedVector<ValueId, 3> inputs) {
    return Add({.op = op, .type = graph_[inputs[0]].type, .inputs = inputs});
  }

  ValueId AlongOneAxis(Value value, ValueId input, int axis) {
    value.type = graph_[input].type;
    value.type.shape[axis] = 1;
    value.inputs = {input};
    value.axes = {axis};
    return Add(std::move(value));
  }

  ValueId Reduce(Op op, ValueId input, int axis) { return AlongOneAxis({.op = op}, input, axis); }

  ValueId Plane(ValueId planes, int plane) {
    return AlongOneAxis({.op = Op::kSlice, .start = plane}, planes, 0);
  }

  ValueId Finish(ValueId sums) {
    const DType dtype = graph_[sums].type.dtype;
    const ValueId id =
        Add({.op = Op::kReshape, .type = {dtype, whole_.type.shape}, .inputs = {sums}});
    return dtype == whole_.type.dtype ? id
                                      : Add({.op = Op::kCast, .type = whole_.type, .inputs = {id}});
  }

  Graph& graph_;
  Value whole_;
};

}  // namespace

std::optional<SplitGraph> SplitLongestSum(const Graph& graph, const Chip& chip, const Expr& parts) {
  if (chip.cube_cores < 2) return std::nullopt;
  SplitGraph split{
      .graph = {.dims = graph.dims, .checks = graph.checks, .in_place = graph.in_place}};
  const Value* chosen = nullptr;
  double best_gain = 0;
  ir::SizeEstimator typical;
  for (const Value& value : graph.values) {
    const auto sum = LongSumOf(graph, value, chip);
    if (!sum) continue;
    const Expr is_long = LessEqual(2 * kLeastPart, sum->length);
    const Expr leaves_cores = Less(sum->blocks, kEnoughBlocksPerCore * chip.cube_cores);
    const double gain = typical(sum->length) / (typical(sum->blocks) + 1);
    if (is_long.Is(0) || leaves_cores.Is(0) || gain <= best_gain) continue;
    best_gain = gain;
    chosen = &value;
    split.guard = And(is_long, leaves_cores);
    split.most_parts = Max(Min(sum->length / kLeastPart, chip.cube_cores), 2);
  }
  if (chosen == nullptr) return std::nullopt;

  std::vector<ValueId> moved;
  for (const Value& source : graph.values) {
    Value value = source;
    for (ValueId& input : value.inputs) input = moved[input];
    moved.push_back(&source == chosen ? PartJoiner(split.graph, std::move(value)).Join(parts)
                                      : split.graph.Add(std::move(value)));
  }
  for (const ValueId output : graph.outputs) split.graph.outputs.push_back(moved[output]);
  return split;
}

}  // namespace tilesmith

// Works out from the outputs back how many of each value's elements must exist. Where that depends
// on more than the shapes, it takes the least, so that the bound stays a bound.
#include "core/schedule/roofline.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/cost/cube.h"
#include "core/cost/machine.h"
#include "core/cost/vector_cost.h"
#include "core/schedule/tile_builder.h"
#include "core/target/call.h"

namespace tilesmith {
namespace {

struct Need {
  bool all = false;
  Expr elements;
  uint32_t whole_axes =
      0;  // A set of axes, every index along which is needed for some index of the rest.
  // What static slices take of each axis: the length of each, by its start.
  std::map<int, std::map<int64_t, int64_t>> ranges;

  void AtLeast(const Expr& count) {
    constexpr int64_t kMaxFormulaSize = 256;
    if (elements.size() + count.size() <= kMaxFormulaSize)
      elements = elements.Is(0) ? count : Max(elements, count);
  }
};

Expr ElementsOf(const Value& value) { return Product(value.type.shape); }

Expr Settle(Need& need, const Value& value) {
  if (need.all) return ElementsOf(value);
  for (const auto& [axis, ranges] : need.ranges) {
    int64_t covered = 0;
    int64_t end = 0;
    for (const auto& [start, length] : ranges) {
      covered += std::max<int64_t>(start + length - std::max(start, end), 0);
      end = std::max(end, start + length);
    }
    Shape shape = value.type.shape;
    shape[axis] = covered;
    need.AtLeast(Product(shape));
  }
  return need.elements;
}

// The rows of k and v that an attention needs.
Expr KeysSeen(const Graph& graph, const Value& attention) {
  const Expr& keys = graph[attention.inputs[1]].type.shape[2];
  return attention.is_causal ? Min(keys, attention.type.shape[2]) : keys;
}

// A GroupedMatMul is taken to use as many groups as it has rows for, as it is when priced.
void PassBackProduct(const Graph& graph, const Value& value, std::vector<Need>& needs) {
  for (size_t place = 0; place < std::min<size_t>(value.inputs.size(), 3); ++place) {
    Shape shape = graph[value.inputs[place]].type.shape;
    if (value.op == Op::kGroupedMatMul && place == 2) break;
    if (value.op == Op::kGroupedMatMul && place == 1) shape[0] = Min(shape[0], value.type.shape[0]);
    if (value.op == Op::kAttention && place > 0) shape[2] = KeysSeen(graph, value);
    Need& need = needs[value.inputs[place]];
    need.all = need.all || shape == graph[value.inputs[place]].type.shape;
    need.AtLeast(Product(shape));
  }
}

// On one cube core, for `elements` of the result.
Expr ProductCycles(const Graph& graph, const Value& value, const Expr& elements, const Chip& chip) {
  constexpr int64_t kPerFractal = kFractalRows * kFractalRows;
  const TensorType& first = graph[value.inputs[0]].type;
  if (value.op != Op::kAttention)
    return MultiplyCycles(first.dtype, elements / kPerFractal, first.shape.back(), 0, chip);
  const Expr& width = value.type.shape.back();
  const Expr scores = elements / Max(width, 1) * KeysSeen(graph, value) / (value.is_causal ? 2 : 1);
  return MultiplyCycles(first.dtype, scores / kPerFractal, first.shape.back() + width, 0, chip);
}

// GatherElements takes all of its table's other axes, and a reduction all that it reduces. So a
// gather from a softmax still needs every row, and all of each.
void PassBackAxes(const Value& value, const Need& own, const Value& input, bool is_first,
                  Need& need) {
  const OpKind kind = InfoOf(value.op).kind;
  const bool passes =
      value.op == Op::kGatherElements
          ? own.all && is_first && value.type.shape[value.axes[0]].constant() > 0
          : own.whole_axes != 0 && kind != OpKind::kMovement && value.op != Op::kCumSum;
  if (!passes) return;
  const Shape& shape = input.type.shape;
  const auto skipped = std::ssize(value.type.shape) - std::ssize(shape);
  uint32_t whole = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool is_own = std::ranges::count(value.axes, axis) > 0;
    bool is_whole = false;
    if (value.op == Op::kGatherElements) {
      is_whole = !is_own && shape[axis] == value.type.shape[axis];
    } else {
      is_whole =
          (kind == OpKind::kReduction && is_own) || (own.whole_axes >> (axis + skipped) & 1U) != 0;
    }
    whole |= is_whole || shape[axis].Is(1) ? 1U << axis : 0;
  }
  if (std::popcount(whole) > std::popcount(need.whole_axes)) need.whole_axes = whole;
  need.all = need.all || std::cmp_equal(std::popcount(whole), shape.size());
}

// `count` is how many elements `value` reads.
void PassBack(const Value& value, bool all, const Expr& count, const Value& input, Need& need) {
  const OpKind kind = InfoOf(value.op).kind;
  const bool one_to_one = value.op == Op::kReshape || value.op == Op::kTranspose ||
                          kind == OpKind::kReduction ||
                          (kind != OpKind::kMovement && input.type.shape == value.type.shape);
  if (all && (one_to_one || value.op == Op::kConcat)) {
    need.all = true;
  } else if (value.op == Op::kSlice) {
    const auto length = value.type.shape[value.axes[0]].constant();
    if (all && length && value.start.constant() && value.step.Is(1)) {
      int64_t& longest = need.ranges[value.axes[0]][*value.start.constant()];
      longest = std::max(longest, *length);
    } else {
      need.AtLeast(count);
    }
  } else if (one_to_one) {
    need.AtLeast(count);
  } else if (all && value.op != Op::kScatterND) {
    need.AtLeast(Min(ElementsOf(input), count));
  }
}

// The least cycles for each element of any form of an op's call, on large tiles.
class Rates {
 public:
  Rates(const Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  double Of(const Value& value) {
    Key key{value.op, value.type.dtype, value.approximate, value.fmod, {}};
    for (const ValueId id : value.inputs) {
      const Value& input = graph_[id];
      const auto constant = input.scalar.integer ? input.scalar.integer->hash()
                                                 : std::bit_cast<uint64_t>(input.scalar.real);
      std::get<4>(key).emplace_back(input.type.dtype, input.op == Op::kConstant, constant);
    }
    const auto [entry, is_new] = known_.try_emplace(std::move(key));
    if (!is_new) return entry->second.value_or(0);
    const bool reduces = InfoOf(value.op).kind == OpKind::kReduction;
    for (const bool other_form : {false, true}) {
      const auto cycles = [&](int64_t elements) {
        return CyclesOf(reduces ? Reduction(value, elements, other_form)
                                : Elementwise(value, elements, other_form));
      };
      const auto half = cycles(kElements / 2);
      const auto whole = cycles(kElements);
      if (!half || !whole) continue;
      const double rate = std::min(*whole, 2 * (*whole - *half)) / kElements;
      entry->second = std::min(entry->second.value_or(rate), rate);
    }
    return entry->second.value_or(0);
  }

 private:
  using Key = std::tuple<Op, DType, bool, bool, std::vector<std::tuple<DType, bool, uint64_t>>>;
  static constexpr int64_t kElements = 4096;

  std::optional<double> CyclesOf(const Call& call) const {
    const auto implementation = Implement(target_, call);
    if (!implementation) return std::nullopt;
    double cycles = 0;
    for (const CostTerm& term : implementation->cost) {
      if (term.when.constant().value_or(0) != 0)
        cycles += term.cycles * static_cast<double>(term.count.constant().value_or(0));
    }
    return cycles;
  }

  Call Elementwise(const Value& value, int64_t elements, bool with_literals) const {
    Call call = CallOf(value);
    call.extents = {elements};
    call.outputs = {View{0, value.type.dtype, 0, {1}}};
    for (const ValueId id : value.inputs) {
      const Value& input = graph_[id];
      const auto tile = static_cast<TileId>(call.inputs.size()) + 1;
      call.inputs.push_back(with_literals && input.op == Op::kConstant
                                ? CallInput(Literal{input.type.dtype, input.scalar})
                                : View{tile, input.type.dtype, 0, {1}});
    }
    return call;
  }

  Call Reduction(const Value& value, int64_t elements, bool across_rows) const {
    const DType dtype = graph_[value.inputs[0]].type.dtype;
    constexpr int64_t kRow = 1024;
    const int64_t row = across_rows ? kRow : elements;
    const ExprList strides = across_rows ? ExprList{0, 1} : ExprList{1, 0};
    Call call{.op = value.op,
              .extents = {elements / row, row},
              .outputs = {View{0, dtype, 0, strides}},
              .inputs = {View{1, dtype, 0, {row, 1}}},
              .reduced_axes = {across_rows ? 0 : 1}};
    if (value.op == Op::kArgMax) call.outputs.push_back({2, DType::kInt64, 0, strides});
    return call;
  }

  const Graph& graph_;
  const Target& target_;
  std::map<Key, std::optional<double>> known_;
};

}  // namespace

Expr RooflineCycles(const Graph& graph, const Chip& chip) {
  // Work on an expanded value is done before it is expanded, so it is left out.
  std::vector<bool> expanded;
  for (const Value& value : graph.values) {
    const bool inherits =
        std::ranges::any_of(value.inputs, [&](ValueId input) { return expanded[input]; });
    expanded.push_back(value.op == Op::kExpand || value.op == Op::kIota ||
                       (inherits && InfoOf(value.op).kind != OpKind::kReduction));
  }
  Rates rates(graph, TargetOf(chip));
  std::vector<Need> needs(graph.values.size());
  std::vector<Expr> bytes;
  for (int position = 0; position < std::ssize(graph.outputs); ++position) {
    ValueId output = graph.outputs[position];
    // In place, a ScatterND writes only its updates. Other ops may leave any part as it is.
    if (std::ranges::count(graph.in_place, position, &std::pair<int, int>::first) > 0) {
      const Value& value = graph[output];
      if (value.op == Op::kScatterND) {
        output = value.inputs[2];
      } else if (InfoOf(value.op).kind == OpKind::kMovement) {
        continue;
      }
    }
    needs[output].all = true;
    bytes.push_back(ElementsOf(graph[output]) * BytesOf(graph[output].type.dtype));
  }
  std::vector<std::pair<Expr, double>> work;  // Cycles for each element, by the number of elements.
  Expr cube_cycles;
  for (size_t id = needs.size(); id-- > 0;) {
    const Value& value = graph.values[id];
    const OpKind kind = InfoOf(value.op).kind;
    Expr count = Settle(needs[id], value);
    if (kind == OpKind::kProduct) {
      if (needs[id].all) PassBackProduct(graph, value, needs);
      cube_cycles += ProductCycles(graph, value, count, chip);
      continue;
    }
    const bool has_several_results = value.op == Op::kCumSum || value.op == Op::kTopK;
    if (kind == OpKind::kReduction && !has_several_results) {
      for (const int axis : value.axes) count *= graph[value.inputs[0]].type.shape[axis];
    }
    // Any of a TopK's results depends on its whole row.
    if (value.op == Op::kTopK)
      count = count / value.type.shape.back() * graph[value.inputs[0]].type.shape.back();
    if (needs[id].all && kind == OpKind::kReduction) count = ElementsOf(graph[value.inputs[0]]);
    for (const ValueId input : value.inputs) {
      PassBack(value, needs[id].all, count, graph[input], needs[input]);
      PassBackAxes(value, needs[id], graph[input], input == value.inputs[0], needs[input]);
    }
    if (value.op == Op::kInput) bytes.push_back(count * BytesOf(value.type.dtype));
    if (kind == OpKind::kMovement || expanded[id] || has_several_results) continue;
    // Reducing n values takes n - 1 steps.
    if (kind == OpKind::kReduction) count = Max(count - ElementsOf(value), 0);
    if (work.empty() || work.back().first != count) work.emplace_back(count, 0);
    work.back().second += rates.Of(value);
  }
  std::vector<Expr> cycles;
  cycles.reserve(work.size());
  for (const auto& [elements, rate] : work)
    cycles.push_back(VectorCycles(elements / chip.vector_cores, rate));
  const Expr on_vector = Max(Sum(bytes) / MachineOf(chip).gm_bytes_per_cycle, Sum(cycles));
  return cube_cycles.Is(0) ? on_vector : Max(on_vector, cube_cycles / chip.cube_cores);
}

}  // namespace tilesmith

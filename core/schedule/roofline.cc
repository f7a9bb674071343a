// Works out from the outputs back how many of each value's elements must exist. Where that depends
// on more than the shapes, it takes the least, so that the bound stays a bound.
#include <algorithm>
#include <map>

#include "core/cost/vector_cost.h"
#include "core/schedule/emit.h"
#include "core/schedule/price.h"

namespace tilesmith {
namespace {

struct Need {
  bool all = false;
  Expr elements;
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
  } else if (all) {
    need.AtLeast(Min(ElementsOf(input), count));
  }
}

double RateOf(const Graph& graph, const Value& value) {
  const TensorType& input = graph[value.inputs.back()].type;
  if (InfoOf(value.op).kind != OpKind::kReduction) {
    const DType wider =
        BytesOf(input.dtype) > BytesOf(value.type.dtype) ? input.dtype : value.type.dtype;
    return CyclesPerElement(value.op, wider, value.approximate);
  }
  int last = static_cast<int>(input.shape.size()) - 1;
  while (input.shape[last].Is(1)) --last;
  return ReductionCyclesPerElement(value.op, input.dtype, std::ranges::count(value.axes, last) > 0);
}

}  // namespace

Expr RooflineCycles(const Graph& graph, const Chip& chip) {
  // Work on an expanded value is done before it is expanded, so it is left out.
  std::vector<bool> expanded;
  for (const Value& value : graph.values) {
    const bool inherits =
        std::ranges::any_of(value.inputs, [&](ValueId input) { return expanded[input]; });
    expanded.push_back(value.op == Op::kExpand ||
                       (inherits && InfoOf(value.op).kind != OpKind::kReduction));
  }
  std::vector<Need> needs(graph.values.size());
  std::vector<Expr> bytes;
  for (const ValueId output : graph.outputs) {
    needs[output].all = true;
    bytes.push_back(ElementsOf(graph[output]) * BytesOf(graph[output].type.dtype));
  }
  std::vector<std::pair<Expr, double>> work;  // Cycles for each element, by the number of elements.
  for (size_t id = needs.size(); id-- > 0;) {
    const Value& value = graph.values[id];
    const OpKind kind = InfoOf(value.op).kind;
    Expr count = Settle(needs[id], value);
    if (kind == OpKind::kReduction) {
      for (const int axis : value.axes) count *= graph[value.inputs[0]].type.shape[axis];
    }
    if (needs[id].all && kind == OpKind::kReduction) count = ElementsOf(graph[value.inputs[0]]);
    for (const ValueId input : value.inputs)
      PassBack(value, needs[id].all, count, graph[input], needs[input]);
    if (value.op == Op::kInput) bytes.push_back(count * BytesOf(value.type.dtype));
    if (kind == OpKind::kMovement || expanded[id]) continue;
    if (work.empty() || work.back().first != count) work.emplace_back(count, 0);
    work.back().second += RateOf(graph, value);
  }
  std::vector<Expr> cycles;
  cycles.reserve(work.size());
  for (const auto& [elements, rate] : work)
    cycles.push_back(VectorCycles(elements / chip.vector_cores, rate));
  return Max(Sum(bytes) / MachineOf(chip).gm_bytes_per_cycle, Sum(cycles));
}

}  // namespace tilesmith

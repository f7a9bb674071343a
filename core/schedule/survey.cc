#include "core/schedule/survey.h"

#include <algorithm>
#include <set>

#include "core/expr/simplify.h"
#include "core/schedule/index.h"

namespace tilesmith {
namespace {

// Rows of up to so many elements are not split just because another reduction needs to be. Nor does
// a huge graph loop over them, since its passes would multiply the work of compiling it.
constexpr int64_t kMaxShortRowElements = 8192;
constexpr size_t kValuesOfHugeGraph = 16384;

bool ReducesShortRows(const Value& reduction, const Shape& before) {
  const auto row = absl::MakeConstSpan(before).subspan(reduction.axes[0]);
  return row.size() == reduction.axes.size() && LessEqual(Product(row), kMaxShortRowElements).Is(1);
}

}  // namespace

Shape WithoutOnes(Shape shape) {
  std::erase(shape, Expr(1));
  return shape;
}

Survey::Survey(const Graph& graph) : graph_(graph), facts_(graph.values.size()) {
  std::set<int> in_place_inputs;
  for (const auto& [output, input] : graph.in_place) in_place_inputs.insert(input);
  const std::set<ValueId> outputs(graph.outputs.begin(), graph.outputs.end());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph[id];
    Facts& facts = facts_[id];
    facts.loops = OwnLoopsOf(value);
    const OpKind kind = InfoOf(value.op).kind;
    const bool keeps_order = (kind != OpKind::kMovement && kind != OpKind::kProduct) ||
                             value.op == Op::kReshape || value.op == Op::kExpand;
    for (const ValueId input : value.inputs) {
      ++facts_[input].uses;
      facts.follows_in_place_input |= facts_[input].follows_in_place_input;
      facts.ops_deep = std::max(facts.ops_deep, facts_[input].ops_deep + 1);
      facts.reductions_deep = std::max(facts.reductions_deep, facts_[input].reductions_deep);
      if (!outputs.contains(input))
        facts.unstored_deep = std::max(facts.unstored_deep, facts_[input].unstored_deep + 1);
      facts.product = std::max(facts.product, facts_[input].product);
      const auto nearby = facts_[input].reduction;
      if (keeps_order && facts.reduction < nearby && IsAround(id, graph[*nearby]))
        facts.reduction = nearby;
    }
    if (kind == OpKind::kReduction) {
      facts.reduction = id;
      has_long_reduction_ |= !ReducesShortRows(value, graph[value.inputs[0]].type.shape);
      facts.product.reset();
      ++facts.reductions_deep;
    } else if (kind == OpKind::kProduct) {
      facts.product = id;
    } else if (value.op == Op::kInput) {
      facts.follows_in_place_input = in_place_inputs.contains(value.origin);
    }
  }
  for (auto id = static_cast<ValueId>(graph.values.size()); id-- > 0;) {
    const std::optional<ValueId> output = outputs.contains(id) ? id : facts_[id].first_output;
    for (const ValueId input : graph[id].inputs) {
      std::optional<ValueId>& first = facts_[input].first_output;
      if (output && (!first || output < first)) first = output;
    }
  }
}

Shape Survey::OwnLoopsOf(const Value& value) const {
  Shape loops = WithoutOnes(value.type.shape);
  const OpKind kind = InfoOf(value.op).kind;
  if (kind == OpKind::kReduction || kind == OpKind::kProduct ||
      (kind == OpKind::kMovement && value.op != Op::kReshape)) {
    return loops;
  }
  for (const ValueId input : value.inputs) {
    const bool is_in_memory = graph_[input].op == Op::kInput;
    const bool is_whole = value.op == Op::kReshape || graph_[input].type.shape == value.type.shape;
    if (is_in_memory || !is_whole || facts_[input].loops == loops) continue;
    loops = CommonSplit(loops, facts_[input].loops).value_or(loops);
  }
  return loops;
}

// Whether `id` has the elements of the reduction's result, or of what it reduces, in their order.
bool Survey::IsAround(ValueId id, const Value& reduction) const {
  const Shape& loops = facts_[id].loops;
  return loops == WithoutOnes(reduction.type.shape) ||
         CommonSplit(loops, WithoutOnes(graph_[reduction.inputs[0]].type.shape)) == loops;
}

LoopForm Survey::LoopsFor(ValueId id, const Policy& policy) const {
  LoopForm own{facts_[id].loops};
  if (!facts_[id].reduction) return own;
  const Value& reduction = graph_[*facts_[id].reduction];
  const Shape& before = graph_[reduction.inputs[0]].type.shape;
  const bool scans = reduction.op == Op::kCumSum;
  const bool is_reduced = !scans && own.extents == WithoutOnes(reduction.type.shape);
  if (reduction.op == Op::kTopK && !is_reduced) return own;
  const bool keeps_short_rows = policy.reductions == Policy::Reductions::kSplit
                                    ? has_long_reduction_
                                    : graph_.values.size() >= kValuesOfHugeGraph;
  LoopForm form{.extents = is_reduced ? WithoutOnes(before) : own.extents,
                .is_reduced = is_reduced,
                .ranked = reduction.op == Op::kTopK ? reduction.type.shape.back() : 1,
                .scans = scans,
                .keeps_rows_whole = keeps_short_rows && ReducesShortRows(reduction, before)};
  AxisId next = 0;
  for (int axis = 0; axis < std::ssize(before); ++axis) {
    for (Expr covered = 1; covered != before[axis]; ++next) {
      if (next == std::ssize(form.extents)) return own;
      // Simplifying an extent again may give another form of it.
      covered = covered.Is(1) ? form.extents[next] : Simplify(covered * form.extents[next]);
      if (std::ranges::count(reduction.axes, axis) > 0) form.reduced |= Only(next);
    }
  }
  return form.is_reduced || scans || !policy.Splits(form.keeps_rows_whole) ? form : own;
}

}  // namespace tilesmith

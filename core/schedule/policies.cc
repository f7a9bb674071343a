#include "core/schedule/policies.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_join.h"

namespace tilesmith {
namespace {

// On chip wins if the last axis moves or is under 512 B.
Expr TransposeScore(const Value& transpose) {
  constexpr int64_t kFoldFromBytes = 512;
  if (transpose.axes.empty() || transpose.axes.back() + 1 != std::ssize(transpose.axes)) return 1;
  return Select(Less(transpose.type.shape.back(), kFoldFromBytes / BytesOf(transpose.type.dtype)),
                1, -1);
}

bool IsReordered(const Value& view) {
  ir::SizeEstimator typical;
  std::vector<double> strides;
  for (const Expr& stride : view.strides) {
    if (!stride.Is(0)) strides.push_back(typical(stride));
  }
  return !std::ranges::is_sorted(strides, std::greater());
}

}  // namespace

Choices ChoicesIn(const Graph& graph) {
  Choices choices;
  std::vector<bool> follows_cut;
  for (const Value& value : graph.values) {
    follows_cut.push_back(CutsAfter(value));
    for (const ValueId input : value.inputs) {
      if (follows_cut[input]) follows_cut.back() = true;
      choices.may_cut_at_moves |=
          CutsBefore(graph, value, input) ||
          (follows_cut[input] && InfoOf(value.op).kind == OpKind::kReduction);
    }
    choices.reductions += InfoOf(value.op).kind == OpKind::kReduction ? 1 : 0;
    choices.uses_cube |= InfoOf(value.op).kind == OpKind::kProduct;
    choices.joins |= value.op == Op::kConcat;
    choices.picks |=
        value.op == Op::kSlice || value.op == Op::kGather || value.op == Op::kGatherElements;
    choices.transposes |=
        value.op == Op::kTranspose || (value.op == Op::kView && IsReordered(value));
    choices.has_dynamic_gaps |=
        !graph.dims.empty() && (value.op == Op::kView || value.op == Op::kSlice);
  }
  if (graph.values.size() == 2 && graph.values.back().op == Op::kTranspose)
    choices.transpose_score = TransposeScore(graph.values.back());
  return choices;
}

std::vector<Policy> PartitionPolicies(const Choices& choices) {
  using Reductions = Policy::Reductions;
  using Moves = Policy::Moves;
  std::vector<Policy> policies;
  for (const Moves on_chip : {Moves::kNothing, Moves::kConcats, Moves::kAllMoves}) {
    for (const bool transpose_on_chip : {false, true}) {
      for (const Reductions reductions : {Reductions::kLooped, Reductions::kWholeRows,
                                          Reductions::kSplit, Reductions::kRowsAndColumns}) {
        if ((transpose_on_chip && !choices.transposes) ||
            (on_chip == Moves::kConcats && !choices.joins) ||
            (on_chip == Moves::kAllMoves && !choices.picks) ||
            (reductions != Reductions::kWholeRows && choices.reductions == 0) ||
            (reductions == Reductions::kRowsAndColumns &&
             (choices.reductions < 2 || choices.uses_cube))) {
          continue;
        }
        policies.push_back({.reductions = reductions,
                            .on_chip = on_chip,
                            .transpose_on_chip = transpose_on_chip,
                            .is_lone_transpose = choices.transpose_score.has_value()});
      }
    }
  }
  if (!choices.may_cut_at_moves) return policies;
  for (Policy policy : std::vector(policies)) {
    policy.cuts_at_moves = true;
    policies.push_back(policy);
  }
  return policies;
}

std::vector<Policy> LayoutPolicies(Policy policy, const Choices& choices) {
  std::vector<Policy> policies;
  for (const bool source_rows : {false, true}) {
    if (source_rows && !policy.transpose_on_chip && !choices.has_dynamic_gaps) break;
    policy.pack_source_rows = source_rows;
    for (const auto& [rows, outside] : {std::pair(false, false), {true, false}, {true, true}}) {
      policy.pack_rows = rows;
      policy.short_rows_outside = outside;
      policies.push_back(policy);
    }
  }
  return policies;
}

int64_t KeyOf(const Policy& policy) {
  return static_cast<int64_t>(policy.reductions) + 10 * static_cast<int64_t>(policy.on_chip) +
         (policy.transpose_on_chip ? 100 : 0) + (policy.pack_rows ? 1000 : 0) +
         (policy.pack_source_rows ? 2000 : 0) + (policy.short_rows_outside ? 10000 : 0) +
         (policy.cuts_at_moves ? 100000 : 0) + (policy.splits_sum ? 1000000 : 0);
}

std::string NameOf(const Policy& policy, const Choices& choices, const Partition& partition,
                   bool has_several_passes) {
  using Reductions = Policy::Reductions;
  const auto does = [&](Action action) {
    return std::ranges::any_of(partition.nests,
                               [&](const Nest& nest) { return nest.Does(action); });
  };
  std::vector<const char*> parts;
  if (choices.uses_cube) parts.push_back("cube");
  for (const Nest& nest : partition.nests) {
    if (nest.product && nest.product->value->is_partial)
      parts.push_back(nest.product->value->op == Op::kAttention ? "split_kv" : "split_k");
  }
  if (choices.reductions > 0) {
    parts.push_back(policy.reductions == Reductions::kWholeRows        ? "reduce_whole_rows"
                    : policy.reductions == Reductions::kRowsAndColumns ? "reduce_rows_and_columns"
                    : policy.reductions == Reductions::kSplit          ? "reduce_split"
                    : has_several_passes                               ? "reduce_multi_pass"
                                                                       : "reduce_looped");
  }
  if (choices.transposes)
    parts.push_back(policy.transpose_on_chip ? "transpose_in_ub" : "transpose_in_load");
  if (choices.joins) parts.push_back(does(Action::kConcat) ? "concat_in_ub" : "concat_strided");
  if (does(Action::kSlice)) parts.push_back("slice_in_ub");
  if (does(Action::kGather)) parts.push_back("gather_in_ub");
  if (parts.empty()) parts.push_back("elementwise");
  if (policy.pack_rows) parts.push_back("packed_rows");
  if (policy.pack_source_rows) parts.push_back("packed_source_rows");
  if (policy.short_rows_outside) parts.push_back("short_rows_outside");
  if (policy.cuts_at_moves) parts.push_back("cut_at_moves");
  return absl::StrJoin(parts, "+");
}

}  // namespace tilesmith

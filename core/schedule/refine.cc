#include "core/schedule/refine.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/expr/simplify.h"
#include "core/schedule/layout.h"
#include "core/schedule/split.h"

namespace tilesmith {
namespace {

void Remove(AxisList& list, AxisId axis) {
  list.erase(std::ranges::remove(list, axis).begin(), list.end());
}

void ForEachAddress(NestOp& op, const auto& visit) {
  visit(op.access.address);
  for (Lookup& lookup : op.access.lookups) visit(lookup.address);
}

// The reductions that a nest was shaped for may all have gone to earlier nests.
void ForgetUnusedReduction(Nest& nest) {
  const AxisSet reduced = nest.ReducedAxes();
  if (reduced == 0 || nest.Does(Action::kReduce) || nest.Does(Action::kScan)) return;
  const auto stores = [&](bool with_reduced) {
    return std::ranges::any_of(nest.ops, [&](const NestOp& op) {
      return op.action == Action::kStore && ((op.axes & reduced) != 0) == with_reduced;
    });
  };
  if (stores(true) && stores(false)) return;
  // What was shaped for a TopK runs along the axis of its results.
  if (nest.axes.size() > nest.order.size() && stores(false)) return;
  if (stores(false)) {
    for (const AxisId axis : nest.Ordered(reduced)) Remove(nest.order, axis);
  }
  for (Axis& axis : nest.axes) axis.reduced = false;
}

// Whether the merged axis would lose what one of the two is to the cube.
bool HasRoleOnCube(const Contraction& product, AxisId outer, AxisId inner) {
  return outer == product.rows || outer == product.parts || inner == product.parts ||
         (product.groups && inner == product.rows);
}

bool CanMerge(Nest& nest, AxisId outer, AxisId inner) {
  if (nest.product && HasRoleOnCube(*nest.product, outer, inner)) return false;
  const bool has_stand_in = std::ranges::any_of(nest.axes, [&](const Axis& axis) {
    return (axis.whole || axis.shift) && (axis.base == outer || axis.base == inner);
  });
  if (has_stand_in || nest.axes[outer].reduced != nest.axes[inner].reduced) return false;
  bool contiguous = true;
  for (NestOp& op : nest.ops) {
    if (Has(op.axes, outer) != Has(op.axes, inner)) return false;
    ForEachAddress(op, [&](const Affine& address) {
      if (Has(address.axes(), outer) != Has(address.axes(), inner)) contiguous = false;
      contiguous =
          contiguous && (!Has(address.axes(), inner) ||
                         address.CoefficientOf(outer) ==
                             Simplify(address.CoefficientOf(inner) * nest.axes[inner].extent));
    });
  }
  return contiguous;
}

void MergeAxes(Nest& nest) {
  for (size_t place = nest.order.size(); place-- > 1;) {
    const AxisId outer = nest.order[place - 1];
    const AxisId inner = nest.order[place];
    if (!CanMerge(nest, outer, inner)) continue;
    nest.axes[inner].extent = Simplify(nest.axes[outer].extent * nest.axes[inner].extent);
    Remove(nest.order, outer);
    for (NestOp& op : nest.ops) {
      op.axes &= ~Only(outer);
      ForEachAddress(op, [&](Affine& address) {
        const auto* term = std::ranges::find(address.terms, outer, &std::pair<AxisId, Expr>::first);
        if (term != address.terms.end()) address.terms.erase(term);
      });
    }
  }
}

}  // namespace

bool Refine(Partition& partition, const Policy& policy) {
  using Reductions = Policy::Reductions;
  const auto any_does = [&](Action action) {
    return std::ranges::any_of(partition.nests,
                               [&](const Nest& nest) { return nest.Does(action); });
  };
  if ((policy.on_chip == Policy::Moves::kConcats && !any_does(Action::kConcat)) ||
      (policy.on_chip == Policy::Moves::kAllMoves && !any_does(Action::kSlice) &&
       !any_does(Action::kGather))) {
    return false;
  }
  Policy achieved = policy;
  achieved.transpose_on_chip = achieved.pack_rows = achieved.pack_source_rows = false;
  achieved.short_rows_outside = false;
  bool loops_over_reduced_axes = false;
  for (Nest& nest : partition.nests) ForgetUnusedReduction(nest);
  if (policy.reductions == Reductions::kRowsAndColumns && !JoinColumnReductions(partition))
    return false;
  const bool keeps_rows_whole = policy.reductions == Reductions::kWholeRows ||
                                policy.reductions == Reductions::kRowsAndColumns;
  for (Nest& nest : partition.nests) MergeAxes(nest);
  const Packing packing = policy.pack_rows ? PackingFor(partition.nests) : Packing::kWithGuard;
  for (Nest& nest : std::exchange(partition.nests, {})) {
    if (nest.joins_parts || nest.product) {
      FindMemoryOrders(nest);
      partition.nests.push_back(std::move(nest));
      continue;
    }
    for (const AxisId axis : nest.Ordered(nest.ReducedAxes()))
      nest.axes[axis].whole |= keeps_rows_whole || nest.keeps_rows_whole;
    achieved.short_rows_outside |= ChooseLayout(policy, packing, nest, partition.guard);
    achieved.transpose_on_chip |= nest.transposes;
    achieved.pack_rows |= nest.packs_rows;
    achieved.pack_source_rows |= nest.packs_source_rows;
    loops_over_reduced_axes |= std::ranges::any_of(
        nest.order, [&](AxisId axis) { return nest.axes[axis].reduced && !nest.axes[axis].whole; });
    const bool splits = policy.Splits(nest.keeps_rows_whole);
    partition.nests.push_back(std::move(nest));
    if (splits) SplitLastNest(partition);
  }
  AssignStages(partition);
  const bool only_whole_rows = policy.pack_rows && !keeps_rows_whole && !loops_over_reduced_axes;
  return achieved == policy && !only_whole_rows;
}

}  // namespace tilesmith

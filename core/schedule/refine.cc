#include "core/schedule/refine.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/expr/simplify.h"

namespace tilesmith {
namespace {

// Rows shorter than a cache line waste most of what they move.
constexpr int64_t kShortRowBytes = 512;

void Remove(AxisList& list, AxisId axis) {
  list.erase(std::ranges::remove(list, axis).begin(), list.end());
}

void ForEachAddress(NestOp& op, const auto& visit) {
  visit(op.access.address);
  for (Lookup& lookup : op.access.lookups) visit(lookup.address);
}

void DropDeadOps(Nest& nest) {
  std::vector<bool> live(nest.ops.size());
  for (size_t id = live.size(); id-- > 0;) {
    if (!live[id] && nest.ops[id].action != Action::kStore) continue;
    live[id] = true;
    for (const OpId input : nest.ops[id].inputs) live[input] = true;
  }
  std::vector<OpId> moved(live.size());
  std::vector<NestOp> kept;
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    moved[id] = static_cast<OpId>(kept.size());
    for (OpId& input : kept.emplace_back(std::move(nest.ops[id])).inputs) input = moved[input];
  }
  nest.ops = std::move(kept);
}

// The reductions that a nest was shaped for may all have gone to earlier nests.
void ForgetUnusedReduction(Nest& nest) {
  const AxisSet reduced = nest.ReducedAxes();
  if (reduced == 0 || nest.Does(Action::kReduce)) return;
  const auto stores = [&](bool with_reduced) {
    return std::ranges::any_of(nest.ops, [&](const NestOp& op) {
      return op.action == Action::kStore && ((op.axes & reduced) != 0) == with_reduced;
    });
  };
  if (stores(true) && stores(false)) return;
  if (stores(false)) {
    for (const AxisId axis : nest.Ordered(reduced, false)) Remove(nest.order, axis);
  }
  for (Axis& axis : nest.axes) axis.reduced = false;
}

bool CanMerge(Nest& nest, AxisId outer, AxisId inner) {
  const bool has_stand_in = std::ranges::any_of(nest.axes, [&](const Axis& axis) {
    return axis.whole && (axis.base == outer || axis.base == inner);
  });
  if (has_stand_in || nest.axes[outer].reduced != nest.axes[inner].reduced) return false;
  if (!nest.source_order.empty() &&
      std::ranges::search(nest.source_order, std::array{outer, inner}).empty())
    return false;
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
    Remove(nest.source_order, outer);
    for (NestOp& op : nest.ops) {
      op.axes &= ~Only(outer);
      ForEachAddress(op, [&](Affine& address) {
        const auto* term = std::ranges::find(address.terms, outer, &std::pair<AxisId, Expr>::first);
        if (term != address.terms.end()) address.terms.erase(term);
      });
    }
  }
}

// The vendor has seven kernels, and reaches other permutations by merging axes that stay adjacent.
bool HasTransposeKernel(const Nest& nest, const NestOp& op) {
  const AxisList from = nest.Ordered(op.axes, true);
  const AxisList to = nest.Ordered(op.axes, false);
  if (to.empty() || to.size() > 4 || !InfoOf(Op::kTranspose).native.Has(op.dtype) ||
      nest.axes[from.back()].base != nest.source_order.back() ||
      nest.axes[to.back()].base != nest.order.back()) {
    return false;
  }
  std::vector<ptrdiff_t> run_starts;
  ptrdiff_t previous = -2;
  for (const AxisId axis : to) {
    const ptrdiff_t place = std::ranges::find(from, axis) - from.begin();
    if (place != std::exchange(previous, place) + 1) run_starts.push_back(place);
  }
  std::string permutation;
  for (const ptrdiff_t start : run_starts) {
    permutation += static_cast<char>(
        '0' + std::ranges::count_if(run_starts, [&](ptrdiff_t other) { return other < start; }));
  }
  constexpr std::array kKernels = {"10", "021", "210", "0321", "102", "0213", "2103"};
  return std::ranges::count(kKernels, permutation) > 0;
}

bool PrepareTranspose(Nest& nest) {
  for (size_t back = 1; back <= nest.source_order.size(); ++back) {
    const AxisId axis = nest.order[nest.order.size() - back];
    if (axis != nest.source_order[nest.order.size() - back]) break;
    nest.axes[axis].whole = true;  // Trailing axes that stay are moved as blocks.
  }
  return std::ranges::all_of(nest.ops, [&](const NestOp& op) {
    return op.action != Action::kTranspose || HasTransposeKernel(nest, op);
  });
}

// Keeps short, unaligned rows whole where they lie back to back in device memory.
// Returns whether it found any.
bool PackRows(Nest& nest, bool before_transpose, Expr& guard) {
  const AxisList& order = nest.OrderFor(before_transpose);
  Expr worthwhile;
  for (const NestOp& op : nest.ops) {
    const AxisList axes = nest.Ordered(op.access.address.axes(), op.before_transpose);
    if (op.before_transpose != before_transpose || axes.size() < 2 ||
        nest.axes[axes.back()].base != order.back())
      continue;
    const Expr& width = nest.axes[axes.back()].extent;
    if (!op.access.address.CoefficientOf(axes.back()).Is(1) ||
        op.access.address.CoefficientOf(axes[axes.size() - 2]) != width)
      continue;
    const Expr bytes = width * BytesOf(op.dtype);
    const Expr is_short = And(Less(bytes, kShortRowBytes), NotEqual(bytes % 32, 0));
    if (worthwhile.Is(0) || is_short.Is(1)) worthwhile = is_short;
  }
  if (worthwhile.Is(0)) return false;
  nest.axes[order.back()].whole = true;
  nest.packed = true;
  guard = And(guard, worthwhile);
  return true;
}

// Turns `nest` into the phase that reduces each part to workspace, and returns the phase that joins
// the parts and does the rest.
Nest SplitReduction(Nest& nest, std::vector<DeviceTensor>& tensors) {
  const AxisList kept = nest.Ordered(nest.LoopAxes() & ~nest.ReducedAxes(), false);
  const AxisId parts = nest.Ordered(nest.ReducedAxes(), false).front();
  Nest second{.axes = nest.axes, .order = kept, .joins_parts = true};
  second.order.insert(second.order.begin(), parts);
  second.axes[parts].whole = false;
  Affine address;
  Expr elements = 1;
  for (size_t place = kept.size(); place-- > 0;) {
    address.Add(Affine::Of(kept[place]), elements);
    elements = Simplify(elements * nest.axes[kept[place]].extent);
  }
  Affine by_part = address;
  by_part.Add(Affine::Of(parts), elements);

  const std::vector<NestOp> ops = nest.ops;
  const auto pass_on = [&](OpId partial) {
    const DType dtype = nest.ops[partial].dtype;
    const auto tensor = static_cast<TensorId>(tensors.size());
    tensors.push_back({.dtype = dtype, .elements = elements});
    nest.ops.push_back({.action = Action::kStore,
                        .dtype = dtype,
                        .inputs = {partial},
                        .axes = address.axes(),
                        .access = {.tensor = tensor, .address = address, .part_stride = elements}});
    second.ops.push_back({.action = Action::kLoad,
                          .dtype = dtype,
                          .axes = by_part.axes(),
                          .access = {tensor, by_part}});
    return static_cast<OpId>(second.ops.size()) - 1;
  };
  std::erase_if(nest.ops,
                [](const NestOp& op) { return op.action == Action::kStore; });  // They come last.
  std::vector<OpId> moved;
  for (OpId id = 0; id < std::ssize(ops); ++id) {
    NestOp op = ops[id];
    for (OpId& input : op.inputs) input = moved[input];
    if (op.action == Action::kReduce) {
      op.inputs = {pass_on(id)};
      if (op.value->op == Op::kArgMax) {
        nest.ops.push_back({.action = Action::kBestValue,
                            .dtype = ops[ops[id].inputs[0]].dtype,
                            .inputs = {id},
                            .axes = op.axes});
        op.inputs.insert(op.inputs.begin(), pass_on(static_cast<OpId>(nest.ops.size()) - 1));
      }
    }
    moved.push_back(static_cast<OpId>(second.ops.size()));
    second.ops.push_back(std::move(op));
  }
  nest.split = true;
  DropDeadOps(nest);
  DropDeadOps(second);
  return second;
}

// A nest runs in the stage after the last one that writes what it reads.
void AssignStages(Partition& partition) {
  std::vector<int> ready(partition.tensors.size());
  for (Nest& nest : partition.nests) {
    for (const NestOp& op : nest.ops) {
      if (op.action == Action::kLoad) nest.stage = std::max(nest.stage, ready[op.access.tensor]);
      for (const Lookup& lookup : op.access.lookups)
        nest.stage = std::max(nest.stage, ready[lookup.tensor]);
    }
    for (const NestOp& op : nest.ops) {
      if (op.action == Action::kStore)
        ready[op.access.tensor] = std::max(ready[op.access.tensor], nest.stage + 1);
    }
  }
}

}  // namespace

bool Refine(Partition& partition, const Policy& policy) {
  const auto any_does = [&](Action action) {
    return std::ranges::any_of(partition.nests,
                               [&](const Nest& nest) { return nest.Does(action); });
  };
  if ((policy.transpose_on_chip && !any_does(Action::kTranspose)) ||
      (policy.on_chip == Policy::OnChip::kConcats && !any_does(Action::kConcat)) ||
      (policy.on_chip == Policy::OnChip::kAllMoves && !any_does(Action::kSlice) &&
       !any_does(Action::kGather))) {
    return false;
  }
  bool packs_rows = false;
  bool packs_source_rows = false;
  for (Nest& nest : std::exchange(partition.nests, {})) {
    ForgetUnusedReduction(nest);
    MergeAxes(nest);
    if (!PrepareTranspose(nest)) return false;
    for (Axis& axis : nest.axes)
      axis.whole |= axis.reduced && policy.reductions == Policy::Reductions::kWholeRows;
    if (policy.pack_rows && PackRows(nest, false, partition.guard)) packs_rows = true;
    if (policy.pack_source_rows && PackRows(nest, true, partition.guard)) packs_source_rows = true;
    const bool splits =
        policy.reductions == Policy::Reductions::kSplit && nest.Does(Action::kReduce);
    Nest& first = partition.nests.emplace_back(std::move(nest));
    if (splits) partition.nests.push_back(SplitReduction(first, partition.tensors));
  }
  AssignStages(partition);
  return packs_rows == policy.pack_rows && packs_source_rows == policy.pack_source_rows;
}

}  // namespace tilesmith

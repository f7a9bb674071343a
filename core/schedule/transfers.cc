#include "core/schedule/transfers.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/expr/simplify.h"
#include "core/schedule/layout.h"

namespace tilesmith {
namespace {

// Reading through such a gap costs less than starting a new run after it.
bool IsShortStride(const Expr& stride, DType dtype) {
  return Less(stride * BytesOf(dtype), kShortRunBytes).Is(1);
}

Expr FromStart(const Expr& index, const Lookup& lookup) {
  return Select(Less(index, 0), index + lookup.choices, index);
}

}  // namespace

Expr NearestEntry(const Expr& index, const Lookup& lookup) {
  return Max(Min(FromStart(index, lookup), lookup.choices - 1), 0);
}

// Grows the run outwards, moving axes to it from the end of `plan.loops`.
void TransferBuilder::FindRun(const NestOp& op, Plan& plan) const {
  const bool transposed = IsTransposed(nest_, op);
  const bool packs = IsIrregular(nest_, op) ? nest_.packs_source_rows : nest_.packs_rows;
  const bool reads_gaps = op.action == Action::kLoad && !CopiesWholeBlocks(tiles_.chip(), op.dtype);
  while (!plan.loops.empty() && !Has(op.access.lookup_axes(), plan.loops.back())) {
    const AxisId axis = plan.loops.back();
    const Expr stride = StrideOf(op, axis);
    // The variant's guard says that a stride which depends on the dims is short.
    const bool is_guarded =
        packs && !stride.constant() && (plan.run.empty() || (plan.run.size() == 1 && !transposed));
    bool joins = reads_gaps && (IsShortStride(stride, op.dtype) || is_guarded);
    if (plan.run.empty()) {
      joins = joins || stride.Is(1);
    } else {
      const Axis& inner = nest_.axes[plan.run.front()];
      const Expr span = StrideOf(op, plan.run.front()) * inner.extent;
      const bool is_long = span.constant() && !IsShortStride(span, op.dtype);
      const bool reorders = transposed && nest_.transposes;
      const bool wants_more =
          (packs && !is_long) || (reorders && (!is_long || plan.run.size() == 1));
      joins = wants_more && inner.whole && (joins || ir::SameValue(stride, span));
    }
    if (!joins) break;
    plan.run.insert(plan.run.begin(), axis);
    plan.loops.pop_back();
  }
  plan.run_elements = ElementsOfRun(op, plan.run);
}

Expr TransferBuilder::ElementsOfRun(const NestOp& op, const AxisList& run) const {
  Expr elements = 1;
  bool is_dense = true;
  for (size_t place = run.size(); place-- > 0;) {
    const Expr stride = StrideOf(op, run[place]);
    const Expr& size = tiles_.SizeOf(run[place]);
    is_dense = is_dense && ir::SameValue(stride, elements);
    elements = is_dense ? size * stride : (size - 1) * stride + elements;
  }
  for (const AxisId axis : run) {
    const bool may_be_empty = nest_.axes[axis].whole || nest_.axes[axis].base != axis;
    if (!is_dense && may_be_empty) elements = Select(tiles_.SizeOf(axis), elements, 0);
  }
  return elements;
}

// The axis whose rows adjoin if there is one, and otherwise the one with the most rows.
void TransferBuilder::ChooseRows(const NestOp& op, Plan& plan) {
  const Expr row =
      plan.run.empty() ? 1 : StrideOf(op, plan.run.front()) * nest_.axes[plan.run.front()].extent;
  double most = 0;
  for (const AxisId axis : plan.loops) {
    const Expr pitch = StrideOf(op, axis);
    const bool overlaps = !plan.run.empty() && pitch.constant() &&
                          row.constant() > pitch.constant() &&
                          tiles_.SizeOf(plan.run.front()).constant();
    if (Has(op.access.lookup_axes(), axis) || overlaps) continue;
    const bool adjoins = axis == plan.loops.back() && ir::SameValue(pitch, row);
    constexpr double kWorthOfAdjoining = 8;
    const double rows =
        typical_(tiles_.tiling().axes[axis].tile) * (adjoins ? kWorthOfAdjoining : 1);
    if (rows < most) continue;
    most = rows;
    plan.rows = axis;
  }
}

// Each run starts on a block. If the runs are the rows that calls want, they go straight there.
void TransferBuilder::PlaceOnChip(const NestOp& op, Plan& plan) {
  const Layout& layout = tiles_.LayoutOf(op.axes);
  plan.elements = Align(plan.run_elements, kBlockBytes / BytesOf(op.dtype));
  for (const AxisId axis : plan.run) plan.place.terms.emplace_back(axis, StrideOf(op, axis));
  const auto lies_right = [&](AxisId axis) {
    return ir::SameValue(plan.place.CoefficientOf(axis), layout.strides.CoefficientOf(axis));
  };
  const bool is_row =
      layout.padded && !plan.run.empty() &&
      std::ranges::is_permutation(plan.run, absl::MakeConstSpan(layout.axes).last(plan.run.size()));
  const bool goes_straight =
      (is_row || plan.loops.empty()) && std::ranges::all_of(plan.run, lies_right);
  if (goes_straight) {
    plan.place = layout.strides;
    plan.elements = layout.elements;
  }
  for (size_t place = plan.loops.size(); !goes_straight && place-- > 0;) {
    plan.place.terms.emplace_back(plan.loops[place], plan.elements);
    plan.elements = tiles_.SizeOf(plan.loops[place]) * plan.elements;
  }
  plan.has_call_layout = goes_straight;
}

TransferBuilder::Plan TransferBuilder::PlanTransfer(const NestOp& op) {
  const bool folds_transpose = !nest_.transposes && IsTransposed(nest_, op);
  Plan plan{.loops = folds_transpose ? nest_.Ordered(op.axes) : op.memory_order};
  FindRun(op, plan);
  ChooseRows(op, plan);
  PlaceOnChip(op, plan);
  if (plan.rows) plan.loops.erase(std::ranges::find(plan.loops, *plan.rows));
  return plan;
}

OnChip TransferBuilder::NewTile(const NestOp& op, const Plan& plan) {
  return plan.has_call_layout ? tiles_.NewTile(op.dtype, op.axes)
                              : tiles_.NewTile(op.dtype, op.axes, plan.place, plan.elements);
}

// An instruction only moves forwards, so an axis that runs backwards travels back to front.
OnChip TransferBuilder::FlipBackwardAxes(const NestOp& op, const Plan& plan, OnChip value) const {
  for (auto& [axis, stride] : value.place.terms) {
    if (Has(SetOf(plan.loops), axis) || !RunsBackwards(op.access.address.CoefficientOf(axis)))
      continue;
    value.place.offset += (tiles_.SizeOf(axis) - 1) * stride;
    stride = 0 - stride;
    value.has_call_layout = false;
  }
  return value;
}

// Of the first element that an instruction moves. `within` has the index of each of its loops.
ir::Address TransferBuilder::AddressOf(const Affine& address, const Plan& plan,
                                       absl::Span<const Expr> within) const {
  ir::Address first{.base = address.offset};
  for (const auto& [axis, stride] : address.terms) {
    const ir::TiledAxis& tiled = tiles_.tiling().axes[axis];
    const bool is_looped = Has(SetOf(plan.loops), axis);
    const Expr index =
        tiled.start + (!is_looped && RunsBackwards(stride) ? tiled.size - 1 : within[axis]);
    if (is_looped || !(nest_.axes[axis].whole || nest_.axes[nest_.axes[axis].base].whole)) {
      first.terms.push_back({index, stride, Has(SetOf(plan.run), axis)});
    } else if (!index.Is(0)) {
      first.base = Simplify(first.base + index * stride);
    }
  }
  return first;
}

void TransferBuilder::Append(const NestOp& op, const Plan& plan, ir::Transfer transfer,
                             ir::Block& block) {
  const ir::Program& program = tiles_.program();
  ir::Block* inner = &block;
  // A stride of 0 lets a load leave the loop of its axis, so it would run even if that is empty.
  const auto skip_if_empty = [&](TensorId id) {
    const ir::Tensor& tensor = program.tensors[id];
    const bool may_be_empty_view = tensor.elements.Is(0) || tensor.elements.op() == ExprOp::kSelect;
    if (tensor.role != TensorRole::kInput || !may_be_empty_view ||
        (nest_.LoopAxes() & ~op.axes) == 0) {
      return;
    }
    inner->push_back({ir::Branch{Less(0, tensor.elements)}});
    inner = inner->back().body();
  };
  skip_if_empty(op.access.tensor);
  for (const Lookup& lookup : op.access.lookups) skip_if_empty(lookup.tensor);
  std::vector<Expr> within(nest_.axes.size());
  for (size_t depth = 0; depth < plan.loops.size(); ++depth) {
    const AxisId axis = plan.loops[depth];
    within[axis] = program.names.Symbol(absl::StrCat("i", depth));
    inner->push_back({ir::Loop{.index = within[axis], .end = tiles_.SizeOf(axis)}});
    inner = inner->back().body();
    transfer.tile_offset += within[axis] * plan.place.CoefficientOf(axis);
  }
  transfer.tensor = op.access.tensor;
  if (op.access.in_ring) {
    transfer.reread = ir::Transfer::Reread::kInRing;
    for (const AxisId axis : plan.loops)
      transfer.address.terms.push_back({within[axis], op.access.address.CoefficientOf(axis)});
  } else {
    transfer.address = AddressOf(op.access.address, plan, within);
  }
  if (!op.access.part_stride.Is(0))
    transfer.address.terms.push_back({program.names.Symbol("part"), op.access.part_stride});
  for (const Lookup& lookup : op.access.lookups) {
    const Expr index = program.names.Symbol(absl::StrCat("index", index_reads_++));
    const bool is_written = program.tensors[lookup.tensor].role != TensorRole::kInput;
    inner->push_back({ir::IndexRead{index, lookup.tensor,
                                    AddressOf(lookup.address, plan, within).Offset(), is_written}});
    if (op.action == Action::kLoad) {
      transfer.address.terms.push_back({NearestEntry(index, lookup), lookup.stride});
      continue;
    }
    transfer.address.terms.push_back({FromStart(index, lookup), lookup.stride});
    inner->push_back(
        {ir::Branch{And(LessEqual(0 - lookup.choices, index), Less(index, lookup.choices))}});
    inner = inner->back().body();
  }
  if (plan.rows) {
    transfer.rows = tiles_.SizeOf(*plan.rows);
    transfer.tensor_pitch = StrideOf(op, *plan.rows);
    transfer.tile_pitch = plan.place.CoefficientOf(*plan.rows);
  }
  transfer.row_elements = plan.run_elements;
  transfer.whole_blocks = CopiesWholeBlocks(tiles_.chip(), op.dtype);
  inner->push_back({std::move(transfer)});
}

OnChip TransferBuilder::Load(const NestOp& load, ir::Transfer::Reread reread, ir::Block& block) {
  const Plan plan = PlanTransfer(load);
  OnChip tile = NewTile(load, plan);
  Append(load, plan, {.tile = tile.tile, .reread = reread}, block);
  return FlipBackwardAxes(load, plan, std::move(tile));
}

void TransferBuilder::Store(const NestOp& store, const OnChip& forwards, ir::Block& block) {
  const Plan plan = PlanTransfer(store);
  const OnChip value = FlipBackwardAxes(store, plan, forwards);
  const auto lies_right = [&](const std::pair<AxisId, Expr>& term) {
    return ir::SameValue(value.place.CoefficientOf(term.first), term.second);
  };
  OnChip source = value;
  if (value.axes == store.axes && value.place.offset.Is(0) &&
      std::ranges::all_of(plan.place.terms, lies_right)) {
    // What was only loaded leaves as it came.
  } else if (plan.has_call_layout) {
    source = tiles_.ForCalls(value, store.axes, block);
  } else {
    AxisList order = plan.loops;
    if (plan.rows) order.push_back(*plan.rows);
    order.insert(order.end(), plan.run.begin(), plan.run.end());
    source = NewTile(store, plan);
    tiles_.Copy(value.Over(order), source.Over(order), order, block);
  }
  Append(store, plan, {.direction = ir::Transfer::Direction::kStore, .tile = source.tile}, block);
}

bool TransferBuilder::Overlaps(const NestOp& load, const NestOp& other) {
  const auto& terms = load.access.address.terms;
  const auto same_walk = [&](const std::pair<AxisId, Expr>& term) {
    return std::ranges::any_of(other.access.address.terms, [&](const auto& match) {
      const Axis& own = nest_.axes[term.first];
      const Axis& theirs = nest_.axes[match.first];
      return own.base == theirs.base && own.extent == theirs.extent && term.second == match.second;
    });
  };
  if (load.access.tensor != other.access.tensor || !load.access.lookups.empty() ||
      !other.access.lookups.empty() || terms.size() != other.access.address.terms.size() ||
      !std::ranges::all_of(terms, same_walk)) {
    return false;
  }
  const auto apart = Simplify(load.access.address.offset - other.access.address.offset).constant();
  if (!apart) return false;
  const int64_t distance = std::abs(*apart);
  return std::ranges::any_of(terms, [&](const std::pair<AxisId, Expr>& term) {
    constexpr double kLeastStepsInCommon = 16;
    const int64_t stride = std::abs(term.second.constant().value_or(0));
    if (stride == 0) return false;
    const bool reads_gaps =
        term.first == load.memory_order.back() && IsShortStride(stride, load.dtype);
    const int64_t steps = distance / stride;
    return (distance % stride == 0 || reads_gaps) &&
           static_cast<double>(steps) * kLeastStepsInCommon <=
               typical_(nest_.axes[term.first].extent);
  });
}

}  // namespace tilesmith

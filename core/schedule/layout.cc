#include "core/schedule/layout.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <vector>

#include "core/expr/simplify.h"
#include "core/ir/symbols.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// Whole axes may take this much of a tile, which leaves room for some of the others.
constexpr int64_t kMaxPackedBytes = kMaxTileBytes / 4;
// A shorter row is worth packing even if it is whole blocks.
constexpr int64_t kTinyRowBytes = 128;
// Longer rows fill at least half of a repeat as they are.
constexpr int64_t kMaxOutsideExtent = 32;
// With more outside it, a tile has no room for long rows.
constexpr int64_t kMaxOutsideElements = 256;

// The axes of a transfer that have a fixed stride, innermost first.
AxisList StridedAxes(const NestOp& transfer) {
  AxisList axes;
  const AxisSet looked_up = transfer.access.lookup_axes();
  for (size_t place = transfer.memory_order.size(); place-- > 0;) {
    if (Has(looked_up, transfer.memory_order[place])) break;
    axes.push_back(transfer.memory_order[place]);
  }
  return axes;
}

// The innermost axes of a transposed transfer that keep their places, innermost first.
AxisList AxesThatStay(const Nest& nest, const NestOp& transfer) {
  AxisList by_id = transfer.memory_order;
  std::ranges::sort(by_id, std::greater(), [&](AxisId axis) { return nest.axes[axis].base; });
  AxisList axes = StridedAxes(transfer);
  axes.erase(std::ranges::mismatch(axes, by_id).in1, axes.end());
  return axes;
}

// Rows that stay rows are reordered as blocks, which pays only if they are short.
bool PrepareTransposes(const Policy& policy, Nest& nest) {
  AxisSet staying = 0;
  for (const NestOp& op : nest.ops) {
    if (!op.is_transfer() || !IsTransposed(nest, op)) continue;
    const AxisList axes = AxesThatStay(nest, op);
    if (axes.empty()) return true;
    Expr bytes = BytesOf(op.dtype);
    for (const AxisId axis : axes) bytes *= nest.axes[axis].extent;
    if (policy.is_lone_transpose || bytes.constant().value_or(0) < kShortRunBytes)
      staying |= SetOf(axes);
  }
  for (const AxisId axis : nest.Ordered(staying)) nest.axes[axis].whole = !nest.axes[axis].shift;
  return staying != 0;
}

class RowPacker {
 public:
  RowPacker(Nest& nest, Packing packing) : nest_(nest), packing_(packing) {
    for (const NestOp& op : nest.ops) widest_ = std::max(widest_, BytesOf(op.dtype));
  }

  // Keeps short axes whole where the next one follows close behind them in device memory. Returns
  // when that is worth it, which is never if it found none.
  Expr Pack(bool irregular) {
    Expr worthwhile;
    for (const NestOp& op : nest_.ops) {
      if (!op.is_transfer() || IsIrregular(nest_, op) != irregular ||
          (!nest_.transposes && IsTransposed(nest_, op))) {
        continue;
      }
      const Expr pays = PackRun(op);
      if (worthwhile.Is(0) || pays.Is(1)) worthwhile = pays;
    }
    return worthwhile;
  }

 private:
  bool HasRoomFor(AxisId axis) const {
    if (nest_.axes[axis].shift) return false;
    Expr bytes = Expr(widest_) * nest_.axes[axis].extent.constant().value_or(1);
    for (const AxisId other : nest_.order) {
      if (other != axis && nest_.axes[other].whole)
        bytes *= nest_.axes[other].extent.constant().value_or(1);
    }
    return nest_.axes[axis].whole || (bytes.constant() && bytes.constant() <= kMaxPackedBytes);
  }

  Expr PackRun(const NestOp& op) {
    const AxisList axes = StridedAxes(op);
    if (axes.empty()) return 0;
    const bool loads = op.action == Action::kLoad;
    const int64_t width = BytesOf(op.dtype);
    const auto stride = [&](size_t place) { return StrideOf(op, axes[place]); };
    // A load can read through gaps, if the dims make them short.
    if (!stride(0).constant()) return loads ? Less(stride(0) * width, kShortRunBytes) : 0;
    if (!loads && !stride(0).Is(1)) return 0;
    Expr pays;
    for (size_t place = 0; place + 1 < axes.size(); ++place) {
      const Expr pitch = stride(place + 1);
      const Expr span = stride(place) * nest_.axes[axes[place]].extent;
      const bool follows =
          ir::SameValue(span, pitch) || (loads && (place == 0 || pitch.constant()));
      const Expr is_short = Less(pitch * width, kShortRunBytes);
      if (!follows || is_short.Is(0) || (place > 0 && !is_short.Is(1)) || !HasRoomFor(axes[place]))
        break;
      if (place == 0) {
        const Expr is_tiny = span.constant() ? Less(span * width, kTinyRowBytes) : 0;
        pays = And(is_short, Or(is_tiny, NotEqual(pitch * width % kBlockBytes, 0)));
        if (packing_ == Packing::kIfSure && !pays.constant() && !IsIrregular(nest_, op)) return 0;
        if (pays.Is(0)) break;
      }
      nest_.axes[axes[place]].whole = true;
    }
    return pays;
  }

  Nest& nest_;
  Packing packing_;
  int64_t widest_ = 1;
};

// Puts the short trailing axes outermost, so that calls run along the axis before them.
bool MoveShortRowsOutside(Nest& nest) {
  const bool computes = nest.Does(Action::kCompute) || nest.Does(Action::kReduce) ||
                        nest.Does(Action::kScan) || nest.Does(Action::kConcat);
  const auto has_fixed_rows = [](const NestOp& op) {
    return op.action == Action::kGather || (op.value != nullptr && op.value->op == Op::kTopK);
  };
  if (!computes || std::ranges::any_of(nest.ops, has_fixed_rows)) return false;
  AxisList order = nest.order;
  std::ranges::sort(order);
  size_t count = 0;
  for (int64_t elements = 1; count + 1 < order.size(); ++count) {
    const Axis& axis = nest.axes[order[order.size() - 1 - count]];
    const int64_t extent = axis.extent.constant().value_or(count == 0 ? kMaxOutsideExtent : 0);
    if (!axis.whole || extent <= 0 ||
        extent > std::min(kMaxOutsideExtent, kMaxOutsideElements / elements)) {
      break;
    }
    elements *= extent;
  }
  // A short reduced axis, such as a pooling window's, would be the worst one to run along.
  const auto is_window = [&](const Axis& axis) { return axis.whole && axis.reduced; };
  while (count > 1 && is_window(nest.axes[order[order.size() - 1 - count]])) --count;
  if (count == 0) return false;
  std::ranges::rotate(order, order.end() - count);
  const bool last_is_reduced = nest.axes[order.back()].reduced;
  std::ranges::stable_partition(
      order, [&](AxisId axis) { return nest.axes[axis].reduced != last_is_reduced; });
  nest.order = order;
  return true;
}

}  // namespace

Expr Magnitude(const Expr& stride) { return RunsBackwards(stride) ? Simplify(0 - stride) : stride; }

void FindMemoryOrders(Nest& nest) {
  ir::SizeEstimator typical;
  for (NestOp& op : nest.ops) {
    if (!op.is_transfer()) continue;
    const AxisSet looked_up = op.access.lookup_axes();
    op.memory_order = nest.Ordered(op.axes);
    std::array<double, kMaxNestAxes> strides{};
    for (const auto& [axis, stride] : op.access.address.terms)
      strides[axis] = typical(Magnitude(stride));
    std::ranges::stable_sort(op.memory_order, std::greater(), [&](AxisId axis) {
      return Has(looked_up, axis) ? std::numeric_limits<double>::infinity() : strides[axis];
    });
  }
}

bool IsTransposed(const Nest& nest, const NestOp& transfer) {
  return !std::ranges::is_sorted(StridedAxes(transfer), std::greater(),
                                 [&](AxisId axis) { return nest.axes[axis].base; });
}

bool IsIrregular(const Nest& nest, const NestOp& transfer) {
  if (IsTransposed(nest, transfer)) return true;
  const AxisList axes = StridedAxes(transfer);
  if (transfer.action != Action::kLoad || axes.empty()) return false;
  const auto stride = [&](size_t place) { return StrideOf(transfer, axes[place]); };
  return !stride(0).constant() ||
         (axes.size() > 1 && !stride(1).constant() &&
          !ir::SameValue(stride(1), stride(0) * nest.axes[axes[0]].extent));
}

Packing PackingFor(absl::Span<const Nest> nests) {
  for (Nest nest : nests) {
    FindMemoryOrders(nest);
    if (RowPacker(nest, Packing::kIfSure).Pack(false).Is(1)) return Packing::kIfSure;
  }
  return Packing::kWithGuard;
}

bool ChooseLayout(const Policy& policy, Packing packing, Nest& nest, Expr& guard) {
  FindMemoryOrders(nest);
  nest.transposes = policy.transpose_on_chip && PrepareTransposes(policy, nest);
  RowPacker packer(nest, packing);
  const auto pack = [&](bool irregular) {
    const Expr worthwhile = packer.Pack(irregular);
    if (!worthwhile.Is(0)) guard = And(guard, worthwhile);
    return !worthwhile.Is(0);
  };
  nest.packs_rows = policy.pack_rows && pack(false);
  nest.packs_source_rows = policy.pack_source_rows && pack(true);
  return policy.short_rows_outside && nest.packs_rows && MoveShortRowsOutside(nest);
}

}  // namespace tilesmith

#include "core/target/gathers.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>

#include "absl/types/span.h"
#include "core/target/instructions.h"
#include "core/target/moves.h"
#include "core/target/strides.h"

namespace tilesmith {
namespace {

constexpr int64_t kLanesPerChunk = 1024;

// What is known of the device's ChunkWalk.
struct ChunkShape {
  ChunkShape(ExprList box, const View& dst)
      : dtype(dst.dtype), extents(std::move(box)), dst_strides(dst.strides) {
    if (BytesOf(dtype) == 8) {
      dtype = DType::kUint32;
      for (Expr& stride : dst_strides) stride *= 2;
      dst_strides.emplace_back(1);
      extents.emplace_back(2);
    }
    const size_t last = extents.size() - 1;
    const int64_t block = ElementsPerBlock(dtype);
    row_axis = last;
    while (row_axis > 0 &&
           AreEqual(dst_strides[row_axis - 1], extents[row_axis] * dst_strides[row_axis]))
      --row_axis;
    lane_strides.assign(extents.size(), 1);
    for (size_t axis = last; axis > 0; --axis) {
      const Expr size = extents[axis] * lane_strides[axis];
      lane_strides[axis - 1] = axis == row_axis ? Align(size, block) : size;
    }
    lanes = extents[0] * lane_strides[0];
    for (size_t axis = row_axis; axis < last; ++axis) {
      Expr has_period = IsMultipleOf(lane_strides[axis], block);
      for (int64_t steps = 2; steps <= block; steps *= 2) {
        has_period =
            Either(has_period, Both(IsMultipleOf(lane_strides[axis], block / steps),
                                    LessEqual(lane_strides[axis], kLanesPerChunk / steps)));
      }
      is_periodic = Both(is_periodic, has_period);
    }
    is_periodic = Either(is_periodic, LessEqual(RowLanes(), kLanesPerChunk));
  }

  Expr RowLanes() const { return extents[row_axis] * lane_strides[row_axis]; }
  Expr Leading(size_t axes) const { return Product(absl::MakeConstSpan(extents).first(axes)); }
  Expr TableLanes() const { return Min(lanes, kLanesPerChunk); }
  Expr Chunks() const { return CeilDiv(lanes, kLanesPerChunk); }
  Expr Scratch(int64_t bytes_per_lane) const { return Align(TableLanes(), 32) * bytes_per_lane; }

  DType dtype;
  ExprList extents;
  ExprList dst_strides;
  ExprList lane_strides;
  size_t row_axis = 0;
  Expr lanes;
  Expr is_periodic = 1;
};

// The instructions that write a table all cost about the same, and are priced as one kind.
void PriceTables(const Tally& tally, const ChunkShape& shape) {
  const auto add = [](const Tally& part, int instructions, const Expr& issues, const Expr& lanes) {
    part.Times(instructions).Add(Instruction::kMuls, DType::kFloat32, issues, CeilDiv(lanes, 64));
  };
  const size_t last = shape.extents.size() - 1;
  const Tally once = tally.When(shape.is_periodic);
  add(once, 4, 1, shape.TableLanes());
  for (size_t axis = 0; axis < last; ++axis) {
    add(once.When(LessEqual(shape.lane_strides[axis], kLanesPerChunk)),
        axis + 1 == shape.row_axis ? 5 : 4, 1, shape.TableLanes());
  }
  const Expr chunks = shape.Leading(shape.row_axis) * CeilDiv(shape.RowLanes(), kLanesPerChunk);
  add(tally.When(Not(shape.is_periodic)), 5 + 4 * static_cast<int>(last - shape.row_axis), chunks,
      chunks * kLanesPerChunk);
}

// One Gather of `lane` for each chunk.
void PriceGatherPass(const Tally& tally, const ChunkShape& shape, DType lane) {
  tally.Add(Instruction::kGather, lane, 0, RepeatsFor(shape.lanes, lane));
  // Most chunks are a little short, and end inside a repeat, which takes a second Gather.
  tally.Scaled(1.7).Add(Instruction::kGather, lane, shape.Chunks(), 0);
  // Each run of more than a chunk ends in a short one.
  for (size_t axis = 1; axis < shape.extents.size(); ++axis) {
    const Expr is_run = Both(Less(kLanesPerChunk, shape.lane_strides[axis - 1]),
                             LessEqual(shape.lane_strides[axis], kLanesPerChunk));
    tally.When(is_run).Add(Instruction::kGather, lane, shape.Leading(axis), 0);
  }
}

void PriceChunks(const Tally& tally, const ChunkShape& shape, bool skips_lanes) {
  PriceGatherPass(tally, shape, LaneTypeOf(shape.dtype));
  const bool is_byte = BytesOf(shape.dtype) == 1;
  const Expr repeats = RepeatsFor(shape.lanes, DType::kFloat16);
  if (is_byte) tally.AddCast(DType::kFloat16, DType::kUint8, shape.Chunks(), repeats);
  if (is_byte && skips_lanes)
    tally.AddCast(DType::kUint8, DType::kFloat16, shape.Chunks(), repeats);
  Expr is_staged = skips_lanes ? 1 : 0;
  for (size_t axis = 0; axis < shape.row_axis; ++axis) {
    const Expr& stride = shape.lane_strides[axis];
    if (AreEqual(shape.dst_strides[axis], stride)) continue;
    is_staged = Either(is_staged, Both(NotEqual(shape.dst_strides[axis], stride),
                                       LessEqual(stride, kLanesPerChunk)));
  }
  if (is_staged.Is(0)) return;
  // A copy's repeats take the longest of the chunk's leading axes.
  Expr copies = shape.Chunks();
  for (size_t axis = 0; shape.row_axis > 1 && axis < shape.row_axis; ++axis) {
    ExprList loops(shape.extents.begin(), shape.extents.begin() + shape.row_axis);
    loops[axis] = axis == 0 ? shape.Chunks()
                            : CeilDiv(loops[axis] * shape.lane_strides[axis], kLanesPerChunk);
    copies = axis == 0 ? Product(loops) : Min(copies, Product(loops));
  }
  tally.When(is_staged)
      .Times(!skips_lanes ? 1
             : is_byte    ? 3
                          : 2)
      .Add(Instruction::kCopy, DType::kUint16, copies,
           shape.Leading(shape.row_axis) * RepeatsFor(shape.RowLanes(), shape.dtype));
}

void PriceGatherRows(const Tally& tally, const ChunkShape& shape, bool skips_lanes) {
  tally.AddRamp(DType::kFloat16, shape.TableLanes(), kLanesPerChunk);
  PriceTables(tally, shape);
  if (skips_lanes)
    tally.Times(2).AddEach({Instruction::kAdds}, DType::kFloat32, shape.TableLanes());
  PriceChunks(tally, shape, skips_lanes);
}

// `start` plus the distance from a view's lowest element to its highest.
Expr ReachFrom(Expr start, const ExprList& extents, const View& view) {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr& stride = view.strides[axis];
    start += (extents[axis] - 1) * (RunsForwards(stride).Is(1) ? stride : Max(stride, 0 - stride));
  }
  return start;
}

// WidenBytes of a view and of `more` elements after it. Returns its scratch.
Expr PriceWidenBytes(const Tally& tally, const ExprList& extents, const View& src,
                     const Expr& more) {
  if (BytesOf(src.dtype) > 1) return 0;
  const Expr span = ReachFrom(more + kBlockBytes, extents, src);
  tally.AddCast(DType::kUint8, DType::kFloat16, 1, RepeatsFor(span, DType::kFloat16));
  return Align(2 * span, kBlockBytes);
}

// LookUp's saturating cast of int64 indices. Returns its scratch.
Expr PriceNarrowIndices(const Tally& tally, const ExprList& extents, const View& indices) {
  using enum Instruction;
  if (indices.dtype != DType::kInt64) return 0;
  const Expr span = ReachFrom(1, extents, indices);
  if (tally.instructions().RateOfCast(DType::kInt64, DType::kInt32, RoundMode::kNone)) {
    tally.AddCast(DType::kInt64, DType::kInt32, 1, RepeatsFor(span, DType::kInt64));
  } else {
    // A back end for an older chip has to part the words, and saturate by the high ones.
    tally.Times(2).AddEach({kGatherMask, kMaxs, kMins}, DType::kInt32, 2 * span);
  }
  return Align(4 * span, kBlockBytes);
}

}  // namespace

Expr PriceGatherBox(const Tally& tally, const ExprList& extents, const View& dst, const View& src) {
  const Expr widened = PriceWidenBytes(tally, extents, src, 0);
  const int64_t block = ElementsPerBlock(dst.dtype);
  const size_t last = extents.size() - 1;
  const Expr starts_on_block = IsMultipleOf(dst.offset, block);
  const Expr to_block = (0 - dst.offset) % block;
  ExprList part = extents;
  if (!starts_on_block.Is(1)) {
    part[last] = 1;
    PriceGatherRows(tally.When(Not(starts_on_block)), ChunkShape(part, dst), true);
  }
  const Tally rest = tally.When(Either(starts_on_block, Less(to_block, extents[last])));
  const Expr columns = extents[last].constant() && to_block.constant()
                           ? Max(extents[last] - to_block, 1)
                           : extents[last];
  const auto price_rows = [&](const Expr& condition, const Expr& length) {
    if (condition.Is(0)) return;
    part[last] = length;
    PriceGatherRows(rest.When(condition), ChunkShape(part, dst), false);
  };
  Expr repeats_block = src.strides[last].Is(0) ? Less(block, columns) : 0;
  if (last > 0) repeats_block = Both(repeats_block, IsMultipleOf(dst.strides[last - 1], block));
  price_rows(repeats_block, block);
  PriceCopyBlocks(rest.When(repeats_block), dst.dtype,
                  Product(absl::MakeConstSpan(extents).first(last)), columns);
  // A row of two or three blocks may have one less after its first part.
  Expr is_shorter = 0;
  if (!starts_on_block.Is(1) && !(columns.constant() && to_block.constant()))
    is_shorter = Both(LessEqual(columns, 3 * block), Less((columns - 1) % block, to_block));
  price_rows(Both(Not(repeats_block), is_shorter), CeilDiv(columns, 2));
  price_rows(Both(Not(repeats_block), Not(is_shorter)), columns);
  return widened + ChunkShape(extents, dst).Scratch(14);
}

Expr PriceLookUp(const Tally& tally, const ExprList& extents, const View& dst,
                 const ExprList& index_strides) {
  const ChunkShape shape(extents, dst);
  tally.AddRamp(DType::kFloat16, shape.TableLanes(), kLanesPerChunk);
  PriceTables(tally.Times(2), shape);
  PriceChunks(tally, shape, false);
  // Chunks share their offsets if the indices vary only inside a chunk, or only between runs.
  size_t first_varied = extents.size();
  size_t varied_end = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (index_strides[axis].Is(0) || extents[axis].Is(1)) continue;
    first_varied = std::min(first_varied, axis);
    varied_end = axis + 1;
  }
  const Expr by_all =
      first_varied == 0 ? 0 : LessEqual(shape.lane_strides[first_varied - 1], kLanesPerChunk);
  const Expr by_runs =
      varied_end == 0 ? 0 : Less(kLanesPerChunk, shape.lane_strides[varied_end - 1]);
  for (const bool is_by_runs : {false, true}) {
    const Tally once = tally.When(Both(shape.is_periodic, is_by_runs ? by_runs : by_all))
                           .Times(is_by_runs ? shape.Leading(varied_end) : 1);
    once.AddEach({Instruction::kGather}, DType::kInt32, shape.TableLanes());
    once.Times(7).AddEach({Instruction::kMuls}, DType::kInt32, shape.TableLanes());
  }
  const Tally each = tally.When(Not(Both(shape.is_periodic, Either(by_all, by_runs))));
  PriceGatherPass(each, shape, DType::kUint32);
  each.Times(7).Add(Instruction::kMuls, DType::kInt32, shape.Chunks(), CeilDiv(shape.lanes, 64));
  return shape.Scratch(18);
}

std::optional<Implementation> ImplementGather(const Target& target, const Call& call) {
  const auto* given_table = std::get_if<View>(call.inputs.data());
  const auto* given_indices = std::get_if<View>(&call.inputs[1]);
  if (given_table == nullptr || given_indices == nullptr) return std::nullopt;
  ExprList extents = call.extents;
  View dst = call.outputs[0];
  View table = *given_table;
  View indices = *given_indices;
  if ((indices.dtype != DType::kInt32 && indices.dtype != DType::kInt64) ||
      dst.dtype == DType::kFloat64 || RunsBackwards(call.table_stride) ||
      std::ranges::any_of(table.strides, RunsBackwards) ||
      std::ranges::any_of(indices.strides, RunsBackwards))
    return std::nullopt;
  if (extents.empty() || !dst.strides.back().Is(1)) {
    extents.emplace_back(1);
    for (View* view : {&dst, &table, &indices}) view->strides.emplace_back(1);
  }
  CallPrice price;
  const Tally tally(target, price);
  Expr scratch = PriceNarrowIndices(tally, extents, indices);
  scratch += PriceWidenBytes(tally, extents, table, (call.table_extent - 1) * call.table_stride);
  scratch += PriceLookUp(tally, extents, dst, indices.strides);
  return Priced("LookUp",
                {dst, table, indices, extents, dst.strides, table.strides, indices.strides,
                 call.table_extent, call.table_stride, ScratchArgument{}},
                scratch, price);
}

}  // namespace tilesmith

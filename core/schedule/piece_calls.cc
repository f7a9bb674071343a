#include "core/schedule/piece_calls.h"

#include <utility>

namespace tilesmith {

PieceCalls::PieceCalls(Nest nest, NestTiling tiling, const CubeContext& context)
    : nest_(std::move(nest)),
      tiling_(std::move(tiling)),
      tiles_(nest_, tiling_, context.chip, context.program),
      transfers_(tiles_, context.typical) {}

OnChip PieceCalls::PartOf(TileId tile, const Expr& offset, AxisSet axes) {
  Affine place = tiles_.LayoutOf(axes).strides;
  place.offset = offset;
  return {tile, DType::kFloat32, axes, std::move(place), /*has_call_layout=*/true};
}

NestOp PieceCalls::TransferOf(Action action, DType dtype, Access access, AxisSet axes) const {
  return {.action = action,
          .dtype = dtype,
          .axes = axes,
          .access = std::move(access),
          .memory_order = nest_.Ordered(axes)};
}

OnChip PieceCalls::Load(DType dtype, Access access) {
  const AxisSet axes = access.address.axes() & all_axes();
  const OnChip loaded = transfers_.Load(TransferOf(Action::kLoad, dtype, std::move(access), axes),
                                        ir::Transfer::Reread::kNo, *block_);
  return tiles_.ForCalls(loaded, axes, *block_);
}

void PieceCalls::Store(Access access, const OnChip& value) {
  transfers_.Store(TransferOf(Action::kStore, value.dtype, std::move(access), all_axes()), value,
                   *block_);
}

OnChip PieceCalls::Compute(Op op, DType dtype, std::vector<OpInput> inputs,
                           std::optional<OnChip> result) {
  const Value value{.op = op};
  NestOp call{.dtype = dtype, .value = &value, .axes = result ? result->axes : 0};
  for (const OpInput& input : inputs) {
    if (const auto* tile = std::get_if<OnChip>(&input)) call.axes |= tile->axes;
  }
  return LowerElementwise(tiles_, call, std::move(inputs), *block_, std::move(result));
}

OnChip PieceCalls::Apply(Op op, std::vector<OpInput> inputs, std::optional<OnChip> result) {
  return Compute(op, DType::kFloat32, std::move(inputs), std::move(result));
}

OnChip PieceCalls::Cast(const OnChip& value, DType dtype) {
  return value.dtype == dtype ? value : Compute(Op::kCast, dtype, {value}, std::nullopt);
}

OnChip PieceCalls::Reduce(Op op, const OnChip& value) {
  const Value reduction{.op = op};
  return LowerReduction(tiles_, {.value = &reduction, .axes = row_axes()}, {value}, nullptr,
                        *block_)[0];
}

OnChip PieceCalls::Count(AxisId axis, const Expr& first) {
  const OnChip places = tiles_.NewTile(DType::kInt32, Only(axis));
  tiles_.AddCall({.op = Op::kIota,
                  .extents = {tiles_.SizeOf(axis)},
                  .outputs = {View{places.tile, places.dtype, 0, {1}}},
                  .index_base = first},
                 *block_);
  return Cast(places, DType::kFloat32);
}

void PieceCalls::Fill(const OnChip& result, double value) {
  tiles_.AddCall({.op = Op::kDuplicate,
                  .extents = {tiles_.LayoutOf(result.axes).elements},
                  .outputs = {View{result.tile, result.dtype, result.place.offset, {1}}},
                  .inputs = {Float32(value)}},
                 *block_);
}

}  // namespace tilesmith

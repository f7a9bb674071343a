// A nest's ops as vector calls. Each function appends to `block`, and takes its op's inputs in
// order.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/ir/program.h"
#include "core/schedule/nest.h"
#include "core/schedule/tile_builder.h"

namespace tilesmith {

using OpInput = std::variant<OnChip, Literal>;

// `input` as a tile with all of `axes`, as calls want it.
OnChip Spread(TileBuilder& tiles, const OpInput& input, AxisSet axes, ir::Block& block);

// To a new tile, unless `into` is given.
OnChip LowerElementwise(TileBuilder& tiles, const NestOp& op, std::vector<OpInput> inputs,
                        ir::Block& block, std::optional<OnChip> into = std::nullopt);

OnChip LowerIota(TileBuilder& tiles, const NestOp& op, ir::Block& block);

// Gives the call's outputs. If the reduction takes several tiles, `before` is the block that runs
// before their loop; otherwise it is null.
std::vector<OnChip> LowerReduction(TileBuilder& tiles, const NestOp& op,
                                   absl::Span<const OpInput> inputs, ir::Block* before,
                                   ir::Block& block);

// The same for a TopK. `is_first` holds on the loop's first turn.
std::vector<OnChip> LowerTopK(TileBuilder& tiles, const NestOp& op,
                              absl::Span<const OpInput> inputs, const Expr& is_first,
                              ir::Block* before, ir::Block& block);

OnChip LowerScan(TileBuilder& tiles, const NestOp& op, absl::Span<const OpInput> inputs,
                 ir::Block* before, ir::Block& block);

// It asks for each input only when it is about to copy it, so that few are live at once.
OnChip LowerConcat(TileBuilder& tiles, const NestOp& op,
                   absl::FunctionRef<OpInput(size_t)> input_at, ir::Block& block);

// A slice is only another view of its input.
OnChip LowerSlice(const NestOp& op, OnChip input);

OnChip LowerGather(TileBuilder& tiles, const NestOp& op, absl::Span<const OpInput> inputs,
                   ir::Block& block);

}  // namespace tilesmith

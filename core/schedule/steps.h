// One nest as transfers and vector calls on tiles.
#pragma once

#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "core/cost/vector_cost.h"
#include "core/schedule/nest.h"
#include "core/schedule/tiling.h"

namespace tilesmith {

// How a tile's elements lie on chip.
struct Layout {
  AxisSet set = 0;
  AxisList axes;
  ExprList extents;  // The tile sizes, with any padding.
  ExprList strides;
  bool padded = false;  // Every row starts on a 32 B block.
  Expr elements = 1;    // With padding.
  Expr payload = 1;     // Without.

  Expr StrideOf(AxisId axis) const;
};

enum class Home : uint8_t { kInQueue, kOutQueue, kPlain, kCallScratch, kLoopScratch };

struct Tile {
  DType dtype = DType::kUint8;
  Home home = Home::kPlain;
  const Layout* layout = nullptr;  // Null for scratch.
  Expr bytes;
};

struct TileView {
  TileId tile = 0;
  Expr offset;
  ExprList strides;
};

// Vector time: `cycles` times `count` for each element of a tile along `axes`.
struct Labour {
  AxisSet axes = 0;
  double cycles = 0;
  std::optional<AxisId> padded_axis;
  Expr count = 1;
};

// See v1::Call.
struct CallStep {
  Op op = Op::kCopy;
  ExprList extents;
  absl::InlinedVector<TileView, 1> outputs;
  absl::InlinedVector<std::variant<TileView, Scalar>, 2> inputs;
  absl::InlinedVector<TileId, 2> scratch;
  const Value* attributes = nullptr;
  AxisList reduced_places;
  bool accumulate = false;
  std::optional<Expr> index_base;
  std::optional<Expr> table_extent;
  v1::BroadcastForm form = v1::FORM_UNSPECIFIED;

  absl::InlinedVector<Labour, 1> labour;
  int64_t head_cycles = 0;
};

// One copy instruction for each index of `loops`, with a run of adjacent elements for each of
// `rows`.
struct TransferStep {
  const NestOp* op = nullptr;
  TileId tile = 0;
  AxisList run;
  std::optional<AxisId> rows;
  AxisList loops;
  bool repeats_earlier_pass = false;
};

using Step = std::variant<CallStep, TransferStep>;

struct Section {
  Pace pace = Pace::kItem;
  std::vector<Step> steps;
};

// It points into its nest and at its own layouts, so it moves but does not copy.
struct NestSteps {
  std::deque<Layout> layouts;
  std::vector<Tile> tiles;
  std::vector<Section> sections;
  int64_t builtin_bytes = 0;
  int64_t reserved_bytes = 0;
};

// Calls `visit(tile, is_written)` for each tile that the step touches, reads first.
void ForEachTile(const Step& step, const auto& visit) {
  if (const auto* transfer = std::get_if<TransferStep>(&step)) {
    return visit(transfer->tile, transfer->op->action == Action::kLoad);
  }
  const auto& call = std::get<CallStep>(step);
  for (const auto& input : call.inputs) {
    if (const auto* view = std::get_if<TileView>(&input)) visit(view->tile, false);
  }
  for (const TileView& output : call.outputs) visit(output.tile, true);
  for (const TileId tile : call.scratch) visit(tile, true);
}

}  // namespace tilesmith

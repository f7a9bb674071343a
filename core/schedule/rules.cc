#include "core/schedule/rules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace tilesmith {
namespace {

// Expressions in the order first met, each once.
class ExprSet {
 public:
  void Add(const Expr& expr) {
    if (seen_.insert(expr).second) list_.push_back(expr);
  }
  Expr Joined(ExprOp op, int64_t if_empty) const { return Fold(op, list_, if_empty); }

 private:
  absl::flat_hash_set<Expr> seen_;
  std::vector<Expr> list_;
};

int64_t MaxGapBytes(bool whole_blocks, const Chip& chip) {
  return whole_blocks ? 65535 * kBlockBytes : (int64_t{1} << (chip.arch == kArch950 ? 40 : 32)) - 1;
}

class RuleFinder {
 public:
  explicit RuleFinder(const Schedule& schedule) : schedule_(schedule) {}

  Rules Find(const Expr& is_empty) {
    guards_.Add(schedule_.partition.guard);
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      AddNest(schedule_.partition.nests[index], schedule_.tiling.nests[index],
              schedule_.steps[index]);
    }
    const auto require = [&](const Expr& holds, const char* rule, bool is_missing_feature = false) {
      if (holds.Is(0)) hopeless_ = true;
      if (!holds.Is(1))
        rules_.constraints.push_back(
            {.holds = holds, .rule = rule, .is_missing_feature = is_missing_feature});
    };
    require(LessEqual(tile_bytes_.Joined(ExprOp::kMax, 0), kMaxTileBytes),
            "a tile spans at most 255 repeats, or 65280 B");
    require(LessEqual(rows_.Joined(ExprOp::kMax, 0), kMaxRowsPerCopy),
            "a copy moves at most 4095 rows");
    require(gaps_.Joined(ExprOp::kAnd, 1),
            "a copy's gap between rows is within the instruction's limit");
    const Expr blocks = blocks_.Joined(ExprOp::kAnd, 1);
    if (!blocks.Is(1))
      require(Or(is_empty, blocks), "a chip with no DataCopyPad copies whole 32 B blocks", true);
    require(LessEqual(schedule_.tiling.cores, Max(items_.Joined(ExprOp::kMax, 0), 1)),
            "every core has a tile");
    rules_.tile_elements = tile_elements_.Joined(ExprOp::kMax, 1);
    const Expr guard = guards_.Joined(ExprOp::kAnd, 1);
    rules_.guard = hopeless_ && !is_empty.Is(1) ? 0 : guard.Is(1) ? guard : Or(is_empty, guard);
    return std::move(rules_);
  }

 private:
  void AddGuard(const Expr& holds) {
    if (holds.Is(0)) hopeless_ = true;
    if (!holds.Is(1)) guards_.Add(holds);
  }

  void AddNest(const Nest& nest, const NestTiling& tiling, const NestSteps& steps) {
    items_.Add(tiling.items);
    for (const Layout& layout : steps.layouts) {
      int64_t width = 0;
      for (const Tile& tile : steps.tiles)
        width = std::max(width, tile.layout == &layout ? BytesOf(tile.dtype) : 0);
      Expr least_bytes = width;
      for (const AxisId axis : layout.axes)
        least_bytes *= tiling.axes[axis].tile.constant().value_or(1);
      if (least_bytes.constant().value_or(kMaxTileBytes + 1) > kMaxTileBytes) hopeless_ = true;
      if (layout.axes.empty() || width == 0) continue;
      tile_bytes_.Add(layout.elements * width);
      tile_elements_.Add(layout.payload);
    }
    // One call over whole rows has no identity to start from.
    if (tiling.looped.empty() && nest.Does(Action::kReduce)) {
      for (const AxisId axis : nest.Ordered(nest.ReducedAxes(), false))
        AddGuard(Less(0, nest.axes[axis].extent));
    }
    for (const Section& section : steps.sections) {
      for (const Step& step : section.steps) {
        if (const auto* transfer = std::get_if<TransferStep>(&step))
          AddTransfer(nest, tiling, *transfer);
      }
    }
  }

  void AddTransfer(const Nest& nest, const NestTiling& tiling, const TransferStep& transfer) {
    const int64_t width = BytesOf(transfer.op->dtype);
    const bool whole_blocks = CopiesWholeBlocks(transfer.op->dtype, schedule_.chip);
    Expr pitch_bytes;
    if (transfer.rows) {
      const Expr& rows = tiling.axes[*transfer.rows].tile;
      pitch_bytes = transfer.op->access.address.CoefficientOf(*transfer.rows) * width;
      rows_.Add(rows);
      const Expr near =
          Or(LessEqual(pitch_bytes, MaxGapBytes(whole_blocks, schedule_.chip)), LessEqual(rows, 1));
      if (!near.Is(1)) gaps_.Add(near);
    }
    if (!whole_blocks) return;
    Expr tile_bytes = width;
    Expr run_bytes = width;
    for (const AxisId axis : transfer.run) {
      tile_bytes *= nest.axes[axis].whole ? nest.axes[axis].extent : tiling.axes[axis].tile;
      run_bytes *= nest.axes[axis].extent;
    }
    const Expr aligned = Equal(run_bytes % kBlockBytes + pitch_bytes % kBlockBytes, 0);
    constexpr size_t kMostListed = 8;
    if (aligned.Is(0) && !hopeless_) rules_.aligned.clear();
    if (!aligned.Is(1) && !hopeless_ && rules_.aligned.size() < kMostListed) {
      rules_.aligned.push_back(
          {schedule_.partition.tensors[transfer.op->access.tensor], run_bytes, pitch_bytes});
    }
    AddGuard(aligned);
    blocks_.Add(Or(Equal(run_bytes, 0), Equal(tile_bytes % kBlockBytes, 0)));
  }

  const Schedule& schedule_;
  Rules rules_;
  bool hopeless_ = false;
  ExprSet guards_;
  ExprSet tile_bytes_;
  ExprSet tile_elements_;
  ExprSet rows_;
  ExprSet gaps_;
  ExprSet blocks_;
  ExprSet items_;
};

}  // namespace

Rules RulesOf(const Schedule& schedule, const Expr& is_empty) {
  return RuleFinder(schedule).Find(is_empty);
}

}  // namespace tilesmith

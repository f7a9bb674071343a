#include "core/ir/limits.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/target/target.h"

namespace tilesmith::ir {
namespace {

// DataCopy counts blocks in 16 bits.
constexpr int64_t kMaxWholeBlockGapBytes = 65535 * kBlockBytes;
constexpr int64_t kWorkPerTransfer = 24;

// Expressions in the order first met, each once.
class ExprSet {
 public:
  void Add(const Expr& expr) {
    if (seen_.insert(expr).second) list_.push_back(expr);
  }
  Expr Largest(int64_t if_empty) const { return Fold(ExprOp::kMax, list_, if_empty); }
  Expr All() const { return seen_.contains(0) ? 0 : Fold(ExprOp::kAnd, list_, 1); }

 private:
  absl::flat_hash_set<Expr> seen_;
  std::vector<Expr> list_;
};

class LimitFinder {
 public:
  LimitFinder(const Program& program, const Chip& chip)
      : program_(program), chip_(chip), target_(TargetOf(chip)) {}

  absl::StatusOr<Limits> Find(const Expr& is_empty, WorkBudget& budget) {
    for (const Block& stage : program_.stages) {
      for (const Statement& nest : stage)
        TS_RETURN_IF_ERROR(budget.Spend(kWorkPerTransfer * AddNest(nest)));
    }
    MeasureTiles();
    Require(LessEqual(limits_.tile_bytes, kMaxTileBytes),
            "a tile spans at most 255 repeats, or 65280 B");
    Require(LessEqual(rows_.Largest(0), kMaxRowsPerCopy), "a copy moves at most 4095 rows");
    Require(gaps_.All(), "a copy's gap between rows is within the instruction's limits");
    if (const Expr blocks = blocks_.All(); !blocks.Is(1))
      Require(Or(is_empty, blocks), "a chip with no DataCopyPad copies whole 32 B blocks", true);
    if (program_.stages.size() > 1) LimitCoresOfBarrier();
    if (!program_.uses_cube_cores()) {
      Require(LessEqual(program_.cores, Max(items_.Largest(0), 1)), "every core has a tile");
    } else if (program_.uses_vector_cores() &&
               chip_.vector_cores < kVectorCoresPerCube * chip_.cube_cores) {
      Require(Or(is_empty, LessEqual(program_.cores, chip_.vector_cores)),
              "every cube core has two vector cores");
    }
    const Expr aligned = aligned_.All();
    limits_.guard = aligned.constant() ? aligned : Or(is_empty, aligned);
    return std::move(limits_);
  }

 private:
  void Require(const Expr& holds, std::string rule, bool is_missing_feature = false) {
    if (holds.Is(1)) return;
    limits_.constraints.push_back(
        {.holds = holds, .rule = std::move(rule), .is_missing_feature = is_missing_feature});
  }

  void LimitCoresOfBarrier() {
    const int64_t most =
        target_.core_barrier == CoreBarrier::kNone ? 1 : chip_.physical_vector_cores;
    if (most >= chip_.vector_cores) return;
    Require(LessEqual(program_.cores, most),
            absl::StrCat("a kernel with several stages runs on at most ", most,
                         " cores, since a barrier across more would hang on ", chip_.soc));
  }

  static bool IsOperand(const Tile& tile) {
    return !tile.is_scratch && !tile.is_used_in_parts && !tile.on_cube;
  }

  void MeasureTiles() {
    absl::flat_hash_map<Expr, int64_t> widest;
    for (const Tile& tile : program_.tiles) {
      int64_t& width = widest[tile.elements];
      if (IsOperand(tile)) width = std::max(width, BytesOf(tile.dtype));
    }
    ExprSet bytes;
    ExprSet elements;
    for (const Tile& tile : program_.tiles) {
      if (tile.on_cube && program_.buffers[tile.buffer].kind == Buffer::Kind::kSums)
        elements.Add(tile.payload);
      if (!IsOperand(tile)) continue;
      bytes.Add(tile.elements * widest[tile.elements]);
      elements.Add(tile.payload);
    }
    limits_.tile_bytes = bytes.Largest(0);
    limits_.tile_elements = elements.Largest(1);
  }

  // Returns how many transfers it has.
  int64_t AddNest(const Statement& nest) {
    SymbolMap full_tile;
    SymbolMap whole;
    int64_t transfers = 0;
    ForEachStatement(nest, [&](const Statement& statement) {
      if (const auto* loop = statement.As<Loop>()) {
        BindFullTile(loop->axes, full_tile);
        BindExtents(loop->axes, whole);
      } else if (const auto* transfer = statement.As<Transfer>()) {
        AddTransfer(*transfer, full_tile, whole);
        ++transfers;
      }
    });
    const Loop& loop = *nest.As<Loop>();
    Expr tiles = 1;
    for (const TiledAxis& axis : loop.axes) tiles *= axis.tiles;
    items_.Add(tiles * loop.parts);
    return transfers;
  }

  void AddTransfer(const Transfer& transfer, SymbolMap& full_tile, SymbolMap& whole) {
    const int64_t width = BytesOf(program_.tensors[transfer.tensor].dtype);
    const Expr& pitch = transfer.tensor_pitch;
    const Expr row = full_tile(transfer.row_elements);
    const Expr whole_row = whole(transfer.row_elements);
    if (!transfer.rows.Is(1)) {
      const Expr rows = full_tile(transfer.rows);
      rows_.Add(rows);
      const int64_t most =
          transfer.whole_blocks ? kMaxWholeBlockGapBytes : target_.copies.max_gm_gap_bytes;
      // A gap cannot be negative, but the rows of a strided input may overlap.
      const Expr apart =
          whole_row == pitch ? 1 : Or(LessEqual(whole_row, pitch), LessEqual(row, pitch));
      const Expr legal = Or(And(LessEqual(pitch, most / width), apart), LessEqual(rows, 1));
      if (!legal.Is(1)) gaps_.Add(legal);
    }
    if (!transfer.whole_blocks) return;
    const Expr aligned = Equal(whole_row * width % kBlockBytes + pitch * width % kBlockBytes, 0);
    blocks_.Add(Or(Equal(whole_row, 0), Equal(row * width % kBlockBytes, 0)));
    // A guard knows only the dims, but the rows of partial results depend on the plan.
    const auto is_dim = [&](const std::string& name) { return program_.names.IsDim(name); };
    if (!std::ranges::all_of(SymbolsOf({aligned}), is_dim)) {
      blocks_.Add(aligned);
      return;
    }
    constexpr size_t kMostListed = 8;
    if (aligned.Is(0) && !never_aligned_) limits_.aligned.clear();
    if (!aligned.Is(1) && !never_aligned_ && limits_.aligned.size() < kMostListed)
      limits_.aligned.push_back({transfer.tensor, whole_row * width, pitch * width});
    never_aligned_ = never_aligned_ || aligned.Is(0);
    aligned_.Add(aligned);
  }

  const Program& program_;
  const Chip& chip_;
  const Target& target_;
  Limits limits_;
  bool never_aligned_ = false;
  ExprSet aligned_;
  ExprSet rows_;
  ExprSet gaps_;
  ExprSet blocks_;
  ExprSet items_;
};

}  // namespace

absl::StatusOr<Limits> LimitsOf(const Program& program, const Chip& chip, const Expr& is_empty,
                                WorkBudget& budget) {
  return LimitFinder(program, chip).Find(is_empty, budget);
}

}  // namespace tilesmith::ir

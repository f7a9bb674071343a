#include "core/schedule/tiling.h"

#include <algorithm>
#include <bit>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/search/compiled_kernel.h"

namespace tilesmith {
namespace {

// The vendor advises offsets aligned to this.
constexpr int64_t kLadderBytes = 512;
// The transpose kernels work on rows padded to 16 elements, and reductions on rows padded to 8.
constexpr int64_t kTransposeRowMultiple = 16;
constexpr int64_t kLeastRowMultiple = 8;
// Joining parts is little work, so its tiles come from a formula with these bounds.
constexpr int64_t kJoinColumnMultiple = 128;
constexpr int64_t kMaxJoinColumns = 1024;
constexpr int64_t kMaxJoinElements = 4096;
constexpr int64_t kMaxSharedBudget = 32768;
constexpr int64_t kSharedTransposeColumns = 64;

int64_t NarrowestBytes(const Nest& nest) {
  int64_t bytes = 8;
  for (const NestOp& op : nest.ops) bytes = std::min(bytes, BytesOf(op.dtype));
  return bytes;
}

double Weight(const Nest& nest) {
  auto weight = static_cast<double>(nest.joins_parts ? 0 : nest.ops.size());
  for (const AxisId axis : nest.order) weight *= Typical(nest.axes[axis].extent);
  return weight;
}

class NestTiler {
 public:
  NestTiler(const Nest& nest, std::string prefix, const Namer& names)
      : nest_(nest), prefix_(std::move(prefix)), names_(names) {
    const bool transposes = !nest.source_order.empty();
    tiling_.row_multiple = std::max(kBlockBytes / NarrowestBytes(nest),
                                    transposes ? kTransposeRowMultiple : kLeastRowMultiple);
    for (const Axis& axis : nest.axes)
      tiling_.axes.push_back({Max(axis.extent, 1), 1, 0, axis.extent});

    // A transpose needs length on both sides, so its rows grow along the source's inner axes.
    for (const AxisId axis : nest.order) {
      if (!nest.axes[axis].whole && (transposes || axis == nest.order.back())) columns_ = {axis};
    }
    for (const AxisId axis : nest.OrderFor(transposes)) {
      if (!nest.axes[axis].whole && columns_ != AxisList{axis}) rows_.insert(rows_.begin(), axis);
    }
    // Ids follow device memory, where the reduced axes need not be together as they are on chip.
    if (!transposes && !nest.joins_parts) std::ranges::sort(rows_, std::greater());
  }

  bool has_tiles() const { return !columns_.empty() || !rows_.empty(); }

  void UseOwnVariables(const Chip& chip, std::vector<Variable>& variables) {
    for (const auto& [name, group] : {std::pair("tile_cols", &columns_), {"tile_rows", &rows_}}) {
      if (group->empty()) continue;
      Variable variable{.name = names_.Name(name), .alike = Alike::kWithinOctave};
      for (const AxisId axis : *group) variable.max *= tiling_.axes[axis].tile;
      const bool on_ladder = IsInnermost(group->front());
      if (on_ladder) {
        variable.weight = 2;
        variable.steps = Steps::kLadder;
        variable.multiple_of = kLadderBytes / NarrowestBytes(nest_);
      }
      // A larger budget over several axes can round down to tiles that fit, but a smaller one gives
      // them too.
      if (!on_ladder || group->size() == 1)
        variable.feasible_max = Min(MaxTileElementsOption(), kMaxTileBytes / NarrowestBytes(nest_));
      // With whole blocks only, the smallest tile for a count may be one that cannot be copied.
      if (chip.has_data_copy_pad && chip.arch != kArch310B) {
        for (const AxisId axis : *group) variable.tile_of.push_back(nest_.axes[axis].extent);
      }
      Spread(*group, Expr::Symbol(variable.name), /*is_in_range=*/group->size() == 1);
      variables.push_back(std::move(variable));
    }
  }

  // Keeps within the tile of the nest that made the parts, and spreads the columns over the cores.
  // It depends only on how many tiles that nest has, so the smallest tile for a count stays the
  // best.
  void UseTilesOf(const Nest& first, const NestTiling& tiling, const Expr& cores) {
    Expr elements = 1;
    for (const AxisId axis : first.order) {
      elements *= Max(CeilDiv(first.axes[axis].extent, Max(tiling.axes[axis].tiles, 1)), 1);
    }
    const Expr budget = Named("budget", Min(elements, kMaxJoinElements));
    const Expr share =
        Align(CeilDiv(Max(nest_.axes[nest_.order.back()].extent, 1), cores), kJoinColumnMultiple);
    UseSharedBudget(budget, Min(budget, nest_.order.size() == 1 ? kMaxJoinColumns
                                                                : Min(share, kMaxJoinColumns)));
  }

  void UseSharedBudget(const Expr& budget, const Expr& columns) {
    Spread(columns_, columns, false);
    Expr row_elements = 1;
    for (const AxisId axis : nest_.order) {
      if (std::ranges::count(rows_, axis) > 0) continue;
      row_elements *=
          Align(tiling_.axes[axis].tile, axis == nest_.order.back() ? tiling_.row_multiple : 1);
    }
    Spread(rows_, Max(budget / row_elements, 1), false);
    for (const AxisId axis : rows_) tiling_.axes[axis].on_ladder = false;
  }

  NestTiling Finish(const Expr& cores) {
    for (const AxisId axis : nest_.order) {
      if (nest_.axes[axis].whole) continue;
      (nest_.axes[axis].reduced ? tiling_.looped : tiling_.dealt).push_back(axis);
    }
    ChooseReuse(SetOf(tiling_.dealt));
    std::ranges::stable_partition(tiling_.dealt,
                                  [&](AxisId axis) { return !Has(tiling_.reuse, axis); });
    const Expr dealt_tiles = Tiles(tiling_.dealt);
    tiling_.looped_tiles = Named("looped_tiles", Tiles(tiling_.looped));
    if (nest_.split)
      tiling_.parts =
          Named("parts", Max(Min(tiling_.looped_tiles, cores / Max(dealt_tiles, 1)), 1));
    tiling_.items = Named("items", dealt_tiles * tiling_.parts);
    tiling_.reuse_period = Tiles(nest_.Ordered(tiling_.reuse, false)) * tiling_.parts;
    return std::move(tiling_);
  }

 private:
  Expr Named(absl::string_view name, const Expr& body) const {
    return Expr::Named(names_.Name(absl::StrCat(prefix_, name)), body);
  }

  bool IsInnermost(AxisId axis) const {
    return axis == nest_.order.back() ||
           (!nest_.source_order.empty() && axis == nest_.source_order.back());
  }

  Expr Tiles(const AxisList& axes) const {
    Expr tiles = 1;
    for (const AxisId axis : axes) tiles *= tiling_.axes[axis].tiles;
    return tiles;
  }

  // Gives `budget` elements to the axes in turn: one grows only when those before it are whole.
  void Spread(const AxisList& group, const Expr& budget, bool is_in_range) {
    Expr inner = 1;
    for (const AxisId axis : group) {
      const auto place = std::ranges::find(nest_.order, axis) - nest_.order.begin();
      AxisTiling& tiled = tiling_.axes[axis];
      const Expr all = tiled.tile;
      tiled.tile = is_in_range ? budget
                               : Named(absl::StrCat("tile", place),
                                       Min(inner.Is(1) ? budget : Max(budget / inner, 1), all));
      tiled.tiles =
          Named(absl::StrCat("tiles", place), CeilDiv(nest_.axes[axis].extent, tiled.tile));
      tiled.start = names_.Symbol(absl::StrCat("start", place));
      tiled.size = names_.Symbol(absl::StrCat("size", place));
      tiled.on_ladder = axis == group.front() && IsInnermost(axis);
      inner *= all;
    }
  }

  // Favours the largest operand that some dealt axis leaves unchanged.
  void ChooseReuse(AxisSet dealt) {
    int most_axes = -1;
    for (const NestOp& op : nest_.ops) {
      const bool looped =
          std::ranges::any_of(tiling_.looped, [&](AxisId axis) { return Has(op.axes, axis); });
      if (op.action != Action::kLoad || looped || (dealt & ~op.axes) == 0 ||
          std::popcount(op.axes) <= most_axes)
        continue;
      most_axes = std::popcount(op.axes);
      tiling_.reuse = dealt & ~op.axes;
    }
  }

  const Nest& nest_;
  std::string prefix_;
  const Namer& names_;
  NestTiling tiling_;
  AxisList columns_;
  AxisList rows_;  // Innermost first.
};

}  // namespace

std::string Namer::Name(std::string wanted) const {
  while (std::ranges::count(dims_, wanted) > 0) wanted += "_v";
  return wanted;
}

double Typical(const Expr& size) {
  if (const auto value = size.constant()) return static_cast<double>(*value);
  if (size.op() == ExprOp::kSymbol) return absl::StartsWith(size.name(), "tile_rows") ? 16 : 1024;
  const double first = Typical(size.args()[0]);
  switch (size.op()) {
    case ExprOp::kAdd:
      return first + Typical(size.args()[1]);
    case ExprOp::kMul:
      return first * Typical(size.args()[1]);
    case ExprOp::kDiv:
    case ExprOp::kCeilDiv:
      return first / std::max(Typical(size.args()[1]), 1.0);
    case ExprOp::kMin:
      return std::min(first, Typical(size.args()[1]));
    case ExprOp::kMax:
    case ExprOp::kAlign:
      return std::max(first, Typical(size.args()[1]));
    default:
      return first;
  }
}

KernelTiling TileNests(Partition& partition, const Chip& chip, const Namer& names) {
  KernelTiling kernel{.cores = names.Symbol("cores"), .copies = names.Symbol("copies")};
  const Expr budget = names.Symbol("tile_others");
  const Nest* heaviest = &*std::ranges::max_element(partition.nests, {}, Weight);
  bool shares_budget = false;
  for (Nest& nest : partition.nests) {
    if (nest.joins_parts) nest.axes[nest.order.front()].extent = kernel.nests.back().parts;
    NestTiler tiler(
        nest, partition.nests.size() == 1 ? "" : absl::StrCat("nest", kernel.nests.size(), "_"),
        names);
    if (nest.joins_parts) {
      tiler.UseTilesOf(*(&nest - 1), kernel.nests.back(), kernel.cores);
    } else if (&nest == heaviest) {
      tiler.UseOwnVariables(chip, kernel.variables);
    } else {
      tiler.UseSharedBudget(
          budget, nest.source_order.empty() ? budget : Min(budget, kSharedTransposeColumns));
      shares_budget = shares_budget || tiler.has_tiles();
    }
    kernel.nests.push_back(tiler.Finish(kernel.cores));
    for (const NestOp& op : nest.ops) {
      if (nest.split && op.action == Action::kStore)
        partition.tensors[op.access.tensor].elements *= kernel.nests.back().parts;
    }
  }
  if (shares_budget) {
    kernel.variables.push_back({.name = budget.name(),
                                .max = kMaxSharedBudget,
                                .steps = Steps::kPowersOfTwo,
                                .alike = Alike::kAlways});
  }
  kernel.variables.push_back({.name = kernel.cores.name(),
                              .max = chip.vector_cores,
                              .alike = Alike::kWithinOctave,
                              .feasible_max = MaxCoresOption(),
                              .weight = 3});
  kernel.variables.push_back({.name = kernel.copies.name(), .max = 2, .stage = -1});
  return kernel;
}

}  // namespace tilesmith

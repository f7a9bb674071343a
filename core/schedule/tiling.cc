// A variable is a budget of elements for a group of axes. Each axis along which some transfer has
// its runs *leads* a group, so that the search can give all of them length. The last group also has
// every other axis.
#include "core/schedule/tiling.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/expr/simplify.h"
#include "core/schedule/layout.h"
#include "core/schedule/store_modes.h"
#include "core/search/compiled_kernel.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// The vendor advises offsets aligned to this.
constexpr int64_t kLadderBytes = 512;
// Calls in float32 and int32 take rows of whole blocks, whatever else the nest holds.
constexpr int64_t kLeastRowMultiple = 8;
// Joining parts is little work, so its tiles come from a formula with these bounds.
constexpr int64_t kJoinColumnMultiple = 128;
constexpr int64_t kMaxJoinColumns = 1024;
constexpr int64_t kMaxJoinElements = 4096;
constexpr int64_t kMaxSharedBudget = 32768;
// A smaller tile would cost more to start than another core saves.
constexpr int64_t kLeastCoreShare = 2048;
constexpr double kTypicalRows = 16;
// A nest that transposes has more to lose by tiles from a formula than its few ops suggest.
constexpr double kWeightOfTransposing = 4;

int64_t NarrowestBytes(const Nest& nest) {
  int64_t bytes = 8;
  for (const NestOp& op : nest.ops) bytes = std::min(bytes, BytesOf(op.dtype));
  return bytes;
}

// The side of a square or cube of `budget` elements, rounded up to a power of two.
Expr SideOf(const Expr& budget, int64_t rank) {
  Expr side = Min(budget, kLeastRowMultiple);
  for (int64_t smaller = kLeastRowMultiple;; smaller *= 2) {
    const int64_t volume = smaller * smaller * (rank == 3 ? smaller : 1);
    if (volume >= kMaxSharedBudget) return side;
    side = Select(Less(volume, budget), 2 * smaller, side);
  }
}

struct AxisGroup {
  const char* variable;
  AxisList axes;  // In the order that they grow.
  bool has_leader = false;
};

// The innermost axis of a transfer that is cut into tiles.
std::optional<AxisId> LeaderOf(const Nest& nest, const NestOp& transfer) {
  for (size_t place = transfer.memory_order.size(); place-- > 0;) {
    const AxisId axis = transfer.memory_order[place];
    const AxisId base = nest.axes[axis].base;
    if (!nest.axes[axis].whole && !nest.axes[base].whole) return base;
  }
  return std::nullopt;
}

std::vector<AxisGroup> GroupAxes(const Nest& nest) {
  constexpr size_t kMaxLeaders = 3;
  AxisList leaders;
  const bool has_columns = !nest.order.empty() && !nest.axes[nest.order.back()].whole;
  if (has_columns) leaders = {nest.order.back()};
  // Ids follow device memory, where the reduced axes need not be together as they are on chip.
  AxisList others = nest.order;
  if (!nest.joins_parts) std::ranges::sort(others);
  for (const bool transposed : {false, true}) {
    for (const NestOp& op : nest.ops) {
      if (!nest.transposes || !op.is_transfer() || IsTransposed(nest, op) != transposed ||
          (!transposed && op.axes != nest.LoopAxes())) {
        continue;
      }
      const auto leader = LeaderOf(nest, op);
      if (!leader || leaders.size() == kMaxLeaders || Has(SetOf(leaders), *leader)) continue;
      leaders.push_back(*leader);
      for (const AxisId axis : op.memory_order) {
        auto* found = std::ranges::find(others, nest.axes[axis].base);
        std::rotate(found, found + 1, others.end());
      }
    }
  }
  std::vector<AxisGroup> groups;
  const size_t own_groups = leaders.size() > 1 ? leaders.size() - 1 : has_columns ? 1 : 0;
  AxisSet taken = 0;
  for (size_t i = 0; i < own_groups; ++i) {
    groups.push_back({i == 0 ? "tile_cols" : "tile_depth", {leaders[i]}, true});
    taken |= Only(leaders[i]);
  }
  AxisGroup rows{"tile_rows", {}, leaders.size() > 1};
  for (const AxisId axis : others) {
    if (!nest.axes[axis].whole && !Has(taken, axis)) rows.axes.insert(rows.axes.begin(), axis);
  }
  if (!rows.axes.empty()) groups.push_back(std::move(rows));
  return groups;
}

class NestTiler {
 public:
  NestTiler(const Nest& nest, std::string prefix, const ir::Namer& names)
      : nest_(nest), prefix_(std::move(prefix)), names_(names), groups_(GroupAxes(nest)) {
    tiling_.row_multiple = RowMultipleOf(nest);
    for (const NestOp& op : nest.ops) {
      // A TopK's first tile has to fill its results.
      if (op.action == Action::kReduce && !op.own_axes.empty())
        least_reduced_tile_ = Max(least_reduced_tile_, nest.axes[op.own_axes[0]].extent);
    }
    for (const Axis& axis : nest.axes) {
      tiling_.axes.push_back(
          {.extent = axis.extent, .tile = Max(axis.extent, 1), .tiles = 1, .size = axis.extent});
    }
  }

  bool has_tiles() const { return !groups_.empty(); }

  void UseOwnVariables(const Chip& chip, ir::SizeEstimator& typical,
                       std::vector<Variable>& variables) {
    // With whole blocks only, the smallest tile for a count may be one that cannot be copied.
    const bool pads_copies = std::ranges::none_of(
        nest_.ops, [&](const NestOp& op) { return CopiesWholeBlocks(chip, op.dtype); });
    for (const AxisGroup& group : groups_) {
      Variable variable{.name = names_.Name(group.variable), .alike = Alike::kWithinOctave};
      for (const AxisId axis : group.axes) {
        variable.max *= tiling_.axes[axis].tile;
        if (pads_copies) variable.tile_of.push_back(nest_.axes[axis].extent);
      }
      const Expr symbol = Expr::Symbol(variable.name);
      if (group.has_leader) {
        variable.weight = 2;
        variable.steps = Steps::kLadder;
        variable.multiple_of = kLadderBytes / NarrowestBytes(nest_);
      } else {
        typical.Assume(symbol, kTypicalRows);
      }
      // A larger budget over several axes can round down to tiles that fit, but a smaller one gives
      // them too.
      if (!group.has_leader || group.axes.size() == 1)
        variable.feasible_max = Min(MaxTileElementsOption(), kMaxTileBytes / NarrowestBytes(nest_));
      Spread(group, symbol, /*is_in_range=*/group.axes.size() == 1);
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
    ShareOut(budget,
             Min(budget, nest_.order.size() == 1 ? kMaxJoinColumns : Min(share, kMaxJoinColumns)));
  }

  // A small nest takes less than the budget, so that it still has a tile for each core.
  void UseSharedBudget(const Expr& shared, const Expr& cores) {
    Expr elements = 1;
    for (const AxisId axis : nest_.order) elements *= tiling_.axes[axis].tile;
    const bool has_few_items = nest_.ReducedAxes() != 0 && !nest_.split;
    const Expr budget =
        has_few_items || (elements.constant() && elements.constant() <= kLeastCoreShare)
            ? shared
            : Named("budget", Min(shared, Align(CeilDiv(elements, cores), kLeastCoreShare)));
    ShareOut(budget, budget);
  }

  NestTiling Finish(const Expr& cores) {
    for (const AxisId axis : nest_.order) {
      if (nest_.axes[axis].whole) continue;
      (nest_.axes[axis].reduced ? tiling_.serial : tiling_.distributed).push_back(axis);
    }
    ChooseReuse(SetOf(tiling_.distributed));
    std::ranges::stable_partition(tiling_.distributed,
                                  [&](AxisId axis) { return !Has(tiling_.reuse, axis); });
    const Expr distributed_tiles = Tiles(tiling_.distributed);
    tiling_.serial_tiles = Named("looped_tiles", Tiles(tiling_.serial));
    if (nest_.split) {
      // The last tile may be shorter than a TopK's results, and so cannot be a part by itself.
      const Expr most = tiling_.serial_tiles - (least_reduced_tile_.Is(1) ? 0 : 1);
      tiling_.parts = Named("parts", Max(Min(most, cores / Max(distributed_tiles, 1)), 1));
    }
    tiling_.items = Named("items", distributed_tiles * tiling_.parts);
    tiling_.partial_results = nest_.Does(Action::kReduceOnCore)
                                  ? Named("busy_cores", Min(cores, tiling_.items))
                                  : tiling_.parts;
    PlaceWindows();
    return std::move(tiling_);
  }

 private:
  Expr Named(absl::string_view name, const Expr& body) const {
    return names_.Named(absl::StrCat(prefix_, name), body);
  }

  Expr Tiles(const AxisList& axes) const {
    Expr tiles = 1;
    for (const AxisId axis : axes) tiles *= tiling_.axes[axis].tiles;
    return tiles;
  }

  // A window of a whole axis is the same in every item. The loops define the others.
  void PlaceWindows() {
    for (AxisId id = 0; id < std::ssize(nest_.axes); ++id) {
      const Axis& axis = nest_.axes[id];
      if (!axis.shift) continue;
      ir::TiledAxis& window = tiling_.axes[id];
      ir::TiledAxis& base = tiling_.axes[axis.base];
      window.tile = Min(base.tile, window.tile);
      if (nest_.axes[axis.base].whole) {
        window.start = Simplify(WindowStart(axis, base));
        window.size = Simplify(WindowSize(axis, base, window.start));
        continue;
      }
      window.start = names_.Symbol(absl::StrCat("part_start", id));
      window.size = names_.Symbol(absl::StrCat("part_size", id));
      base.windows.push_back({axis.extent, window.tile, window.start, window.size});
    }
  }

  // The first group takes `columns`, and the last what is left of `budget`.
  void ShareOut(const Expr& budget, const Expr& columns) {
    const auto leaders = std::ranges::count(groups_, true, &AxisGroup::has_leader);
    for (size_t index = 0; index < groups_.size(); ++index) {
      const AxisGroup& group = groups_[index];
      Expr others = 1;
      for (const AxisId axis : nest_.order) {
        const bool is_settled = nest_.axes[axis].whole || !tiling_.axes[axis].start.Is(0);
        if (!is_settled) continue;
        others *=
            Align(tiling_.axes[axis].tile, axis == nest_.order.back() ? tiling_.row_multiple : 1);
      }
      const bool is_last = index + 1 == groups_.size();
      if (leaders > 1 && !is_last) {
        Spread(group, SideOf(Max(columns / others, 1), leaders - static_cast<int64_t>(index)),
               false);
      } else if (index == 0 && group.has_leader && others.Is(1)) {
        Spread(group, columns, false);
      } else if (index == 0 && group.has_leader) {
        const Expr room = Max(columns / others, 1);
        const int64_t step = kLadderBytes / 4 / NarrowestBytes(nest_);
        Spread(group, Max(room / step * step, Min(room, tiling_.row_multiple)), false);
      } else {
        Spread({group.variable, group.axes}, Max(budget / others, 1), false);
      }
    }
  }

  // Gives `budget` elements to the axes in turn: one grows only when those before it are whole.
  void Spread(const AxisGroup& group, const Expr& budget, bool is_in_range) {
    Expr inner = 1;
    for (const AxisId axis : group.axes) {
      const auto place = std::ranges::find(nest_.order, axis) - nest_.order.begin();
      ir::TiledAxis& tiled = tiling_.axes[axis];
      const Expr all = tiled.tile;
      const Expr least = nest_.axes[axis].reduced ? least_reduced_tile_ : 1;
      const Expr share = inner.Is(1) && least.Is(1) ? budget : Max(budget / inner, least);
      tiled.tile =
          is_in_range && least.Is(1) ? budget : Named(absl::StrCat("tile", place), Min(share, all));
      tiled.tiles = Named(absl::StrCat("tiles", place), CeilDiv(tiled.extent, tiled.tile));
      tiled.start = names_.Symbol(absl::StrCat("start", place));
      tiled.size = names_.Symbol(absl::StrCat("size", place));
      tiled.on_ladder = group.has_leader && axis == group.axes.front();
      inner *= all;
    }
  }

  // Favours the largest operand that some distributed axis leaves unchanged.
  void ChooseReuse(AxisSet distributed) {
    int most_axes = -1;
    for (const NestOp& op : nest_.ops) {
      if (op.action != Action::kLoad || (op.axes & SetOf(tiling_.serial)) != 0 ||
          (distributed & ~op.axes) == 0 || std::popcount(op.axes) <= most_axes) {
        continue;
      }
      most_axes = std::popcount(op.axes);
      tiling_.reuse = distributed & ~op.axes;
    }
  }

  const Nest& nest_;
  std::string prefix_;
  const ir::Namer& names_;
  std::vector<AxisGroup> groups_;
  Expr least_reduced_tile_ = 1;
  NestTiling tiling_;
};

// A joining nest, and the tensors that hold the parts, were made for one part.
void CountParts(const Expr& parts, Nest& first, Nest& join, std::vector<ir::Tensor>& tensors) {
  const AxisId joined = join.Ordered(join.ReducedAxes()).front();
  join.axes[joined].extent *= parts;
  for (Nest* nest : {&first, &join}) {
    for (NestOp& op : nest->ops) {
      if (nest == &join && op.is_transfer() && Has(op.axes, joined))
        tensors[op.access.tensor].elements *= parts;
      for (auto& [axis, stride] : op.access.address.terms) {
        if (op.access.rows_hold_parts && !nest->axes[axis].reduced) stride *= parts;
      }
    }
  }
}

}  // namespace

int64_t RowMultipleOf(const Nest& nest) {
  return std::max(kBlockBytes / NarrowestBytes(nest), kLeastRowMultiple);
}

Expr WindowStart(const Axis& window, const ir::TiledAxis& base) {
  return Min(Max(base.start + *window.shift, 0), window.extent);
}

Expr WindowSize(const Axis& window, const ir::TiledAxis& base, const Expr& start) {
  return Max(Min(base.start + base.size + *window.shift, window.extent) - start, 0);
}

KernelTiling TileNests(Partition& partition, const Chip& chip, const ir::Namer& names,
                       ir::SizeEstimator& typical) {
  KernelTiling kernel{.cores = names.Symbol("cores"), .copies = names.Symbol("copies")};
  const Expr budget = kernel.budget = names.Symbol("tile_others");
  const Expr launched = kernel.cores;
  const bool uses_cube = std::ranges::any_of(
      partition.nests, [](const Nest& nest) { return nest.product.has_value(); });
  if (uses_cube) {
    kernel.cube = TileCubeNests(partition, chip, names, kernel.variables);
    kernel.cube_cores = launched;
    kernel.cores = names.Named("vector_cores", launched * ir::kVectorCoresPerCube);
  }
  const auto weight = [&](const Nest& nest) {
    auto product =
        static_cast<double>(nest.joins_parts || nest.resumes ? -1 : std::ssize(nest.ops));
    for (const AxisId axis : nest.order) product *= typical(nest.axes[axis].extent);
    return product * (nest.transposes ? kWeightOfTransposing : 1);
  };
  const Nest* costliest =
      uses_cube ? nullptr : &*std::ranges::max_element(partition.nests, {}, weight);
  bool shares_budget = false;
  for (Nest& nest : partition.nests) {
    if (nest.product) {
      kernel.nests.emplace_back();
      shares_budget =
          shares_budget || nest.product->value->op == Op::kAttention || !StoreModesOf(nest, chip);
      continue;
    }
    if (nest.resumes) {
      kernel.nests.push_back(kernel.nests[kernel.nests.size() - 2]);
      kernel.nests.back().row_multiple = RowMultipleOf(nest);
      continue;
    }
    if (nest.joins_parts)
      CountParts(kernel.nests.back().partial_results, *(&nest - 1), nest, partition.tensors);
    NestTiler tiler(
        nest, partition.nests.size() == 1 ? "" : absl::StrCat("nest", kernel.nests.size(), "_"),
        names);
    if (nest.joins_parts) {
      tiler.UseTilesOf(*(&nest - 1), kernel.nests.back(), kernel.cores);
    } else if (&nest == costliest) {
      tiler.UseOwnVariables(chip, typical, kernel.variables);
    } else {
      tiler.UseSharedBudget(budget, kernel.cores);
      shares_budget = shares_budget || tiler.has_tiles();
    }
    kernel.nests.push_back(tiler.Finish(kernel.cores));
  }
  if (shares_budget) {
    kernel.variables.push_back({.name = budget.name(),
                                .max = kMaxSharedBudget,
                                .steps = Steps::kPowersOfTwo,
                                .alike = Alike::kAlways,
                                // It seldom matters much, so the others get their turns first.
                                .weight = 0});
  }
  kernel.variables.push_back({.name = launched.name(),
                              .max = uses_cube ? chip.cube_cores : chip.vector_cores,
                              .alike = Alike::kWithinOctave,
                              .feasible_max = MaxCoresOption(),
                              .weight = 3});
  kernel.variables.push_back({.name = kernel.copies.name(), .max = 2, .stage = -1});
  return kernel;
}

}  // namespace tilesmith

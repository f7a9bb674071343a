// AutoFuse has three levels. A result is one rewrite of the graph: here, a variant. A case is a
// choice of the axes to split: CasesOf. CaseSolver sizes one case's tiles, one after another.
#include "tests/benchmarks/greedy_baseline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/error.h"
#include "core/schedule/variants.h"
#include "core/target/target.h"
#include "tests/benchmarks/sized_space.h"

namespace tilesmith::bench {
namespace {

// Shares of UB and of the cores that the trade-off between them aims for.
struct Thresholds {
  double ub = 0;
  double cores = 0;
};

constexpr Thresholds kTradeOff = {.ub = 0.1, .cores = 0.4};
constexpr Thresholds kProbe = {.ub = 0, .cores = 1};
constexpr std::array kTradeOffOps = {"ReduceSum",  "ReduceMean", "ReduceMax", "ReduceMin",
                                     "ReduceProd", "ReduceAny",  "ReduceAll", "Pow"};
// Cases this close in cost are told apart by their use of UB.
constexpr int64_t kCloseCycles = 5000;
constexpr double kEnoughUb = 0.19;

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// One axis that can be split, and the values of our variable that do so.
struct SplitAxis {
  size_t variable = 0;
  std::vector<int64_t> sizes;  // Rising.
  bool reduced = false;
  bool core_related = false;

  void SetAtMost(int64_t size, Point& point) const {
    const auto above = std::ranges::upper_bound(sizes, size);
    point[variable] = above == sizes.begin() ? sizes.front() : *std::prev(above);
  }
};

struct Case {
  std::vector<SplitAxis> axes;
  bool paired = false;  // The sides of a transpose, which grow together.
};

struct Solution {
  Point point;
  const Outcome* outcome = nullptr;
  int64_t tiles_per_core = 1;

  int64_t cycles() const {
    return outcome != nullptr && outcome->feasible ? outcome->cycles
                                                   : std::numeric_limits<int64_t>::max();
  }
  bool feasible() const { return cycles() < std::numeric_limits<int64_t>::max(); }
  void KeepCheaper(Solution other) {
    if (other.cycles() < cycles()) *this = std::move(other);
  }
};

Point LeastPoint(const SizedSpace& space) {
  Point point(space.space().variables.size());
  for (size_t i = 0; i < point.size(); ++i) point[i] = space.domain(i).AtLeast(1).value();
  return point;
}

// The nest that has tile variables of its own.
size_t MainNest(const TuningSpace& space) {
  for (size_t nest = 0; nest < space.grids.size(); ++nest) {
    for (const GridAxis& axis : space.grids[nest].axes) {
      for (const std::string& symbol : SymbolsOf({axis.tile})) {
        if (symbol == "tile_cols" || symbol == "tile_rows") return nest;
      }
    }
  }
  return 0;
}

// A variable fills its axes in turn, innermost first. Raising it shows which comes next.
std::vector<SplitAxis> AxesOf(SizedSpace& space, absl::string_view name) {
  const std::optional<size_t> variable = space.Find(name);
  if (!variable) return {};
  const Domain& domain = space.domain(*variable);
  const size_t nest = MainNest(space.space());
  const auto axes_at = [&](int64_t size) {
    Point point = LeastPoint(space);
    point[*variable] = size;
    return space.At(point).nests[nest].axes;
  };
  std::vector<SplitAxis> axes;
  for (int64_t inner = 1; inner < domain.range().high;) {
    const std::vector<AxisAt> before = axes_at(inner);
    const std::vector<AxisAt> after = axes_at(2 * inner);
    const AxisAt grown =
        *std::ranges::mismatch(after, before, {}, &AxisAt::tile, &AxisAt::tile).in1;
    SplitAxis axis{.variable = *variable,
                   .sizes = {domain.AtLeast(inner).value()},
                   .reduced = grown.looped,
                   .core_related = !grown.looped || !space.space().grids[nest].parts.Is(1)};
    while (axis.sizes.back() < std::min(inner * grown.extent, kMaxTileBytes))
      axis.sizes.push_back(
          domain.AtLeast(Apply(ExprOp::kAlign, axis.sizes.back() + 1, inner).value()).value());
    axes.push_back(std::move(axis));
    inner *= grown.extent;
  }
  return axes;
}

// One axis is split among the kept axes and one among the reduced ones. In each group, the axes
// inside it are whole and those outside it are loops. Innermost first.
std::vector<Case> CasesOf(SizedSpace& space, bool transposes) {
  const std::vector<SplitAxis> columns = AxesOf(space, "tile_cols");
  const std::vector<SplitAxis> rows = AxesOf(space, "tile_rows");
  // A nest with a second transpose has a third side.
  const std::vector<SplitAxis> depth = AxesOf(space, "tile_depth");
  std::vector<Case> cases;
  if (rows.empty() || (!columns.empty() && !transposes && rows[0].reduced == columns[0].reduced))
    cases.push_back({columns});
  for (const SplitAxis& row : rows) {
    // Only an innermost axis has a ladder of sizes.
    const bool innermost =
        &row == rows.data() && space.space().variables[row.variable].steps == Steps::kLadder;
    Case split{columns, innermost && !columns.empty()};
    if (!columns.empty() && !transposes && row.reduced == columns[0].reduced) {
      split.axes[0].sizes = {space.domain(columns[0].variable).range().high};
      split.axes[0].core_related = false;
    }
    split.axes.insert(split.axes.end(), depth.begin(), depth.end());
    split.axes.push_back(row);
    cases.push_back(std::move(split));
  }
  return cases;
}

class CaseSolver {
 public:
  // `start` gives the variables that are neither tiles of the case nor the cores.
  CaseSolver(SizedSpace& space, const Case& split, Point start, const Chip& chip)
      : space_(space),
        case_(split),
        start_(std::move(start)),
        chip_(chip),
        nest_(MainNest(space.space())),
        cores_(space.Find("cores").value()) {
    for (const SplitAxis& axis : split.axes) start_[axis.variable] = axis.sizes.front();
  }

  Solution Solve(bool trades_off) {
    if (!Launch(start_, chip_.vector_cores).feasible()) return {};
    const int64_t cores = chip_.vector_cores;
    if (trades_off && std::ranges::any_of(case_.axes, &SplitAxis::core_related))
      return Balance(Launch(SizeTiles(cores, kTradeOff), cores));
    return Climb(CheapestLaunch(SizeTiles(cores, std::nullopt), cores));
  }

 private:
  int64_t Tiles(const Point& point) { return space_.At(point).nests[nest_].tiles; }

  // With the fewest tiles per core that `limit` cores allow. The launch is as wide as its widest
  // nest, and no wider than its items.
  Solution Launch(Point point, int64_t limit) {
    const int64_t tiles_per_core = DivideUp(Tiles(point), limit);
    point[cores_] = limit;
    int64_t cores = 1;
    for (const NestAt& nest : space_.At(point).nests)
      cores = std::max(cores, DivideUp(nest.tiles, DivideUp(nest.tiles, limit)));
    point[cores_] = cores;
    point[cores_] =
        std::min(cores, std::ranges::max(space_.At(point).nests, {}, &NestAt::items).items);
    return {point, &space_.At(point), tiles_per_core};
  }

  // AutoFuse bisects the tiles per core on a cost with its ceilings removed. Ours has them, and
  // they would mislead a bisection, so every value is tried, and balanced before it is judged.
  Solution CheapestLaunch(const Point& point, int64_t limit) {
    Solution best;
    for (int64_t cores = limit; cores >= 1;) {
      const Solution launch = Launch(point, cores);
      best.KeepCheaper(Balance(launch));
      cores = launch.point[cores_] - 1;
    }
    return best;
  }

  Point SizeTiles(int64_t limit, std::optional<Thresholds> thresholds) {
    if (case_.paired) return Grow(start_, case_.axes, limit, thresholds);
    Point point = start_;
    for (const SplitAxis& axis : case_.axes) point = Grow(point, {&axis, 1}, limit, thresholds);
    return point;
  }

  // Gives `axes` the largest common size that fits, or a smaller one if that leaves cores idle.
  Point Grow(const Point& point, absl::Span<const SplitAxis> axes, int64_t limit,
             std::optional<Thresholds> thresholds) {
    std::vector<int64_t> sizes;
    for (const SplitAxis& axis : axes) {
      const std::vector<int64_t> others = std::exchange(sizes, {});
      std::ranges::set_union(others, axis.sizes, std::back_inserter(sizes));
    }
    const auto with = [&](int64_t size) {
      Point grown = point;
      for (const SplitAxis& axis : axes) axis.SetAtMost(size, grown);
      return grown;
    };
    const auto fits = [&](int64_t size) { return Launch(with(size), limit).feasible(); };
    const auto high = fits(sizes.back())
                          ? sizes.end() - 1
                          : std::partition_point(sizes.begin() + 1, sizes.end(), fits) - 1;
    if (!thresholds || std::ranges::none_of(axes, &SplitAxis::core_related)) return with(*high);

    const auto least_ub = static_cast<int64_t>(std::ceil(thresholds->ub * chip_.ub_bytes));
    const auto low = std::partition_point(sizes.begin(), high, [&](int64_t size) {
      return space_.At(with(size)).ub_bytes <= least_ub;
    });
    const auto target = static_cast<int64_t>(thresholds->cores * limit);
    const auto cores_used = [&](int64_t size) {
      return DivideUp(Tiles(with(size)), DivideUp(Tiles(with(size)), limit));
    };
    if (low == high || cores_used(*high) >= target) return with(*high);
    const int64_t tiles_per_core = DivideUp(Tiles(with(*high)), limit);
    const auto short_of_target = std::partition_point(low, high, [&](int64_t size) {
      return DivideUp(Tiles(with(size)), tiles_per_core) >= target;
    });
    const bool smaller_gains = short_of_target != sizes.begin() &&
                               cores_used(short_of_target[-1]) > cores_used(*short_of_target);
    return with(smaller_gains ? short_of_target[-1] : *short_of_target);
  }

  // Tries fewer cores while that is cheaper, and more only if the first such try was not.
  Solution Climb(Solution best) {
    for (const int64_t direction : {-1, 1}) {
      const int64_t before = best.cycles();
      for (int64_t cores = best.point[cores_];;) {
        const int64_t step = cores <= 4 ? 1 : cores < 16 ? 2 : 4;
        cores = std::clamp<int64_t>(cores + direction * step, 1, chip_.vector_cores);
        Solution probe = CheapestLaunch(SizeTiles(cores, kProbe), cores);
        if (probe.cycles() >= best.cycles()) break;
        best = std::move(probe);
      }
      if (best.cycles() < before) break;
    }
    return best;
  }

  // Shrinks a tile as far as the same cores and tiles per core allow, whatever it costs.
  Solution Balance(const Solution& solution) {
    const auto related = std::ranges::find(case_.axes, true, &SplitAxis::core_related);
    if (!solution.feasible() || case_.paired || related == case_.axes.end()) return solution;
    const SplitAxis& axis = *related;
    Point point = solution.point;
    const int64_t cores = DivideUp(Tiles(point), solution.tiles_per_core);
    const int64_t smallest = *std::ranges::partition_point(axis.sizes, [&](int64_t size) {
      point[axis.variable] = size;
      return DivideUp(Tiles(point), solution.tiles_per_core) > cores;
    });
    point[axis.variable] = smallest;
    const Solution balanced{point, &space_.At(point), solution.tiles_per_core};
    return balanced.feasible() ? balanced : solution;
  }

  SizedSpace& space_;
  const Case& case_;
  Point start_;
  const Chip& chip_;
  size_t nest_;
  size_t cores_;
};

// Every setting of the variables that AutoFuse has no rule for.
std::vector<Point> OtherSettings(const SizedSpace& space) {
  const std::set<std::string> ruled = {"tile_cols", "tile_depth", "tile_rows", "cores", "copies"};
  std::vector<Point> points = {LeastPoint(space)};
  for (size_t i = 0; i < space.space().variables.size(); ++i) {
    if (ruled.contains(space.space().variables[i].name)) continue;
    for (Point point : std::exchange(points, {})) {
      for (auto value = space.domain(i).AtLeast(1); value;
           value = space.domain(i).AtLeast(*value + 1)) {
        point[i] = *value;
        points.push_back(point);
      }
    }
  }
  return points;
}

// AutoFuse always double-buffers, and has a rule for the order of two tiles. This falls back on one
// buffer, and takes the better order.
Solution SolveCase(SizedSpace& space, Case split, bool trades_off, const Chip& chip) {
  Solution best;
  for (int64_t copies = 2; copies >= 1 && !best.feasible(); --copies) {
    for (Point start : OtherSettings(space)) {
      start[space.Find("copies").value()] = copies;
      for (size_t order = 0; order < std::max<size_t>(split.axes.size(), 1); ++order) {
        best.KeepCheaper(CaseSolver(space, split, start, chip).Solve(trades_off));
        std::ranges::reverse(split.axes);
      }
    }
  }
  return best;
}

bool Displaces(const Solution& challenger, const Solution& incumbent, const Chip& chip) {
  const auto share = [&](const Solution& solution) {
    return static_cast<double>(solution.outcome->ub_bytes - solution.outcome->reserved_bytes) /
           static_cast<double>(chip.ub_bytes);
  };
  const bool close = std::abs(challenger.cycles() - incumbent.cycles()) <= kCloseCycles;
  const bool one_is_small = std::min(share(challenger), share(incumbent)) < kEnoughUb;
  if (close && one_is_small && share(challenger) != share(incumbent))
    return share(challenger) > share(incumbent);
  return challenger.cycles() < incumbent.cycles();
}

// The rule depends on the order of the cases, so it gets the better of both.
Solution ChooseCase(std::vector<Solution> solutions, const Chip& chip) {
  Solution best;
  for (int order = 0; order < 2; ++order) {
    const Solution* incumbent = &solutions.front();
    for (const Solution& challenger : solutions) {
      if (Displaces(challenger, *incumbent, chip)) incumbent = &challenger;
    }
    best.KeepCheaper(*incumbent);
    std::ranges::reverse(solutions);
  }
  return best;
}

std::optional<GreedyPlan> SolveVariant(const Variant& variant, const Bindings& dims,
                                       bool trades_off, const Chip& chip) {
  SizedSpace space(variant.space, dims, chip);
  std::vector<Solution> solutions;
  for (const Case& split : CasesOf(space, absl::StrContains(variant.name, "transpose_in_ub"))) {
    Solution solution = SolveCase(space, split, trades_off, chip);
    if (solution.feasible()) solutions.push_back(std::move(solution));
  }
  if (solutions.empty()) return std::nullopt;
  const Solution chosen = ChooseCase(solutions, chip);
  GreedyPlan plan{
      .cycles = chosen.cycles(),
      .cheapest_case_cycles = std::ranges::min(solutions, {}, &Solution::cycles).cycles()};
  plan.options.set_tiling_key(variant.space.tiling_key.constant().value());
  for (size_t i = 0; i < chosen.point.size(); ++i)
    (*plan.options.mutable_pin())[variant.space.variables[i].name] = chosen.point[i];
  return plan;
}

}  // namespace

absl::StatusOr<GreedyPlan> SolveGreedily(const v1::TileRequest& request, const Chip& chip) {
  if (chip.arch != kArch910B)
    return absl::UnimplementedError("the baseline has the thresholds of the 910B class only");
  const v1::Graph& graph = request.kernel().graph();
  WorkBudget budget(kCompileWork);
  TS_ASSIGN_OR_RETURN(const LoweredGraph lowered, LowerGraph(graph, chip, budget));
  const LoweredKernel& kernel = lowered.kernel;
  Bindings dims;
  for (const auto& dim : request.dims()) dims[dim.first] = dim.second;
  const bool trades_off = std::ranges::any_of(graph.nodes(), [](const v1::Node& node) {
    return std::ranges::count(kTradeOffOps, node.op()) > 0;
  });

  std::map<int64_t, std::vector<GreedyPlan>> by_score;
  for (const Variant& variant : kernel.variants) {
    if (Substitute(variant.guard, dims).constant().value_or(0) == 0) continue;
    if (auto plan = SolveVariant(variant, dims, trades_off, chip))
      by_score[Substitute(variant.score, dims).constant().value()].push_back(*std::move(plan));
  }
  if (by_score.empty()) return absl::NotFoundError("the baseline finds no plan");
  const std::vector<GreedyPlan>& plans = by_score.rbegin()->second;
  GreedyPlan best = std::ranges::min(plans, {}, &GreedyPlan::cycles);
  best.cheapest_case_cycles =
      std::ranges::min(plans, {}, &GreedyPlan::cheapest_case_cycles).cheapest_case_cycles;
  return best;
}

}  // namespace tilesmith::bench

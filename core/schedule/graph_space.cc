#include "core/schedule/graph_space.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/expr/walk.h"
#include "core/ir/allocate.h"

namespace tilesmith {
namespace {

// A call may be far quicker on rows of whole blocks, so a larger tile can beat the smallest for a
// count of tiles. On a ladder, only the smallest tiles are not whole blocks.
void KeepHintsThatHold(TuningSpace& space) {
  std::vector<Expr> remainders;
  BottomUp<char>()(space.minimize, [&](const Expr& node, absl::Span<const char> /*args*/) {
    if (node.op() == ExprOp::kMod) remainders.push_back(node);
    return '\0';
  });
  const std::vector<std::string> aligned = SymbolsOf(remainders);
  for (Variable& variable : space.variables) {
    const bool is_on_ladder = variable.steps == Steps::kLadder && variable.tile_of.size() == 1;
    if (!is_on_ladder && std::ranges::count(aligned, variable.name) > 0) variable.tile_of.clear();
  }
}

}  // namespace

Grid GridOf(const Nest& nest, const NestTiling& tiling, const Expr& cores) {
  Grid grid{.cores = cores, .parts = tiling.parts};
  AxisList axes = tiling.distributed;
  std::ranges::copy_if(nest.order, std::back_inserter(axes), [&](AxisId axis) {
    return nest.axes[axis].whole || nest.axes[axis].reduced;
  });
  for (const AxisId axis : axes) {
    const auto place = std::ranges::find(nest.order, axis) - nest.order.begin();
    grid.axes.push_back({absl::StrCat(nest.axes[axis].reduced ? "reduced" : "axis", place),
                         nest.axes[axis].extent, tiling.axes[axis].tile,
                         nest.axes[axis].reduced && !nest.axes[axis].whole});
  }
  return grid;
}

TuningSpace SpaceOf(const GraphSizes& graph, const ir::Program& program, const KernelTiling& tiling,
                    Price price, ir::Limits limits, std::vector<Grid> grids) {
  const auto unless_empty = [&](const Expr& value) { return Select(graph.is_empty, 0, value); };
  for (NamedExpr& pipe : price.pipes) pipe.value = unless_empty(pipe.value);
  TuningSpace space{
      .variables = tiling.variables,
      .constraints = std::move(limits.constraints),
      .minimize = unless_empty(price.total),
      .block_dim = unless_empty(program.uses_cube_cores() ? tiling.cube_cores : tiling.cores),
      .tile_elements = limits.tile_elements,
      .copies_variables = {tiling.copies.name()},
      .timing = Timing{std::move(price.pipes), unless_empty(graph.roofline_cycles)}};
  KeepHintsThatHold(space);
  ir::AddMemory(program, space);
  for (const std::string& dim : graph.dims)
    space.fields.push_back({CppName(dim), DType::kInt64, {Expr::Symbol(dim)}});
  for (const Variable& variable : space.variables)
    space.fields.push_back({variable.name, DType::kInt64, {Expr::Symbol(variable.name)}});
  for (Grid& grid : grids) grid.cores = unless_empty(grid.cores);
  space.grids = std::move(grids);
  return space;
}

}  // namespace tilesmith

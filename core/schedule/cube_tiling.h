// The variables of a kernel's nests on the cube, and what lowering those nests shares. Reading
// order: fuse_product.h finds their operands, block_product.h multiplies one block, and
// lower_product.h and lower_attention.h put that in loops beside the vector cores' work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cost/cube_nest.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/schedule/nest.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// All products share the first three, and all attentions the last two. Each nest cuts them down to
// its own extents. What fills L0A, L0B and L0C then follows by formula.
struct CubeTiling {
  Expr block_m;
  Expr block_n;
  Expr block_k;  // How much of K one load into L1 brings.
  // Only a graph with one product has these four. product_blocks.h explains their words.
  Expr patches;    // 1 if each core has a patch, and 0 if blocks go in rounds.
  Expr core_rows;  // How many patches lie along M.
  Expr even;       // 1 if patches are as even as fractals allow, though that may misalign rows.
  Expr held;       // 1 for the left operand, 2 for the right one, and 0 for neither.
  Expr block_queries;
  Expr block_keys;
};

CubeTiling TileCubeNests(const Partition& partition, const Chip& chip, const ir::Namer& names,
                         std::vector<Variable>& variables);

// What the nests on the cube add to a variant, beside their statements.
struct CubeSpace {
  std::vector<CubeNestWork> work;
  std::vector<Grid> grids;  // Of all the nests, in order.
  std::vector<Constraint> constraints;
};

struct CubeContext {
  const Chip& chip;
  const CubeTiling& tiling;
  Expr tile_budget;  // The elements of a vector core's tile.
  absl::FunctionRef<std::string(const Value&)> label_of;
  ir::SizeEstimator& typical;
  ir::Program& program;
  CubeSpace& space;
  std::string prefix;  // Of the definitions of the nest in hand.

  Expr Symbol(std::string name) const { return program.names.Symbol(std::move(name)); }
  Expr Named(absl::string_view name, const Expr& body) const;
  // Appends a Let.
  Expr Define(std::string name, const Expr& value, ir::Block& block) const;
  TensorId AddWorkspace(DType dtype, const Expr& elements, const char* label) const;
  void Require(const Expr& holds, std::string rule) const;

  // The cube core that the running vector core works for, and which of its two it is.
  Expr group() const { return program.core / ir::kVectorCoresPerCube; }
  Expr lane() const { return program.core % ir::kVectorCoresPerCube; }
};

// Of `count` things that `takers` take in turn, how many go to number `taker`.
inline Expr ShareOf(const Expr& count, const Expr& taker, const Expr& takers) {
  return (count + (takers - 1 - taker)) / takers;
}

// A product's bounds are useless while its factors are open, so the search is also told that the
// busiest core has at least an even share of `total`. This changes no value.
inline Expr AtLeastEvenShare(const Expr& busiest, const Expr& total, const Expr& cores) {
  return Max(busiest, total / cores);
}

}  // namespace tilesmith

#include "core/schedule/cube_tiling.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/schedule/store_modes.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// Larger blocks would leave L0 no room for a step of K worth its calls. The sides are those that
// kernel.matmul searches.
constexpr int64_t kMaxBlockRows = 1024;
constexpr int64_t kMaxBlockColumns = 512;
constexpr int64_t kLeastBlockDepth = 32;
constexpr int64_t kMaxBlockDepth = 8192;
constexpr int64_t kMaxBlockQueries = 256;
constexpr int64_t kMaxBlockKeys = 2048;

Expr ExtentAlong(const Nest& nest, std::optional<AxisId> axis) {
  return axis ? nest.axes[*axis].extent : 1;
}

Variable BlockSide(const Expr& symbol, const std::vector<Expr>& extents, int64_t most) {
  const Expr longest = Max(Fold(ExprOp::kMax, extents, 1), 1);
  return {.name = symbol.name(),
          .min = kFractalRows,
          .max = Align(Min(longest, most), kFractalRows),
          .multiple_of = kFractalRows,
          .alike = Alike::kWithinOctave,
          .weight = 2};
}

// Powers of two up to a KiB, and then whole KiB, and last the longest depth, rounded up to 32.
Variable BlockDepth(const Expr& symbol, const std::vector<Expr>& depths, int64_t element_bytes) {
  const int64_t unit = 1024 / element_bytes;
  const Expr longest = Min(Fold(ExprOp::kMax, depths, 1), kMaxBlockDepth);
  return {.name = symbol.name(),
          .min = kLeastBlockDepth,
          .max = Max(Align(longest, kLeastBlockDepth), kLeastBlockDepth),
          .multiple_of = unit,
          .steps = Steps::kLadder,
          .alike = Alike::kAlways};
}

// Up to the first that covers all of the extents.
Variable PowerOfTwoSide(const Expr& symbol, const std::vector<Expr>& extents, int64_t least,
                        int64_t most) {
  return {.name = symbol.name(),
          .min = least,
          .max = Max(Min(Min(Fold(ExprOp::kMax, extents, 1), most) * 2 - 1, most), least),
          .steps = Steps::kPowersOfTwo,
          .alike = Alike::kAlways};
}

void AddPatchVariables(const Nest& nest, const Chip& chip, const ir::Namer& names,
                       CubeTiling& tiling, std::vector<Variable>& variables) {
  const auto add = [&](Variable variable) {
    return names.Symbol(variables.emplace_back(std::move(variable)).name);
  };
  const Expr rows = ExtentAlong(nest, nest.product.value().rows);
  tiling.patches = add({.name = "patches", .min = 0, .max = 1, .stage = -1});
  tiling.core_rows = add({.name = "core_rows",
                          .max = Max(Min(CeilDiv(rows, kFractalRows), chip.cube_cores), 1),
                          .alike = Alike::kAlways});
  // With an epilogue it gains little, and takes the search half as long again.
  if (StoreModesOf(nest, chip))
    tiling.even = add({.name = "even", .min = 0, .max = 1, .alike = Alike::kAlways});
  tiling.held = add({.name = "held", .min = 0, .max = 2, .weight = 4});
}

}  // namespace

CubeTiling TileCubeNests(const Partition& partition, const Chip& chip, const ir::Namer& names,
                         std::vector<Variable>& variables) {
  CubeTiling tiling{.block_m = names.Symbol("block_m"),
                    .block_n = names.Symbol("block_n"),
                    .block_k = names.Symbol("block_k"),
                    .block_queries = names.Symbol("block_queries"),
                    .block_keys = names.Symbol("block_keys")};
  std::vector<Expr> rows;
  std::vector<Expr> columns;
  std::vector<Expr> depths;
  std::vector<Expr> queries;
  std::vector<Expr> keys;
  const Nest* last = nullptr;
  for (const Nest& nest : partition.nests) {
    if (!nest.product) continue;
    last = &nest;
    if (nest.product->value->op == Op::kAttention) {
      queries.push_back(nest.axes[kMemberAxis].extent * nest.axes[kQueryAxis].extent);
      keys.push_back(nest.axes[kKeyAxis].extent);
      continue;
    }
    rows.push_back(ExtentAlong(nest, nest.product->rows));
    columns.push_back(ExtentAlong(nest, nest.product->columns));
    depths.push_back(nest.product->depth);
  }
  if (!rows.empty()) {
    const Value& product = *last->product.value().value;
    // Nests share their queues in L1, and so cannot each hold an operand of their own.
    const bool is_lone =
        rows.size() == 1 && keys.empty() && product.op == Op::kMatMul && !product.is_partial;
    const NestOp& op = *std::ranges::find(last->ops, Action::kProduct, &NestOp::action);
    const DType operands = last->ops[op.inputs[0]].dtype;
    Variable width = BlockSide(tiling.block_n, columns, kMaxBlockColumns);
    // A great many patches and blocks cost nearly the same. Narrowing the width early shortens the
    // search.
    if (is_lone) width.weight = 16;
    variables.insert(variables.end(), {BlockSide(tiling.block_m, rows, kMaxBlockRows), width,
                                       BlockDepth(tiling.block_k, depths, BytesOf(operands))});
    if (is_lone) AddPatchVariables(*last, chip, names, tiling, variables);
  }
  if (!keys.empty()) {
    variables.push_back(
        PowerOfTwoSide(tiling.block_queries, queries, kFractalRows, kMaxBlockQueries));
    variables.push_back(PowerOfTwoSide(tiling.block_keys, keys, kFractalRows, kMaxBlockKeys));
  }
  return tiling;
}

Expr CubeContext::Named(absl::string_view name, const Expr& body) const {
  return program.names.Named(absl::StrCat(prefix, name), body);
}

Expr CubeContext::Define(std::string name, const Expr& value, ir::Block& block) const {
  Expr symbol = Symbol(std::move(name));
  block.push_back({ir::Let{symbol, value}});
  return symbol;
}

TensorId CubeContext::AddWorkspace(DType dtype, const Expr& elements, const char* label) const {
  program.tensors.push_back({.dtype = dtype, .elements = elements, .label = label});
  return static_cast<TensorId>(program.tensors.size()) - 1;
}

void CubeContext::Require(const Expr& holds, std::string rule) const {
  if (!holds.Is(1)) space.constraints.push_back({.holds = holds, .rule = std::move(rule)});
}

}  // namespace tilesmith

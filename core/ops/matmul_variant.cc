#include "core/ops/matmul_variant.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cost/cube.h"
#include "core/platform/spec.h"
#include "core/search/compiled_kernel.h"
#include "core/space/occupancy.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// Where a row may be past the copy instruction's stride, the kernel must be compiled to check.
bool NeedsIntrinsicsCheck(const MatmulProblem& problem, const Chip& chip) {
  const auto may_be_long = [&](const Expr& row) {
    return row.constant().value_or(kMaxMatmulSize) > TargetOf(chip).cube.value().max_row_elements;
  };
  return may_be_long(problem.transpose_a ? problem.m : problem.k) ||
         may_be_long(problem.transpose_b ? problem.k : problem.n);
}

std::vector<Field> CubeFields(const MatmulProblem& problem, const MatmulTiling& tiling,
                              const TuningSpace& space) {
  const SideTiling& a = tiling.a;
  const SideTiling& b = tiling.b;
  const std::vector<ScopeUse> scopes = OccupancyOf(space);
  const auto bytes_in = [&](v1::Scope scope) {
    return std::ranges::find(scopes, scope, &ScopeUse::scope)->total_bytes;
  };
  std::vector<Field> fields;
  const auto add = [&](std::initializer_list<std::pair<const char*, Expr>> members) {
    for (const auto& [name, value] : members) fields.push_back({name, DType::kInt32, {value}});
  };
  const auto add_zeros = [&](std::initializer_list<const char*> names) {
    for (const char* name : names) add({{name, 0}});
  };
  add({{"usedCoreNum", UsedCores(problem, tiling)},
       {"M", problem.m},
       {"N", problem.n},
       {"Ka", problem.k},
       {"Kb", problem.k},
       {"singleCoreM", a.single},
       {"singleCoreN", b.single},
       {"singleCoreK", problem.k},
       {"baseM", a.base},
       {"baseN", b.base},
       {"baseK", tiling.base_k},
       {"depthA1", a.depth},
       {"depthB1", b.depth},
       {"stepM", a.step},
       {"stepN", b.step},
       {"isBias", problem.bias ? 1 : 0},
       {"transLength", 0},  // These chips convert formats on the way, with no scratch in UB.
       {"iterateOrder", tiling.iterate_order},
       {"shareMode", 0},
       // A kernel's later buffers start past these.
       {"shareL1Size", bytes_in(v1::SCOPE_L1)},
       {"shareL0CSize", bytes_in(v1::SCOPE_L0C)},
       {"shareUbSize", 0},
       {"batchM", 1},
       {"batchN", 1},
       {"singleBatchM", 1},
       {"singleBatchN", 1},
       {"stepKa", a.step_k},
       {"stepKb", b.step_k}});
  add_zeros({"depthAL1CacheUB", "depthBL1CacheUB"});
  add({{"dbL0A", a.l0_copies}, {"dbL0B", b.l0_copies}, {"dbL0C", tiling.l0c_copies}});
  add_zeros({"ALayoutInfoB", "ALayoutInfoS", "ALayoutInfoN", "ALayoutInfoG", "ALayoutInfoD",
             "BLayoutInfoB", "BLayoutInfoS", "BLayoutInfoN", "BLayoutInfoG", "BLayoutInfoD",
             "CLayoutInfoB", "CLayoutInfoS1", "CLayoutInfoN", "CLayoutInfoG", "CLayoutInfoS2",
             "BatchNum", "mxTypePara"});
  return fields;
}

std::vector<Container> CubeContainers(const MatmulProblem& problem, const MatmulTiling& tiling) {
  std::vector<Container> containers;
  const auto add = [&](const char* name, v1::Scope scope, const Expr& copies, const Expr& bytes,
                       const Expr& payload) {
    containers.push_back({.name = name,
                          .scope = scope,
                          .copies = copies,
                          .tensor_bytes = {bytes},
                          .payload_bytes = payload});
  };
  const int64_t element_bytes = BytesOf(problem.dtype);
  const int64_t columns = FractalColumns(problem.dtype);
  const auto add_operand = [&](const char* name, const SideTiling& side, bool k_contiguous,
                               const Expr& extent, v1::Scope l0) {
    // Valid base sizes are whole fractals but for int8, whose fractals are 32 wide.
    const Expr rows =
        k_contiguous || columns <= kFractalRows ? side.base : Align(side.base, columns);
    const Expr bytes = rows * tiling.base_k * element_bytes;
    const Expr payload =
        Min(side.base, Min(side.single, extent)) * Min(tiling.base_k, problem.k) * element_bytes;
    add(name, v1::SCOPE_L1, side.depth, bytes, payload);
    add(name, l0, side.l0_copies, bytes, payload);
  };
  add_operand("a", tiling.a, !problem.transpose_a, problem.m, v1::SCOPE_L0A);
  add_operand("b", tiling.b, problem.transpose_b, problem.n, v1::SCOPE_L0B);
  const Expr bias_bytes = tiling.b.base * kSumBytes;
  const Expr bias_payload = Min(tiling.b.base, Min(tiling.b.single, problem.n)) * kSumBytes;
  add("c", v1::SCOPE_L0C, tiling.l0c_copies, tiling.a.base * bias_bytes,
      Min(tiling.a.base, Min(tiling.a.single, problem.m)) * bias_payload);
  if (problem.bias) {
    add("bias", v1::SCOPE_L1, 1, bias_bytes, bias_payload);
    add("bias", v1::SCOPE_BT, 1, bias_bytes, bias_payload);
  }
  return containers;
}

CubeWork WorkOf(const MatmulProblem& problem, const MatmulTiling& tiling, MatmulTemplate kind) {
  const auto side = [](const SideTiling& from, const Expr& extent, bool k_contiguous) {
    return CubeSide{.extent = Max(extent, 1),
                    .k_contiguous = k_contiguous,
                    .single = from.single,
                    .base = from.cost_base,
                    .step = from.step,
                    .chunk = from.cost_chunk,
                    .l1_copies = from.l1_copies,
                    .held = from.held};
  };
  return {.dtype = problem.dtype,
          .output_dtype = problem.output_dtype,
          .mdl = kind == MatmulTemplate::kMdl,
          .a = side(tiling.a, problem.m, !problem.transpose_a),
          .b = side(tiling.b, problem.n, problem.transpose_b),
          .k = Max(problem.k, 1),
          .base_k = tiling.cost_base_k,
          .a_is_outer = tiling.iterate_order,
          // The API double-buffers L0A and L0B together or not at all.
          .l0_double_buffered = Less(1, Min(tiling.a.l0_copies, tiling.b.l0_copies)),
          // Norm has one block in L0C whatever dbL0C says.
          .l0c_double_buffered = kind == MatmulTemplate::kMdl ? Less(1, tiling.l0c_copies) : 0,
          .max_cores = MaxCoresOption()};
}

}  // namespace

int64_t MatmulProblem::BaseKUnit() const {
  // The kernel pads and steps along K by whole fractals, and those of int8 are 32 deep.
  const int64_t columns = FractalColumns(dtype);
  return !transpose_a && transpose_b ? columns : std::max(columns, kFractalRows);
}

Expr UsedCores(const MatmulProblem& problem, const MatmulTiling& tiling) {
  return CeilDiv(problem.m, tiling.a.single) * CeilDiv(problem.n, tiling.b.single);
}

std::vector<Constraint> L1Rules(const MatmulProblem& problem, const MatmulTiling& tiling,
                                MatmulTemplate kind) {
  const auto depth_holds = [](const SideTiling& side) {
    const Expr blocks = side.step * side.step_k;
    return Or(Equal(side.depth, blocks), Equal(side.depth, 2 * blocks));
  };
  std::vector<Constraint> rules = {
      {depth_holds(tiling.a), "depthA1 is stepM * stepKa, or twice that"},
      {depth_holds(tiling.b), "depthB1 is stepN * stepKb, or twice that"}};
  if (kind == MatmulTemplate::kNorm) return rules;
  const Expr k_steps = CeilDiv(Max(problem.k, 1), tiling.base_k);
  const Expr a_loads = CeilDiv(k_steps, tiling.a.step_k);
  const Expr b_loads = CeilDiv(k_steps, tiling.b.step_k);
  const Expr longer = Max(tiling.a.step_k, tiling.b.step_k);
  const Expr shorter = Min(tiling.a.step_k, tiling.b.step_k);
  rules.insert(rules.end(),
               {{Or(Equal(tiling.a.step, 1), Equal(a_loads, 1)),
                 "in the MDL template, stepM is 1 unless stepKa * baseK covers K"},
                {Or(Equal(tiling.b.step, 1), Equal(b_loads, 1)),
                 "in the MDL template, stepN is 1 unless stepKb * baseK covers K"},
                {Or(Equal(a_loads % b_loads, 0), Equal(b_loads % a_loads, 0)),
                 "in the MDL template, one of ceil(K / (baseK * stepKa)) and ceil(K / (baseK * "
                 "stepKb)) divides the other"},
                // The kernel walks K by the smaller step, and loads only at multiples of each.
                {Or(LessEqual(k_steps, longer), Equal(longer % shorter, 0)),
                 "in the MDL template, the larger of stepKa and stepKb is a multiple of the "
                 "smaller, or covers K"}});
  // With several blocks of a transposed int8 operand in one load, the kernel's loader and reader
  // disagree on whether each is padded to 32.
  const auto is_unpadded = [&](const SideTiling& side) {
    return Or(Equal(side.step, 1), Equal(side.base % FractalColumns(problem.dtype), 0));
  };
  if (problem.dtype == DType::kInt8 && problem.transpose_a) {
    rules.push_back({is_unpadded(tiling.a),
                     "in the MDL template, stepM is 1 unless baseM is a multiple of 32, for a "
                     "transposed int8 A"});
  }
  if (problem.dtype == DType::kInt8 && problem.transpose_b) {
    rules.push_back({is_unpadded(tiling.b),
                     "in the MDL template, stepN is 1 unless baseN is a multiple of 32, for a "
                     "transposed int8 B"});
  }
  return rules;
}

Variant MatmulVariant(const MatmulProblem& problem, const MatmulTiling& tiling, MatmulTemplate kind,
                      const Chip& chip) {
  Variant variant{
      .name = absl::StrCat(kind == MatmulTemplate::kMdl ? "mdl" : "norm",
                           NeedsIntrinsicsCheck(problem, chip) ? "_intrinsics_check" : ""),
      // MDL runs any tiling of its rules with no more loads and less scalar work than Norm.
      .score = kind == MatmulTemplate::kMdl ? 1 : 0,
      .struct_name = "TCubeTiling",
      .identity = [problem] {
        return absl::StrCat(NameOf(problem.dtype), " ", NameOf(problem.output_dtype),
                            problem.transpose_a ? " transposeA" : "",
                            problem.transpose_b ? " transposeB" : "", problem.bias ? " bias" : "");
      }};
  TuningSpace& space = variant.space;
  const SideTiling& a = tiling.a;
  const SideTiling& b = tiling.b;
  space.containers = CubeContainers(problem, tiling);
  space.fields = CubeFields(problem, tiling, space);
  space.block_dim = UsedCores(problem, tiling);
  space.tiling_key = static_cast<int64_t>(kind);
  space.tile_elements = Max(a.base * b.base, Max(a.base, b.base) * tiling.base_k);
  space.grids = {{.axes = {{"M", problem.m, a.single},
                           {"N", problem.n, b.single},
                           {"K", problem.k, tiling.base_k, /*looped=*/true}},
                  .cores = space.block_dim}};

  const CubeCost cost = CubeCostOf(WorkOf(problem, tiling, kind), chip);
  const auto if_launched = [&](const Expr& cycles) {
    return Select(Min(problem.m, problem.n), cycles, 0);
  };
  space.minimize = if_launched(cost.cycles);
  space.timing = Timing{.lower_bound_cycles = if_launched(cost.lower_bound_cycles)};
  for (const NamedExpr& pipe : cost.pipes)
    space.timing->pipes.push_back({pipe.name, if_launched(pipe.value)});
  return variant;
}

Variant EveryTiling(const MatmulProblem& problem, MatmulTemplate kind, int64_t buffer_copies,
                    const Chip& chip) {
  std::vector<Variable> variables;
  // Members that a rule ties together share a stage, so that a broken rule is found once.
  int stage = 0;
  const auto add = [&](Variable variable) {
    variable.stage = stage;
    return Expr::Symbol(variables.emplace_back(std::move(variable)).name);
  };
  const auto add_multiple = [&](const char* name, int64_t unit) {
    return add({.name = name,
                .min = unit,
                .max = kMaxMatmulSize / unit * unit,
                .multiple_of = unit,
                .feasible_max = chip.l1_bytes / 32});
  };
  MatmulTiling tiling;
  const auto add_single = [&](const char* name, const Expr& extent) {
    // The vendor's tiler rounds a lone part up to whole fractals.
    const Expr most = Min(Align(Max(extent, 1), kFractalRows), kMaxMatmulSize);
    return add({.name = name, .max = most, .tile_of = {extent}});
  };
  tiling.a.single = add_single(kANames.single, problem.m);
  tiling.b.single = add_single(kBNames.single, problem.n);
  add({.name = "singleCoreK", .min = problem.k, .max = problem.k});
  const Expr cores =
      add({.name = "usedCoreNum", .min = Min(Min(problem.m, problem.n), 1), .max = kMaxCores});
  ++stage;
  tiling.a.base = add_multiple(kANames.base, kFractalRows);
  tiling.b.base = add_multiple(kBNames.base, kFractalRows);
  tiling.cost_base_k = tiling.base_k = add_multiple("baseK", problem.BaseKUnit());
  const auto add_side = [&](const SideNames& names, SideTiling& side) {
    side.step = add_multiple(names.step, 1);
    side.step_k = add_multiple(names.step_k, 1);
    side.depth = add_multiple(names.depth, 1);
    side.l1_copies = side.depth / (side.step * side.step_k);
    side.cost_base = side.base;
    side.cost_chunk = side.step_k * tiling.base_k;
  };
  add_side(kANames, tiling.a);
  add_side(kBNames, tiling.b);
  ++stage;
  tiling.iterate_order = add({.name = "iterateOrder", .min = 0, .max = 1});
  tiling.a.held = And(tiling.iterate_order, LessEqual(problem.k, tiling.a.cost_chunk));
  tiling.b.held = And(Not(tiling.iterate_order), LessEqual(problem.k, tiling.b.cost_chunk));
  tiling.a.l0_copies = add({.name = kANames.l0_copies, .max = 2});
  tiling.b.l0_copies = add({.name = kBNames.l0_copies, .max = 2});
  tiling.l0c_copies = add({.name = "dbL0C", .max = 2});

  Variant variant = MatmulVariant(problem, tiling, kind, chip);
  variant.space.variables = std::move(variables);
  variant.space.copies_variables = {kANames.l0_copies, kBNames.l0_copies};
  variant.space.constraints = L1Rules(problem, tiling, kind);
  variant.space.constraints.push_back(
      {Equal(cores, UsedCores(problem, tiling)),
       "usedCoreNum is ceil(M / singleCoreM) * ceil(N / singleCoreN)"});
  if (buffer_copies != 0) {
    variant.space.constraints.insert(variant.space.constraints.end(),
                                     {{Equal(tiling.a.l1_copies, buffer_copies),
                                       "depthA1 is stepM * stepKa * options.bufferCopies"},
                                      {Equal(tiling.b.l1_copies, buffer_copies),
                                       "depthB1 is stepN * stepKb * options.bufferCopies"}});
  }
  if (buffer_copies == 1) variant.space.copies_variables.emplace_back("dbL0C");
  return variant;
}

}  // namespace tilesmith

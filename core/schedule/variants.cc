#include "core/schedule/variants.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "core/base/error.h"
#include "core/cost/price.h"
#include "core/expr/simplify.h"
#include "core/graph/legalize.h"
#include "core/graph/read_node.h"
#include "core/ir/allocate.h"
#include "core/ir/limits.h"
#include "core/ir/print.h"
#include "core/ir/serialize.h"
#include "core/ir/synchronise.h"
#include "core/schedule/graph_space.h"
#include "core/schedule/lower.h"
#include "core/schedule/lower_attention.h"
#include "core/schedule/lower_product.h"
#include "core/schedule/partition.h"
#include "core/schedule/policies.h"
#include "core/schedule/refine.h"
#include "core/schedule/refusals.h"
#include "core/schedule/roofline.h"
#include "core/schedule/split_product.h"
#include "core/schedule/tiling.h"

namespace tilesmith {
namespace {

constexpr double kTypicalParts = 8;
constexpr int64_t kWorkPerNest = 300;
constexpr int64_t kWorkPerRefinedAxis = 60;
constexpr int64_t kWorkPerRefinedOp = 12;
constexpr int64_t kWorkPerTile = 60;
// A tile stands for a statement or two and their expressions.
constexpr int64_t kBytesPerTile = 5120;

bool HasSeveralPasses(const ir::Program& program) {
  const auto is_pass = [](const ir::Statement& statement) {
    const auto* loop = statement.As<ir::Loop>();
    return loop != nullptr && loop->kind == ir::Loop::Kind::kSerial;
  };
  return std::ranges::any_of(program.stages, [&](const ir::Block& stage) {
    return std::ranges::any_of(stage, [&](const ir::Statement& nest) {
      return std::ranges::count_if(*nest.body(), is_pass) > 1;
    });
  });
}

// The program is kept for as long as its kernel, and its calls' prices would be most of it.
void DropPrices(ir::Block& block) {
  for (ir::Statement& statement : block) {
    if (auto* compute = statement.As<ir::Compute>()) compute->cost.clear();
    if (ir::Block* body = statement.body()) DropPrices(*body);
  }
}

// One call over whole rows has no identity to start from.
Expr RowsAreNotEmpty(const Nest& nest, const NestTiling& tiling,
                     const std::optional<Variable>& parts) {
  Expr holds = 1;
  if (!tiling.serial.empty() || !nest.Does(Action::kReduce)) return holds;
  for (const AxisId axis : nest.Ordered(nest.ReducedAxes()))
    holds = And(holds, Less(0, nest.axes[axis].extent));
  return parts ? Substitute(holds, {{parts->name, parts->min}}) : holds;
}

// Whether the smallest tiles of the smallest tensors are already too large.
bool NeverFits(const Expr& tile_bytes, absl::Span<const std::string> dims,
               absl::Span<const Variable> variables) {
  Bindings least;
  for (const std::string& dim : dims) least[dim] = 0;
  for (const Variable& variable : variables) least[variable.name] = 1;
  return Substitute(tile_bytes, least).constant() > kMaxTileBytes;
}

std::vector<ir::Tensor> InputsOf(const Graph& graph) {
  std::vector<ir::Tensor> tensors;
  for (const Value& value : graph.values) {
    if (value.op == Op::kInput)
      tensors.push_back(
          {TensorRole::kInput, value.origin, value.type.dtype, Product(value.type.shape)});
  }
  return tensors;
}

class GraphLowering {
 public:
  GraphLowering(const v1::Graph& message, std::vector<ir::Tensor> inputs, const Graph& graph,
                const Chip& chip, WorkBudget& budget)
      : message_(message),
        inputs_(std::move(inputs)),
        graph_(graph),
        chip_(chip),
        budget_(budget),
        choices_(ChoicesIn(graph)),
        roofline_(RooflineCycles(graph, chip)) {
    std::vector<Expr> sizes;
    for (const std::string& dim : graph.dims) positive_dims_.insert(Expr::Symbol(dim));
    for (const ValueId output : graph.outputs) {
      const Shape& shape = graph[output].type.shape;
      absl::erase_if(positive_dims_,
                     [&](const Expr& dim) { return std::ranges::count(shape, dim) == 0; });
      const Expr size = Simplify(Product(shape));
      if (sizes.empty() || sizes.back() != size) sizes.push_back(size);
    }
    const bool never_empty =
        std::ranges::any_of(sizes, [](const Expr& size) { return size.constant() > 0; });
    is_empty_ = never_empty ? 0 : Equal(Fold(ExprOp::kMax, sizes, 0), 0);
  }

  absl::StatusOr<LoweredGraph> Lower() {
    const Survey facts(graph_);
    // Plain layouts go first, since on a large graph there may be room for no more.
    std::vector<std::pair<Policy, Partition>> partitions;
    for (const Policy& policy : PartitionPolicies(choices_)) {
      if (!HasRoomForVariant()) break;
      TS_ASSIGN_OR_RETURN(Partition partition, PartitionGraph(graph_, facts, policy, budget_));
      TS_ASSIGN_OR_RETURN(const bool applies, TryVariant(partition, policy));
      if (applies) partitions.emplace_back(policy, std::move(partition));
    }
    for (const auto& [plain, partition] : partitions) {
      for (const Policy& policy : LayoutPolicies(plain, choices_)) {
        if (policy != plain && HasRoomForVariant())
          TS_RETURN_IF_ERROR(TryVariant(partition, policy).status());
      }
    }
    if (!partitions.empty() && HasRoomForVariant())
      TS_RETURN_IF_ERROR(TrySplitSum(partitions[0].first));
    if (variants_.empty()) return refusal_;
    LoweredGraph lowered{
        .kernel = {.dims = graph_.dims,
                   .checks = graph_.checks,
                   .core_limit = choices_.uses_cube ? chip_.cube_cores : chip_.vector_cores,
                   .unguarded = refusal_}};
    for (auto& [key, scheduled] : variants_) {
      lowered.kernel.program_bytes += kBytesPerTile * (2 + std::ssize(scheduled.program->tiles));
      lowered.kernel.variants.push_back(std::move(scheduled.variant));
      lowered.programs.push_back(std::move(scheduled.program));
    }
    return lowered;
  }

 private:
  struct Scheduled {
    Variant variant;
    std::shared_ptr<const ir::Program> program;
  };

  // The next may cost twice the average, and the search's code for them all needs as much again.
  bool HasRoomForVariant() const {
    const auto count = std::ssize(variants_);
    return count == 0 || budget_.spent() + 2 * budget_.spent() / count <= budget_.limit() / 2;
  }

  std::string LabelOf(const Value& value) const {
    if (value.origin == kNoOrigin) return "";
    const v1::Node& node = message_.nodes(value.origin);
    return value.gives_indices ? node.outputs(1) : NameOf(node);
  }

  ir::Program StartProgram(const Partition& partition, const KernelTiling& tiling,
                           const ir::Namer& names) const {
    ir::Program program{.names = names,
                        .core = names.Symbol("core"),
                        .cores = tiling.cores,
                        .cube_cores = tiling.cube_cores,
                        .copies = tiling.copies,
                        .positive = positive_dims_,
                        .tensors = partition.tensors};
    for (const Variable& variable : tiling.variables)
      program.positive.insert(Expr::Symbol(variable.name));
    // Every variant takes all of the caller's inputs, whichever of them it reads.
    std::vector<bool> is_read(message_.inputs_size());
    for (const ir::Tensor& tensor : program.tensors) {
      if (tensor.role == TensorRole::kInput) is_read[tensor.position] = true;
    }
    for (const ir::Tensor& input : inputs_) {
      if (!is_read[input.position]) program.tensors.push_back(input);
    }
    for (ir::Tensor& tensor : program.tensors) {
      if (tensor.role == TensorRole::kInput) tensor.label = message_.inputs(tensor.position).name();
      if (tensor.role == TensorRole::kOutput) tensor.label = message_.outputs(tensor.position);
    }
    if (program.uses_cube_cores()) {
      program.stages.resize(std::ranges::max(partition.nests, {}, &Nest::stage).stage + 1);
      program.cube_stages.resize(program.stages.size());
    }
    return program;
  }

  absl::Status TrySplitSum(Policy policy) {
    const Expr parts = ir::Namer(graph_.dims).Symbol("splits");
    const std::optional<SplitGraph> split = SplitLongestSum(graph_, chip_, parts);
    if (!split) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(const Graph legal, Legalize(split->graph, message_, chip_, budget_));
    policy.splits_sum = true;
    TS_ASSIGN_OR_RETURN(Partition partition, PartitionGraph(legal, Survey(legal), policy, budget_));
    partition.guard = split->guard;
    const Variable count{.name = parts.name(),
                         .min = 2,
                         .max = split->most_parts,
                         .alike = Alike::kWithinOctave,
                         .weight = 3};
    return TryVariant(std::move(partition), policy, count).status();
  }

  // False if the policy does not apply to this graph.
  absl::StatusOr<bool> TryVariant(Partition partition, const Policy& policy,
                                  const std::optional<Variable>& parts = std::nullopt) {
    for (const Nest& nest : partition.nests) {
      TS_RETURN_IF_ERROR(budget_.Spend(kWorkPerNest + kWorkPerRefinedOp * std::ssize(nest.ops) +
                                       kWorkPerRefinedAxis * std::ssize(nest.axes)));
    }
    if (!Refine(partition, policy)) return false;
    const ir::Namer names(graph_.dims);
    ir::SizeEstimator typical;
    if (parts) typical.Assume(Expr::Symbol(parts->name), kTypicalParts);
    KernelTiling tiling = TileNests(partition, chip_, names, typical);
    if (parts) tiling.variables.insert(tiling.variables.begin(), *parts);
    ir::Program program = StartProgram(partition, tiling, names);
    std::vector<Expr> guards = {partition.guard};
    CubeSpace cube;
    for (size_t index = 0; index < partition.nests.size(); ++index) {
      const Nest& nest = partition.nests[index];
      const auto tiles_before = std::ssize(program.tiles);
      const auto label_of = [this](const Value& value) { return LabelOf(value); };
      const CubeContext context{
          chip_,         tiling.cube,
          tiling.budget, label_of,
          typical,       program,
          cube,          partition.nests.size() == 1 ? "" : absl::StrCat("nest", index, "_")};
      const std::optional<MissingCall> missing =
          !nest.product ? LowerNest(nest, tiling.nests[index], chip_, label_of, typical, program)
          : nest.product->value->op == Op::kAttention ? LowerAttention(nest, context)
                                                      : LowerProduct(nest, context);
      if (!nest.product) cube.grids.push_back(GridOf(nest, tiling.nests[index], tiling.cores));
      if (missing) {
        if (refusal_.ok()) refusal_ = RefuseMissingCall(*missing, message_, chip_);
        return true;
      }
      const Expr guard = RowsAreNotEmpty(nest, tiling.nests[index], parts);
      if (guard != guards.back()) guards.push_back(guard);
      TS_RETURN_IF_ERROR(
          budget_.Spend(kWorkPerTile * (1 + std::ssize(program.tiles) - tiles_before)));
    }
    TS_RETURN_IF_ERROR(ir::Allocate(TargetOf(chip_), typical, budget_, program));
    TS_ASSIGN_OR_RETURN(ir::Limits limits, ir::LimitsOf(program, chip_, is_empty_, budget_));
    std::ranges::move(cube.constraints, std::back_inserter(limits.constraints));
    if (!limits.aligned.empty() && refusal_.ok())
      refusal_ = RefuseUnaligned(limits.aligned, program, chip_);
    guards.push_back(limits.guard);
    const bool never_applies = std::ranges::count(guards, Expr(0)) > 0 ||
                               NeverFits(limits.tile_bytes, graph_.dims, tiling.variables);
    if (never_applies && !is_empty_.Is(1)) return true;

    const Expr guard = Fold(ExprOp::kAnd, guards, 1);
    const int64_t key = KeyOf(policy);
    Variant variant{.name = NameOf(policy, choices_, partition, HasSeveralPasses(program)),
                    .guard = guard.Is(1) ? guard : Or(is_empty_, guard),
                    .score = policy.transpose_on_chip ? choices_.transpose_score.value_or(0) : 0,
                    .struct_name = absl::StrCat("TilingData", key)};
    TS_ASSIGN_OR_RETURN(Price price, PriceOf(program, cube.work, chip_, budget_));
    variant.floor = Select(is_empty_, 0, price.floor);
    variant.space = SpaceOf({graph_.dims, is_empty_, roofline_}, program, tiling, std::move(price),
                            std::move(limits), std::move(cube.grids));
    variant.space.tiling_key = key;
    for (ir::Block& stage : program.stages) DropPrices(stage);
    const auto shared = std::make_shared<const ir::Program>(std::move(program));
    variant.identity = [shared] { return ir::Print(*shared); };
    variant.program = [shared, &target = TargetOf(chip_)] {
      ir::Program whole = *shared;
      ir::Synchronise(target, whole);
      return ir::Serialize(whole);
    };
    variants_[key] = {std::move(variant), shared};
    return true;
  }

  const v1::Graph& message_;
  std::vector<ir::Tensor> inputs_;
  const Graph& graph_;
  const Chip& chip_;
  WorkBudget& budget_;
  Choices choices_;
  Expr roofline_;
  Expr is_empty_;
  absl::flat_hash_set<Expr> positive_dims_;  // In any launch.
  std::map<int64_t, Scheduled> variants_;    // By key.
  // Why the first variant that may not apply does not. The first of all has no limit on sizes.
  absl::Status refusal_;
};

}  // namespace

absl::StatusOr<LoweredGraph> LowerGraph(const v1::Graph& message, const Chip& chip,
                                        WorkBudget& budget) {
  TS_ASSIGN_OR_RETURN(const Graph graph, ReadGraph(message, budget));
  TS_ASSIGN_OR_RETURN(const Graph legal, Legalize(graph, message, chip, budget));
  return GraphLowering(message, InputsOf(graph), legal, chip, budget).Lower();
}

}  // namespace tilesmith

#include "core/schedule/variants.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/graph/legalize.h"
#include "core/schedule/emit.h"
#include "core/schedule/partition.h"
#include "core/schedule/price.h"
#include "core/schedule/program.h"
#include "core/schedule/refine.h"
#include "core/schedule/rules.h"

namespace tilesmith {
namespace {

using Reductions = Policy::Reductions;
using OnChip = Policy::OnChip;

// Each split reduction costs two barriers and its own pass over memory.
constexpr int kMaxSplitReductions = 32;

// What in a graph leaves a choice.
struct Choices {
  int reductions = 0;
  bool joins = false;
  bool picks = false;
  int transposes = 0;
  std::optional<Expr> on_chip_transpose_score;
};

// The vendor's rule: on chip wins if the last axis moves or is under 512 B.
Expr TransposeScore(const Value& transpose) {
  constexpr int64_t kFoldFromBytes = 512;
  if (transpose.axes.empty() || transpose.axes.back() + 1 != std::ssize(transpose.axes)) return 1;
  return Select(Less(transpose.type.shape.back(), kFoldFromBytes / BytesOf(transpose.type.dtype)),
                1, -1);
}

Choices ChoicesIn(const Graph& graph) {
  Choices choices;
  for (const Value& value : graph.values) {
    choices.reductions += InfoOf(value.op).kind == OpKind::kReduction ? 1 : 0;
    choices.joins |= value.op == Op::kConcat;
    choices.picks |= value.op == Op::kSlice || value.op == Op::kGather;
    if (value.op == Op::kTranspose && ++choices.transposes == 1)
      choices.on_chip_transpose_score = TransposeScore(value);
  }
  if (choices.reductions > 0 || choices.transposes > 1) choices.on_chip_transpose_score.reset();
  return choices;
}

// The plainest first. Packing is left to the caller, since it does not change the partition.
std::vector<Policy> PoliciesFor(const Choices& choices) {
  std::vector<Policy> policies;
  for (const bool transpose_on_chip : {false, true}) {
    for (const OnChip on_chip : {OnChip::kNothing, OnChip::kConcats, OnChip::kAllMoves}) {
      for (const Reductions reductions :
           {Reductions::kWholeRows, Reductions::kLooped, Reductions::kSplit}) {
        if ((transpose_on_chip && !choices.on_chip_transpose_score) ||
            (on_chip == OnChip::kConcats && !choices.joins) ||
            (on_chip == OnChip::kAllMoves && !choices.picks) ||
            (reductions != Reductions::kWholeRows && choices.reductions == 0) ||
            (reductions == Reductions::kSplit && choices.reductions > kMaxSplitReductions)) {
          continue;
        }
        policies.push_back({reductions, on_chip, transpose_on_chip});
      }
    }
  }
  return policies;
}

// One decimal digit for each choice, so that a key keeps its meaning when other variants come or
// go.
int64_t KeyOf(const Policy& policy) {
  return static_cast<int64_t>(policy.reductions) + 10 * static_cast<int64_t>(policy.on_chip) +
         (policy.transpose_on_chip ? 100 : 0) + (policy.pack_rows ? 1000 : 0) +
         (policy.pack_source_rows ? 2000 : 0);
}

std::string NameOf(const Policy& policy, const Choices& choices, const Schedule& schedule) {
  const auto does = [&](Action action) {
    return std::ranges::any_of(schedule.partition.nests,
                               [&](const Nest& nest) { return nest.Does(action); });
  };
  const bool rereads = std::ranges::any_of(schedule.steps, [](const NestSteps& steps) {
    return std::ranges::count(steps.sections, Pace::kPass, &Section::pace) > 1;
  });
  std::vector<const char*> parts;
  if (choices.reductions > 0) {
    parts.push_back(policy.reductions == Reductions::kWholeRows ? "reduce_whole_rows"
                    : policy.reductions == Reductions::kSplit   ? "reduce_split"
                    : rereads                                   ? "reduce_multi_pass"
                                                                : "reduce_looped");
  }
  if (choices.transposes > 0)
    parts.push_back(policy.transpose_on_chip ? "transpose_in_ub" : "transpose_in_load");
  if (choices.joins) parts.push_back(does(Action::kConcat) ? "concat_in_ub" : "concat_strided");
  if (does(Action::kSlice)) parts.push_back("slice_in_ub");
  if (does(Action::kGather)) parts.push_back("gather_in_ub");
  if (parts.empty()) parts.push_back("elementwise");
  if (policy.pack_rows) parts.push_back("packed_rows");
  if (policy.pack_source_rows) parts.push_back("packed_source_rows");
  return absl::StrJoin(parts, "+");
}

Grid GridOf(const Nest& nest, const NestTiling& tiling, const Expr& cores) {
  Grid grid{.cores = cores, .parts = tiling.parts};
  AxisList axes = tiling.dealt;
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

class GraphLowering {
 public:
  GraphLowering(const v1::Graph& message, Graph graph, const Chip& chip)
      : message_(message),
        graph_(std::make_shared<const Graph>(std::move(graph))),
        chip_(chip),
        choices_(ChoicesIn(*graph_)),
        roofline_(RooflineCycles(*graph_, chip)),
        kernel_{.dims = graph_->dims, .checks = graph_->checks, .core_limit = chip.vector_cores} {
    std::vector<Expr> sizes;
    for (const ValueId output : graph_->outputs) {
      const Expr size = Simplify(Product((*graph_)[output].type.shape));
      if (sizes.empty() || sizes.back() != size) sizes.push_back(size);
    }
    const bool never_empty =
        std::ranges::any_of(sizes, [](const Expr& size) { return size.constant() > 0; });
    is_empty_ = never_empty ? 0 : Equal(Fold(ExprOp::kMax, sizes, 0), 0);
  }

  absl::StatusOr<LoweredKernel> Lower() {
    for (Policy policy : PoliciesFor(choices_)) {
      const Partition partition = PartitionGraph(*graph_, policy);
      if (!TryVariant(partition, policy)) continue;
      for (const auto& [rows, source_rows] :
           {std::pair(true, false), {false, true}, {true, true}}) {
        policy.pack_rows = rows;
        policy.pack_source_rows = source_rows;
        if (!source_rows || policy.transpose_on_chip) TryVariant(partition, policy);
      }
    }
    if (kernel_.variants.empty()) return kernel_.unguarded;
    return std::move(kernel_);
  }

 private:
  // False if the policy does not apply to this graph.
  bool TryVariant(Partition partition, const Policy& policy) {
    if (!Refine(partition, policy)) return false;
    auto schedule =
        std::make_shared<Schedule>(graph_, chip_, Namer(graph_->dims), std::move(partition));
    schedule->tiling = TileNests(schedule->partition, chip_, schedule->names);
    for (size_t nest = 0; nest < schedule->partition.nests.size(); ++nest) {
      NestSteps& steps = schedule->steps.emplace_back();
      EmitSteps(schedule->partition.nests[nest], schedule->tiling.nests[nest], chip_, steps);
      schedule->builtin_bytes = std::max(schedule->builtin_bytes, steps.builtin_bytes);
      schedule->reserved_bytes = std::max(schedule->reserved_bytes, steps.reserved_bytes);
    }
    Rules rules = RulesOf(*schedule, is_empty_);
    // Looped reductions have no limit on size, so only alignment can rule that variant out.
    if (!rules.aligned.empty() && (kernel_.unguarded.ok() || KeyOf(policy) == KeyOf({})))
      kernel_.unguarded = Unaligned(rules.aligned);
    if (rules.guard.Is(0)) return true;
    schedule->allocation = Allocate(schedule->steps, schedule->tiling.copies, chip_);

    // A tile stands for a step, an op and their expressions.
    constexpr int64_t kBytesPerTile = 3072;
    for (const NestSteps& steps : schedule->steps)
      kernel_.program_bytes += kBytesPerTile * (2 + std::ssize(steps.tiles));
    kernel_.variants.push_back(
        {.name = NameOf(policy, choices_, *schedule),
         .guard = rules.guard,
         .score = policy.transpose_on_chip ? *choices_.on_chip_transpose_score : 0,
         .space = SpaceOf(*schedule, std::move(rules), KeyOf(policy)),
         .struct_name = absl::StrCat("TilingData", KeyOf(policy)),
         .identity = [schedule] { return WriteProgram(*schedule).SerializeAsString(); },
         .program = [schedule] { return WriteProgram(*schedule); }});
    return true;
  }

  TuningSpace SpaceOf(const Schedule& schedule, Rules rules, int64_t key) const {
    const auto unless_empty = [&](const Expr& value) { return Select(is_empty_, 0, value); };
    TuningSpace space{.variables = schedule.tiling.variables,
                      .containers = schedule.allocation.buffers,
                      .builtin_bytes = schedule.builtin_bytes,
                      .reserved_bytes = schedule.reserved_bytes,
                      .constraints = std::move(rules.constraints),
                      .block_dim = unless_empty(schedule.tiling.cores),
                      .tiling_key = key,
                      .tile_elements = rules.tile_elements,
                      .copies_variables = {schedule.tiling.copies.name()},
                      .timing = Timing{.lower_bound_cycles = unless_empty(roofline_)}};
    std::vector<Expr> workspace;
    for (const DeviceTensor& tensor : schedule.partition.tensors) {
      if (tensor.role == v1::GlobalTensor::ROLE_WORKSPACE)
        workspace.push_back(WorkspaceBytesOf(tensor));
    }
    if (!workspace.empty())
      space.containers.push_back(
          {.name = "workspace", .scope = v1::SCOPE_GM, .tensor_bytes = {Sum(workspace)}});
    for (const std::string& dim : graph_->dims)
      space.fields.push_back({dim, DType::kInt64, {Expr::Symbol(dim)}});
    for (const Variable& variable : space.variables)
      space.fields.push_back({variable.name, DType::kInt64, {Expr::Symbol(variable.name)}});
    for (size_t nest = 0; nest < schedule.steps.size(); ++nest) {
      space.grids.push_back(
          GridOf(schedule.partition.nests[nest], schedule.tiling.nests[nest], space.block_dim));
    }
    Price(schedule, space);
    space.minimize = unless_empty(space.minimize);
    for (NamedExpr& pipe : space.timing->pipes) pipe.value = unless_empty(pipe.value);
    return space;
  }

  absl::Status Unaligned(absl::Span<const AlignedRows> demands) const {
    std::vector<std::string> rows;
    for (const auto& [tensor, row_bytes, pitch_bytes] : demands) {
      const std::string what = tensor.role == v1::GlobalTensor::ROLE_INPUT
                                   ? "the input " + Quote(message_.inputs(tensor.position).name())
                               : tensor.role == v1::GlobalTensor::ROLE_OUTPUT
                                   ? "the output " + Quote(message_.outputs(tensor.position))
                                   : "a value in workspace";
      const std::string apart =
          pitch_bytes.Is(0) ? "" : absl::StrCat(", ", ToString(Simplify(pitch_bytes)), " B apart");
      rows.push_back(
          absl::StrCat(what, " has rows of ", ToString(Simplify(row_bytes)), " B", apart));
    }
    return Refuse(
        v1::REASON_UNSUPPORTED, "kernel.graph", chip_.soc,
        " has no DataCopyPad for this kernel, and not all of its rows are whole 32 B blocks: ",
        absl::StrJoin(rows, "; "), ". Pad them to a multiple of 32 B");
  }

  const v1::Graph& message_;
  std::shared_ptr<const Graph> graph_;
  const Chip& chip_;
  Choices choices_;
  Expr roofline_;
  Expr is_empty_;
  LoweredKernel kernel_;
};

}  // namespace

absl::StatusOr<LoweredKernel> LowerGraph(const v1::Graph& message, const Chip& chip,
                                         WorkBudget& budget) {
  TS_RETURN_IF_ERROR(budget.Spend(message.nodes_size()));
  TS_ASSIGN_OR_RETURN(const Graph graph, ReadGraph(message));
  TS_ASSIGN_OR_RETURN(Graph legal, Legalize(graph, message, chip));
  return GraphLowering(message, std::move(legal), chip).Lower();
}

}  // namespace tilesmith

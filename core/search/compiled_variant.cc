#include "core/search/compiled_variant.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/expr/text.h"
#include "core/space/formulas.h"

namespace tilesmith {
namespace {

absl::StatusOr<std::vector<int64_t>> EvaluateAll(const FlatCode& code,
                                                 absl::Span<const int64_t> inputs) {
  const auto results = code.Evaluate(inputs);
  std::vector<int64_t> numbers;
  numbers.reserve(results.size());
  for (const std::optional<int64_t>& result : results) {
    if (!result) {
      return Refuse(v1::REASON_OVERFLOW, "dims",
                    "a size in the plan overflows 64 bits; use smaller sizes");
    }
    numbers.push_back(*result);
  }
  return numbers;
}

}  // namespace

CompiledVariant::CompiledVariant(Variant variant, const std::vector<std::string>& parameters,
                                 const Chip& chip)
    : variant_(std::move(variant)),
      parameters_(parameters),
      chip_(chip),
      scopes_(OccupancyOf(variant_.space)),
      layout_(variant_.space.fields),
      problem_(MakeProblem()) {}

std::vector<Constraint> CompiledVariant::Rules() const {
  const TuningSpace& space = variant_.space;
  std::vector<Constraint> rules = space.constraints;
  rules.push_back({LessEqual(space.block_dim, Expr::Symbol(kMaxCoresParameter)),
                   absl::StrCat("blockDim is at most ", kMaxCoresParameter,
                                ", the chip's cores or options.maxCores")});
  if (space.tile_elements) {
    rules.push_back({LessEqual(*space.tile_elements, Expr::Symbol(kMaxTileElementsParameter)),
                     "a tile is within options.maxTileElements", kMaxTileElementsField});
  }
  if (!space.tiling_key.constant()) {
    const Expr forced = Expr::Symbol(kTilingKeyParameter);
    rules.push_back(
        {Or(Equal(space.tiling_key, forced), Less(forced, 0)), "the key is options.tilingKey"});
  }
  return rules;
}

std::vector<Constraint> CompiledVariant::FieldRanges() const {
  std::vector<Constraint> ranges;
  for (const Field& field : variant_.space.fields) {
    for (const Expr& value : field.values) {
      if (field.type == DType::kInt64 && value.op() <= ExprOp::kSymbol) continue;
      const Expr holds =
          And(LessEqual(LowestOf(field.type), value), LessEqual(value, HighestOf(field.type)));
      if (!holds.Is(1))
        ranges.push_back({holds, absl::StrCat(field.name, " fits ", NameOf(field.type))});
    }
  }
  const Expr workspace = WorkspaceBytes();
  if (!workspace.constant())
    ranges.push_back({LessEqual(0, workspace), "workspaceBytes fits int64"});
  return ranges;
}

std::vector<Expr> CompiledVariant::Overflows() const {
  std::vector<Expr> overflows;
  for (const ScopeUse& scope : scopes_) {
    if (const auto capacity = CapacityBytes(chip_, scope.scope)) {
      overflows.push_back(Max(scope.total_bytes - *capacity, 0));
    }
  }
  return overflows;
}

Expr CompiledVariant::TotalBytes() const {
  Expr total;
  for (const ScopeUse& scope : scopes_) total += scope.total_bytes;
  return total;
}

Expr CompiledVariant::WorkspaceBytes() const {
  Expr bytes = variant_.space.workspace_bytes + chip_.library_workspace_bytes;
  for (const ScopeUse& scope : scopes_) {
    if (scope.scope == v1::SCOPE_GM) bytes += scope.total_bytes;
  }
  return bytes;
}

Problem CompiledVariant::MakeProblem() const {
  std::vector<Expr> constraints;
  for (const ScopeUse& scope : scopes_) {
    if (const auto capacity = CapacityBytes(chip_, scope.scope)) {
      constraints.push_back(LessEqual(scope.total_bytes, *capacity));
    }
  }
  for (const Constraint& rule : Rules()) constraints.push_back(rule.holds);
  for (const Constraint& range : FieldRanges()) constraints.push_back(range.holds);
  return {parameters_, variant_.space.variables, constraints, variant_.space.minimize,
          TotalBytes()};
}

FlatCode CompiledVariant::Flatten(absl::Span<const Expr> outputs) const {
  std::vector<std::string> inputs = parameters_;
  for (const Variable& variable : variant_.space.variables) inputs.push_back(variable.name);
  return {inputs, {}, outputs};
}

// MakePlan reads them back in this order.
std::vector<Expr> CompiledVariant::SummaryOutputs() const {
  const TuningSpace& space = variant_.space;
  std::vector<Expr> outputs = {space.tiling_key, space.block_dim, WorkspaceBytes(), space.minimize,
                               space.lower_bound_cycles};
  for (const ScopeUse& scope : scopes_) outputs.push_back(scope.total_bytes);
  for (const NamedExpr& pipe : space.pipes) outputs.push_back(pipe.value);
  for (const Field& field : space.fields)
    outputs.insert(outputs.end(), field.values.begin(), field.values.end());
  return outputs;
}

// AddDetail reads them back in this order.
std::vector<Expr> CompiledVariant::DetailOutputs() const {
  std::vector<Expr> outputs;
  for (const ScopeUse& scope : scopes_) {
    const std::vector<Expr> offsets = OffsetsOf(scope);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const BufferUse& use = scope.buffers[i];
      outputs.insert(outputs.end(),
                     {offsets[i], use.bytes, use.copies, use.bytes - use.payload_bytes});
    }
  }
  for (const Grid& grid : variant_.space.grids) {
    outputs.insert(outputs.end(), {grid.cores, grid.parts});
    for (const GridAxis& axis : grid.axes) outputs.insert(outputs.end(), {axis.extent, axis.tile});
  }
  return outputs;
}

absl::Status CompiledVariant::MakePlan(absl::Span<const int64_t> parameters,
                                       absl::Span<const int64_t> values, bool brief,
                                       v1::Plan& plan) const {
  std::vector<int64_t> inputs(parameters.begin(), parameters.end());
  inputs.insert(inputs.end(), values.begin(), values.end());
  std::call_once(summary_once_, [this] { summary_ = Flatten(SummaryOutputs()); });
  TS_ASSIGN_OR_RETURN(const std::vector<int64_t> summary, EvaluateAll(summary_, inputs));

  const int64_t* next = summary.data();
  plan.set_variant(variant_.name);
  plan.set_fingerprint(fingerprint());
  plan.set_tiling_key(*next++);
  plan.set_block_dim(*next++);
  plan.set_workspace_bytes(*next++);
  v1::Cost& cost = *plan.mutable_cost();
  cost.set_cycles(*next++);
  cost.set_lower_bound_cycles(*next++);
  for (const ScopeUse& scope : scopes_) {
    v1::Occupancy& occupancy = *plan.add_occupancy();
    occupancy.set_scope(scope.scope);
    occupancy.set_used_bytes(*next++);
    if (const auto capacity = CapacityBytes(chip_, scope.scope))
      occupancy.set_capacity_bytes(*capacity);
  }
  const std::vector<NamedExpr>& pipes = variant_.space.pipes;
  if (!pipes.empty()) {
    cost.set_microseconds(static_cast<double>(cost.cycles()) /
                          static_cast<double>(chip_.clock_mhz));
    cost.set_bottleneck(pipes[std::max_element(next, next + pipes.size()) - next].name);
  }
  for (size_t i = 0; !brief && i < pipes.size(); ++i) {
    v1::PipeTime& pipe = *cost.add_pipes();
    pipe.set_name(pipes[i].name);
    pipe.set_cycles(next[i]);
  }
  const auto fields = absl::MakeConstSpan(summary).subspan(next - summary.data() + pipes.size());
  plan.set_tiling_data(layout_.Pack(fields));
  if (brief) return absl::OkStatus();

  layout_.NameValues(fields, plan);
  std::call_once(detail_once_, [this] { detail_ = Flatten(DetailOutputs()); });
  TS_ASSIGN_OR_RETURN(const std::vector<int64_t> detail, EvaluateAll(detail_, inputs));
  AddDetail(detail, plan);
  return absl::OkStatus();
}

void CompiledVariant::AddDetail(absl::Span<const int64_t> outputs, v1::Plan& plan) const {
  const int64_t* next = outputs.data();
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (const BufferUse& use : scopes_[i].buffers) {
      v1::Buffer& buffer = *plan.mutable_occupancy(i)->add_buffers();
      buffer.set_name(use.name);
      buffer.set_use(use.use);
      buffer.set_offset(*next++);
      buffer.set_bytes(*next++);
      buffer.set_copies(*next++);
      buffer.set_padding_bytes(*next++);
    }
  }
  for (const Grid& grid : variant_.space.grids) {
    v1::TileGrid& tiles = *plan.add_grids();
    tiles.set_cores(*next++);
    tiles.set_parts(*next++);
    for (const GridAxis& source : grid.axes) {
      v1::GridAxis& axis = *tiles.add_axes();
      axis.set_name(source.name);
      axis.set_looped(source.looped);
      axis.set_extent(*next++);
      axis.set_tile(*next++);
    }
  }
}

// The parts that the fingerprint covers.
v1::Variant CompiledVariant::DescribeCode() const {
  v1::Variant message;
  if (const auto key = variant_.space.tiling_key.constant()) message.set_tiling_key(*key);
  message.set_name(variant_.name);
  layout_.Describe(variant_.struct_name, message);
  if (variant_.program) *message.mutable_program() = variant_.program();
  return message;
}

const std::string& CompiledVariant::fingerprint() const {
  std::call_once(fingerprint_once_,
                 [this] { fingerprint_ = FingerprintOf(DescribeCode(), variant_.identity); });
  return fingerprint_;
}

absl::StatusOr<v1::Variant> CompiledVariant::Describe() const {
  const auto text = [](const Expr& expr) { return ToString(Substitute(expr, {})); };
  v1::Variant message = DescribeCode();
  message.set_fingerprint(FingerprintOf(message, variant_.identity));
  message.set_guard(text(variant_.guard));
  message.set_score(text(variant_.score));
  for (const Variable& source : variant_.space.variables) {
    v1::Variable& variable = *message.add_variables();
    variable.set_name(source.name);
    variable.set_min(text(source.min));
    variable.set_max(text(source.max));
    variable.set_multiple_of(source.multiple_of);
    variable.set_power_of_two(source.steps == Steps::kPowersOfTwo);
    variable.set_ladder(source.steps == Steps::kLadder);
  }
  TS_ASSIGN_OR_RETURN(v1::ComputeOccupancyResponse formulas,
                      OccupancyFormulas(variant_.space, chip_, {}));
  message.mutable_occupancy()->Swap(formulas.mutable_occupancy());
  return message;
}

}  // namespace tilesmith

#include "core/search/plan_writer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/expr/text.h"
#include "core/space/formulas.h"

namespace tilesmith {
namespace {

Expr WorkspaceBytes(const TuningSpace& space, absl::Span<const ScopeUse> scopes, const Chip& chip) {
  Expr bytes = space.workspace_bytes + chip.library_workspace_bytes;
  for (const ScopeUse& scope : scopes) {
    if (scope.scope == v1::SCOPE_GM) bytes += scope.total_bytes;
  }
  return bytes;
}

}  // namespace

PlanWriter::PlanWriter(Variant variant, std::vector<std::string> inputs, const Chip& chip)
    : variant_(std::move(variant)),
      inputs_(std::move(inputs)),
      chip_(chip),
      scopes_(OccupancyOf(variant_.space)),
      workspace_bytes_(WorkspaceBytes(variant_.space, scopes_, chip)),
      layout_(variant_.space.fields) {}

std::vector<int64_t> PlanWriter::FieldValues(ValueOf value_of) const {
  std::vector<int64_t> values;
  values.reserve(variant_.space.fields.size());
  for (const Field& field : variant_.space.fields) {
    for (const Expr& value : field.values) values.push_back(value_of(value));
  }
  return values;
}

void PlanWriter::WriteSummary(ValueOf value_of, v1::Plan& plan) const {
  const TuningSpace& space = variant_.space;
  plan.set_variant(variant_.name);
  plan.set_fingerprint(fingerprint());
  plan.set_tiling_key(value_of(space.tiling_key));
  plan.set_block_dim(value_of(space.block_dim));
  plan.set_workspace_bytes(value_of(workspace_bytes_));
  plan.set_tiling_data(layout_.Pack(FieldValues(value_of)));
  for (const ScopeUse& scope : scopes_) {
    v1::Occupancy& occupancy = *plan.add_occupancy();
    occupancy.set_scope(scope.scope);
    occupancy.set_used_bytes(value_of(scope.total_bytes));
    if (const auto capacity = CapacityBytes(chip_, scope.scope))
      occupancy.set_capacity_bytes(*capacity);
  }
  v1::Cost& cost = *plan.mutable_cost();
  cost.set_cycles(value_of(space.minimize));
  if (!space.timing) return;
  cost.set_microseconds(static_cast<double>(cost.cycles()) / static_cast<double>(chip_.clock_mhz));
  cost.set_lower_bound_cycles(value_of(space.timing->lower_bound_cycles));
  int64_t busiest = -1;
  for (const NamedExpr& pipe : space.timing->pipes) {
    const int64_t cycles = value_of(pipe.value);
    if (cycles > busiest) cost.set_bottleneck(pipe.name);
    busiest = std::max(busiest, cycles);
  }
}

void PlanWriter::WriteDetail(ValueOf value_of, v1::Plan& plan) const {
  const TuningSpace& space = variant_.space;
  layout_.NameValues(FieldValues(value_of), plan);
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (size_t j = 0; j < scopes_[i].buffers.size(); ++j) {
      const BufferUse& use = scopes_[i].buffers[j];
      v1::Buffer& buffer = *plan.mutable_occupancy(static_cast<int>(i))->add_buffers();
      buffer.set_name(use.name);
      buffer.set_use(use.use);
      buffer.set_offset(value_of(offsets_[i][j]));
      buffer.set_bytes(value_of(use.bytes));
      buffer.set_copies(value_of(use.copies));
      buffer.set_padding_bytes(buffer.bytes() - value_of(use.payload_bytes));
    }
  }
  for (const Grid& grid : space.grids) {
    v1::TileGrid& tiles = *plan.add_grids();
    tiles.set_cores(value_of(grid.cores));
    tiles.set_parts(value_of(grid.parts));
    tiles.set_on_cube(grid.on_cube);
    for (const GridAxis& source : grid.axes) {
      v1::GridAxis& axis = *tiles.add_axes();
      axis.set_name(source.name);
      axis.set_looped(source.looped);
      axis.set_extent(value_of(source.extent));
      axis.set_tile(value_of(source.tile));
    }
  }
  if (!space.timing) return;
  for (const NamedExpr& source : space.timing->pipes) {
    v1::PipeTime& pipe = *plan.mutable_cost()->add_pipes();
    pipe.set_name(source.name);
    pipe.set_cycles(value_of(source.value));
  }
}

Readout PlanWriter::ReadoutFor(bool brief) const {
  // A dry run finds which expressions a plan needs.
  std::vector<Expr> exprs;
  const auto note = [&](const Expr& expr) {
    exprs.push_back(expr);
    return int64_t{0};
  };
  v1::Plan unused;
  WriteSummary(note, unused);
  if (!brief) WriteDetail(note, unused);
  return {inputs_, exprs};
}

absl::Status PlanWriter::MakePlan(absl::Span<const int64_t> inputs, bool brief,
                                  v1::Plan& plan) const {
  if (brief) {
    std::call_once(brief_once_, [this] { brief_ = ReadoutFor(true); });
  } else {
    std::call_once(full_once_, [this] {
      for (const ScopeUse& scope : scopes_) offsets_.push_back(OffsetsOf(scope));
      full_ = ReadoutFor(false);
    });
  }
  const Readout::Values results = (brief ? brief_ : full_).Evaluate(inputs);
  bool overflows = false;
  const auto value_of = [&](const Expr& expr) {
    const std::optional<int64_t> value = results[expr];
    overflows = overflows || !value;
    return value.value_or(0);
  };
  WriteSummary(value_of, plan);
  if (!brief) WriteDetail(value_of, plan);
  if (!overflows) return absl::OkStatus();
  return Refuse(v1::REASON_OVERFLOW, "dims",
                "a size in the plan overflows 64 bits; use smaller sizes");
}

const std::string& PlanWriter::fingerprint() const {
  std::call_once(fingerprint_once_, [this] { fingerprint_ = FingerprintOf(variant_, chip_); });
  return fingerprint_;
}

absl::StatusOr<v1::Variant> PlanWriter::Describe(WorkBudget& budget) const {
  FormulaWriter writer("kernel");
  const auto write = [&](const Expr& expr, std::string* text) -> absl::Status {
    TS_ASSIGN_OR_RETURN(*text, writer.Write(Substitute(expr, {})));
    return absl::OkStatus();
  };
  for (const Container& container : variant_.space.containers) {
    TS_RETURN_IF_ERROR(budget.Spend(1 + std::ssize(container.tensor_bytes)));
  }
  v1::Variant message;
  if (const auto key = variant_.space.tiling_key.constant()) message.set_tiling_key(*key);
  message.set_name(variant_.name);
  message.set_fingerprint(fingerprint());
  layout_.Describe(variant_.struct_name, message);
  TS_RETURN_IF_ERROR(write(variant_.guard, message.mutable_guard()));
  TS_RETURN_IF_ERROR(write(variant_.score, message.mutable_score()));
  for (const Variable& source : variant_.space.variables) {
    v1::Variable& variable = *message.add_variables();
    variable.set_name(source.name);
    TS_RETURN_IF_ERROR(write(source.min, variable.mutable_min()));
    TS_RETURN_IF_ERROR(write(source.max, variable.mutable_max()));
    variable.set_multiple_of(source.multiple_of);
    variable.set_power_of_two(source.steps == Steps::kPowersOfTwo);
    variable.set_ladder(source.steps == Steps::kLadder);
  }
  TS_ASSIGN_OR_RETURN(v1::ComputeOccupancyResponse formulas,
                      OccupancyFormulas(variant_.space, chip_, {}));
  message.mutable_occupancy()->Swap(formulas.mutable_occupancy());
  if (variant_.program) *message.mutable_program() = variant_.program();
  constexpr size_t kReplyBytesPerUnit = 4;
  TS_RETURN_IF_ERROR(
      budget.Spend(static_cast<int64_t>(message.ByteSizeLong() / kReplyBytesPerUnit)));
  return message;
}

}  // namespace tilesmith

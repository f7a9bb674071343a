#include "core/replay/operands.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/fault.h"
#include "core/replay/signature.h"

namespace tilesmith::replay {
namespace {

// A blank one stays as it is.
absl::Status BindNumber(const std::string& text, int64_t& value, const StepScope& scope) {
  if (text.empty()) return absl::OkStatus();
  TS_ASSIGN_OR_RETURN(const Formulas::Id id,
                      scope.program.formulas.Compile(text, scope.declared.names));
  scope.step.other_numbers.push_back({id, &value});
  return absl::OkStatus();
}

absl::Status BindExtent(const std::string& text, int64_t& value, const StepScope& scope) {
  if (text.empty()) return Fault("extent ", scope.step.extents.size(), " is blank");
  TS_ASSIGN_OR_RETURN(const Formulas::Id id,
                      scope.program.formulas.Compile(text, scope.declared.names));
  scope.step.extents.push_back({id, &value});
  return absl::OkStatus();
}

absl::StatusOr<size_t> TileIn(std::initializer_list<v1::Scope> memories, const std::string& name,
                              const StepScope& scope) {
  TS_ASSIGN_OR_RETURN(const size_t place, PlaceOf(scope.declared.tiles, name, "tile"));
  const LocalBuffer& buffer = scope.program.buffers[scope.program.tiles[place].buffer];
  if (std::ranges::count(memories, buffer.scope) > 0) return place;
  return Fault("it cannot use ", name, " there, which is in ", buffer.memory);
}

// All that the kinds of transfer share, but for the length of a row.
template <typename Source>
absl::Status BindTensorSide(const Source& source, Pipe pipe, v1::Scope memory,
                            const StepScope& scope) {
  const bool store = pipe != kLoadPipe;
  absl::StrAppend(&scope.step.label, store ? " (store " : " (load ", source.tile(),
                  store ? " to " : " from ", source.tensor(), ")");
  scope.step.pipe = pipe;
  Transfer& transfer = *(scope.step.transfer = std::make_unique<Transfer>(Transfer{store}));
  TS_ASSIGN_OR_RETURN(transfer.tensor, PlaceOf(scope.declared.tensors, source.tensor(), "tensor"));
  TS_ASSIGN_OR_RETURN(transfer.tile, TileIn({memory}, source.tile(), scope));
  TS_RETURN_IF_ERROR(BindExtent(source.rows(), transfer.rows, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.tensor_offset(), transfer.tensor_offset, scope));
  return BindNumber(source.tensor_pitch(), transfer.tensor_pitch, scope);
}

absl::Status BindView(const v1::View& source, Operand& view, const StepScope& scope) {
  view.kind = v1::Operand::kView;
  TS_ASSIGN_OR_RETURN(view.tile, TileIn({v1::SCOPE_UB}, source.tile(), scope));
  view.strides.resize(scope.step.call->extents.size());
  if (source.strides_size() != std::ssize(view.strides)) {
    return Fault("the view of ", source.tile(), " has ", source.strides_size(), " strides for ",
                 view.strides.size(), " extents");
  }
  for (int i = 0; i < source.strides_size(); ++i) {
    TS_RETURN_IF_ERROR(BindNumber(source.strides(i), view.strides[i], scope));
  }
  return BindNumber(source.offset(), view.offset, scope);
}

absl::Status BindOperands(const v1::Call& source, const StepScope& scope) {
  Call& call = *scope.step.call;
  const std::vector<LocalTile>& tiles = scope.program.tiles;
  call.outputs.resize(source.outputs_size());
  for (int i = 0; i < source.outputs_size(); ++i) {
    TS_RETURN_IF_ERROR(BindView(source.outputs(i), call.outputs[i], scope));
  }
  call.operation.operands = call.operation.result = tiles[call.outputs[0].tile].dtype;
  call.inputs.resize(source.inputs_size());
  bool typed = false;
  for (int i = 0; i < source.inputs_size(); ++i) {
    Operand& input = call.inputs[i];
    input.kind = source.inputs(i).kind_case();
    input.scalar = AsWord(source.inputs(i).value());
    TS_RETURN_IF_ERROR(BindNumber(source.inputs(i).int_value(), input.scalar, scope));
    if (!input.is_view()) continue;
    TS_RETURN_IF_ERROR(BindView(source.inputs(i).view(), input, scope));
    if ((call.operation.op != Op::kWhere || i > 0) && !std::exchange(typed, true)) {
      call.operation.operands = tiles[input.tile].dtype;
    }
  }
  return absl::OkStatus();
}

absl::Status BindNeeds(const v1::Call& source, const StepScope& scope) {
  Call& call = *scope.step.call;
  if (!scope.declared.library) return absl::OkStatus();
  TS_ASSIGN_OR_RETURN(call.needs, scope.declared.library(scope.program, call, source));
  TS_ASSIGN_OR_RETURN(const Formulas::Id scratch,
                      scope.program.formulas.Lower(call.needs.scratch_bytes, scope.declared.names));
  scope.step.other_numbers.push_back({scratch, &call.scratch_bytes});
  return absl::OkStatus();
}

}  // namespace

absl::Status BindWork(const v1::Transfer& source, const StepScope& scope) {
  const Pipe pipe = scope.step.kind == v1::Step::kStore ? kStorePipe : kLoadPipe;
  TS_RETURN_IF_ERROR(BindTensorSide(source, pipe, v1::SCOPE_UB, scope));
  Transfer& transfer = *scope.step.transfer;
  transfer.whole_blocks = source.whole_blocks();
  TS_RETURN_IF_ERROR(BindExtent(source.row_elements(), transfer.row_elements, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.tile_offset(), transfer.tile_offset, scope));
  return BindNumber(source.tile_pitch(), transfer.tile_pitch, scope);
}

absl::Status BindWork(const v1::Call& source, const StepScope& scope) {
  if (source.outputs().empty()) return Fault(source.op(), " has no output");
  absl::StrAppend(&scope.step.label, " (", source.op(), " into ", source.outputs(0).tile(), ")");
  const std::optional<Op> op = FindOp(source.op());
  if (!op) return Fault("no call has that op");
  scope.step.pipe = kVectorPipe;
  Call& call = *(scope.step.call = std::make_unique<Call>());
  call.operation = OperationOf(*op, source);
  call.accumulate = source.accumulate();
  call.form = source.form();
  call.extents.resize(source.extents_size());
  for (int i = 0; i < source.extents_size(); ++i) {
    TS_RETURN_IF_ERROR(BindExtent(source.extents(i), call.extents[i], scope));
  }
  call.reduced.resize(call.extents.size());
  for (const int axis : source.reduced_axes()) {
    if (axis < 0 || axis >= source.extents_size()) return Fault("it has no axis ", axis);
    call.reduced[axis] = true;
  }
  for (const std::string& scratch : source.scratch()) {
    TS_ASSIGN_OR_RETURN(call.scratch.emplace_back(), TileIn({v1::SCOPE_UB}, scratch, scope));
  }
  TS_RETURN_IF_ERROR(BindOperands(source, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.index_base(), call.index_base, scope));
  if (!source.k().empty()) TS_RETURN_IF_ERROR(BindExtent(source.k(), call.k, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.held(), call.held, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.table_stride(), call.table_stride, scope));
  TS_RETURN_IF_ERROR(BindNumber(source.table_extent(), call.table_extent, scope));
  TS_RETURN_IF_ERROR(CheckSignature(scope.program, call));
  return BindNeeds(source, scope);
}

absl::Status BindWork(const v1::MatrixLoad& source, const StepScope& scope) {
  TS_RETURN_IF_ERROR(BindTensorSide(source, kLoadPipe, v1::SCOPE_L1, scope));
  Transfer& transfer = *scope.step.transfer;
  TS_RETURN_IF_ERROR(BindExtent(source.columns(), transfer.row_elements, scope));
  return BindNumber(source.tile_row(), transfer.tile_row, scope);
}

absl::Status BindWork(const v1::MatrixMove& source, const StepScope& scope) {
  absl::StrAppend(&scope.step.label, " (move ", source.source(), " to ", source.target(), ")");
  scope.step.pipe = kMovePipe;
  MatrixMove& move = *(scope.step.move = std::make_unique<MatrixMove>());
  move.transposed = source.transposed();
  TS_ASSIGN_OR_RETURN(move.source, TileIn({v1::SCOPE_L1}, source.source(), scope));
  TS_ASSIGN_OR_RETURN(move.target,
                      TileIn({v1::SCOPE_L0A, v1::SCOPE_L0B, v1::SCOPE_BT}, source.target(), scope));
  TS_RETURN_IF_ERROR(BindExtent(source.extent(), move.extent, scope));
  TS_RETURN_IF_ERROR(BindExtent(source.depth(), move.depth, scope));
  return BindNumber(source.first_depth(), move.first_depth, scope);
}

absl::Status BindWork(const v1::Multiply& source, const StepScope& scope) {
  absl::StrAppend(&scope.step.label, " (multiply into ", source.sums(), ")");
  scope.step.pipe = kMultiplyPipe;
  Multiply& multiply = *(scope.step.multiply = std::make_unique<Multiply>());
  multiply.pads_depth = source.pads_depth();
  TS_ASSIGN_OR_RETURN(multiply.sums, TileIn({v1::SCOPE_L0C}, source.sums(), scope));
  TS_ASSIGN_OR_RETURN(multiply.left, TileIn({v1::SCOPE_L0A}, source.left(), scope));
  TS_ASSIGN_OR_RETURN(multiply.right, TileIn({v1::SCOPE_L0B}, source.right(), scope));
  if (!source.bias().empty()) {
    TS_ASSIGN_OR_RETURN(multiply.bias, TileIn({v1::SCOPE_BT}, source.bias(), scope));
  }
  TS_RETURN_IF_ERROR(BindExtent(source.m(), multiply.m, scope));
  TS_RETURN_IF_ERROR(BindExtent(source.n(), multiply.n, scope));
  TS_RETURN_IF_ERROR(BindExtent(source.k(), multiply.k, scope));
  return BindNumber(source.starts(), multiply.starts, scope);
}

absl::Status BindWork(const v1::MatrixStore& source, const StepScope& scope) {
  TS_RETURN_IF_ERROR(BindTensorSide(source, kFixPipe, v1::SCOPE_L0C, scope));
  Transfer& transfer = *scope.step.transfer;
  transfer.relu = source.relu();
  TS_RETURN_IF_ERROR(BindExtent(source.columns(), transfer.row_elements, scope));
  return BindExtent(source.tile_rows(), transfer.tile_rows, scope);
}

absl::Status BindClear(const std::string& tile, const StepScope& scope) {
  absl::StrAppend(&scope.step.label, " (clear ", tile, ")");
  scope.step.pipe = kLoadPipe;
  TS_ASSIGN_OR_RETURN(scope.step.target, TileIn({v1::SCOPE_L1}, tile, scope));
  return absl::OkStatus();
}

}  // namespace tilesmith::replay

#include "core/replay/library.h"

#include "absl/strings/str_join.h"
#include "core/expr/text.h"
#include "core/replay/fault.h"
#include "core/target/target.h"

namespace tilesmith::replay {
namespace {

ExprList Spellings(const google::protobuf::RepeatedPtrField<std::string>& texts,
                   const Bindings& definitions) {
  ExprList exprs;
  for (const std::string& text : texts) exprs.push_back(Spelling(text, definitions));
  return exprs;
}

View SpellView(const Program& program, const Operand& view, const v1::View& source,
               const Bindings& definitions) {
  return {static_cast<TileId>(view.tile), program.tiles[view.tile].dtype,
          Spelling(source.offset(), definitions), Spellings(source.strides(), definitions)};
}

CallInput SpellInput(const Program& program, const Call& call, int i, const v1::Operand& source,
                     const Bindings& definitions) {
  if (source.has_view()) return SpellView(program, call.inputs[i], source.view(), definitions);
  const DType dtype = call.DTypeOfInput(i);
  if (source.has_int_value()) return Literal{dtype, {0, Spelling(source.int_value(), definitions)}};
  const Word word = call.ScalarInput(i);
  return Literal{dtype, IsFloat(dtype) ? Scalar{AsReal(word)} : Scalar{0, Expr(word)}};
}

}  // namespace

Expr Spelling(const std::string& text, const Bindings& definitions, int64_t if_empty) {
  return text.empty() ? if_empty : Substitute(*ParseExpr(text, "expression"), definitions);
}

std::optional<Implementation> FindFunction(const Program& program, const Call& call,
                                           const v1::Call& source, const Bindings& definitions) {
  const Operation& operation = call.operation;
  tilesmith::Call made;
  made.op = operation.op;
  made.extents = Spellings(source.extents(), definitions);
  for (int i = 0; i < source.outputs_size(); ++i) {
    made.outputs.push_back(SpellView(program, call.outputs[i], source.outputs(i), definitions));
  }
  for (int i = 0; i < source.inputs_size(); ++i) {
    made.inputs.push_back(SpellInput(program, call, i, source.inputs(i), definitions));
  }
  made.reduced_axes.assign(source.reduced_axes().begin(), source.reduced_axes().end());
  made.accumulate = call.accumulate;
  made.index_base = Spelling(source.index_base(), definitions);
  made.table_extent = Spelling(source.table_extent(), definitions);
  made.table_stride = Spelling(source.table_stride(), definitions, 1);
  made.k = Spelling(source.k(), definitions);
  made.held = Spelling(source.held(), definitions);
  made.smallest = operation.smallest;
  made.exclusive = operation.exclusive;
  made.alpha = operation.alpha;
  made.approximate = operation.approximate;
  made.fmod = operation.fmod;
  made.shifts_left = !operation.shift_right;
  return Implement(TargetOf(program.chip), made);
}

absl::Status CheckLibrary(const Program& program, const Call& call) {
  if (!call.function) {
    return Fault("the chip has no ", InfoOf(call.operation.op).name, " from ",
                 NameOf(call.operation.operands), " to ", NameOf(call.operation.result),
                 " in this form, over ", absl::StrJoin(call.extents, "x"));
  }
  if (const int64_t needed = call.function->scratch_bytes; needed > 0) {
    if (call.scratch.empty()) return Fault("it lacks scratch, of ", needed, " B");
    const LocalTile& tile = program.tiles[call.scratch[0]];
    if (tile.bytes < needed) {
      return Fault("its scratch ", tile.name, " has ", tile.bytes, " B, and needs ", needed);
    }
  }
  const int64_t reserve =
      call.function->uses_library_ub ? TargetOf(program.chip).library_ub_bytes : 0;
  if (program.reserved_bytes < reserve ||
      program.TopOf(v1::SCOPE_UB) > program.chip.ub_bytes - reserve) {
    return Fault("the library needs the top ", reserve, " B of UB for it, but ",
                 program.reserved_bytes, " B are reserved and the buffers end at byte ",
                 program.TopOf(v1::SCOPE_UB));
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::replay

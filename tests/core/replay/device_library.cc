#include "tests/core/replay/device_library.h"

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"
#include "core/expr/text.h"
#include "core/replay/fault.h"
#include "core/replay/program.h"
#include "core/target/call.h"
#include "core/target/target.h"

namespace tilesmith::test {
namespace {

// Asks the target about a call as the program spells it. One function serves every shape, and it
// may not be the one that the numbers of one tile would get.
class TargetLibrary {
 public:
  explicit TargetLibrary(const v1::Program& program) {
    for (const v1::Definition& definition : program.definitions()) {
      // The replayer reports one that does not parse, before it asks about any call.
      const absl::StatusOr<Expr> body = ParseExpr(definition.value(), "definition");
      if (!body.ok()) break;
      const Expr named = Expr::Named(definition.name(), Substitute(*body, definitions_));
      definitions_[definition.name()] = named;
    }
  }

  absl::StatusOr<replay::CallNeeds> operator()(const replay::Program& program,
                                               const replay::Call& call,
                                               const v1::Call& source) const {
    const replay::Operation& operation = call.operation;
    Call made = {.op = PlannerOp(operation.op),
                 .extents = SpellAll(source.extents()),
                 .reduced_axes = {source.reduced_axes().begin(), source.reduced_axes().end()},
                 .accumulate = call.accumulate,
                 .index_base = Spell(source.index_base()),
                 .table_extent = Spell(source.table_extent()),
                 .table_stride = Spell(source.table_stride(), 1),
                 .k = Spell(source.k()),
                 .held = Spell(source.held()),
                 .smallest = operation.smallest,
                 .exclusive = operation.exclusive,
                 .alpha = operation.alpha,
                 .approximate = operation.approximate,
                 .fmod = operation.fmod,
                 .shifts_left = !operation.shift_right};
    for (int i = 0; i < source.outputs_size(); ++i) {
      made.outputs.push_back(SpellView(program, call.outputs[i], source.outputs(i)));
    }
    for (int i = 0; i < source.inputs_size(); ++i) {
      made.inputs.push_back(SpellInput(program, call, i, source.inputs(i)));
    }
    const std::optional<Implementation> found = Implement(TargetOf(program.chip), made);
    if (!found) {
      return replay::Fault("the chip has no ", source.op(), " from ", NameOf(operation.operands),
                           " to ", NameOf(operation.result), " in this form");
    }
    return replay::CallNeeds{.scratch_bytes = found->scratch_bytes,
                             .works_in_place = found->works_in_place,
                             .uses_library_ub = found->uses_library_ub,
                             .element_multiple = found->element_multiple};
  }

 private:
  // For text that the replayer has compiled, or that is empty.
  Expr Spell(const std::string& text, int64_t if_empty = 0) const {
    return text.empty() ? if_empty : Substitute(*ParseExpr(text, "expression"), definitions_);
  }

  ExprList SpellAll(const google::protobuf::RepeatedPtrField<std::string>& texts) const {
    ExprList exprs;
    for (const std::string& text : texts) exprs.push_back(Spell(text));
    return exprs;
  }

  View SpellView(const replay::Program& program, const replay::Operand& view,
                 const v1::View& source) const {
    return {static_cast<TileId>(view.tile), program.tiles[view.tile].dtype, Spell(source.offset()),
            SpellAll(source.strides())};
  }

  CallInput SpellInput(const replay::Program& program, const replay::Call& call, int i,
                       const v1::Operand& source) const {
    if (source.has_view()) return SpellView(program, call.inputs[i], source.view());
    const DType dtype = call.DTypeOfInput(i);
    if (source.has_int_value()) return Literal{dtype, {0, Spell(source.int_value())}};
    const replay::Word word = call.ScalarInput(i);
    return Literal{dtype, IsFloat(dtype) ? Scalar{replay::AsReal(word)} : Scalar{0, Expr(word)}};
  }

  Bindings definitions_;
};

}  // namespace

replay::Op ReplayOp(Op op) {
  return op == Op::kInput ? replay::Op::kInput : replay::FindOp(InfoOf(op).name).value();
}

Op PlannerOp(replay::Op op) {
  const absl::string_view name = replay::RowOf(op).name;
  for (const OpInfo& info : GraphOps()) {
    if (info.name == name) return info.op;
  }
  for (const Op own : {Op::kCopy, Op::kDuplicate, Op::kBroadcast}) {
    if (InfoOf(own).name == name) return own;
  }
  throw std::runtime_error(absl::StrCat("the planner has no ", name));
}

absl::StatusOr<replay::Report> VerifyWithLibrary(const v1::TileRequest& request, const Chip& chip,
                                                 const v1::Variant& variant, const v1::Plan& plan,
                                                 const replay::Effort& effort) {
  return replay::Verify(request, chip, variant, plan, effort, TargetLibrary(variant.program()));
}

}  // namespace tilesmith::test

#include "core/replay/library.h"

#include <cstddef>
#include <optional>

#include "absl/strings/str_join.h"
#include "core/expr/expr.h"
#include "core/replay/fault.h"
#include "core/target/call.h"

namespace tilesmith::replay {
namespace {

View ToTarget(const Program& program, const Operand& view) {
  return {static_cast<TileId>(view.tile), program.tiles[view.tile].dtype, view.offset,
          ExprList(view.strides.begin(), view.strides.end())};
}

tilesmith::Call ToTarget(const Program& program, const Call& call) {
  const Operation& operation = call.operation;
  tilesmith::Call made;
  made.op = operation.op;
  made.extents.assign(call.extents.begin(), call.extents.end());
  for (const Operand& output : call.outputs) made.outputs.push_back(ToTarget(program, output));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i].is_view()) {
      made.inputs.emplace_back(ToTarget(program, call.inputs[i]));
      continue;
    }
    const DType dtype = call.DTypeOfInput(i);
    const Word word = call.ScalarInput(i);
    made.inputs.emplace_back(
        Literal{dtype, IsFloat(dtype) ? Scalar{AsReal(word)} : Scalar{0, Expr(word)}});
  }
  for (int axis = 0; axis < std::ssize(call.reduced); ++axis) {
    if (call.reduced[axis]) made.reduced_axes.push_back(axis);
  }
  made.accumulate = call.accumulate;
  made.index_base = call.index_base;
  made.table_extent = call.table_extent;
  made.table_stride = call.table_stride;
  made.k = call.k;
  made.held = call.held;
  made.smallest = operation.smallest;
  made.exclusive = operation.exclusive;
  made.alpha = operation.alpha;
  made.approximate = operation.approximate;
  made.fmod = operation.fmod;
  made.shifts_left = !operation.shift_right;
  return made;
}

}  // namespace

absl::StatusOr<DeviceFunction> CheckLibrary(const Program& program, const Call& call) {
  const Target& target = TargetOf(program.chip);
  const std::optional<Implementation> function = Implement(target, ToTarget(program, call));
  if (!function) {
    return Fault("the chip has no ", InfoOf(call.operation.op).name, " from ",
                 NameOf(call.operation.operands), " to ", NameOf(call.operation.result),
                 " in this form, over ", absl::StrJoin(call.extents, "x"));
  }
  const std::optional<int64_t> needed = Substitute(function->scratch_bytes, {}).constant();
  if (!needed) return Fault("the size of its scratch overflows");
  if (*needed > 0) {
    if (call.scratch.empty()) return Fault("it lacks scratch, of ", *needed, " B");
    const UbTile& tile = program.tiles[call.scratch[0]];
    if (tile.bytes < *needed) {
      return Fault("its scratch ", tile.name, " has ", tile.bytes, " B, and needs ", *needed);
    }
  }
  const int64_t reserve = function->uses_library_ub ? target.library_ub_bytes : 0;
  if (program.reserved_bytes < reserve || program.ub_top > program.chip.ub_bytes - reserve) {
    return Fault("the library needs the top ", reserve, " B of UB for it, but ",
                 program.reserved_bytes, " B are reserved and the buffers end at byte ",
                 program.ub_top);
  }
  return DeviceFunction{function->works_in_place, function->element_multiple};
}

}  // namespace tilesmith::replay

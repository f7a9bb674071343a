#include "core/replay/roles.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>

namespace tilesmith::replay {
namespace {

Role IndicesOf(const Model& model, const Value& user) {
  Role role = {Role::kIndices, std::numeric_limits<int64_t>::max()};
  for (const int64_t axis : user.axes) {
    role.extent = std::min(role.extent, model.values[user.operands[0]].shape[axis]);
  }
  return role;
}

// Among many values, one key that is lost would hide in the others' rounding. So each column of a
// long v holds only a few keys, and each key is in a few columns.
Role AttendedValues(const Shape& v) {
  return {Role::kAttendedValues, std::min(v[2] / 32, v[3] / 4)};
}

Role RoleOfOperand(const Model& model, const Value& user, size_t i) {
  const Op op = user.operation.op;
  // Arithmetic on indices is mostly mild, so what feeds it is best seeded as indices too.
  const Role computed = user.role.kind == Role::kIndices ? user.role : Role();
  switch (FamilyOf(op)) {
    case Family::kElementwise:
      if (GivesBool(op) || (op == Op::kWhere && i == 0)) return {};
      return op == Op::kCast ? user.role : computed;
    case Family::kReduction:
    case Family::kCumSum:
    case Family::kTopK:
      return op == Op::kArgMax || user.gives_indices ? Role() : computed;
    case Family::kGather:
    case Family::kGatherElements:
    case Family::kScatter:
      return i == 1 ? IndicesOf(model, user) : user.role;
    case Family::kGroupedMatMul:
      return i == 2 ? Role{Role::kGroupEnds, user.shape[0]} : Role();
    case Family::kAttention: {
      const Shape& v = model.values[user.operands[2]].shape;
      return i == 2 ? AttendedValues(v) : i == 3 ? Role{Role::kMask, v[2]} : Role();
    }
    case Family::kTranspose:
    case Family::kReshape:
    case Family::kSlice:
    case Family::kConcat:
    case Family::kExpand:
    case Family::kCopy:
      return user.role;
    case Family::kMatMul:
    case Family::kConstant:
    case Family::kIota:
    case Family::kInput:
      return {};
  }
  std::abort();
}

}  // namespace

void MarkRoles(Model& model) {
  for (size_t place = model.values.size(); place-- > model.input_count;) {
    const Value& user = model.values[place];
    for (size_t i = 0; i < user.operands.size(); ++i) {
      const Role role = RoleOfOperand(model, user, i);
      Role& own = model.values[user.operands[i]].role;
      if (role.kind > own.kind || (role.kind == own.kind && role.extent < own.extent)) own = role;
    }
  }
}

}  // namespace tilesmith::replay

// The recipes of core/codegen/device/bitwise.h, integers.h and int64.h.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"
#include "core/target/elementwise_recipe.h"

namespace tilesmith::elementwise {
namespace {

using enum DType;
using enum Instruction;

void AddInt64s(Recipe& recipe) {
  recipe.Run(kInt32, {kAnd, kOr, kAdd, kAdd, kNot, kAnd, kOr, kShiftRight, kAdd});
}

std::string ShiftText(const Call& call) {
  if (call.shifts_left) return "Shift::kLeft";
  return IsUnsigned(call.outputs[0].dtype) ? "Shift::kRight" : "Shift::kRightSigned";
}

// `bits` is from 0 to the dtype's width.
MaybeImplementation ShiftAll(Recipe recipe, int64_t bits) {
  Call& call = recipe.call();
  const DType dtype = call.outputs[0].dtype;
  const std::string shift = ShiftText(call);
  if (BytesOf(dtype) == 4) {
    const Instruction instruction = call.shifts_left ? kShiftLeft : kShiftRight;
    // The instruction keeps a signed number's top bit where it is.
    if (call.shifts_left) call = Reinterpreted(call, kUint32);
    const DType lanes = call.outputs[0].dtype;
    call.inputs[1] = Literal{lanes, {.integer = lanes == kInt32 && bits == 32 ? 31 : bits}};
    return recipe.Run(lanes, {instruction}).Calls(std::string(NameOf(instruction)));
  }
  call.inputs[1] = Literal{dtype, {.integer = bits}};
  recipe.TakeArrays(kInt32, 4).RunOnParts(kGatherMask, kInt64, kInt32, 2);
  recipe.Run(kInt32, {kShiftLeft, kShiftRight});
  if (bits < 32) recipe.Run(kInt32, {kShiftLeft, kOr});
  JoinInt64s(recipe);
  return recipe.InChunks(2048).Calls(absl::StrCat("ShiftAllInt64s<", shift, ">"));
}

}  // namespace

void SplitInt64s(Recipe& recipe, size_t first_input) {
  const Call& call = recipe.call();
  for (size_t i = first_input; i < call.inputs.size(); ++i) {
    recipe.TakeArrays(kInt32, 2);
    if (LiteralAt(call, i) != nullptr) {
      recipe.Run(kInt32, {kDuplicate}, 2);
    } else {
      recipe.RunOnParts(kGatherMask, kInt64, kInt32, 2);
    }
  }
}

void JoinInt64s(Recipe& recipe) {
  recipe.Cast(kInt32, kInt64, RoundMode::kNone)
      .Run(kInt32, {kShiftRight, kAdd, kShiftLeft, kShiftRight, kShiftRight})
      .Cast(kInt32, kFloat32, RoundMode::kRint, 2)
      .Run(kFloat32, {kMuls}, 2)
      .Cast(kFloat32, kInt64, RoundMode::kRint, 2)
      .RunOnParts(kAdd, kInt64, kInt32, 2);
}

void Int64sAtMost(Recipe& recipe) {
  recipe.TakeArrays(kInt32, 2)
      .TakeBits(2)
      .Run(kInt32, {kAdds, kAdds, kCompare, kMin, kCompare, kMin, kCompare})
      .RunShort({kNot, kOr, kAnd});
}

MaybeImplementation Int64Arithmetic(Recipe recipe, Instruction instruction) {
  SplitInt64s(recipe, 0);
  // JoinInt64s takes two arrays, once the function has freed its own.
  std::string function;
  if (instruction == kMin || instruction == kMax) {
    Int64sAtMost(recipe.TakeBits());
    recipe.Run(kInt32, {kSelect}, 2);
    function = absl::StrCat(NameOf(instruction), "OfInt64s");
  } else if (instruction == kMul) {
    recipe.TakeArrays(kInt32, 4).Run(kInt32, {kMul}, 7).Run(kInt32, {kAdd}, 6);
    recipe.Run(kInt32, {kShiftLeft}, 3).Run(kInt32, {kShiftRight}, 8);
    function = "MultiplyInt64s";
  } else {
    AddInt64s(recipe.TakeArrays(kInt32, 2));
    if (instruction == kSub) recipe.Run(kInt32, {kNot}, 4);
    function = instruction == kSub ? "SubtractInt64s" : "AddInt64s";
  }
  JoinInt64s(recipe);
  return recipe.InChunks(2048).Calls(absl::StrCat("MapInt64s<", function, ">"));
}

MaybeImplementation Bitwise(Recipe recipe, Instruction instruction) {
  Call& call = recipe.call();
  const DType dtype = call.outputs[0].dtype;
  if (LiteralAt(call, 0) != nullptr) std::swap(call.inputs[0], call.inputs[1]);
  recipe.Require(LiteralAt(call, 0) == nullptr).Run(dtype, {instruction});
  if (LiteralAt(call, 1) == nullptr)
    return recipe.Calls(absl::StrCat(NameOf(instruction), BytesOf(dtype) == 2 ? "" : "Bits"));
  if (BytesOf(dtype) == 8) recipe.RunShort({kDuplicate});
  return recipe.TakeBlock().Calls(absl::StrCat("BitsWithScalar<", OperationText(instruction), ">"));
}

MaybeImplementation Shift(Recipe recipe) {
  const Call& call = recipe.call();
  const int64_t width = 8 * BytesOf(call.outputs[0].dtype);
  if (width < 32) return std::nullopt;
  const Literal* count = LiteralAt(call, 1);
  const auto bits = count != nullptr ? count->value.integer.value_or(0).constant() : std::nullopt;
  if (bits && LiteralAt(call, 0) == nullptr)
    return ShiftAll(recipe, *bits < 0 || *bits > width ? width : *bits);

  const int stages = width == 32 ? 6 : 7;
  const std::string shift = ShiftText(call);
  recipe.TakeArrays(kInt32, 2).Run(kInt32, {kShiftLeft, kShiftRight}, stages);
  if (width == 32) {
    return recipe.Require(count == nullptr && LiteralAt(call, 0) == nullptr)
        .NotInPlace()
        .InChunks(4096)
        .Run(kInt32, {kAdds})
        .Run(kInt32, {kShiftLeft, kSub, kMul, kAdd}, stages)
        .Calls(absl::StrCat("ShiftEachWord<", shift, ">"));
  }
  SplitInt64s(recipe, 0);
  recipe.Run(kInt32, {kMaxs, kMins, kShiftLeft, kOr})
      .Run(kInt32, {kShiftLeft, kSub, kMul, kAdd}, 2 * stages)
      .Run(kInt32, {kShiftRight, kOr}, stages - 2);
  JoinInt64s(recipe);
  return recipe.InChunks(2048).Calls(absl::StrCat("MapInt64s<ShiftEachInt64<", shift, ">>"));
}

MaybeImplementation IntegerPower(Recipe recipe) {
  return recipe.InChunks(2048)
      .FillLiterals()
      .TakeArrays(kInt32, 3)
      .Run(kInt32, {kShiftRight, kAdds, kMaxs, kMins, kMul, kAnd, kShiftRight, kMul, kSub, kAdds,
                    kDuplicate})
      .Run(kInt32, {kShiftRight, kMul, kMul, kShiftLeft, kAdds, kMul}, 32)
      .Calls("IntegerPower");
}

}  // namespace tilesmith::elementwise

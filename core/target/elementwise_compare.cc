// The recipes of core/codegen/device/compare.h, and of the comparisons in int64.h.
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "core/target/elementwise_recipe.h"

namespace tilesmith::elementwise {
namespace {

using enum DType;
using enum Instruction;

absl::string_view BoolText(bool value) { return value ? "true" : "false"; }

// Neither takes its array of halves, which may lie on one that is free by then.
Recipe& BitsToBools(Recipe& recipe) {
  return recipe.TakeBits()
      .Run(kFloat16, {kDuplicate, kSelect})
      .Cast(kFloat16, kUint8, RoundMode::kTrunc);
}
Recipe& BoolsToBits(Recipe& recipe) {
  return recipe.TakeBits().Cast(kUint8, kFloat16, RoundMode::kNone).Run(kFloat16, {kCompareScalar});
}

// What the instruction tests as it is. It takes a scalar only as its second operand.
MaybeImplementation CompareDirectly(Recipe recipe, Relation relation, DType dtype) {
  Call& call = recipe.call();
  const bool mirrors = LiteralAt(call, 0) != nullptr;
  if (mirrors) std::swap(call.inputs[0], call.inputs[1]);
  absl::string_view mode;
  switch (relation) {
    case Relation::kEqual:
      mode = "EQ";
      break;
    case Relation::kNotEqual:
      mode = "NE";
      break;
    case Relation::kLess:
      mode = mirrors ? "GT" : "LT";
      break;
    case Relation::kLessOrEqual:
      mode = mirrors ? "GE" : "LE";
      break;
  }
  return BitsToBools(recipe)
      .Require(LiteralAt(call, 0) == nullptr)
      .InChunks(8192)
      .TakeArrays(kFloat16)
      .ReadsWholeRepeats(dtype)
      .Run(dtype, {LiteralAt(call, 1) != nullptr ? kCompareScalar : kCompare})
      .Calls(absl::StrCat("CompareToBools<CMPMODE::", mode, ">"));
}

}  // namespace

MaybeImplementation Compare(Recipe recipe, Relation relation, bool swaps) {
  Call& call = recipe.call();
  if (swaps) std::swap(call.inputs[0], call.inputs[1]);
  const bool orders = relation == Relation::kLess || relation == Relation::kLessOrEqual;
  const DType dtype = orders ? DTypeOf(call.inputs[0]) : SignedOf(DTypeOf(call.inputs[0]));
  if (dtype != DTypeOf(call.inputs[0])) {
    call = Reinterpreted(call, dtype);
    call.outputs[0].dtype = kBool;
  }
  if (IsFloat(dtype) || (dtype == kInt32 && !orders))
    return CompareDirectly(recipe, relation, dtype);

  // Integers have no NaN, so a < b is the negation of b <= a.
  const bool negates = relation == Relation::kLess || relation == Relation::kNotEqual;
  if (relation == Relation::kLess) std::swap(call.inputs[0], call.inputs[1]);
  BitsToBools(recipe);
  if (dtype == kInt32) {
    return recipe.InChunks(4096)
        .FillLiterals()
        .TakeArrays(kInt32)
        .ReadsWholeRepeats(kInt32)
        .Run(kInt32, {kMin, kCompare})
        .Calls(absl::StrCat("OrderWords<", BoolText(negates), ">"));
  }
  if (dtype != kInt64) return std::nullopt;
  SplitInt64s(recipe, 0);
  if (orders) {
    Int64sAtMost(recipe);
  } else {
    recipe.TakeArrays(kFloat16).Run(kInt32, {kCompare}, 2).RunShort({kAnd});
  }
  return recipe.InChunks(2048).Calls(absl::StrCat(
      "CompareInt64s<", orders ? "Int64sAtMost" : "Int64sEqual", ", ", BoolText(negates), ">"));
}

MaybeImplementation Where(Recipe recipe) {
  Call& call = recipe.call();
  const DType dtype = call.outputs[0].dtype;
  BoolsToBits(recipe).Require(LiteralAt(call, 0) == nullptr && BytesOf(dtype) > 1);
  if (BytesOf(dtype) == 8) {
    SplitInt64s(recipe, 1);
    JoinInt64s(recipe);
    return recipe.InChunks(2048)
        .TakeArrays(kFloat16)
        .Run(kInt32, {kSelect}, 2)
        .Calls("ChooseInt64s");
  }
  // Select takes a float as its second choice, so that one needs no array.
  const bool inverts = LiteralAt(call, 1) != nullptr;
  if (inverts) std::swap(call.inputs[1], call.inputs[2]);
  const bool takes_scalar = dtype == kFloat16 || dtype == kFloat32;
  const int fills = (LiteralAt(call, 1) != nullptr ? 1 : 0) +
                    (LiteralAt(call, 2) != nullptr && !takes_scalar ? 1 : 0);
  if (fills == 0) recipe.TakeArrays(kFloat16);
  return recipe.InChunks(8192)
      .TakeArrays(dtype, fills)
      .Run(dtype, {kDuplicate}, fills)
      .Run(dtype, {kSelect})
      .Calls(absl::StrCat("Choose<", BoolText(!inverts), ">"));
}

}  // namespace tilesmith::elementwise

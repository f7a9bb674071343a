// The casts that are one call. The chip's own saturate, which is right only from a float or where
// nothing narrows; integers must wrap. The legalizer builds the other pairs from these.
#include <optional>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"
#include "core/target/elementwise_recipe.h"

namespace tilesmith::elementwise {
namespace {

using enum DType;

// The mode that gives Cast's meaning, if the instruction has the pair in it.
std::optional<RoundMode> ModeOf(const InstructionSet& instructions, DType from, DType to) {
  const auto has = [&](RoundMode mode) {
    return instructions.RateOfCast(from, to, mode).has_value();
  };
  if (IsFloat(from) && !IsFloat(to))
    return has(RoundMode::kTrunc) ? std::optional(RoundMode::kTrunc) : std::nullopt;
  // Both round to nearest even.
  if (has(RoundMode::kRint)) return RoundMode::kRint;
  return has(RoundMode::kNone) ? std::optional(RoundMode::kNone) : std::nullopt;
}

MaybeImplementation Through(Recipe recipe, DType from, DType middle, std::optional<RoundMode> first,
                            DType to) {
  const auto second = ModeOf(recipe.instructions(), middle, to);
  if (!first || !second || middle == to) return std::nullopt;
  return recipe.InChunks(8192)
      .TakeArrays(middle)
      .Cast(from, middle, *first)
      .Cast(middle, to, *second)
      .Calls(absl::StrCat("CastThrough<", middle == kFloat16 ? "half" : "float", ", ",
                          NameOf(*first), ", ", NameOf(*second), ">"));
}

}  // namespace

MaybeImplementation Convert(Recipe recipe) {
  Call& call = recipe.call();
  DType& to = call.outputs[0].dtype;
  DType& from = std::get<View>(call.inputs[0]).dtype;
  if (to == kBool || to == kFloat64) return std::nullopt;
  if (from == kBool) from = kUint8;
  const bool wraps = !IsFloat(from) && !IsFloat(to);
  if (from == to || (wraps && BytesOf(from) == BytesOf(to))) {
    // The bits stay as they are.
    to = from;
    const CallInput source = call.inputs[0];
    call.inputs.push_back(source);
    return recipe.Run(to, {Instruction::kOr}).Calls("OrBits");
  }
  if (BytesOf(from) != BytesOf(to)) recipe.NotInPlace();
  if (wraps) to = SignedOf(to);
  if (wraps && BytesOf(to) < BytesOf(from))
    return recipe.Require(BytesOf(to) > 1)
        .RunOnParts(Instruction::kGatherMask, from, to)
        .Calls("KeepLowBits");

  if (const auto mode = ModeOf(recipe.instructions(), from, to)) {
    auto result = recipe.Cast(from, to, *mode).Calls("Cast");
    if (result)
      result->arguments.insert(result->arguments.end() - 1, Verbatim{std::string(NameOf(*mode))});
    return result;
  }
  // Rounding to the nearest half first would turn 2.9999 into 3.
  if (from == kFloat32 && BytesOf(to) == 1)
    return Through(recipe, from, kFloat16, RoundMode::kTrunc, to);
  // The first step is exact, but from a wide integer to a narrow float, which is defined so.
  const DType middle = BytesOf(from) == 1 ? kFloat16 : kFloat32;
  if (from == middle) return std::nullopt;
  return Through(recipe, from, middle, ModeOf(recipe.instructions(), from, middle), to);
}

}  // namespace tilesmith::elementwise

// The recipes of core/codegen/device/math.h and remainder.h.
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/target/elementwise_recipe.h"

namespace tilesmith::elementwise {
namespace {

using enum DType;
using enum Instruction;

Recipe& Polynomial(Recipe& recipe, int terms) {
  for (int term = 2; term < terms; ++term) recipe.TakeBlock();
  return recipe.Run(kFloat32, {kMuls, kAdds}).Run(kFloat32, {kFusedMulAdd}, terms - 2);
}

// For a function that takes halves too, unless the chip would flush the subnormal ones.
MaybeImplementation InOwnType(Recipe recipe, Instructions steps, const std::string& function,
                              const std::string& in_floats) {
  const DType dtype = recipe.call().outputs[0].dtype;
  if (dtype == kFloat16 && recipe.instructions().flushes_subnormals)
    return MapFloats(recipe.Run(kFloat32, steps), in_floats);
  return recipe.Run(dtype, steps).Calls(function);
}

// These have a counterpart in the vendor's library, which a back end of one's own would call.
Recipe& FromMathLibrary(Recipe& recipe) {
  return recipe.Require(recipe.instructions().has_math_library);
}

}  // namespace

MaybeImplementation MapFloats(Recipe recipe, const std::string& function) {
  const Call& call = recipe.call();
  const DType dtype = call.outputs[0].dtype;
  if (dtype != kFloat16 && dtype != kFloat32) return std::nullopt;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (LiteralAt(call, i) != nullptr) {
      recipe.TakeArrays(kFloat32).Run(kFloat32, {kDuplicate});
    } else if (dtype == kFloat16) {
      recipe.TakeArrays(kFloat32).Cast(kFloat16, kFloat32, RoundMode::kNone);
    }
  }
  if (dtype == kFloat16) recipe.Cast(kFloat32, kFloat16, RoundMode::kNone);
  const bool has_pairs = call.inputs.size() == 2;
  return recipe.InChunks(has_pairs ? 2048 : 4096)
      .Calls(absl::StrCat(has_pairs ? "MapFloatPairs<" : "MapFloats<", function, ">"));
}

MaybeImplementation Elementary(Recipe recipe, Instruction instruction) {
  const std::string name(NameOf(instruction));
  return InOwnType(std::move(recipe), {instruction}, name, name + "Of");
}

MaybeImplementation Reciprocal(Recipe recipe) {
  return InOwnType(recipe.TakeBlock(), {kDiv}, "OneOver", "OneOver<float>");
}

MaybeImplementation ReciprocalRoot(Recipe recipe) {
  return InOwnType(recipe.TakeBlock(), {kSqrt, kDiv}, "OneOverSqrt", "OneOverSqrt<float>");
}

MaybeImplementation Sigmoid(Recipe recipe) {
  // In halves, the exponential would overflow while the result is still above 0.
  const bool widens = recipe.call().outputs[0].dtype != kFloat32;
  recipe.TakeBlock().Run(kFloat32, {kMuls, kExp, kAdds, kDiv});
  return widens ? MapFloats(recipe, "Logistic") : recipe.Calls("Logistic");
}

MaybeImplementation Tanh(Recipe recipe) {
  Polynomial(recipe, 3)
      .TakeArrays(kFloat32, 2)
      .TakeBits()
      .Run(kFloat32, {kMul, kCompareScalar, kMul, kMins, kMuls, kExp, kAdds, kAdds, kDiv, kSelect});
  return MapFloats(FromMathLibrary(recipe), "TanhOf");
}

MaybeImplementation Erf(Recipe recipe) {
  recipe.TakeArrays(kFloat32, 2).Run(kFloat32, {kMaxs, kMins, kMul, kMul, kDiv, kMaxs, kMins});
  Polynomial(recipe, 6);
  Polynomial(recipe, 6);
  return MapFloats(FromMathLibrary(recipe), "ErfOf");
}

MaybeImplementation Gelu(Recipe recipe) {
  const bool approximate = recipe.call().approximate;
  Polynomial(recipe, approximate ? 2 : 7)
      .TakeArrays(kFloat32, approximate ? 1 : 2)
      .Run(kFloat32, {kMul, kMul, kExp, kAdds, kDiv});
  return MapFloats(FromMathLibrary(recipe), approximate ? "TanhGeluOf" : "ErfGeluOf");
}

MaybeImplementation Sine(Recipe recipe, int quarter_turns) {
  Polynomial(recipe, 5)
      .TakeArrays(kFloat32, 3)
      .Cast(kFloat32, kInt32, RoundMode::kRint, 2)
      .Cast(kInt32, kFloat32, RoundMode::kRint, 2)
      .Run(kFloat32, {kMuls, kMuls, kSub, kAdd, kMuls, kMuls, kSub, kMul, kMul, kMaxs, kMins})
      .Run(kInt32, {kMuls, kAdds, kAdd, kShiftLeft, kAdds, kShiftRight, kShiftLeft, kAdd});
  return MapFloats(recipe, absl::StrCat("SineOf<", quarter_turns, ">"));
}

MaybeImplementation Rounded(Recipe recipe, RoundMode mode) {
  recipe.TakeArrays(kFloat32)
      .Cast(kFloat32, kFloat32, mode)
      .Run(kInt32, {kShiftRight, kShiftLeft, kOr});
  return MapFloats(recipe, absl::StrCat("RoundedOf<", NameOf(mode), ">"));
}

MaybeImplementation RealPower(Recipe recipe) {
  if (recipe.call().outputs[0].dtype == kFloat32) recipe.ReadsWholeRepeats(kFloat32);
  recipe.TakeArrays(kFloat32, 4)
      .TakeBits(2)
      .Run(kFloat32, {kCompareScalar}, 4)
      .RunShort({kOr, kNot, kAnd})
      .Run(kFloat32, {kAbs, kMaxs, kMins, kLn, kMul, kSelect, kMaxs, kMins, kExp})
      .Cast(kFloat32, kInt32, RoundMode::kFloor)
      .Cast(kFloat32, kInt32, RoundMode::kCeil)
      .Run(kInt32, {kMul, kSub, kMuls, kMuls, kAnd, kSelect, kOr, kOr});
  return MapFloats(recipe, "PowerOf");
}

MaybeImplementation Remainder(Recipe recipe) {
  // A step takes 20 places. Exponents differ by up to 39 in halves, and 253 in floats.
  const int steps = recipe.call().outputs[0].dtype == kFloat16 ? 2 : 13;
  recipe.Require(recipe.call().fmod)
      .TakeArrays(kFloat32, 7)
      .TakeBits()
      .Run(kInt32, {kShiftLeft, kShiftRight, kShiftRight, kAdds, kMaxs, kShiftLeft, kSub}, 2)
      .Run(kInt32, {kSub, kMaxs})
      .Cast(kInt32, kFloat32, RoundMode::kRint, steps + 3)
      .Cast(kFloat32, kInt32, RoundMode::kRint, 2 * (steps + 1))
      .Run(kInt32, {kMins, kSub, kAdds, kShiftLeft, kMul, kMul, kSub}, steps + 1)
      .Run(kFloat32, {kDiv, kMul}, steps + 1)
      .Run(kInt32, {kShiftRight, kAdds, kAnd, kShiftLeft, kAdd})
      .Run(kFloat32,
           {kMuls, kMul, kAbs, kAbs, kCompare, kSelect, kCompareScalar, kMuls, kSelect, kOr});
  return MapFloats(recipe, absl::StrCat("RemainderOf<", steps, ">"));
}

}  // namespace tilesmith::elementwise

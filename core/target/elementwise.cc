#include "core/target/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"
#include "core/target/elementwise_recipe.h"
#include "core/target/instructions.h"
#include "core/target/op_table.h"

namespace tilesmith {
namespace elementwise {
namespace {

using enum DType;
using enum Instruction;

Literal LiteralOf(DType dtype, int64_t integer) { return {dtype, {.integer = integer}}; }

MaybeImplementation OneInstruction(Recipe recipe, Instruction instruction) {
  return recipe.Run(recipe.call().outputs[0].dtype, {instruction})
      .Calls(std::string(NameOf(instruction)));
}

// The scalar that turns x - c into an addition, or x / c into a product, with no change of result.
std::optional<Scalar> InverseOf(const Literal& literal, Instruction instruction) {
  const auto value = ValueOf(literal);
  if (!value) return std::nullopt;
  if (instruction == kDiv) {
    int exponent = 0;
    const bool is_power_of_two = std::abs(std::frexp(*value, &exponent)) == 0.5;
    // Both it and its reciprocal must be normal numbers.
    const int most = literal.dtype == kFloat16 ? 14 : 126;
    if (!is_power_of_two || std::abs(exponent - 1) > most) return std::nullopt;
    return Scalar{.real = 1 / *value};
  }
  if (IsFloat(literal.dtype)) return Scalar{.real = -*value};
  const int64_t integer = literal.value.integer.value_or(0).constant().value_or(0);
  return Scalar{.integer = integer == std::numeric_limits<int64_t>::min() ? integer : -integer};
}

Instruction ScalarFormOf(Instruction instruction) {
  if (instruction == kMin || instruction == kMax) return instruction == kMin ? kMins : kMaxs;
  return instruction == kAdd || instruction == kSub ? kAdds : kMuls;
}

// One input is a literal.
MaybeImplementation WithLiteral(Recipe recipe, Instruction instruction) {
  Call& call = recipe.call();
  const DType dtype = call.outputs[0].dtype;
  const bool commutes = instruction != kSub && instruction != kDiv;
  if (commutes && LiteralAt(call, 0) != nullptr) std::swap(call.inputs[0], call.inputs[1]);
  auto* second = std::get_if<Literal>(&call.inputs[1]);
  if (second != nullptr && recipe.instructions().RateOf(ScalarFormOf(instruction), dtype)) {
    if (const auto scalar = commutes ? second->value : InverseOf(*second, instruction)) {
      second->value = *scalar;
      return OneInstruction(recipe, ScalarFormOf(instruction));
    }
  }
  // Only dtypes of 2 and 4 bytes take strides.
  return recipe.Require(BytesOf(dtype) == 2 || BytesOf(dtype) == 4)
      .TakeBlock()
      .Run(dtype, {instruction})
      .Calls(absl::StrCat("WithScalar<", OperationText(instruction), ">"));
}

bool IsDense(const Call& call) {
  return call.extents.size() == 1 && std::ranges::all_of(call.inputs, [&](const CallInput& input) {
           const auto* view = std::get_if<View>(&input);
           return view == nullptr || view->strides[0].Is(1) || call.extents[0].Is(1);
         });
}

MaybeImplementation Arithmetic(const Target& target, const Call& given, Instruction instruction) {
  // Sums and products wrap alike whatever the sign.
  const bool ignores_sign = instruction == kAdd || instruction == kSub || instruction == kMul;
  const DType dtype = ignores_sign ? SignedOf(given.outputs[0].dtype) : given.outputs[0].dtype;
  Recipe recipe(target, Reinterpreted(given, dtype));
  const Call& call = recipe.call();
  const bool has_instruction = target.instructions->RateOf(instruction, dtype).has_value();
  const bool widens =
      instruction == kDiv && dtype == kFloat16 && target.instructions->flushes_subnormals;
  if (!IsDense(call)) return widens ? std::nullopt : Strided(target, call, instruction);
  if (widens) return MapFloats(recipe.Run(kFloat32, {kDiv}), "QuotientOf");
  if (!has_instruction) {
    if (dtype != kInt64 || instruction == kDiv) return std::nullopt;
    return Int64Arithmetic(recipe, instruction);
  }
  const auto literals = std::ranges::count_if(
      call.inputs, [](const CallInput& input) { return std::holds_alternative<Literal>(input); });
  if (literals == 2) return std::nullopt;
  return literals == 1 ? WithLiteral(recipe, instruction) : OneInstruction(recipe, instruction);
}

// A call of one input as arithmetic with a constant.
MaybeImplementation AsArithmetic(const Target& target, Call call, Instruction instruction,
                                 int64_t constant) {
  call.inputs.emplace_back(LiteralOf(call.outputs[0].dtype, constant));
  return Arithmetic(target, call, instruction);
}

MaybeImplementation Absolute(Recipe recipe, DType dtype) {
  if (IsFloat(dtype)) return OneInstruction(recipe, kAbs);
  return recipe.Require(dtype == kInt16 || dtype == kInt32)
      .InChunks(4096)
      .TakeArrays(dtype)
      .Run(dtype, {kMuls, kMax})
      .Calls("IntegerAbs");
}

MaybeImplementation Clip(Recipe recipe, DType dtype) {
  const Call& call = recipe.call();
  if (call.inputs.size() != 3 || LiteralAt(call, 0) != nullptr) return std::nullopt;
  const bool has_literals = LiteralAt(call, 1) != nullptr;
  recipe.Require(has_literals == (LiteralAt(call, 2) != nullptr));
  if (has_literals) return recipe.Run(dtype, {kMaxs, kMins}).Calls("ClampTo");
  return recipe.NotInPlace().Run(dtype, {kMax, kMin}).Calls("ClampToTensors");
}

MaybeImplementation Sign(Recipe recipe, DType dtype) {
  recipe.Require(recipe.instructions().has_math_library && !IsUnsigned(dtype) &&
                 dtype != kBfloat16);
  if (IsFloat(dtype))
    return recipe.Run(dtype, {kMuls, kMuls, kAdds, kMaxs, kMins}).Calls("SignOfReal");
  recipe.call().inputs.emplace_back(LiteralOf(dtype, -1));
  recipe.call().inputs.emplace_back(LiteralOf(dtype, 1));
  return Clip(recipe, dtype);
}

MaybeImplementation LeakyRelu(Recipe recipe, DType dtype) {
  Call& call = recipe.call();
  // The slope is passed as `dtype`, and only a normal half is close enough to it.
  const double size = std::abs(call.alpha);
  recipe.Require(dtype != kFloat16 || size == 0 || (size >= 0x1p-14 && size <= 65504));
  call.inputs.emplace_back(Literal{dtype, {.real = static_cast<float>(call.alpha)}});
  return OneInstruction(recipe, kLeakyRelu);
}

MaybeImplementation Power(Recipe recipe, DType dtype) {
  Call& call = recipe.call();
  recipe.Require(DTypeOf(call.inputs[1]) == dtype && recipe.instructions().has_math_library);
  if (dtype != kFloat16 && dtype != kFloat32 && dtype != kInt32) return std::nullopt;
  const Literal* exponent = LiteralAt(call, 1);
  const double value =
      exponent != nullptr && LiteralAt(call, 0) == nullptr ? ValueOf(*exponent).value_or(0) : 0;
  if (value == 2) {
    call.inputs[1] = call.inputs[0];
    return OneInstruction(recipe, kMul);
  }
  // A few products round no worse than a logarithm and an exponential.
  if (value == 3 || value == 4) {
    call.inputs.pop_back();
    return recipe.NotInPlace()
        .Run(dtype, {kMul}, static_cast<int>(value) - 1)
        .Calls(absl::StrCat("SmallPower<", value, ">"));
  }
  return IsFloat(dtype) ? RealPower(recipe) : IntegerPower(recipe);
}

MaybeImplementation Iota(const Target& target, const Call& call) {
  const auto fill = target.instructions->RateOf(kDuplicate, kInt32);
  const auto add = target.instructions->RateOf(kAdds, kInt32);
  if (call.outputs[0].dtype != kInt32 || !fill || !add) return std::nullopt;
  const Expr& count = call.extents[0];
  // It issues log2(count) additions, which these steps follow closely.
  const Expr additions = Min(count - 1, 3) + Min(CeilDiv(count, 8) - 1, 3) +
                         Min(CeilDiv(count, 64) - 1, 3) + Min(CeilDiv(count, 1024) - 1, 4);
  return Implementation{
      .function = "CountFrom",
      .arguments = {call.outputs[0], Literal{kInt32, {.integer = call.index_base}}, count},
      .cost = {{1, fill->issue_cycles},
               {additions, add->issue_cycles},
               {CeilDiv(count, 64), add->repeat_cycles}}};
}

MaybeImplementation Dispatch(const Target& target, const Call& call) {
  const DType dtype = call.outputs[0].dtype;
  Recipe recipe(target, call);
  recipe.Require(IsDense(call));
  if (call.inputs.size() == 1 && (!IsDense(call) || LiteralAt(call, 0) != nullptr))
    return std::nullopt;
  // clang-format off
  switch (call.op) {
    case Op::kAdd: return Arithmetic(target, call, kAdd);
    case Op::kSub: return Arithmetic(target, call, kSub);
    case Op::kMul: return Arithmetic(target, call, kMul);
    case Op::kDiv: return Arithmetic(target, call, kDiv);
    case Op::kMin: return Arithmetic(target, call, kMin);
    case Op::kMax: return Arithmetic(target, call, kMax);
    case Op::kNeg: return AsArithmetic(target, call, kMul, -1);
    case Op::kRelu:
      if (target.instructions->RateOf(kRelu, dtype)) return OneInstruction(recipe, kRelu);
      return IsFloat(dtype) ? std::nullopt : AsArithmetic(target, call, kMax, 0);
    case Op::kLeakyRelu: return LeakyRelu(recipe, dtype);
    case Op::kAbs: return Absolute(recipe, dtype);
    case Op::kSign: return Sign(recipe, dtype);
    case Op::kClip: return Clip(recipe, dtype);
    case Op::kPow: return Power(recipe, dtype);
    case Op::kMod: return Remainder(recipe);
    case Op::kExp: return Elementary(recipe, kExp);
    case Op::kLog: return Elementary(recipe, kLn);
    case Op::kSqrt: return Elementary(recipe, kSqrt);
    case Op::kRsqrt: return ReciprocalRoot(recipe);
    case Op::kReciprocal: return Reciprocal(recipe);
    case Op::kSigmoid: return Sigmoid(recipe);
    case Op::kTanh: return Tanh(recipe);
    case Op::kErf: return Erf(recipe);
    case Op::kGelu: return Gelu(recipe);
    case Op::kSin: return Sine(recipe, 0);
    case Op::kCos: return Sine(recipe, 1);
    case Op::kFloor: return Rounded(recipe, RoundMode::kFloor);
    case Op::kCeil: return Rounded(recipe, RoundMode::kCeil);
    case Op::kRound: return Rounded(recipe, RoundMode::kRint);
    case Op::kEqual: return Compare(recipe, Relation::kEqual, false);
    case Op::kNotEqual: return Compare(recipe, Relation::kNotEqual, false);
    case Op::kLess: return Compare(recipe, Relation::kLess, false);
    case Op::kLessOrEqual: return Compare(recipe, Relation::kLessOrEqual, false);
    case Op::kGreater: return Compare(recipe, Relation::kLess, true);
    case Op::kGreaterOrEqual: return Compare(recipe, Relation::kLessOrEqual, true);
    case Op::kIsNaN:
      recipe.call().inputs.push_back(call.inputs[0]);
      return Compare(recipe, Relation::kNotEqual, false);
    case Op::kWhere: return Where(recipe);
    case Op::kAnd: case Op::kBitwiseAnd: return Bitwise(recipe, kAnd);
    case Op::kOr: case Op::kBitwiseOr: return Bitwise(recipe, kOr);
    case Op::kBitwiseXor:
      recipe.Require(LiteralAt(call, 0) == nullptr && LiteralAt(call, 1) == nullptr);
      return recipe.InChunks(4096).TakeArrays(dtype).Run(dtype, {kAnd, kOr, kNot, kAnd}).Calls("XorBits");
    case Op::kNot: return recipe.TakeBlock().Run(dtype, {kNot, kAnd}).Calls("NotBools");
    case Op::kBitShift: return Shift(recipe);
    case Op::kCast: return Convert(recipe);
    case Op::kIota: return IsDense(call) ? Iota(target, call) : std::nullopt;
    case Op::kConstant: case Op::kExpand: case Op::kReduceSum: case Op::kReduceMean:
    case Op::kReduceProd: case Op::kReduceMax: case Op::kReduceMin: case Op::kReduceAny:
    case Op::kReduceAll: case Op::kArgMax: case Op::kTranspose: case Op::kReshape: case Op::kSlice:
    case Op::kConcat: case Op::kGather: case Op::kInput: case Op::kView: case Op::kCopy:
    case Op::kDuplicate: case Op::kBroadcast: case Op::kCumSum: case Op::kTopK:
    case Op::kGatherElements: case Op::kScatterND: case Op::kMatMul: case Op::kGroupedMatMul:
    case Op::kAttention:
      break;
  }
  // clang-format on
  return std::nullopt;
}

}  // namespace
}  // namespace elementwise

DType SignedOf(DType dtype) {
  if (!IsUnsigned(dtype)) return dtype;
  const int64_t bytes = BytesOf(dtype);
  if (bytes <= 2) return bytes == 1 ? DType::kInt8 : DType::kInt16;
  return bytes == 4 ? DType::kInt32 : DType::kInt64;
}

std::optional<Implementation> ImplementElementwise(const Target& target, const Call& call) {
  const OpInfo& info = InfoOf(call.op);
  const auto inputs = std::ssize(call.inputs);
  const bool is_variadic = info.max_inputs == kAnyNumber;
  if (call.extents.empty() || call.outputs.size() != 1 ||
      inputs != (is_variadic ? 2 : info.max_inputs))
    return std::nullopt;
  const DType dtype =
      inputs == 0 ? call.outputs[0].dtype : elementwise::DTypeOf(call.inputs.back());
  if (!info.meaningful.Has(dtype) || dtype == DType::kFloat64) return std::nullopt;
  return elementwise::Dispatch(target, call);
}

}  // namespace tilesmith

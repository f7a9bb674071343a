#include "core/replay/accuracy.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/base/dtype.h"

namespace tilesmith::replay {
namespace {

enum class Accuracy : uint8_t {
  kExact,
  // Exact but for the sign of a zero.
  kEitherZero,
  kRelative,
  // It goes through exp(y log x), which scales the error of the logarithm.
  kPower,
  // Its last step may cancel, so the error is relative to 1.
  kAbsolute,
  // The same, and then it is multiplied by the operand.
  kScaled,
};

Accuracy AccuracyOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kExp: case kLog: case kSqrt: case kRsqrt: case kReciprocal: case kSigmoid: case kLeakyRelu:
      return Accuracy::kRelative;
    case kPow:
      return Accuracy::kPower;
    case kTanh: case kErf:
      return Accuracy::kAbsolute;
    case kGelu:
      return Accuracy::kScaled;
    case kNeg: case kSign: case kRelu: case kMin: case kMax: case kClip: case kReduceMax:
    case kReduceMin:
      return Accuracy::kEitherZero;
    case kAbs: case kNot: case kIsNan: case kCast: case kAdd: case kSub: case kMul: case kDiv:
    case kBitwiseAnd: case kAnd: case kOr: case kEqual: case kNotEqual: case kLess:
    case kLessOrEqual: case kGreater: case kGreaterOrEqual: case kWhere: case kReduceSum:
    case kReduceProd: case kArgMax: case kReduceMean: case kReduceAny: case kReduceAll:
    case kGather: case kTranspose: case kReshape: case kSlice: case kConcat: case kExpand:
    case kConstant: case kCopy: case kBroadcast: case kDuplicate:
      break;
  }
  // clang-format on
  return Accuracy::kExact;
}

// At least 8 units in the last place of float32, and at least 2 of a 16-bit float.
double UnitError(DType dtype) {
  return dtype == DType::kFloat16 ? 0x1p-9 : dtype == DType::kBfloat16 ? 0x1p-6 : 0x1p-20;
}

// Moves one end of an interval outwards; `direction` is -1 or 1.
double MoveEnd(Accuracy accuracy, DType dtype, double operand_size, double end, double direction) {
  if (!std::isfinite(end)) return end;
  const double size = std::abs(end);
  // A subnormal result may be flushed to zero.
  double error = size < (dtype == DType::kFloat16 ? 0x1p-14 : 0x1p-126) ? size : 0;
  switch (accuracy) {
    case Accuracy::kExact:
      return end;
    case Accuracy::kEitherZero:
      return end == 0 ? direction * 0.0 : end;
    case Accuracy::kRelative:
      error += UnitError(dtype) * size;
      break;
    case Accuracy::kPower:
      if (size > 0) error += (UnitError(dtype) + 0x1p-22 * std::abs(std::log(size))) * size;
      break;
    case Accuracy::kAbsolute:
      error += UnitError(dtype) * (size + 0.25);
      break;
    case Accuracy::kScaled:
      error += UnitError(dtype) * (size + 0.25 * operand_size);
      break;
  }
  const double moved = error == 0 ? end : RoundTo(dtype, end + direction * error);
  // A relative error keeps the sign.
  const bool relative = accuracy == Accuracy::kRelative || accuracy == Accuracy::kPower;
  return relative && std::signbit(moved) != std::signbit(end) ? std::copysign(0.0, end) : moved;
}

}  // namespace

Interval WithChipError(const Formula& formula, Interval a, Interval result) {
  const DType dtype = formula.result;
  const Accuracy accuracy = AccuracyOf(formula.op);
  if (accuracy == Accuracy::kExact || !IsFloat(dtype) || result.unspecified()) return result;
  const double operand_size = std::max(std::abs(AsReal(a.low)), std::abs(AsReal(a.high)));
  return {AsWord(MoveEnd(accuracy, dtype, operand_size, AsReal(result.low), -1)),
          AsWord(MoveEnd(accuracy, dtype, operand_size, AsReal(result.high), 1))};
}

}  // namespace tilesmith::replay

#include "core/replay/accuracy.h"

#include <algorithm>
#include <cmath>

#include "core/base/dtype.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

// Sin and Cos are not defined on a chip from here on.
constexpr double kWidestAngle = 0x1p31;

// At least 8 units in the last place of float32, and at least 2 of a 16-bit float.
double UnitError(DType dtype) {
  return dtype == DType::kFloat16 ? 0x1p-9 : dtype == DType::kBfloat16 ? 0x1p-6 : 0x1p-20;
}

// In float32 and bfloat16. Every float16 is a normal float32.
bool IsSubnormal(double real) { return real != 0 && std::abs(real) < 0x1p-126; }

// Moves one end of an interval outwards; `direction` is -1 or 1.
double MoveEnd(Accuracy accuracy, DType dtype, double operand_size, double end, double direction) {
  if (!std::isfinite(end)) return end;
  const double size = std::abs(end);
  double error = IsSubnormal(end) ? size : 0;
  // No 16-bit result is closer than its last place.
  if (dtype == DType::kFloat16 && accuracy != Accuracy::kFlushing) error += 0x1p-24;
  switch (accuracy) {
    case Accuracy::kExact:
      return end;
    case Accuracy::kEitherZero:
      return end == 0 ? direction * 0.0 : end;
    case Accuracy::kFlushing:
      return error > 0 && (end > 0) != (direction > 0) ? std::copysign(0.0, end) : end;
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
  if (IsSubnormal(moved) && (moved > 0) != (direction > 0)) return std::copysign(0.0, moved);
  // A relative error keeps the sign.
  const bool relative = accuracy == Accuracy::kRelative || accuracy == Accuracy::kPower;
  return relative && std::signbit(moved) != std::signbit(end) ? std::copysign(0.0, end) : moved;
}

}  // namespace

Interval WithChipError(const Operation& operation, Interval a, Interval b, Interval result) {
  const DType dtype = operation.result;
  const Accuracy accuracy = MeaningOf(operation.op).accuracy;
  if (accuracy == Accuracy::kExact || !IsFloat(dtype) || result.unspecified()) return result;
  const double operand_size = std::max(std::abs(AsReal(a.low)), std::abs(AsReal(a.high)));
  if (MeaningOf(operation.op).variation == Variation::kWave && operand_size >= kWidestAngle) {
    return Interval::Unspecified();
  }
  for (const Word end : {a.low, a.high, b.low, b.high}) {
    if (accuracy != Accuracy::kEitherZero && IsSubnormal(AsReal(end)))
      return Interval::Unspecified();
  }
  return {AsWord(MoveEnd(accuracy, dtype, operand_size, AsReal(result.low), -1)),
          AsWord(MoveEnd(accuracy, dtype, operand_size, AsReal(result.high), 1))};
}

}  // namespace tilesmith::replay

#include "core/graph/scalar.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilesmith {
namespace {

double RoundToFloat(double value, DType dtype) {
  if (dtype == DType::kFloat64 || !std::isfinite(value) || value == 0) return value;
  const int mantissa_bits = dtype == DType::kFloat32 ? 23 : dtype == DType::kFloat16 ? 10 : 7;
  const int max_exponent = dtype == DType::kFloat16 ? 15 : 127;
  const int unit_exponent = std::max(std::ilogb(value), 1 - max_exponent) - mantissa_bits;
  const double rounded =
      std::ldexp(std::nearbyint(std::ldexp(value, -unit_exponent)), unit_exponent);
  if (std::abs(rounded) < std::ldexp(1.0, max_exponent + 1)) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

}  // namespace

std::optional<Scalar> ScalarOf(const v1::Node& constant, DType dtype) {
  const bool is_integer = constant.has_int_value();
  const double real = is_integer ? static_cast<double>(constant.int_value()) : constant.value();
  if (IsFloat(dtype)) return Scalar{.real = RoundToFloat(real, dtype)};
  if (!is_integer && (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p63))
    return std::nullopt;
  const int64_t integer = is_integer ? constant.int_value() : static_cast<int64_t>(real);
  if (integer < LowestOf(dtype) || integer > HighestOf(dtype)) return std::nullopt;
  return Scalar{.integer = integer};
}

}  // namespace tilesmith

// Floating-point formats and rounding, for kernels' scalars and for the emulated instructions.
#pragma once

#include <cstdint>

namespace tilesmith::emulator {

// In the order of AscendC::RoundMode.
enum class Rounding : uint8_t { kNone, kEven, kFloor, kCeil, kAway, kTruncate, kOdd };

struct Format {
  int exponent_bits;
  int fraction_bits;
};
inline constexpr Format kHalfFormat = {5, 10};
inline constexpr Format kBfloat16Format = {8, 7};
inline constexpr Format kFloatFormat = {8, 23};
inline constexpr Format kDoubleFormat = {11, 52};

// Whether to add one to `kept`, where `rest` is the fraction that was cut off, times 2^64.
constexpr bool RoundsUp(bool negative, uint64_t kept, uint64_t rest, Rounding rounding) {
  constexpr uint64_t kTie = uint64_t{1} << 63;
  switch (rounding) {
    case Rounding::kNone:
    case Rounding::kEven:
      return rest > kTie - kept % 2;
    case Rounding::kFloor:
      return negative && rest != 0;
    case Rounding::kCeil:
      return !negative && rest != 0;
    case Rounding::kAway:
      return rest >= kTie;
    case Rounding::kOdd:
      return kept % 2 == 0 && rest != 0;
    case Rounding::kTruncate:
      break;
  }
  return false;
}

// The bits in `format` of ±significand × 2^exponent.
constexpr uint64_t Encode(Format format, bool negative, uint64_t significand, int exponent,
                          Rounding rounding) {
  const uint64_t sign = static_cast<uint64_t>(negative)
                        << (format.exponent_bits + format.fraction_bits);
  if (significand == 0) return sign;
  const int bias = (1 << (format.exponent_bits - 1)) - 1;
  int top = 63 - __builtin_clzll(significand) + exponent;
  if (top > bias) {
    const uint64_t largest = (static_cast<uint64_t>(2 * bias + 1) << format.fraction_bits) - 1;
    return sign | (largest + (RoundsUp(negative, largest, ~uint64_t{0}, rounding) ? 1 : 0));
  }
  top = top < 1 - bias ? 1 - bias : top;
  const int cut = top - format.fraction_bits - exponent;
  uint64_t kept = cut <= 0 ? significand << -cut : cut < 64 ? significand >> cut : 0;
  const uint64_t rest = cut <= 0 ? 0 : cut <= 64 ? significand << (64 - cut) : 1;
  kept += RoundsUp(negative, kept, rest, rounding) ? 1 : 0;
  // The leading one of `kept`, and any carry out of it, add to the exponent.
  return sign | ((static_cast<uint64_t>(top + bias - 1) << format.fraction_bits) + kept);
}

constexpr uint64_t Encode(Format format, double value, Rounding rounding = Rounding::kEven) {
  const auto bits = __builtin_bit_cast(uint64_t, value);
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  const auto exponent = static_cast<int>(bits >> 52 & 0x7FF);
  if (exponent == 0) return Encode(format, bits >> 63 != 0, fraction, -1074, rounding);
  if (exponent != 0x7FF)
    return Encode(format, bits >> 63 != 0, fraction | uint64_t{1} << 52, exponent - 1075, rounding);
  const uint64_t sign = uint64_t{1} << (format.exponent_bits + format.fraction_bits);
  if (fraction != 0) return sign - 1;
  return (bits >> 63) * sign | (sign - (uint64_t{1} << format.fraction_bits));
}

constexpr float DecodeHalf(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = bits & 0x7FFFU;
  if (rest >= 0x7C00) return __builtin_bit_cast(float, sign | 0x7F800000 | rest << 13);
  if (rest >= 0x400) return __builtin_bit_cast(float, sign | ((rest << 13) + (112 << 23)));
  return static_cast<float>(rest) * (sign != 0 ? -0x1p-24F : 0x1p-24F);
}

constexpr float DecodeBfloat16(uint16_t bits) {
  return __builtin_bit_cast(float, static_cast<uint32_t>(bits) << 16);
}

}  // namespace tilesmith::emulator

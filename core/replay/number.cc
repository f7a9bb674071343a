#include "core/replay/number.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilesmith::replay {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <int kFractionBits>
double RoundToShort(double real, double least_normal, double greatest) {
  if (std::isnan(real)) return kNan;
  constexpr int kDropped = 52 - kFractionBits;
  double size = std::abs(real);
  if (size < least_normal) {
    // In a sum this large, the double's own rounding drops the bits that a subnormal lacks.
    const double shift = least_normal * static_cast<double>(int64_t{1} << kDropped);
    size = (size + shift) - shift;
  } else {
    const auto bits = std::bit_cast<uint64_t>(size);
    const uint64_t below_half = (uint64_t{1} << (kDropped - 1)) - 1;
    size = std::bit_cast<double>((bits + below_half + ((bits >> kDropped) & 1)) >> kDropped
                                                                                       << kDropped);
  }
  return std::copysign(size > greatest ? kInfinity : size, real);
}

double FromHalf(uint16_t bits) {
  const uint64_t size = bits & 0x7fffU;
  double real = 0;
  if (size >= 0x7c00) {
    real = size == 0x7c00 ? kInfinity : kNan;
  } else if (size < 0x400) {
    real = static_cast<double>(size) * 0x1p-24;
  } else {
    real = std::bit_cast<double>((size + (uint64_t{1023 - 15} << 10)) << 42);
  }
  return std::bit_cast<double>(std::bit_cast<uint64_t>(real) | (uint64_t{bits} >> 15 << 63));
}

uint16_t ToHalf(double real) {
  const double size = std::abs(real);
  uint64_t bits = 0;
  if (!std::isfinite(real)) {
    bits = std::isnan(real) ? 0x7e00 : 0x7c00;
  } else if (size < 0x1p-14) {
    bits = static_cast<uint64_t>(size * 0x1p24);
  } else {
    bits = (std::bit_cast<uint64_t>(size) >> 42) - (uint64_t{1023 - 15} << 10);
  }
  return static_cast<uint16_t>(bits | (std::bit_cast<uint64_t>(real) >> 63 << 15));
}

template <typename T>
T ReadAs(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void WriteAs(T value, uint8_t* bytes) {
  std::memcpy(bytes, &value, sizeof value);
}

Word Saturate(double real, DType to) {
  if (std::isnan(real)) return 0;
  if (real <= static_cast<double>(LowestOf(to))) return LowestOf(to);
  if (to == DType::kUint64) {
    return real >= 0x1p64 ? -1 : static_cast<Word>(static_cast<uint64_t>(real));
  }
  return real >= static_cast<double>(HighestOf(to)) ? HighestOf(to) : static_cast<Word>(real);
}

template <typename Integer>
double ToReal(Integer value, DType to) {
  if (to == DType::kFloat64) return static_cast<double>(value);
  return RoundTo(to, static_cast<float>(value));
}

}  // namespace

double RoundTo(DType dtype, double real) {
  if (dtype == DType::kFloat32) return static_cast<float>(real);
  if (dtype == DType::kFloat16) return RoundToShort<10>(real, 0x1p-14, 65504);
  if (dtype == DType::kBfloat16) return RoundToShort<7>(real, 0x1p-126, 0x1.fep127);
  return real;
}

Word WrapTo(DType dtype, uint64_t bits) {
  if (dtype == DType::kBool) return bits != 0 ? 1 : 0;
  const int64_t spare = 64 - 8 * BytesOf(dtype);
  if (IsUnsigned(dtype)) return static_cast<Word>(bits << spare >> spare);
  return static_cast<Word>(bits << spare) >> spare;
}

Word Convert(Word word, DType from, DType to) {
  if (to == DType::kBool) return IsTrue(from, word) ? 1 : 0;
  if (IsFloat(from)) {
    return IsFloat(to) ? AsWord(RoundTo(to, AsReal(word))) : Saturate(AsReal(word), to);
  }
  const auto bits = static_cast<uint64_t>(word);
  if (!IsFloat(to)) return WrapTo(to, bits);
  return AsWord(from == DType::kUint64 ? ToReal(bits, to) : ToReal(word, to));
}

Word Decode(DType dtype, const uint8_t* bytes) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUint8:
      return *bytes;
    case DType::kInt8:
      return WrapTo(dtype, *bytes);
    case DType::kInt16:
      return ReadAs<int16_t>(bytes);
    case DType::kUint16:
      return ReadAs<uint16_t>(bytes);
    case DType::kInt32:
      return ReadAs<int32_t>(bytes);
    case DType::kUint32:
      return ReadAs<uint32_t>(bytes);
    case DType::kFloat16:
      return AsWord(FromHalf(ReadAs<uint16_t>(bytes)));
    case DType::kBfloat16:
      return AsWord(std::bit_cast<float>(uint32_t{ReadAs<uint16_t>(bytes)} << 16));
    case DType::kFloat32:
      return AsWord(ReadAs<float>(bytes));
    case DType::kInt64:
    case DType::kUint64:
    case DType::kFloat64:
      return ReadAs<Word>(bytes);
  }
  std::abort();
}

void Encode(DType dtype, Word word, uint8_t* bytes) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUint8:
    case DType::kInt8:
      *bytes = static_cast<uint8_t>(word);
      break;
    case DType::kInt16:
    case DType::kUint16:
      WriteAs(static_cast<uint16_t>(word), bytes);
      break;
    case DType::kInt32:
    case DType::kUint32:
      WriteAs(static_cast<uint32_t>(word), bytes);
      break;
    case DType::kFloat16:
      WriteAs(ToHalf(AsReal(word)), bytes);
      break;
    case DType::kBfloat16:
      WriteAs(
          static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(AsReal(word))) >> 16),
          bytes);
      break;
    case DType::kFloat32:
      WriteAs(static_cast<float>(AsReal(word)), bytes);
      break;
    case DType::kInt64:
    case DType::kUint64:
    case DType::kFloat64:
      WriteAs(word, bytes);
      break;
  }
}

bool IsTrue(DType dtype, Word word) { return IsFloat(dtype) ? AsReal(word) != 0 : word != 0; }

bool IsNan(DType dtype, Word word) { return IsFloat(dtype) && std::isnan(AsReal(word)); }

bool Precedes(DType dtype, Word left, Word right) {
  if (dtype == DType::kUint64) return static_cast<uint64_t>(left) < static_cast<uint64_t>(right);
  // Doubles order as their bits do, but backwards below zero.
  return IsFloat(dtype) && left < 0 && right < 0 ? right < left : left < right;
}

bool Beats(DType dtype, Word challenger, Word best) {
  if (!IsFloat(dtype)) return Precedes(dtype, best, challenger);
  return !IsNan(dtype, best) && (IsNan(dtype, challenger) || AsReal(challenger) > AsReal(best));
}

std::string Print(DType dtype, Word word) {
  if (IsFloat(dtype)) return absl::StrFormat("%.9g", AsReal(word));
  return dtype == DType::kUint64 ? absl::StrCat(static_cast<uint64_t>(word)) : absl::StrCat(word);
}

Word Extreme(DType dtype, bool highest) {
  if (IsFloat(dtype)) return AsWord(highest ? kInfinity : -kInfinity);
  if (!highest) return LowestOf(dtype);
  return dtype == DType::kUint64 ? -1 : HighestOf(dtype);
}

}  // namespace tilesmith::replay

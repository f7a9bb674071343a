#include "core/replay/number.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilesmith::replay {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// In the order of Op.
// clang-format off
constexpr auto kOpNames = std::to_array<absl::string_view>({
    "Neg", "Abs", "Sign", "Exp", "Log", "Sqrt", "Rsqrt", "Reciprocal", "Relu", "LeakyRelu",
    "Sigmoid", "Tanh", "Erf", "Gelu", "Not", "IsNaN", "Cast",
    "Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "BitwiseAnd", "And", "Or",
    "Equal", "NotEqual", "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
    "Clip", "Where",
    "ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ArgMax", "ReduceMean", "ReduceAny",
    "ReduceAll",
    "Gather", "Transpose", "Reshape", "Slice", "Concat", "Expand", "Constant",
    "Copy", "Broadcast", "Duplicate"});
// clang-format on
static_assert(kOpNames.size() == static_cast<size_t>(Op::kDuplicate) + 1);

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

bool IsTrue(DType dtype, Word word) { return IsFloat(dtype) ? AsReal(word) != 0 : word != 0; }

Word Pick(DType dtype, Word a, Word b, bool greater) {
  if (IsNan(dtype, a)) return a;
  if (IsNan(dtype, b)) return b;
  return Precedes(dtype, a, b) == greater ? b : a;
}

template <typename T>
bool Holds(Op op, T a, T b) {
  switch (op) {
    case Op::kEqual:
      return a == b;
    case Op::kNotEqual:
      return a != b;
    case Op::kLess:
      return a < b;
    case Op::kLessOrEqual:
      return a <= b;
    case Op::kGreater:
      return a > b;
    default:
      return a >= b;
  }
}

bool Decide(Op op, DType dtype, Word a, Word b) {
  if (op == Op::kNot) return !IsTrue(dtype, a);
  if (op == Op::kIsNan) return IsNan(dtype, a);
  if (op == Op::kAnd) return IsTrue(dtype, a) && IsTrue(dtype, b);
  if (op == Op::kOr) return IsTrue(dtype, a) || IsTrue(dtype, b);
  if (IsFloat(dtype)) return Holds(op, AsReal(a), AsReal(b));
  if (dtype == DType::kUint64) return Holds(op, static_cast<uint64_t>(a), static_cast<uint64_t>(b));
  return Holds(op, a, b);
}

// Both forms avoid 1 + erf and 1 + tanh, which cancel far below zero.
double Gelu(double x, bool approximate) {
  if (!approximate) return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / (1 + std::exp(-2 * inner));
}

double OnReals(const Formula& formula, double a, double b) {
  switch (formula.op) {
    case Op::kNeg:
      return -a;
    case Op::kAbs:
      return std::abs(a);
    case Op::kSign:
      return a > 0 ? 1 : a < 0 ? -1 : std::abs(a);
    case Op::kExp:
      return std::exp(a);
    case Op::kLog:
      return std::log(a);
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kRsqrt:
      return 1 / std::sqrt(a);
    case Op::kReciprocal:
      return 1 / a;
    case Op::kLeakyRelu:
      return a < 0 ? a * static_cast<float>(formula.alpha) : a;
    case Op::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::kTanh:
      return std::tanh(a);
    case Op::kErf:
      return std::erf(a);
    case Op::kGelu:
      return Gelu(a, formula.approximate);
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    default:
      return std::pow(a, b);
  }
}

uint64_t IntegerPower(Word base, Word exponent, bool is_signed) {
  if (is_signed && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, factor *= factor) {
    if ((rest & 1) != 0) result *= factor;
  }
  return result;
}

uint64_t OnIntegers(const Formula& formula, Word a, Word b) {
  const bool is_signed = !IsUnsigned(formula.operands);
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (formula.op) {
    case Op::kNeg:
      return -x;
    case Op::kAbs:
      return is_signed && a < 0 ? -x : x;
    case Op::kSign:
      return is_signed && a < 0 ? ~uint64_t{0} : std::min<uint64_t>(x, 1);
    case Op::kAdd:
      return x + y;
    case Op::kSub:
      return x - y;
    case Op::kMul:
      return x * y;
    case Op::kDiv:
      if (b == 0) return 0;
      return !is_signed ? x / y : b == -1 ? -x : static_cast<uint64_t>(a / b);
    case Op::kPow:
      return IntegerPower(a, b, is_signed);
    case Op::kBitwiseAnd:
      return x & y;
    default:
      const double real =
          OnReals(formula, AsReal(Convert(a, formula.operands, DType::kFloat32)), 0);
      return Saturate(RoundTo(DType::kFloat32, real), formula.result);
  }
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
    default:
      return ReadAs<Word>(bytes);
  }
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
    default:
      WriteAs(word, bytes);
  }
}

bool IsNan(DType dtype, Word word) { return IsFloat(dtype) && std::isnan(AsReal(word)); }

bool Precedes(DType dtype, Word left, Word right) {
  if (dtype == DType::kUint64) return static_cast<uint64_t>(left) < static_cast<uint64_t>(right);
  // Doubles order as their bits do, but backwards below zero.
  return IsFloat(dtype) && left < 0 && right < 0 ? right < left : left < right;
}

bool Beats(DType dtype, Word challenger, Word best) {
  if (IsNan(dtype, best)) return false;
  return IsNan(dtype, challenger) || Decide(Op::kGreater, dtype, challenger, best);
}

std::string Print(DType dtype, Word word) {
  if (IsFloat(dtype)) return absl::StrFormat("%.9g", AsReal(word));
  return dtype == DType::kUint64 ? absl::StrCat(static_cast<uint64_t>(word)) : absl::StrCat(word);
}

std::optional<Op> FindOp(absl::string_view name) {
  const auto* found = std::ranges::find(kOpNames, name);
  if (found == kOpNames.end()) return std::nullopt;
  return static_cast<Op>(found - kOpNames.begin());
}

absl::string_view OpName(Op op) { return kOpNames[static_cast<size_t>(op)]; }

Word Compute(const Formula& formula, Word a, Word b, Word c) {
  const DType dtype = formula.operands;
  switch (formula.op) {
    case Op::kCast:
      return Convert(a, dtype, formula.result);
    case Op::kWhere:
      return a != 0 ? b : c;
    case Op::kRelu:
      return Pick(dtype, a, 0, true);
    case Op::kMin:
      return Pick(dtype, a, b, false);
    case Op::kMax:
      return Pick(dtype, a, b, true);
    case Op::kClip:
      return Pick(dtype, Pick(dtype, a, b, true), c, false);
    default:
      break;
  }
  if (GivesBool(formula.op)) return Decide(formula.op, dtype, a, b) ? 1 : 0;
  if (!IsFloat(dtype)) return WrapTo(formula.result, OnIntegers(formula, a, b));
  const double real = OnReals(formula, AsReal(a), AsReal(b));
  if (dtype == DType::kFloat64) return AsWord(real);
  return AsWord(RoundTo(formula.result, static_cast<float>(real)));
}

Word Extreme(DType dtype, bool highest) {
  if (IsFloat(dtype)) return AsWord(highest ? kInfinity : -kInfinity);
  if (!highest) return LowestOf(dtype);
  return dtype == DType::kUint64 ? -1 : HighestOf(dtype);
}

}  // namespace tilesmith::replay

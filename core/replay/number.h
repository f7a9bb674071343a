// What each dtype holds, and what each op does to one element.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "core/base/dtype.h"

namespace tilesmith::replay {

// One element of a dtype that is known from context: an integer, or the bits of a double.
using Word = int64_t;

inline double AsReal(Word word) { return std::bit_cast<double>(word); }
inline Word AsWord(double real) { return std::bit_cast<Word>(real); }

// To nearest even, in a float dtype.
double RoundTo(DType dtype, double real);
// The low bits that an integer dtype keeps.
Word WrapTo(DType dtype, uint64_t bits);
// Cast, as kernel.proto defines it.
Word Convert(Word word, DType from, DType to);

// Little-endian.
Word Decode(DType dtype, const uint8_t* bytes);
void Encode(DType dtype, Word word, uint8_t* bytes);

bool IsNan(DType dtype, Word word);
// A total order but for NaN; -0 comes before +0.
bool Precedes(DType dtype, Word left, Word right);
// ArgMax's order: NaN is greatest, and the zeros tie.
bool Beats(DType dtype, Word challenger, Word best);
std::string Print(DType dtype, Word word);

// The ranges of this list are relied on below.
enum class Op : uint8_t {
  // clang-format off
  kNeg, kAbs, kSign, kExp, kLog, kSqrt, kRsqrt, kReciprocal, kRelu, kLeakyRelu, kSigmoid, kTanh,
  kErf, kGelu, kNot, kIsNan, kCast,
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kBitwiseAnd, kAnd, kOr,
  kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
  kClip, kWhere,
  kReduceSum, kReduceProd, kReduceMax, kReduceMin, kArgMax, kReduceMean, kReduceAny, kReduceAll,
  kGather, kTranspose, kReshape, kSlice, kConcat, kExpand, kConstant,
  kCopy, kBroadcast, kDuplicate,
  // clang-format on
};

std::optional<Op> FindOp(absl::string_view name);
absl::string_view OpName(Op op);

constexpr bool IsElementwise(Op op) { return op <= Op::kWhere; }
constexpr bool IsComparison(Op op) { return op >= Op::kEqual && op <= Op::kGreaterOrEqual; }
constexpr bool IsReduction(Op op) { return op >= Op::kReduceSum && op <= Op::kReduceAll; }
constexpr bool GivesBool(Op op) {
  return IsComparison(op) || op == Op::kNot || op == Op::kIsNan || op == Op::kAnd || op == Op::kOr;
}
// Of an elementwise op.
constexpr size_t ArityOf(Op op) { return op <= Op::kCast ? 1 : op < Op::kClip ? 2 : 3; }

// An elementwise op with all that it needs but its operands.
struct Formula {
  Op op = Op::kCast;
  DType operands = DType::kFloat32;
  DType result = DType::kFloat32;
  double alpha = 0;
  bool approximate = false;
};

// A 16-bit float result is rounded to float32 first, as when a chip computes it through casts.
// Integer division by zero gives 0.
Word Compute(const Formula& formula, Word a, Word b = 0, Word c = 0);

// What Clip compares with where a bound is left out.
Word Extreme(DType dtype, bool highest);

}  // namespace tilesmith::replay

// The replayer's own table of ops, by their names in a Node or a Call. Nothing switches over an op:
// the reference, the error bounds and a program's calls all switch over parts of its Meaning.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/replay/number.h"

namespace tilesmith::replay {

enum class Op : uint8_t {
  // clang-format off
  kAdd, kSub, kMul, kDiv, kPow, kNeg, kAbs, kSign, kMin, kMax, kRelu, kClip, kExp, kLog, kSqrt,
  kRsqrt, kReciprocal, kLeakyRelu, kSigmoid, kTanh, kErf, kGelu, kSin, kCos, kFloor, kCeil, kRound,
  kMod, kBitShift, kBitwiseAnd, kBitwiseOr, kBitwiseXor, kEqual, kNotEqual, kLess, kLessOrEqual,
  kGreater, kGreaterOrEqual, kAnd, kOr, kNot, kIsNaN, kWhere, kCast, kReduceSum, kReduceMean,
  kReduceProd, kReduceMax, kReduceMin, kReduceAny, kReduceAll, kArgMax, kCumSum, kTopK, kGather,
  kGatherElements, kScatterND, kTranspose, kReshape, kSlice, kConcat, kExpand, kConstant, kIota,
  kMatMul, kGroupedMatMul, kAttention,
  // Only in programs.
  kCopy, kDuplicate, kBroadcast,
  // A graph's input, which no node or call can name. It stays last.
  kInput,
  // clang-format on
};

// An op with all that it needs but its operands.
struct Operation {
  Op op = Op::kCast;
  DType operands = DType::kFloat32;
  DType result = DType::kFloat32;
  double alpha = 0;
  bool approximate = false;
  bool fmod = false;
  bool shift_right = false;
  bool exclusive = false;
  bool smallest = false;
};

// For a Node or a Call.
template <typename Source>
Operation OperationOf(Op op, const Source& source) {
  return {.op = op,
          .alpha = source.has_alpha() ? source.alpha() : 0.01,
          .approximate = source.approximate(),
          .fmod = source.fmod(),
          .shift_right = source.direction() == "RIGHT",
          .exclusive = source.exclusive(),
          .smallest = source.smallest()};
}

// Ops that differ only in the rest of their Meaning.
enum class Family : uint8_t {
  kElementwise,
  kReduction,
  kCumSum,
  kTopK,
  kGather,
  kGatherElements,
  kScatter,
  kTranspose,
  kReshape,
  kSlice,
  kConcat,
  kExpand,
  kConstant,
  kIota,
  kMatMul,
  kGroupedMatMul,
  kAttention,
  // Only in programs, and for an input with strides: it gives a view of its operand.
  kCopy,
  kInput,
};

// How an elementwise result varies with its operands, which decides how to bound it.
enum class Variation : uint8_t {
  // Monotone in each operand on either side of zero.
  kMonotone,
  // The same on floats, but integers wrap.
  kArithmetic,
  // Arithmetic, but undefined for an integer divisor of 0.
  kQuotient,
  // No bound is known, and an integer divisor of 0 is undefined.
  kRemainder,
  // No bound is known.
  kIrregular,
  // It changes no faster than its operand, and stays within [-1, 1].
  kWave,
  kPower,
  kGelu,
  kEquality,
  kSelection,
};

// What the order of a reduction's terms can change.
enum class Reduction : uint8_t { kExact, kSum, kMean, kProduct, kArgMax };

// How close a chip's own function comes to the exact result.
enum class Accuracy : uint8_t {
  kExact,
  // Exact but for the sign of a zero.
  kEitherZero,
  // Exact but that a subnormal operand or result may count as zero, as it may for all below.
  kFlushing,
  kRelative,
  // It goes through exp(y log x), which scales the error of the logarithm.
  kPower,
  // Its last step may cancel, so the error is relative to 1.
  kAbsolute,
  // The same, and then it is multiplied by the operand.
  kScaled,
};

struct Meaning {
  Family family = Family::kInput;
  Accuracy accuracy = Accuracy::kExact;

  // Elementwise ops.
  Word (*compute)(const Operation&, Word, Word, Word) = nullptr;
  Variation variation = Variation::kIrregular;
  bool gives_bool = false;
  bool compares = false;

  // Reductions, with the elementwise op that takes in each term.
  Reduction reduction = Reduction::kExact;
  Op fold = Op::kAdd;
};

inline constexpr int kVariadic = std::numeric_limits<int>::max();

struct OpRow {
  Op op;
  absl::string_view name;
  // Of a node.
  int least_inputs;
  int most_inputs;
  Meaning meaning;
};

const OpRow& RowOf(Op op);
std::optional<Op> FindOp(absl::string_view name);

inline const Meaning& MeaningOf(Op op) { return RowOf(op).meaning; }
inline Family FamilyOf(Op op) { return MeaningOf(op).family; }
inline bool GivesBool(Op op) { return MeaningOf(op).gives_bool; }

// One element of an elementwise op. A 16-bit float result is rounded to float32 first, as when a
// chip computes it through casts. Integer division by zero gives 0.
inline Word Compute(const Operation& operation, Word a, Word b = 0, Word c = 0) {
  return MeaningOf(operation.op).compute(operation, a, b, c);
}

// The entry that a gather takes: a negative index counts from the end, and any other that is out of
// range is clamped. `extent` is at least 1.
inline int64_t ClampIndex(int64_t index, int64_t extent) {
  return std::clamp<int64_t>(index < 0 ? index + extent : index, 0, extent - 1);
}

// TopK's order, in which NaN is greatest and the zeros tie.
inline bool RanksAhead(const Operation& operation, Word a, Word b) {
  return operation.smallest ? Beats(operation.operands, b, a) : Beats(operation.operands, a, b);
}

}  // namespace tilesmith::replay

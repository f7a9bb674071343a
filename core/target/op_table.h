// The ops, and what a graph may say of each. call.h says how a chip does them.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/dtype.h"

namespace tilesmith {

enum class Op : uint8_t {
  // clang-format off
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax,
  kNeg, kAbs, kSign, kExp, kLog, kSqrt, kRsqrt, kReciprocal,
  kRelu, kLeakyRelu, kSigmoid, kTanh, kErf, kGelu, kClip,
  kSin, kCos, kFloor, kCeil, kRound, kMod, kBitShift, kBitwiseAnd, kBitwiseOr, kBitwiseXor, kIota,
  kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
  kAnd, kOr, kNot, kIsNaN, kWhere, kCast, kConstant, kExpand,
  kReduceSum, kReduceMean, kReduceProd, kReduceMax, kReduceMin, kReduceAny, kReduceAll, kArgMax,
  kTranspose, kReshape, kSlice, kConcat, kGather,
  kCumSum, kTopK, kGatherElements, kScatterND,
  kMatMul, kGroupedMatMul, kAttention,
  // Not for callers: these appear only in lowered graphs and in programs.
  kInput, kView, kCopy, kDuplicate, kBroadcast,
  // clang-format on
};

enum class OpKind : uint8_t {
  kArithmetic,  // Elementwise, and its integer results can pass their type's range.
  kElementwise,
  kPredicate,  // Elementwise, giving bool.
  kReduction,
  kMovement,
  kProduct,  // It runs on the cube.
};

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool Has(DType dtype) const {
    return (bits_ >> static_cast<unsigned>(dtype) & 1U) != 0;
  }
  friend constexpr DTypeSet operator|(DTypeSet a, DTypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  unsigned bits_ = 0;
};

inline constexpr int kAnyNumber = 1 << 30;

struct OpInfo {
  Op op;
  absl::string_view name;
  OpKind kind;
  int min_inputs;
  int max_inputs;
  absl::string_view attributes;  // Fields of v1::Node as JSON spells them, between spaces.
  DTypeSet meaningful;  // The operands for which it is defined, whether or not a chip can do it.
};

const OpInfo& InfoOf(Op op);
// The ops that a graph may use.
absl::Span<const OpInfo> GraphOps();

}  // namespace tilesmith

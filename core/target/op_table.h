#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/platform/chip.h"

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

// What a call's scratch depends on. Tile shapes have their last axis padded.
struct CallShape {
  DType dtype = DType::kFloat32;  // Of the data operands.
  DType result = DType::kFloat32;
  absl::Span<const Expr> tile;
  bool second_is_scalar = false;
  bool all_are_scalar = false;
};

// Bytes live for the call, or nothing if it asks for no buffer.
using ScratchRule = std::optional<Expr> (*)(const CallShape&);

struct VectorCost {
  double cycles_per_16_bit_element = 0;
  double cycles_per_32_bit_element = 0;
  int64_t head_cycles = 0;
};

enum OpTrait : uint8_t {
  kInPlace = 1,          // Its output may overwrite an input.
  kInlineBroadcast = 2,  // One operand may repeat along the leading axes.
  kNeedsReserve = 4,     // It uses the library's 8 KiB at the top of UB.
};

inline constexpr int kAnyNumber = 1 << 30;

struct OpInfo {
  Op op;
  absl::string_view name;
  OpKind kind;
  int min_inputs;
  int max_inputs;
  absl::string_view attributes;  // Fields of v1::Node as JSON spells them, between spaces.
  DTypeSet meaningful;
  DTypeSet native;
  DTypeSet also_native_on_950;
  // Reductions, broadcasts, concat and gather have rules of their own, in scratch.h.
  ScratchRule scratch;
  ScratchRule scratch_on_950;
  VectorCost cost;
  unsigned traits = 0;
};

const OpInfo& InfoOf(Op op);
// The ops that a graph may use.
absl::Span<const OpInfo> GraphOps();

bool IsNative(Op op, DType dtype, const Chip& chip);
std::optional<Expr> ScratchOf(Op op, const CallShape& call, const Chip& chip);
// `approximate` is Gelu's flag.
double CyclesPerElement(Op op, DType dtype, bool approximate = false);
int64_t HeadCycles(Op op, bool approximate = false);

}  // namespace tilesmith

#include "core/target/op_table.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace tilesmith {
namespace {

using enum DType;
using enum OpKind;

constexpr DTypeSet kBools = {kBool};
constexpr DTypeSet kReals = {kFloat16, kBfloat16, kFloat32, kFloat64};
constexpr DTypeSet kIntegers = {kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64};
constexpr DTypeSet kNumbers = kReals | kIntegers;
constexpr DTypeSet kAnything = kNumbers | kBools;

// In the order of Op.
// clang-format off
constexpr auto kOps = std::to_array<OpInfo>({
  {Op::kAdd, "Add", kArithmetic, 2, 2, "", kNumbers},
  {Op::kSub, "Sub", kArithmetic, 2, 2, "", kNumbers},
  {Op::kMul, "Mul", kArithmetic, 2, 2, "", kNumbers},
  {Op::kDiv, "Div", kArithmetic, 2, 2, "", kNumbers},
  {Op::kPow, "Pow", kArithmetic, 2, 2, "", kNumbers},
  {Op::kMin, "Min", kElementwise, 1, kAnyNumber, "", kNumbers},
  {Op::kMax, "Max", kElementwise, 1, kAnyNumber, "", kNumbers},
  {Op::kNeg, "Neg", kArithmetic, 1, 1, "", kNumbers},
  {Op::kAbs, "Abs", kArithmetic, 1, 1, "", kNumbers},
  {Op::kSign, "Sign", kElementwise, 1, 1, "", kNumbers},
  {Op::kExp, "Exp", kElementwise, 1, 1, "", kReals},
  {Op::kLog, "Log", kElementwise, 1, 1, "", kReals},
  {Op::kSqrt, "Sqrt", kElementwise, 1, 1, "", kReals},
  {Op::kRsqrt, "Rsqrt", kElementwise, 1, 1, "", kReals},
  {Op::kReciprocal, "Reciprocal", kElementwise, 1, 1, "", kReals},
  {Op::kRelu, "Relu", kElementwise, 1, 1, "", kNumbers},
  {Op::kLeakyRelu, "LeakyRelu", kElementwise, 1, 1, "alpha", kReals},
  {Op::kSigmoid, "Sigmoid", kElementwise, 1, 1, "", kReals},
  {Op::kTanh, "Tanh", kElementwise, 1, 1, "", kReals},
  {Op::kErf, "Erf", kElementwise, 1, 1, "", kReals},
  {Op::kGelu, "Gelu", kElementwise, 1, 1, "approximate", kReals},
  {Op::kClip, "Clip", kElementwise, 1, 3, "", kNumbers},
  {Op::kSin, "Sin", kElementwise, 1, 1, "", kReals},
  {Op::kCos, "Cos", kElementwise, 1, 1, "", kReals},
  {Op::kFloor, "Floor", kElementwise, 1, 1, "", kReals},
  {Op::kCeil, "Ceil", kElementwise, 1, 1, "", kReals},
  {Op::kRound, "Round", kElementwise, 1, 1, "", kReals},
  {Op::kMod, "Mod", kElementwise, 2, 2, "fmod", kNumbers},
  {Op::kBitShift, "BitShift", kArithmetic, 2, 2, "direction", kIntegers},
  {Op::kBitwiseAnd, "BitwiseAnd", kElementwise, 2, 2, "", kIntegers},
  {Op::kBitwiseOr, "BitwiseOr", kElementwise, 2, 2, "", kIntegers},
  {Op::kBitwiseXor, "BitwiseXor", kElementwise, 2, 2, "", kIntegers},
  {Op::kIota, "Iota", kElementwise, 0, 0, "shape dynamicDims axis to", kNumbers},
  {Op::kEqual, "Equal", kPredicate, 2, 2, "", kAnything},
  {Op::kNotEqual, "NotEqual", kPredicate, 2, 2, "", kAnything},
  {Op::kLess, "Less", kPredicate, 2, 2, "", kNumbers},
  {Op::kLessOrEqual, "LessOrEqual", kPredicate, 2, 2, "", kNumbers},
  {Op::kGreater, "Greater", kPredicate, 2, 2, "", kNumbers},
  {Op::kGreaterOrEqual, "GreaterOrEqual", kPredicate, 2, 2, "", kNumbers},
  {Op::kAnd, "And", kPredicate, 2, 2, "", kBools},
  {Op::kOr, "Or", kPredicate, 2, 2, "", kBools},
  {Op::kNot, "Not", kPredicate, 1, 1, "", kBools},
  {Op::kIsNaN, "IsNaN", kPredicate, 1, 1, "", kReals},
  {Op::kWhere, "Where", kElementwise, 3, 3, "", kAnything},
  {Op::kCast, "Cast", kElementwise, 1, 1, "to", kAnything},
  {Op::kConstant, "Constant", kMovement, 0, 0, "value intValue to", kAnything},
  {Op::kExpand, "Expand", kMovement, 1, 1, "shape dynamicDims", kAnything},
  {Op::kReduceSum, "ReduceSum", kReduction, 1, 1, "axes keepDims", kNumbers},
  {Op::kReduceMean, "ReduceMean", kReduction, 1, 1, "axes keepDims", kNumbers},
  {Op::kReduceProd, "ReduceProd", kReduction, 1, 1, "axes keepDims", kNumbers},
  {Op::kReduceMax, "ReduceMax", kReduction, 1, 1, "axes keepDims", kAnything},
  {Op::kReduceMin, "ReduceMin", kReduction, 1, 1, "axes keepDims", kAnything},
  {Op::kReduceAny, "ReduceAny", kReduction, 1, 1, "axes keepDims", kAnything},
  {Op::kReduceAll, "ReduceAll", kReduction, 1, 1, "axes keepDims", kAnything},
  {Op::kArgMax, "ArgMax", kReduction, 1, 1, "axes keepDims", kNumbers},
  {Op::kTranspose, "Transpose", kMovement, 1, 1, "perm", kAnything},
  {Op::kReshape, "Reshape", kMovement, 1, 1, "shape dynamicDims", kAnything},
  {Op::kSlice, "Slice", kMovement, 1, 1, "axes starts ends steps", kAnything},
  {Op::kConcat, "Concat", kMovement, 1, kAnyNumber, "axis", kAnything},
  {Op::kGather, "Gather", kMovement, 2, 2, "axis", kAnything},
  {Op::kCumSum, "CumSum", kReduction, 1, 1, "axis exclusive reverse", kNumbers},
  {Op::kTopK, "TopK", kReduction, 1, 1, "axis k smallest outputs", kNumbers},
  {Op::kGatherElements, "GatherElements", kMovement, 2, 2, "axis", kAnything},
  {Op::kScatterND, "ScatterND", kMovement, 3, 3, "", kAnything},
  {Op::kMatMul, "MatMul", kProduct, 2, 2, "to", kNumbers},
  {Op::kGroupedMatMul, "GroupedMatMul", kProduct, 3, 3, "to", kNumbers},
  {Op::kAttention, "Attention", kProduct, 3, 4, "isCausal scale", kReals},
  {Op::kInput, "Input", kMovement, 0, 0, "", kAnything},
  {Op::kView, "View", kMovement, 0, 0, "", kAnything},
  {Op::kCopy, "Copy", kMovement, 1, 1, "", kAnything},
  {Op::kDuplicate, "Duplicate", kMovement, 1, 1, "", kAnything},
  {Op::kBroadcast, "Broadcast", kMovement, 1, 1, "", kAnything},
});
// clang-format on

static_assert([] {
  for (size_t i = 0; i < kOps.size(); ++i) {
    if (static_cast<size_t>(kOps[i].op) != i) return false;
  }
  return true;
}());

// The scheduler treats all elementwise ops alike, but has a rule for each of these.
static_assert(std::ranges::count(kOps, kMovement, &OpInfo::kind) == 14,
              "give a new move its rule in Fuser::Compute, and count it here");
static_assert(std::ranges::count(kOps, kReduction, &OpInfo::kind) == 10,
              "give a new reduction its identity in schedule/calls.cc, and count it here");

}  // namespace

const OpInfo& InfoOf(Op op) { return kOps[static_cast<size_t>(op)]; }

absl::Span<const OpInfo> GraphOps() { return {kOps.data(), static_cast<size_t>(Op::kInput)}; }

}  // namespace tilesmith

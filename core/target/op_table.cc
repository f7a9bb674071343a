// Dtypes and scratch are those of CANN AutoFuse's kernels (cann/graph-autofusion, 8d0b4fbc), and
// costs are its fitted 910B table. Where it prices an op at nothing, the row prices the vendor's
// peak rate or the simple ops that it is made of.
#include "core/target/op_table.h"

#include <array>

namespace tilesmith {
namespace {

using enum DType;
using enum OpKind;

constexpr DTypeSet kNone = {};
constexpr DTypeSet kBools = {kBool};
constexpr DTypeSet kReals = {kFloat16, kBfloat16, kFloat32, kFloat64};
constexpr DTypeSet kNarrowInts = {kInt8, kUint8, kInt16, kUint16, kInt32, kUint32};
constexpr DTypeSet kIntegers = kNarrowInts | DTypeSet{kInt64, kUint64};
constexpr DTypeSet kNumbers = kReals | kIntegers;
constexpr DTypeSet kAnything = kNumbers | kBools;

constexpr DTypeSet kF32 = {kFloat32};
constexpr DTypeSet kFloats = {kFloat16, kFloat32};
constexpr DTypeSet kFloatsI32 = kFloats | DTypeSet{kInt32};
constexpr DTypeSet kAlu = kFloatsI32 | DTypeSet{kInt16};
constexpr DTypeSet kCompared = kFloatsI32 | DTypeSet{kInt64};
constexpr DTypeSet kAlu950 = kNarrowInts | DTypeSet{kBfloat16};
constexpr DTypeSet kWide950 = kAlu950 | DTypeSet{kInt64, kUint64};
constexpr DTypeSet kMoved = kFloats | kWide950 | kBools;
constexpr DTypeSet kShuffled = kFloats | DTypeSet{kBfloat16, kInt16, kUint16, kInt32, kUint32};

// 255 repeats of 256 B, and one block: larger tiles are done in pieces.
Expr Capped(const Expr& bytes) { return Min(bytes, 65312); }
Expr Elements(const CallShape& call) { return Product(call.tile); }
Expr TileBytes(const CallShape& call) { return Elements(call) * BytesOf(call.dtype); }

using Scratch = std::optional<Expr>;

Scratch None(const CallShape& /*call*/) { return std::nullopt; }
template <int64_t kBytes>
Scratch Fixed(const CallShape& /*call*/) {
  return kBytes;
}
Scratch OneTile(const CallShape& call) { return Capped(TileBytes(call)); }
Scratch SubOrDiv(const CallShape& call) { return call.second_is_scalar ? 8192 : 32; }
Scratch Power(const CallShape& call) {
  return Capped(TileBytes(call) + (call.all_are_scalar ? 64 : 0));
}
Scratch Power950(const CallShape& call) {
  const int64_t tiles = call.dtype == kInt32 ? 0 : BytesOf(call.dtype) == 4 ? 3 : 6;
  return tiles == 0 ? 0 : Capped(Align(TileBytes(call), 32) * tiles);
}
Scratch Absolute(const CallShape& call) { return call.dtype == kInt32 ? OneTile(call) : 8192; }
Scratch ErrorFunction(const CallShape& call) {
  return Elements(call) * (call.dtype == kFloat32 ? 12 : 16);
}
Scratch Negation(const CallShape& call) { return Capped(Elements(call) * 2 + 32); }
Scratch NanTest(const CallShape& call) { return Capped(Max(TileBytes(call) + 32, 8192)); }
Scratch Selection(const CallShape& call) {
  return Capped(Elements(call) * (1 + 2 * BytesOf(call.dtype)));
}
Scratch Dense(const CallShape& call) { return TileBytes(call); }

Scratch Conversion(const CallShape& call) {
  if ((call.dtype == kUint8 || call.dtype == kBool) && call.result != kFloat16)
    return Align(Elements(call) * 2, 32);
  const DTypeSet pair = {call.dtype, call.result};
  return pair.Has(kInt64) && pair.Has(kFloat16) ? Align(Elements(call) * 4, 32) : 8192;
}

template <bool kOrders>
Scratch Comparison(const CallShape& call) {
  if (call.tile.size() <= 1)
    return Capped(call.dtype == kInt64 ? Elements(call) * 40 : TileBytes(call));
  const Expr& first = call.tile[0];
  const Expr stride = Product(call.tile.subspan(2));
  if (call.dtype == kInt64) {
    return kOrders ? 40 * first * stride * Align(call.tile.back(), 32)
                   : Capped(512 * first * stride + 256);
  }
  if (call.dtype == kInt32 && kOrders) return Capped(256 * first * stride);
  const int64_t width = BytesOf(call.dtype);
  return Capped(
      Max(288 * call.tile[1] * stride, 32 * first / width + 128 * (2 * first + width - 1) / width));
}

constexpr unsigned kBinary = kInPlace | kInlineBroadcast;
constexpr VectorCost kAdding = {.0103, .0206, 23};
constexpr VectorCost kScaling = {.0071, .0142, 23};
constexpr VectorCost kTranscendental = {.0311, .0313, 28};
constexpr VectorCost kComparing = {.0155, .0310, 21};
constexpr VectorCost kLogic = {.0107, .0214, 17};
constexpr VectorCost kReducing = {.0547, .1094, 32};
constexpr VectorCost kCopying = {.0078, .0157, 17};
constexpr VectorCost kTanhCost = {.1976, .1570, 182};
constexpr VectorCost kErfCost = {.6996, .6038, 478};

constexpr VectorCost WithProducts(VectorCost cost, int products) {
  return {cost.cycles_per_16_bit_element + products * kAdding.cycles_per_16_bit_element,
          cost.cycles_per_32_bit_element + products * kAdding.cycles_per_32_bit_element,
          cost.head_cycles + products * kAdding.head_cycles};
}
constexpr VectorCost kTanhGelu = WithProducts(kTanhCost, 7);

// In the order of Op.
// clang-format off
constexpr auto kOps = std::to_array<OpInfo>({
  {Op::kAdd, "Add", kArithmetic, 2, 2, "", kNumbers, kAlu, kAlu950, None, None, kAdding, kBinary},
  {Op::kSub, "Sub", kArithmetic, 2, 2, "", kNumbers, kAlu, kAlu950, SubOrDiv, None, {.0107, .0213, 22}, kBinary},
  {Op::kMul, "Mul", kArithmetic, 2, 2, "", kNumbers, kAlu, {kUint16, kUint32, kBfloat16}, None, None, {.0110, .0206, 23}, kBinary},
  {Op::kDiv, "Div", kArithmetic, 2, 2, "", kNumbers, kFloats, kNone, SubOrDiv, None, {.0460, .0454, 29}, kBinary},
  {Op::kPow, "Pow", kArithmetic, 2, 2, "", kNumbers, kFloatsI32, kNone, Power, Power950, {.6647, .6199, 730}},
  {Op::kMin, "Min", kElementwise, 1, kAnyNumber, "", kNumbers, kAlu, kAlu950, None, None, {.0111, .0215, 20}, kBinary},
  {Op::kMax, "Max", kElementwise, 1, kAnyNumber, "", kNumbers, kAlu, kAlu950, None, None, {.0111, .0215, 20}, kBinary},
  {Op::kNeg, "Neg", kArithmetic, 1, 1, "", kNumbers, kAlu, {kInt8}, None, None, kScaling, kInPlace},
  {Op::kAbs, "Abs", kArithmetic, 1, 1, "", kNumbers, kFloatsI32, {kInt8, kInt16}, Absolute, None, {.0077, .0147, 20}, kInPlace},
  {Op::kSign, "Sign", kElementwise, 1, 1, "", kNumbers, kFloatsI32, kNone, Fixed<8192>, Fixed<0>, {.0855, .1701, 119}},
  {Op::kExp, "Exp", kElementwise, 1, 1, "", kReals, kFloats, kNone, None, None, kTranscendental, kInPlace},
  {Op::kLog, "Log", kElementwise, 1, 1, "", kReals, kFloats, kNone, None, None, kTranscendental, kInPlace},
  {Op::kSqrt, "Sqrt", kElementwise, 1, 1, "", kReals, kFloats, kNone, None, None, kTranscendental, kInPlace},
  {Op::kRsqrt, "Rsqrt", kElementwise, 1, 1, "", kReals, kFloats, kNone, OneTile, None, {.0071, .0143, 21}, kInPlace},
  {Op::kReciprocal, "Reciprocal", kElementwise, 1, 1, "", kReals, kFloats, kNone, Fixed<8192>, Fixed<8192>, {.0078, .0146, 21}, kInPlace},
  {Op::kRelu, "Relu", kElementwise, 1, 1, "", kNumbers, kFloatsI32, kNone, None, None, {.0077, .0154, 20}, kInPlace},
  {Op::kLeakyRelu, "LeakyRelu", kElementwise, 1, 1, "alpha", kReals, kFloats, kNone, None, None, kAdding, kInPlace},
  {Op::kSigmoid, "Sigmoid", kElementwise, 1, 1, "", kReals, kFloats, kNone, Fixed<256>, Fixed<0>, {.1011, .1256, 116}},
  {Op::kTanh, "Tanh", kElementwise, 1, 1, "", kReals, kFloats, kNone, Fixed<8192>, Fixed<0>, kTanhCost},
  {Op::kErf, "Erf", kElementwise, 1, 1, "", kReals, kFloats, kNone, ErrorFunction, Fixed<0>, kErfCost},
  {Op::kGelu, "Gelu", kElementwise, 1, 1, "approximate", kReals, kFloats, kNone, OneTile, Fixed<0>, WithProducts(kErfCost, 4)},
  {Op::kClip, "Clip", kElementwise, 1, 3, "", kNumbers, kFloats, kNone, Fixed<8192>, Fixed<8192>, WithProducts(kAdding, 1)},
  {Op::kSin, "Sin", kElementwise, 1, 1, "", kReals, kNone, kNone, None, None, {}},
  {Op::kCos, "Cos", kElementwise, 1, 1, "", kReals, kNone, kNone, None, None, {}},
  {Op::kFloor, "Floor", kElementwise, 1, 1, "", kReals, kNone, kNone, None, None, {}},
  {Op::kCeil, "Ceil", kElementwise, 1, 1, "", kReals, kNone, kNone, None, None, {}},
  {Op::kRound, "Round", kElementwise, 1, 1, "", kReals, kNone, kNone, None, None, {}},
  {Op::kMod, "Mod", kElementwise, 2, 2, "fmod", kNumbers, kNone, kNone, None, None, {}},
  {Op::kBitShift, "BitShift", kArithmetic, 2, 2, "direction", kIntegers, kNone, kNone, None, None, {}},
  {Op::kBitwiseAnd, "BitwiseAnd", kElementwise, 2, 2, "", kIntegers, {kInt16, kUint16, kInt32}, kNone, Fixed<8192>, Fixed<8192>, kLogic},
  {Op::kBitwiseOr, "BitwiseOr", kElementwise, 2, 2, "", kIntegers, kNone, kNone, None, None, {}},
  {Op::kBitwiseXor, "BitwiseXor", kElementwise, 2, 2, "", kIntegers, kNone, kNone, None, None, {}},
  {Op::kIota, "Iota", kElementwise, 0, 0, "shape dynamicDims axis to", kNumbers, kNone, kNone, None, None, {}},
  {Op::kEqual, "Equal", kPredicate, 2, 2, "", kAnything, kCompared, kWide950, Comparison<false>, None, kComparing, kNeedsReserve},
  {Op::kNotEqual, "NotEqual", kPredicate, 2, 2, "", kAnything, kCompared, kWide950, Comparison<false>, None, kComparing, kNeedsReserve},
  {Op::kLess, "Less", kPredicate, 2, 2, "", kNumbers, kFloatsI32, kWide950, Comparison<true>, None, kComparing, kNeedsReserve},
  {Op::kLessOrEqual, "LessOrEqual", kPredicate, 2, 2, "", kNumbers, kCompared, kWide950, Comparison<true>, None, kComparing, kNeedsReserve},
  {Op::kGreater, "Greater", kPredicate, 2, 2, "", kNumbers, kCompared, kWide950, Comparison<true>, None, kComparing, kNeedsReserve},
  {Op::kGreaterOrEqual, "GreaterOrEqual", kPredicate, 2, 2, "", kNumbers, kCompared, kWide950, Comparison<true>, None, kComparing, kNeedsReserve},
  {Op::kAnd, "And", kPredicate, 2, 2, "", kBools, kBools, kNone, Fixed<8192>, None, kLogic, kInPlace},
  {Op::kOr, "Or", kPredicate, 2, 2, "", kBools, kBools, kNone, Fixed<8192>, None, kLogic, kInPlace},
  {Op::kNot, "Not", kPredicate, 1, 1, "", kBools, kBools, kNone, Negation, None, kLogic, kInPlace},
  {Op::kIsNaN, "IsNaN", kPredicate, 1, 1, "", kReals, kFloats, kNone, NanTest, None, WithProducts(kComparing, 1)},
  {Op::kWhere, "Where", kElementwise, 3, 3, "", kAnything, kAlu | kCompared, kAlu950, Selection, None, {.0273, .0384, 67}, kNeedsReserve},
  {Op::kCast, "Cast", kElementwise, 1, 1, "to", kAnything, kMoved, kNone, Conversion, None, {.0102, .0156, 20}},
  {Op::kConstant, "Constant", kMovement, 0, 0, "value intValue to", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kExpand, "Expand", kMovement, 1, 1, "shape dynamicDims", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kReduceSum, "ReduceSum", kReduction, 1, 1, "axes keepDims", kNumbers, {kFloat32, kInt32}, kNone, None, None, kReducing},
  {Op::kReduceMean, "ReduceMean", kReduction, 1, 1, "axes keepDims", kNumbers, kF32, kNone, None, None, kReducing},
  {Op::kReduceProd, "ReduceProd", kReduction, 1, 1, "axes keepDims", kNumbers, kF32, kNone, None, None, kReducing},
  {Op::kReduceMax, "ReduceMax", kReduction, 1, 1, "axes keepDims", kAnything, kFloats, {kInt32, kUint32, kInt64, kUint64}, None, None, kReducing},
  {Op::kReduceMin, "ReduceMin", kReduction, 1, 1, "axes keepDims", kAnything, kFloats, {kInt32, kUint32, kInt64, kUint64}, None, None, kReducing},
  {Op::kReduceAny, "ReduceAny", kReduction, 1, 1, "axes keepDims", kAnything, kF32, kNone, None, None, kReducing},
  {Op::kReduceAll, "ReduceAll", kReduction, 1, 1, "axes keepDims", kAnything, kF32, kNone, None, None, kReducing},
  {Op::kArgMax, "ArgMax", kReduction, 1, 1, "axes keepDims", kNumbers, {kFloat32, kInt32}, kNone, None, None, WithProducts(kReducing, 2)},
  {Op::kTranspose, "Transpose", kMovement, 1, 1, "perm", kAnything, kShuffled, kNone, Fixed<8192>, Dense, kCopying},
  {Op::kReshape, "Reshape", kMovement, 1, 1, "shape dynamicDims", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kSlice, "Slice", kMovement, 1, 1, "axes starts ends steps", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kConcat, "Concat", kMovement, 1, kAnyNumber, "axis", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kGather, "Gather", kMovement, 2, 2, "axis", kAnything, kShuffled, kNone, None, None, {.1873, .1875, 17}, kNeedsReserve},
  {Op::kCumSum, "CumSum", kReduction, 1, 1, "axis exclusive reverse", kNumbers, kNone, kNone, None, None, {}},
  {Op::kTopK, "TopK", kReduction, 1, 1, "axis k smallest outputs", kNumbers, kNone, kNone, None, None, {}},
  {Op::kGatherElements, "GatherElements", kMovement, 2, 2, "axis", kAnything, kNone, kNone, None, None, {}},
  {Op::kScatterND, "ScatterND", kMovement, 3, 3, "", kAnything, kNone, kNone, None, None, {}},
  {Op::kMatMul, "MatMul", kProduct, 2, 2, "to", kNumbers, kNone, kNone, None, None, {}},
  {Op::kGroupedMatMul, "GroupedMatMul", kProduct, 3, 3, "to", kNumbers, kNone, kNone, None, None, {}},
  {Op::kAttention, "Attention", kProduct, 3, 4, "isCausal scale", kReals, kNone, kNone, None, None, {}},
  {Op::kInput, "Input", kMovement, 0, 0, "", kAnything, kMoved, kNone, None, None, {}},
  {Op::kView, "View", kMovement, 0, 0, "", kAnything, kMoved, kNone, None, None, {}},
  {Op::kCopy, "Copy", kMovement, 1, 1, "", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kDuplicate, "Duplicate", kMovement, 1, 1, "", kAnything, kMoved, kNone, None, None, kCopying},
  {Op::kBroadcast, "Broadcast", kMovement, 1, 1, "", kAnything, kMoved, kNone, None, None, kCopying},
});
// clang-format on

static_assert([] {
  for (size_t i = 0; i < kOps.size(); ++i) {
    if (static_cast<size_t>(kOps[i].op) != i) return false;
  }
  return true;
}());

const VectorCost& CostOf(Op op, bool approximate) {
  return approximate ? kTanhGelu : InfoOf(op).cost;
}

}  // namespace

const OpInfo& InfoOf(Op op) { return kOps[static_cast<size_t>(op)]; }

absl::Span<const OpInfo> GraphOps() { return {kOps.data(), static_cast<size_t>(Op::kInput)}; }

bool IsNative(Op op, DType dtype, const Chip& chip) {
  const OpInfo& info = InfoOf(op);
  if (chip.arch == kArch950) return (info.native | info.also_native_on_950).Has(dtype);
  // The older classes move these types but do not compute on them.
  const bool lacks_type = chip.arch != kArch910B && (dtype == kBfloat16 || BytesOf(dtype) == 8);
  return info.native.Has(dtype) && (info.kind == kMovement || !lacks_type);
}

std::optional<Expr> ScratchOf(Op op, const CallShape& call, const Chip& chip) {
  return (chip.arch == kArch950 ? InfoOf(op).scratch_on_950 : InfoOf(op).scratch)(call);
}

double CyclesPerElement(Op op, DType dtype, bool approximate) {
  const VectorCost& cost = CostOf(op, approximate);
  if (BytesOf(dtype) <= 2) return cost.cycles_per_16_bit_element;
  return cost.cycles_per_32_bit_element * (BytesOf(dtype) == 8 ? 2 : 1);
}

int64_t HeadCycles(Op op, bool approximate) { return CostOf(op, approximate).head_cycles; }

}  // namespace tilesmith

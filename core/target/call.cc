#include "core/target/call.h"

#include "core/target/elementwise.h"
#include "core/target/gathers.h"
#include "core/target/moves.h"
#include "core/target/reductions.h"

namespace tilesmith {

std::optional<Implementation> Implement(const Target& target, const Call& call) {
  using enum Op;
  switch (call.op) {
      // clang-format off
    case kAdd: case kSub: case kMul: case kDiv: case kMod: case kPow: case kMin: case kMax:
    case kNeg: case kAbs: case kSign: case kExp: case kLog: case kSqrt: case kRsqrt:
    case kReciprocal: case kRelu: case kLeakyRelu: case kSigmoid: case kTanh: case kErf: case kGelu:
    case kSin: case kCos: case kFloor: case kCeil: case kRound: case kClip:
    case kEqual: case kNotEqual: case kLess: case kLessOrEqual: case kGreater: case kGreaterOrEqual:
    case kAnd: case kOr: case kNot: case kIsNaN: case kWhere: case kCast: case kIota:
    case kBitShift: case kBitwiseAnd: case kBitwiseOr: case kBitwiseXor:
      return ImplementElementwise(target, call);
    // clang-format on
    case kDuplicate:
      return ImplementDuplicate(target, call);
    case kCopy:
    case kBroadcast:
    case kTranspose:
      return ImplementMove(target, call);
    case kGather:
    case kGatherElements:
      return ImplementGather(target, call);
    case kReduceSum:
      return ImplementReduction(target, call, FoldKind::kSum);
    case kReduceProd:
      return ImplementReduction(target, call, FoldKind::kProduct);
    case kReduceMax:
      return ImplementReduction(target, call, FoldKind::kMax);
    case kReduceMin:
      return ImplementReduction(target, call, FoldKind::kMin);
    case kArgMax:
      return ImplementArgMax(target, call);
    case kCumSum:
      return ImplementCumSum(target, call);
    case kTopK:
      return ImplementTopK(target, call);
    // A graph's other ops are rewritten, or become loads and stores.
    case kInput:
    case kView:
    case kConstant:
    case kExpand:
    case kReshape:
    case kSlice:
    case kConcat:
    case kScatterND:
    case kReduceMean:
    case kReduceAny:
    case kReduceAll:
    case kMatMul:
    case kGroupedMatMul:
    case kAttention:
      break;
  }
  return std::nullopt;
}

}  // namespace tilesmith

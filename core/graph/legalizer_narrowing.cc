// Indices and counts are int64 in most graphs, but cost several times as much as int32 on chip. An
// op whose operands and result are known to fit int32 runs in that, and is widened afterwards.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/graph/legalizer.h"

namespace tilesmith {
namespace {

// The moves that are followed back from an operand, in search of a narrow value.
constexpr int kMaxMoves = 8;

bool OnlyRearranges(Op op) {
  return op == Op::kReshape || op == Op::kExpand || op == Op::kTranspose || op == Op::kSlice;
}

std::optional<IntegerRange> IfInt32(int64_t least, int64_t most) {
  if (least < LowestOf(DType::kInt32) || most > HighestOf(DType::kInt32)) return std::nullopt;
  return IntegerRange{least, most};
}

// Of a sum of up to `terms` values, which may be of none.
std::optional<IntegerRange> RangeOfSum(const IntegerRange& term, const Expr& terms) {
  const std::optional<int64_t> count = terms.constant();
  if (!count || *count > HighestOf(DType::kInt32)) return std::nullopt;
  return IfInt32(std::min<int64_t>(term.least, 0) * *count,
                 std::max<int64_t>(term.most, 0) * *count);
}

// `a` and `b` are of the first and last data operands. Nothing for an op that is not narrowed.
std::optional<IntegerRange> RangeOfResult(const Graph& graph, const Value& value,
                                          const IntegerRange& a, const IntegerRange& b) {
  const Op op = value.op;
  if (InfoOf(op).kind == OpKind::kPredicate) return IntegerRange{0, 1};
  if (op == Op::kAdd) return IfInt32(a.least + b.least, a.most + b.most);
  if (op == Op::kSub) return IfInt32(a.least - b.most, a.most - b.least);
  if (op == Op::kNeg) return IfInt32(-a.most, -a.least);
  if (op == Op::kAbs) return IfInt32(0, std::max(-a.least, a.most));
  if (op == Op::kMul) {
    const auto [least, most] =
        std::minmax({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
    return IfInt32(least, most);
  }
  if (op == Op::kMin) return IfInt32(std::min(a.least, b.least), std::min(a.most, b.most));
  if (op == Op::kMax) return IfInt32(std::max(a.least, b.least), std::max(a.most, b.most));
  if (op == Op::kWhere) return IfInt32(std::min(a.least, b.least), std::max(a.most, b.most));
  if (op == Op::kDiv && b.least > 0) {
    return IfInt32(std::min<int64_t>(a.least / b.least, 0), std::max<int64_t>(a.most / b.least, 0));
  }
  if (op == Op::kMod && b.least > 0) return IfInt32(value.fmod ? 1 - b.most : 0, b.most - 1);
  if (op != Op::kCumSum && op != Op::kReduceSum) return std::nullopt;
  Expr terms = 1;
  for (const int axis : value.axes) terms *= graph[value.inputs[0]].type.shape[axis];
  return RangeOfSum(a, terms);
}

}  // namespace

std::optional<IntegerRange> Legalizer::NarrowRangeOf(ValueId id) const {
  for (int moves = 0; moves < kMaxMoves && OnlyRearranges(graph_[id].op); ++moves)
    id = graph_[id].inputs[0];
  if (const auto constant = IntegerIn(id)) return IfInt32(*constant, *constant);
  if (graph_[id].op != Op::kCast) return std::nullopt;
  if (const auto known = ranges_.find(id); known != ranges_.end()) return known->second;
  const Value& source = graph_[graph_[id].inputs[0]];
  DType from = source.type.dtype;
  if (source.op == Op::kIota) {
    const Expr& count = source.type.shape[source.axes[0]];
    return IfInt32(0, std::max<int64_t>(count.constant().value_or(HighestOf(from)) - 1, 0));
  }
  // Bytes are widened by way of int32.
  if (from == DType::kInt32 && source.op == Op::kCast && BytesOf(DTypeOf(source.inputs[0])) == 1)
    from = DTypeOf(source.inputs[0]);
  if (from == DType::kBool) return IntegerRange{0, 1};
  if (IsFloat(from) || BytesOf(from) == 8) return std::nullopt;
  return IfInt32(LowestOf(from), HighestOf(from));
}

ValueId Legalizer::Narrow(ValueId id) {
  Value value = graph_[id];
  if (value.op == Op::kCast) return Cast(value.inputs[0], DType::kInt32);
  if (value.op == Op::kConstant) return Cast(id, DType::kInt32);
  const std::pair key(id, DType::kInt32);
  if (const auto earlier = casts_.find(key); earlier != casts_.end()) return earlier->second;
  value.inputs[0] = Narrow(value.inputs[0]);
  value.type.dtype = DType::kInt32;
  return casts_[key] = graph_.Add(std::move(value));
}

std::optional<ValueId> Legalizer::Narrowed(Value value) {
  const bool divides = value.op == Op::kDiv || value.op == Op::kMod;
  const bool gives_bools = InfoOf(value.op).kind == OpKind::kPredicate;
  auto* const data = value.inputs.begin() + (value.op == Op::kWhere ? 1 : 0);
  std::vector<IntegerRange> operands;
  for (auto* input = data; input != value.inputs.end(); ++input) {
    const auto range = DTypeOf(*input) == DType::kInt64 ? NarrowRangeOf(*input) : std::nullopt;
    if (!range) return std::nullopt;
    operands.push_back(*range);
  }
  const auto range = RangeOfResult(graph_, value, operands.front(), operands.back());
  if (!gives_bools) value.type.dtype = DType::kInt32;
  if (!range || !(divides || IsNative(value, DType::kInt32, value.type.dtype))) return std::nullopt;
  for (auto* input = data; input != value.inputs.end(); ++input) *input = Narrow(*input);
  const ValueId narrow = Compute(std::move(value));
  if (gives_bools) return narrow;
  const ValueId wide = Cast(narrow, DType::kInt64);
  ranges_.emplace(wide, *range);
  return wide;
}

}  // namespace tilesmith

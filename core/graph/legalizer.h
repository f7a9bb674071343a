// Builds a graph from only the calls that a target implements. legalizer.cc chooses how,
// legalizer_casts.cc and legalizer_division.cc hold the longer expansions, and
// legalizer_narrowing.cc, legalizer_tiny_products.cc and legalizer_top_k.cc avoid what is slow.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/graph/graph.h"
#include "core/space/tensor.h"
#include "core/target/op_table.h"
#include "core/target/target.h"

namespace tilesmith {

struct IntegerRange {
  int64_t least = 0;
  int64_t most = 0;
};

class Legalizer {
 public:
  explicit Legalizer(const Target& target) : target_(target) {}

  // `value` has its inputs in the new graph. Nothing if the target cannot compute it.
  std::optional<ValueId> Lower(Value value);

  Graph& graph() { return graph_; }

 private:
  DType DTypeOf(ValueId id) const { return graph_[id].type.dtype; }
  std::optional<int64_t> IntegerIn(ValueId id) const;
  bool IsNative(const Value& value, DType operands, DType result);
  ValueId Unsupported();

  ValueId Add(Value value);
  ValueId Integer(DType dtype, const Expr& integer);
  ValueId Real(double real);
  // An elementwise op on operands that come from those of the value being lowered.
  ValueId Apply(Op op, std::initializer_list<ValueId> inputs, Value attributes = {});
  ValueId WithInteger(Op op, ValueId id, const Expr& integer);
  ValueId Reshaped(ValueId id, Shape shape);
  ValueId ShiftBy(ValueId id, int64_t bits, bool left);

  ValueId Compute(Value value);
  std::optional<ValueId> Simplified(const Value& value, DType dtype);
  ValueId ComputeIn(Value value, DType dtype);
  ValueId Expanded(Value value, DType dtype);
  ValueId InSignedOrder(Value value, DType dtype);
  ValueId MixedPower(const Value& value);
  std::optional<ValueId> RewriteReduction(const Value& value);
  std::optional<ValueId> TinyProducts(const Value& value);
  std::optional<ValueId> TopKOfBestGroups(const Value& value);

  ValueId Cast(ValueId id, DType to);
  std::optional<ValueId> CastConstant(ValueId id, DType to);
  ValueId DirectCast(ValueId id, DType to);
  ValueId FloatToInteger(ValueId id, DType to);
  ValueId IntegerToFloat(ValueId id, DType to);
  ValueId IntegerToInteger(ValueId id, DType to);

  // Of an int64 value that is a widened one, perhaps rearranged, or a constant that fits int32.
  std::optional<IntegerRange> NarrowRangeOf(ValueId id) const;
  // Such a value as int32.
  ValueId Narrow(ValueId id);
  // Nothing unless it can be computed in int32.
  std::optional<ValueId> Narrowed(Value value);

  // Div and Mod on integers.
  ValueId Divide(const Value& value);
  std::optional<ValueId> DivideByPowerOfTwo(const Value& value);
  std::optional<ValueId> DivideInt64BySmallConstant(const Value& value);
  ValueId SignedQuotient(ValueId a, ValueId b);
  ValueId Uint64Quotient(ValueId a, ValueId b);
  // Turns a remainder with the dividend's sign into one with the divisor's.
  ValueId WithSignOf(ValueId divisor, ValueId remainder);

  const Target& target_;
  Graph graph_;
  absl::flat_hash_map<std::pair<ValueId, DType>, ValueId> casts_;
  absl::flat_hash_map<ValueId, IntegerRange> ranges_;  // Of the results of Narrowed.
  // By dividend and divisor: part of the quotient, and the int32 that is left to divide.
  absl::flat_hash_map<std::pair<ValueId, int64_t>, std::pair<ValueId, ValueId>> divisions_;
  // By a TopK's input, `k` and `smallest`: the numbers of the groups, and their elements.
  absl::flat_hash_map<std::tuple<ValueId, int64_t, bool>, std::pair<ValueId, ValueId>> best_groups_;
  absl::flat_hash_set<ValueId> sorted_whole_;  // What those leave to sort is not grouped again.
  absl::flat_hash_map<std::tuple<Op, DType, DType, bool, double>, bool> is_native_;
  // Of the value being lowered.
  int origin_ = 0;
  Shape shape_;
  bool supported_ = true;  // Once it is false, the ids that methods return mean nothing.
};

}  // namespace tilesmith

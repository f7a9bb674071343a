// TopK of a few from long rows. Sorting costs many times as much as taking a maximum, so a row is
// cut into groups of neighbours, and only the `k` groups with the best maxima are sorted. They hold
// the whole result: any other element comes after each of their maxima, by value or by place.
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/graph/legalizer.h"

namespace tilesmith {
namespace {

// The size of a group, or nothing if groups would not pay for their further stages and loads.
std::optional<int64_t> GroupSizeFor(const Expr& rows, int64_t length, int64_t k) {
  constexpr int64_t kLongRow = 16384;
  constexpr int64_t kManyElements = 1 << 20;
  // Loading a group takes as long as sorting so many elements.
  constexpr int64_t kLoadCost = 8;
  // Groups' numbers are sorted as floats.
  constexpr int64_t kMaxGroups = 1 << 24;
  const bool is_large = length >= kLongRow ||
                        (length >= 1024 && rows.constant().value_or(0) >= kManyElements / length);
  if (!is_large || rows.Is(0) || length > HighestOf(DType::kInt32)) return std::nullopt;
  std::optional<int64_t> best;
  int64_t least_cost = length / 4;
  for (int64_t size = 4; size <= 1024; ++size) {
    // Groups that are not whole blocks have to be rearranged on chip.
    const int64_t cost =
        length / size + k * (size + kLoadCost) + (size % 16 == 0 ? 0 : length / 32);
    if (length % size != 0 || length / size > kMaxGroups || cost > least_cost) continue;
    best = size;
    least_cost = cost;
  }
  return best;
}

}  // namespace

ValueId Legalizer::Reshaped(ValueId id, Shape shape) {
  if (shape == graph_[id].type.shape) return id;
  return Add({.op = Op::kReshape, .type = {DTypeOf(id), std::move(shape)}, .inputs = {id}});
}

std::optional<ValueId> Legalizer::TopKOfBestGroups(const Value& value) {
  using enum DType;
  const ValueId x = value.inputs[0];
  const DType dtype = DTypeOf(x);
  const Shape shape = graph_[x].type.shape;
  const Expr rows = Product(absl::MakeConstSpan(shape).first(shape.size() - 1));
  const int64_t length = shape.back().constant().value_or(0);
  const int64_t k = value.type.shape.back().constant().value_or(length);
  // A minimum is NaN if any of its group is, where a TopK would put that NaN last.
  if (!target_.has_generator || (value.smallest && IsFloat(dtype))) return std::nullopt;
  const std::optional<int64_t> size = GroupSizeFor(rows, length, k);
  if (!size || sorted_whole_.contains(x)) return std::nullopt;
  const int64_t groups = length / *size;

  const auto top_k = [&](ValueId id, bool smallest, bool gives_indices) {
    sorted_whole_.insert(id);
    return Compute({.op = Op::kTopK,
                    .type = {gives_indices ? kInt64 : DTypeOf(id), {rows, k}},
                    .inputs = {id},
                    .axes = {1},
                    .smallest = smallest,
                    .gives_indices = gives_indices});
  };
  const std::tuple key(x, k, value.smallest);
  if (!best_groups_.contains(key)) {
    const ValueId extremes = Compute({.op = value.smallest ? Op::kReduceMin : Op::kReduceMax,
                                      .type = {dtype, {rows, groups, 1}},
                                      .inputs = {Reshaped(x, {rows, groups, *size})},
                                      .axes = {2}});
    const ValueId ranked =
        top_k(Reshaped(extremes, {rows, groups}), value.smallest, /*gives_indices=*/true);
    // They go back into the row's order, so that the first still wins a tie.
    const ValueId chosen =
        Cast(top_k(Cast(ranked, kFloat32), /*smallest=*/true, /*gives_indices=*/false), kInt32);
    const DType index =
        rows.constant().value_or(INT64_MAX) <= HighestOf(kInt32) / groups ? kInt32 : kInt64;
    const ValueId row = Compute({.op = Op::kIota, .type = {index, {rows, 1}}, .axes = {0}});
    shape_ = {rows, k};
    const ValueId places =
        Apply(Op::kAdd, {Cast(chosen, index), WithInteger(Op::kMul, row, groups)});
    const ValueId members = Add({.op = Op::kGather,
                                 .type = {dtype, {rows, k, *size}},
                                 .inputs = {Reshaped(x, {rows * groups, *size}), places},
                                 .axes = {0}});
    const ValueId candidates = Reshaped(members, {rows, k * *size});
    best_groups_[key] = {chosen, candidates};
  }
  const auto [chosen, candidates] = best_groups_[key];
  const ValueId best = top_k(candidates, value.smallest, value.gives_indices);
  if (!value.gives_indices) return Reshaped(best, value.type.shape);

  // From a place among the candidates to one in the row.
  const ValueId place = Cast(best, kInt32);
  const ValueId slot = WithInteger(Op::kDiv, place, *size);
  const ValueId group = Add({.op = Op::kGatherElements,
                             .type = {kInt32, {rows, k}},
                             .inputs = {chosen, slot},
                             .axes = {1}});
  const ValueId skipped = WithInteger(Op::kMul, Apply(Op::kSub, {group, slot}), *size);
  return Reshaped(Cast(Apply(Op::kAdd, {place, skipped}), kInt64), value.type.shape);
}

}  // namespace tilesmith

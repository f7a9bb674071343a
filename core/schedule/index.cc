#include "core/schedule/index.h"

#include <algorithm>

#include "core/base/limits.h"
#include "core/expr/simplify.h"

namespace tilesmith {
namespace {

void ListFactors(const Expr& product, int64_t& scale, std::vector<Expr>& factors) {
  if (product.op() == ExprOp::kMul) {
    for (const Expr& factor : product.args()) ListFactors(factor, scale, factors);
  } else if (!product.constant()) {
    factors.push_back(product);
  } else {
    scale = Apply(ExprOp::kMul, scale, *product.constant()).value_or(0);
  }
}

// Nothing unless `part` is plainly a factor of `whole`, and leaves more than 1.
std::optional<Expr> ExactQuotient(const Expr& whole, const Expr& part) {
  int64_t whole_scale = 1;
  int64_t part_scale = 1;
  std::vector<Expr> left;
  std::vector<Expr> taken;
  ListFactors(whole, whole_scale, left);
  ListFactors(part, part_scale, taken);
  if (whole_scale <= 0 || part_scale <= 0 || whole_scale % part_scale != 0) return std::nullopt;
  for (const Expr& factor : taken) {
    const auto found = std::ranges::find(left, factor);
    if (found == left.end()) return std::nullopt;
    left.erase(found);
  }
  const Expr quotient = Simplify(whole_scale / part_scale * Product(left));
  return quotient.Is(1) ? std::nullopt : std::optional(quotient);
}

// Works for any index, if the reshape only splits the input's axes.
std::optional<TensorIndex> JoinSplitAxes(const TensorIndex& index, const Shape& result,
                                         const Shape& input) {
  if (index.flat) return std::nullopt;
  TensorIndex before;
  size_t next = 0;
  for (const Expr& extent : input) {
    const size_t first = next;
    Expr covered = 1;
    while (covered != extent && next < result.size()) covered = Simplify(covered * result[next++]);
    if (covered != extent) return std::nullopt;
    before.by_axis.push_back(
        Flatten(absl::MakeConstSpan(index.by_axis).subspan(first, next - first),
                Shape(result.begin() + first, result.begin() + next)));
  }
  return before;
}

// Works for any reshape, if whole axes of the nest walk each axis of `shape` exactly.
std::optional<TensorIndex> Unflatten(Affine flat, const Shape& shape, const Nest& nest) {
  const Shape strides = StridesOf(shape);
  TensorIndex index{.by_axis = std::vector<Affine>(shape.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (Expr covered = 1; covered != shape[axis];) {
      const auto* term = std::ranges::find(flat.terms, Simplify(covered * strides[axis]),
                                           &std::pair<AxisId, Expr>::second);
      if (term == flat.terms.end()) return std::nullopt;
      index.by_axis[axis].Add(Affine::Of(term->first), covered);
      covered = Simplify(covered * nest.axes[term->first].extent);
      flat.terms.erase(term);
    }
  }
  return flat == Affine() ? std::optional(index) : std::nullopt;
}

}  // namespace

Affine AddressOf(absl::Span<const Affine> by_axis, const Shape& strides) {
  Affine address;
  for (size_t axis = 0; axis < by_axis.size(); ++axis) {
    if (!strides[axis].Is(0)) address.Add(by_axis[axis], strides[axis]);
  }
  return address;
}

Affine Flatten(absl::Span<const Affine> by_axis, const Shape& shape) {
  const Shape strides = StridesOf(shape);
  Affine flat;
  for (size_t axis = 0; axis < by_axis.size(); ++axis) flat.Add(by_axis[axis], strides[axis]);
  return flat;
}

Affine Flatten(const TensorIndex& index, const Shape& shape) {
  return index.flat ? *index.flat : Flatten(index.by_axis, shape);
}

TensorIndex BeforeReshape(const TensorIndex& index, const Shape& result, const Shape& input,
                          const Nest& nest) {
  if (auto joined = JoinSplitAxes(index, result, input)) return *std::move(joined);
  const Affine flat = Flatten(index, result);
  return Unflatten(flat, input, nest).value_or(TensorIndex{.flat = flat});
}

std::optional<TensorIndex> BeforeBroadcast(const TensorIndex& index, const Shape& result,
                                           const Shape& operand) {
  const size_t skipped = result.size() - operand.size();
  TensorIndex before{.by_axis = std::vector<Affine>(operand.size())};
  if (std::ranges::all_of(operand, [](const Expr& extent) { return extent.Is(1); })) return before;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const bool repeats = axis < skipped || operand[axis - skipped].Is(1);
    if (index.flat && repeats && !result[axis].Is(1)) return std::nullopt;
    if (!index.flat && !repeats) before.by_axis[axis - skipped] = index.by_axis[axis];
  }
  return index.flat ? index : before;
}

std::optional<Affine> TakeAxes(const Expr& extent, const Nest& nest, AxisList& axes) {
  Affine walk;
  for (Expr covered = 1; covered != extent; axes.erase(axes.begin())) {
    if (axes.empty()) return std::nullopt;
    const Expr& inner = nest.axes[axes.front()].extent;
    Affine longer = Affine::Of(axes.front());
    longer.Add(walk, inner);
    walk = std::move(longer);
    covered = covered.Is(1) ? inner : Simplify(covered * inner);
  }
  return walk;
}

std::optional<Shape> CommonSplit(Shape a, Shape b) {
  Shape common;
  while (!a.empty() && !b.empty()) {
    if (a.back() != b.back() && !ExactQuotient(b.back(), a.back())) std::swap(a, b);
    if (a.back() == b.back()) {
      b.pop_back();
    } else if (const auto quotient = ExactQuotient(b.back(), a.back())) {
      b.back() = *quotient;
    } else {
      return std::nullopt;
    }
    common.insert(common.begin(), a.back());
    a.pop_back();
  }
  return a.empty() && b.empty() && common.size() <= kMaxRank ? std::optional(common) : std::nullopt;
}

}  // namespace tilesmith

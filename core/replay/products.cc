#include "core/replay/products.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/dtype.h"
#include "core/replay/number.h"
#include "core/replay/odometer.h"
#include "core/replay/reductions.h"
#include "core/replay/shapes.h"

namespace tilesmith::replay {
namespace {

constexpr Estimate kUnknown = {0, std::numeric_limits<double>::infinity()};
// Finer than any float32.
constexpr int kNoGrid = -1024;

// Each product may be rounded too, before it is added.
double DotError(int64_t terms, int64_t roundings) {
  return RelativeError(DType::kFloat32, std::min(roundings, terms) + 1, terms + 1);
}

// Doubles hold these sums exactly, since the factors have 8 bits.
Interval IntegerDot(const Factors& row, const Factors& column) {
  double sum = 0;
  for (size_t i = 0; i < row.terms.size(); ++i) sum += row.terms[i].middle * column.terms[i].middle;
  if (!row.exact || !column.exact) return Interval::Unspecified();
  return Interval::Exactly(WrapTo(DType::kInt32, static_cast<int64_t>(sum)));
}

// Whether every product and partial sum is a multiple of 2^grid that float32 holds.
bool SumIsExact(Terms terms) {
  return terms.grid >= -126 && terms.size <= std::ldexp(1.0, terms.grid + 24);
}

class ProductBounder {
 public:
  ProductBounder(const Value& value, absl::Span<const BoundedTensor> operands, int64_t roundings,
                 absl::Span<Interval> result, absl::Span<Terms> terms)
      : value_(value),
        operands_(operands),
        roundings_(roundings),
        result_(result),
        terms_(terms),
        depth_(operands[0].type.shape.back()),
        columns_(operands[1].type.shape.size() > 1 ? operands[1].type.shape.back() : 1) {}

  void Batches() {
    const Shape& a = operands_[0].type.shape;
    const Shape& b = operands_[1].type.shape;
    const int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
    const Shape batch(value_.shape.begin(),
                      value_.shape.end() - (a.size() > 1 ? 1 : 0) - (b.size() > 1 ? 1 : 0));
    Odometer lefts(batch, BroadcastStrides(BatchAxesOf(a), batch), 0);
    Odometer rights(batch, BroadcastStrides(BatchAxesOf(b), batch), 0);
    while (next_ < value_.elements) MultiplyRows(lefts.Next() * rows, rows, rights.Next());
  }

  void Groups() {
    Interval rest = Interval::Exactly(0);
    int64_t begin = 0;
    for (int64_t group = 0; group < operands_[2].type.elements; ++group) {
      const Interval given = operands_[2].at(group);
      if (!given.exact()) {
        rest = Interval::Unspecified();
        break;
      }
      const int64_t end = std::clamp(given.low, begin, value_.shape[0]);
      if (end > begin) MultiplyRows(begin, end - begin, group);
      begin = end;
    }
    std::ranges::fill(result_.subspan(next_), rest);
  }

 private:
  // Appends the products of some rows of the left operand with one matrix of the right one.
  void MultiplyRows(int64_t first_row, int64_t rows, int64_t matrix) {
    std::vector<Factors> columns;
    columns.reserve(columns_);
    for (int64_t j = 0; j < columns_; ++j) {
      columns.emplace_back(operands_[1], matrix * depth_ * columns_ + j, columns_, depth_);
    }
    for (int64_t i = first_row; i < first_row + rows; ++i) {
      const Factors row(operands_[0], i * depth_, 1, depth_);
      for (const Factors& column : columns) {
        if (IsFloat(value_.operation.operands)) {
          const DotProduct dot = Dot(row, column, roundings_);
          result_[next_] = CastEstimate(dot.sum, value_.dtype);
          if (!terms_.empty()) terms_[next_] = dot.terms;
        } else {
          result_[next_] = Bound({Op::kCast, DType::kInt32, value_.dtype}, IntegerDot(row, column));
        }
        ++next_;
      }
    }
  }

  const Value& value_;
  absl::Span<const BoundedTensor> operands_;
  int64_t roundings_;
  absl::Span<Interval> result_;
  absl::Span<Terms> terms_;
  int64_t depth_;
  int64_t columns_;
  int64_t next_ = 0;
};

}  // namespace

int64_t DepthOf(const Model& model, const Value& value) {
  const Family family = FamilyOf(value.operation.op);
  if (family == Family::kAttention) return model.values[value.operands[1]].shape[2];
  const bool multiplies = family == Family::kMatMul || family == Family::kGroupedMatMul;
  return multiplies ? model.values[value.operands[0]].shape.back() : 0;
}

Estimate EstimateOf(DType dtype, Interval interval) {
  if (interval.unspecified()) return kUnknown;
  const double low = AsReal(Convert(interval.low, dtype, DType::kFloat64));
  const double high = AsReal(Convert(interval.high, dtype, DType::kFloat64));
  if (interval.exact()) return {low, 0};
  return std::isfinite(high - low) ? Estimate{(low + high) / 2, (high - low) / 2} : kUnknown;
}

Interval CastEstimate(Estimate estimate, DType dtype) {
  const auto [middle, radius] = estimate;
  if (!std::isfinite(radius)) return Interval::Unspecified();
  return Bound({Op::kCast, DType::kFloat32, dtype},
               Rounded(DType::kFloat32, middle - radius, middle + radius));
}

Factors::Factors(const BoundedTensor& tensor, int64_t start, int64_t stride, int64_t count) {
  terms.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto [middle, radius] =
        terms.emplace_back(EstimateOf(tensor.type.dtype, tensor.at(start + i * stride)));
    largest = std::isnan(middle) ? kUnknown.radius : std::max(largest, std::abs(middle) + radius);
    exact = exact && radius == 0;
    if (std::isnormal(middle)) grid = std::min(grid, GridOf(middle));
  }
}

DotProduct Dot(const Factors& row, const Factors& column, int64_t roundings) {
  constexpr double kLeastNormal = 0x1p-126;
  const int64_t terms = std::ssize(row.terms);
  const Estimate* const left = row.terms.data();
  const Estimate* const right = column.terms.data();
  const bool exact = row.exact && column.exact;
  double sum = 0;
  double size = 0;
  for (int64_t i = 0; i < terms; ++i) {
    const double term = left[i].middle * right[i].middle;
    sum += term;
    if (std::isfinite(term)) size += std::abs(term);
  }
  double spread = 0;
  for (int64_t i = 0; i < terms && !exact; ++i) {
    spread += std::abs(left[i].middle) * right[i].radius +
              left[i].radius * (std::abs(right[i].middle) + right[i].radius);
  }
  const Terms all = {size + spread, exact ? row.grid + column.grid : kNoGrid};
  if (exact && std::isnan(sum)) return {{sum, 0}, all};
  const double error =
      spread + all.size * DotError(terms, roundings) + static_cast<double>(terms) * kLeastNormal;
  // Whether a partial sum overflows depends on the order.
  if (!std::isfinite(RoundTo(DType::kFloat32, size + error))) return {kUnknown, all};
  return {{sum, SumIsExact(all) || std::isinf(sum) ? 0 : error}, all};
}

void BoundProducts(const Value& value, absl::Span<const BoundedTensor> operands, int64_t roundings,
                   absl::Span<Interval> result, absl::Span<Terms> terms) {
  ProductBounder bounder(value, operands, roundings, result, terms);
  if (value.operation.op == Op::kGroupedMatMul) {
    bounder.Groups();
  } else {
    bounder.Batches();
  }
}

Interval BoundBiased(Interval sum, Terms terms, int64_t count, Interval bias, int64_t roundings) {
  const Interval last = Bound({Op::kAdd, DType::kFloat32, DType::kFloat32}, sum, bias);
  const Estimate rest = EstimateOf(DType::kFloat32, sum);
  const Estimate start = EstimateOf(DType::kFloat32, bias);
  terms.size += std::abs(start.middle) + start.radius;
  if (start.radius > 0) terms.grid = kNoGrid;
  if (std::isnormal(start.middle)) terms.grid = std::min(terms.grid, GridOf(start.middle));
  if (!std::isfinite(rest.middle + start.middle) || SumIsExact(terms)) return last;
  const double error = rest.radius + start.radius + terms.size * DotError(count, roundings);
  return Hull(DType::kFloat32, last,
              CastEstimate({rest.middle + start.middle, error}, DType::kFloat32));
}

}  // namespace tilesmith::replay

#include "core/replay/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "core/base/dtype.h"
#include "core/replay/odometer.h"
#include "core/replay/shapes.h"

namespace tilesmith::replay {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();
// Below this, no float32 sum or product overflows.
constexpr double kSafeSize = 0x1p126;
// Of scaling a score, adding the mask and taking off the maximum, with room to spare.
constexpr double kScoreError = 0x1p-22;

// A key that a query sees.
struct Weight {
  int64_t key = 0;
  Estimate score;
  double weight = 0;
  double slack = 0;
};

// The keys and values of one head.
class AttentionHead {
 public:
  AttentionHead(const Value& value, absl::Span<const BoundedTensor> operands, int64_t head)
      : value_(value), length_(operands[1].type.shape[2]) {
    const int64_t depth = operands[1].type.shape[3];
    const int64_t width = value.shape[3];
    scale_ = value.scale.value_or(depth == 0 ? 1 : 1 / std::sqrt(static_cast<double>(depth)));
    for (int64_t key = 0; key < length_; ++key) {
      keys_.emplace_back(operands[1], (head * length_ + key) * depth, 1, depth);
      largest_key_ = std::max(largest_key_, keys_.back().largest);
    }
    for (int64_t column = 0; column < width; ++column) {
      columns_.emplace_back(operands[2], head * length_ * width + column, width, length_);
    }
  }

  // `biases` are what is added to the scores of the first keys. The query sees no others.
  void Attend(const Factors& query, absl::Span<const Estimate> biases,
              absl::Span<Interval> result) const {
    const std::optional<std::vector<Weight>> weights = Weigh(query, biases);
    for (size_t i = 0; i < result.size(); ++i) {
      // Whether a hidden NaN shows depends on which blocks a kernel skips.
      const bool safe = weights && columns_[i].largest * static_cast<double>(length_) < kSafeSize;
      result[i] =
          safe ? CastEstimate(Mean(*weights, columns_[i]), value_.dtype) : Interval::Unspecified();
    }
  }

 private:
  // Nothing if a score may be NaN or infinite.
  std::optional<std::vector<Weight>> Weigh(const Factors& query,
                                           absl::Span<const Estimate> biases) const {
    const int64_t depth = std::ssize(query.terms);
    const double reach = query.largest * largest_key_ * static_cast<double>(depth);
    if (length_ > 0 && !std::isless(reach * std::max(std::abs(scale_), 1.0), kSafeSize)) {
      return std::nullopt;
    }
    std::vector<Weight> weights;
    double greatest = kHidden;
    for (int64_t key = 0; key < std::ssize(biases); ++key) {
      const Estimate bias = biases[key];
      if (bias.middle == kHidden) continue;
      if (!std::isfinite(bias.middle + bias.radius)) return std::nullopt;
      const Estimate dot = Dot(query, keys_[key], depth).sum;
      const double size = std::abs(scale_ * dot.middle) + std::abs(bias.middle);
      weights.push_back({key,
                         {scale_ * dot.middle + bias.middle,
                          std::abs(scale_) * dot.radius + bias.radius + kScoreError * size}});
      greatest = std::max(greatest, weights.back().score.middle);
    }
    // Half of the last place of a rounded weight; the sums over keys; and an Exp for the weight and
    // for each later block of at least 16 keys, whose maximum may rescale it.
    const DType dtype = value_.operation.operands;
    const double rounding = dtype == DType::kBfloat16  ? 0x1p-8
                            : dtype == DType::kFloat16 ? 0x1p-11
                                                       : 0;
    const double error = rounding + static_cast<double>(2 * length_ + 64) * 0x1p-24;
    const double underflow = dtype == DType::kFloat16 ? 0x1p-24 : 0x1p-125;
    for (Weight& each : weights) {
      const double below = each.score.middle - greatest;
      each.weight = std::exp(below);
      each.slack =
          std::exp(below * (1 - kScoreError) + each.score.radius + error) - each.weight + underflow;
    }
    return weights;
  }

  static Estimate Mean(const std::vector<Weight>& weights, const Factors& column) {
    if (weights.empty()) return {};
    double total = 0;
    double slack = 0;
    double sum = 0;
    double error = 0;
    for (const Weight& each : weights) {
      const auto [middle, radius] = column.terms[each.key];
      total += each.weight;
      slack += each.slack;
      sum += each.weight * middle;
      error += each.slack * (std::abs(middle) + radius) + each.weight * radius;
    }
    // The scores are too coarse to weigh by, as under a mask of -3e38. Any mean is still bounded.
    if (slack > total / 2) return {0, column.largest * (1 + 0x1p-6)};
    const double mean = sum / total;
    return {mean, (error + std::abs(mean) * slack) / (total - slack)};
  }

  const Value& value_;
  int64_t length_;
  double scale_ = 1;
  std::vector<Factors> keys_;
  double largest_key_ = 0;
  std::vector<Factors> columns_;
};

Estimate BiasOf(const BoundedTensor& mask, int64_t index) {
  const Estimate entry = EstimateOf(mask.type.dtype, mask.at(index));
  if (mask.type.dtype != DType::kBool) return entry;
  if (entry.radius > 0) return {0, std::numeric_limits<double>::infinity()};
  return {entry.middle != 0 ? 0 : kHidden, 0};
}

}  // namespace

void BoundAttention(const Value& value, absl::Span<const BoundedTensor> operands,
                    absl::Span<Interval> result) {
  const Shape& q = operands[0].type.shape;
  const Shape& k = operands[1].type.shape;
  const int64_t width = value.shape[3];
  const bool masked = operands.size() > 3;
  const Shape scores = {q[0], q[1], q[2], k[2]};
  const Shape strides = masked ? BroadcastStrides(operands[3].type.shape, scores) : Shape(4, 0);
  Odometer mask_rows({q[0], q[1], q[2]}, strides, 0);
  // The queries of the heads that share one head of keys follow one another.
  const int64_t queries = q[1] / k[1] * q[2];
  for (int64_t head = 0; head < k[0] * k[1]; ++head) {
    const AttentionHead keys(value, operands, head);
    for (int64_t row = head * queries; row < (head + 1) * queries; ++row) {
      std::vector<Estimate> biases(value.is_causal ? std::min(row % q[2] + 1, k[2]) : k[2]);
      const int64_t start = mask_rows.Next();
      for (int64_t key = 0; masked && key < std::ssize(biases); ++key) {
        biases[key] = BiasOf(operands[3], start + key * strides[3]);
      }
      keys.Attend(Factors(operands[0], row * q[3], 1, q[3]), biases,
                  result.subspan(row * width, width));
    }
  }
}

}  // namespace tilesmith::replay

#include "core/search/domain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace tilesmith {
namespace {

int64_t Tiles(int64_t extent, int64_t tile) { return (extent - 1) / tile + 1; }

std::optional<int64_t> PowerOfTwoFrom(int64_t value) {
  if (value > int64_t{1} << 62) return std::nullopt;
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

std::optional<int64_t> PowerOfTwoUpTo(int64_t value) {
  if (value < 1) return std::nullopt;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}

std::optional<int64_t> MultipleUpTo(int64_t value, int64_t unit) {
  return unit == 1 ? value : Apply(ExprOp::kSub, value, *Apply(ExprOp::kMod, value, unit));
}

std::optional<int64_t> MultipleFrom(int64_t value, int64_t unit) {
  return unit == 1 ? value : Apply(ExprOp::kAlign, value, unit);
}

}  // namespace

std::optional<int64_t> Domain::AtLeast(int64_t value) const {
  value = std::max(value, range_.low);
  if (value > range_.high) return std::nullopt;
  std::optional<int64_t> member;
  if (steps_ == Steps::kMultiples) {
    member = MultipleFrom(value, multiple_of_);
  } else if (steps_ == Steps::kPowersOfTwo) {
    member = PowerOfTwoFrom(std::max(value, multiple_of_));
    if (member && *member % multiple_of_ != 0) return std::nullopt;
  } else {
    member = value < multiple_of_
                 ? std::min(PowerOfTwoFrom(value).value_or(multiple_of_), multiple_of_)
                 : MultipleFrom(value, multiple_of_);
    return std::min(member.value_or(range_.high), range_.high);
  }
  return member <= range_.high ? member : std::nullopt;
}

std::optional<int64_t> Domain::AtMost(int64_t value) const {
  value = std::min(value, range_.high);
  std::optional<int64_t> member;
  if (steps_ == Steps::kMultiples) {
    member = MultipleUpTo(value, multiple_of_);
  } else if (steps_ == Steps::kPowersOfTwo) {
    member = PowerOfTwoUpTo(value);
    if (member && *member % multiple_of_ != 0) return std::nullopt;
  } else if (value == range_.high) {
    member = value;
  } else {
    member = value < multiple_of_ ? PowerOfTwoUpTo(value) : MultipleUpTo(value, multiple_of_);
  }
  return member >= range_.low ? member : std::nullopt;
}

Interval Domain::SameTileCounts(int64_t value) const {
  int64_t inner = 1;  // The elements of the extents that are whole.
  int64_t tile = value;
  for (const int64_t extent : tile_of_) {
    if (extent <= 0 || tile <= 0) break;
    if (tile < extent) {
      const int64_t tiles = Tiles(extent, tile);
      const auto next = Apply(ExprOp::kMul, inner, Tiles(extent, tiles - 1));
      return {inner * Tiles(extent, tiles), next ? *next - 1 : value};
    }
    inner *= extent;
    tile /= extent;
  }
  return Interval::Point(value);
}

Interval Domain::Narrow(int64_t high) const {
  const auto first = AtLeast(range_.low);
  const auto last = AtMost(high);
  return first && last ? Interval{*first, *AtLeast(SameTileCounts(*last).low)} : Interval::Empty();
}

std::pair<Interval, Interval> Domain::Split(Interval values) const {
  // Sizes act by their ratios, so a wide range is halved by ratio.
  const auto low = static_cast<double>(values.low);
  const auto high = static_cast<double>(values.high);
  const int64_t middle = values.low > 0 && high >= 4 * low
                             ? static_cast<int64_t>(std::sqrt(low * high))
                             : std::midpoint(values.low, values.high);
  const Interval last = SameTileCounts(*AtMost(middle));
  return {{values.low, *AtLeast(last.low)}, {*AtLeast(last.high + 1), values.high}};
}

}  // namespace tilesmith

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

int64_t Domain::SmallestAlike(int64_t member) const {
  return tile_of_ <= 0 || member > tile_of_ ? member
                                            : *AtLeast(Tiles(tile_of_, Tiles(tile_of_, member)));
}

Interval Domain::Narrow(int64_t high) const {
  const auto first = AtLeast(range_.low);
  const auto last = AtMost(high);
  return first && last ? Interval{*first, SmallestAlike(*last)} : Interval::Empty();
}

std::pair<Interval, Interval> Domain::Split(Interval values) const {
  // Sizes act by their ratios, so a wide range is halved by ratio.
  const auto low = static_cast<double>(values.low);
  const auto high = static_cast<double>(values.high);
  const int64_t middle = values.low > 0 && high >= 4 * low
                             ? static_cast<int64_t>(std::sqrt(low * high))
                             : std::midpoint(values.low, values.high);
  const int64_t last = *AtMost(middle);
  if (tile_of_ <= 0 || last >= tile_of_)
    return {{values.low, last}, {*AtLeast(middle + 1), values.high}};
  const int64_t fewer_tiles = Tiles(tile_of_, last) - 1;
  return {{values.low, SmallestAlike(last)}, {*AtLeast(Tiles(tile_of_, fewer_tiles)), values.high}};
}

}  // namespace tilesmith

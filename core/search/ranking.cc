#include "core/search/ranking.h"

#include <algorithm>
#include <bit>

namespace tilesmith {
namespace {

bool MayBeat(const Rank& bound, absl::Span<const Interval> box,
             absl::Span<const Variable> variables, const Candidate& holder) {
  if (bound != holder.rank) return bound < holder.rank;
  for (size_t i = 0; i < box.size(); ++i) {
    const bool larger_wins = variables[i].tile_of.empty();
    const int64_t best = larger_wins ? box[i].high : box[i].low;
    if (best != holder.values[i]) return (best > holder.values[i]) == larger_wins;
  }
  return false;
}

bool AllAlike(const Rank& bound, absl::Span<const Interval> box,
              absl::Span<const Variable> variables, const Candidate& holder) {
  if (bound.source != holder.rank.source) return false;
  for (size_t i = 0; i < box.size(); ++i) {
    const auto kind = [&](int64_t value) -> int64_t {
      if (variables[i].alike == Alike::kIfEqual) return value;
      return variables[i].alike == Alike::kAlways ? 0
                                                  : std::bit_width(static_cast<uint64_t>(value));
    };
    const int64_t held = kind(holder.values[i]);
    if (kind(box[i].low) != held || kind(box[i].high) != held) return false;
  }
  return true;
}

}  // namespace

bool Ranking::MayAdmit(const Rank& bound, absl::Span<const Interval> box,
                       absl::Span<const Variable> variables) const {
  if (best_.size() == capacity_ && !MayBeat(bound, box, variables, best_.back())) return false;
  return capacity_ == 1 || std::ranges::none_of(best_, [&](const Candidate& holder) {
           return AllAlike(bound, box, variables, holder) &&
                  !MayBeat(bound, box, variables, holder);
         });
}

void Ranking::Admit(const Rank& rank, absl::Span<const Interval> box,
                    absl::Span<const Variable> variables) {
  auto loser = std::ranges::find_if(
      best_, [&](const Candidate& holder) { return AllAlike(rank, box, variables, holder); });
  if (loser == best_.end()) {
    if (best_.size() < capacity_) best_.emplace_back();
    loser = best_.end() - 1;
  }
  const auto place = std::find_if(best_.begin(), loser, [&](const Candidate& holder) {
    return MayBeat(rank, box, variables, holder);
  });
  loser->rank = rank;
  loser->values.resize(box.size());
  std::ranges::transform(box, loser->values.begin(), &Interval::low);
  std::rotate(place, loser, loser + 1);
}

}  // namespace tilesmith

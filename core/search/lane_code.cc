#include "core/search/lane_code.h"

#include "core/search/lane_steps.h"

namespace tilesmith {

LaneSlots::LaneSlots(size_t count) {
  size_t size = (count + 1) * sizeof(Lanes);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would clear them.
  bytes_ = std::make_unique_for_overwrite<std::byte[]>(size);
  void* start = bytes_.get();
  first_ = static_cast<Lanes*>(std::align(alignof(Lanes), count * sizeof(Lanes), start, size));
}

bool LaneCode::Bind(absl::Span<const Interval> registers, const LaneSlots& slots) const {
  const auto fill = [&](Slot slot, double value) {
    const TwoWide::Vector both = {value, value};
    auto* vectors = reinterpret_cast<TwoWide::Vector*>(&slots[slot]);
#pragma GCC unroll 4
    for (size_t i = 0; i < kLanes / 2; ++i) vectors[i] = both;
  };
  for (const auto& [slot, index, expected] : inputs_) {
    const Interval values = registers[index];
    if (values.empty() || values.low < expected.low || values.high > expected.high) return false;
    fill(slot, static_cast<double>(values.low));
  }
  for (const auto& [slot, value] : literals_) fill(slot, value);
  return true;
}

[[gnu::noinline]] uint32_t LaneCode::Run(const LaneSlots& slots) const {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return RunWithAvx2(steps_.data(), &slots[0]);
#endif
  return RunTwoWide(steps_.data(), &slots[0]);
}

int64_t LaneCode::StepsToRun(size_t lanes) const {
  return static_cast<int64_t>(steps_.size() * (lanes + 4) / 6);
}

}  // namespace tilesmith

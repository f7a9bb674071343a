#include "core/emulator/clock.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace tilesmith::emulator {
namespace {

void JoinTimes(Times& times, const Times& other) {
  std::ranges::transform(times, other, times.begin(),
                         [](uint32_t a, uint32_t b) { return std::max(a, b); });
}

}  // namespace

std::string NameOf(CoreId core) {
  return absl::StrCat(core.is_cube ? "cube core " : "core ", core.index);
}

void Clock::Join(const Clock& other) {
  JoinTimes(own, other.own);
  if (heard_ == nullptr) heard_ = other.heard_;
  if (other.heard_ == nullptr || other.heard_ == heard_) return;
  std::vector<Entry> joined = *heard_;
  auto at = joined.begin();
  for (const Entry& entry : *other.heard_) {
    while (at != joined.end() && at->core < entry.core) ++at;
    if (at == joined.end() || at->core != entry.core) at = joined.insert(at, entry);
    JoinTimes(at->times, entry.times);
  }
  heard_ = std::make_shared<const std::vector<Entry>>(std::move(joined));
}

Clock Clock::SentBy(CoreId owner) const {
  Clock sent;
  sent.heard_ = std::make_shared<const std::vector<Entry>>(1, Entry{owner, own});
  sent.Join(*this);
  sent.own = {};
  return sent;
}

uint32_t Clock::Heard(CoreId core, int entry) const {
  if (heard_ == nullptr) return 0;
  const auto found = std::ranges::lower_bound(*heard_, core, {}, &Entry::core);
  return found != heard_->end() && found->core == core ? found->times[entry] : 0;
}

}  // namespace tilesmith::emulator

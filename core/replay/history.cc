#include "core/replay/history.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/replay/fault.h"

namespace tilesmith::replay {
namespace {

// As the core `viewer` would call it.
std::string LaneName(Lane lane, Member viewer) {
  if (lane.member == viewer) return kPipeNames[lane.pipe];
  return absl::StrCat(kPipeNames[lane.pipe], " of the group's ", kMemberNames[lane.member]);
}

}  // namespace

std::map<int64_t, History::Accesses>::iterator History::SplitAt(int64_t byte) {
  const auto after = spans_.upper_bound(byte);
  if (after == spans_.begin()) return spans_.emplace_hint(after, byte, Accesses());
  const auto holder = std::prev(after);
  return holder->first == byte ? holder : spans_.emplace_hint(after, byte, holder->second);
}

absl::Status History::Access(const Pipes& pipes, int64_t begin, int64_t end, bool writes,
                             absl::string_view memory) {
  const Work& current = pipes.current();
  const auto races = [&](const Work& earlier) {
    const bool itself = earlier.lane == current.lane && earlier.number == current.number;
    return !itself && !pipes.HasEnded(earlier.lane, earlier.number);
  };
  const auto first = SplitAt(begin);
  const auto last = SplitAt(end);
  for (auto span = first; span != last; ++span) {
    auto& [write, reads] = span->second;
    const auto race = [&](const Work& earlier, const char* verb) {
      return Fault("race: it ", writes ? "writes " : "reads ", memory, " bytes ",
                   Range(span->first, std::next(span)->first), " on ",
                   kPipeNames[current.lane.pipe], " while ", earlier.step->label, " may still ",
                   verb, " them on ", LaneName(earlier.lane, current.lane.member));
    };
    for (const Work& read : reads) {
      if (writes && races(read)) return race(read, "read");
    }
    if (races(write)) return race(write, "write");
    if (writes) continue;
    auto* const own = std::ranges::find(reads, current.lane, &Work::lane);
    (own == reads.end() ? reads.emplace_back() : *own) = current;
  }
  if (writes) {
    // Whatever is ordered after this write is ordered after all that it replaces.
    first->second = {current};
    spans_.erase(std::next(first), last);
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::replay

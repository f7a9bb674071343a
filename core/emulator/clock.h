// Vector clocks: how much of each core's work is known to have ended.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

struct CoreId {
  auto operator<=>(const CoreId&) const = default;

  // What GetBlockIdx returns there, or -1 for no core.
  int index = -1;
  bool is_cube = false;
};

// Such as "core 3" or "cube core 1".
std::string NameOf(CoreId core);

// For each of a core's pipes, the time of an instruction. The last entry counts the core's waits
// for other cores.
using Times = std::array<uint32_t, kPipes + 1>;
inline constexpr int kWaits = kPipes;

class Clock {
 public:
  void Join(const Clock& other);
  // What `owner`, whose clock this is, tells another core.
  Clock SentBy(CoreId owner) const;
  // An entry of `core`'s times, as far as flags between cores have told of it.
  uint32_t Heard(CoreId core, int entry) const;

  // Those of the core that has this clock.
  Times own = {};

 private:
  struct Entry {
    CoreId core;
    Times times;
  };

  // Sorted by core, and shared, since it changes far less often than `own`.
  std::shared_ptr<const std::vector<Entry>> heard_;
};

}  // namespace tilesmith::emulator

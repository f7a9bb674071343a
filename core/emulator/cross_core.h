// The flags between one launch's cores.
//
// Each core has a counter for each id. A set takes part in a round, whose mode says who else must
// set, and whose counters then go up. A wait takes one from its counter, and learns what had ended
// before that round's sets.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "core/emulator/clock.h"
#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

// The cores of one launch.
struct Grid {
  // How many blocks the chip runs at once.
  int64_t Resident(const Hardware& hardware) const;
  int CoresInBlock() const { return type.cubes + type.vectors; }
  // Cores are numbered block by block, with the cube core first.
  CoreId CoreAt(int64_t number) const;

  KernelType type;
  int64_t blocks;
};

class CrossCoreFlags {
 public:
  enum Mode : uint8_t { kSameKind = 0, kVectorPair = 1, kCubeAndVectors = 2, kCubeAndVector = 4 };

  explicit CrossCoreFlags(const Grid& grid) : grid_(grid) {}

  void Set(Core& core, int mode, Pipe pipe, int id);
  // Checks a wait's arguments, and returns the number of its counter.
  int CounterOf(const Core& core, int mode, Pipe pipe, int id) const;
  bool IsRaised(CoreId core, int counter) const;
  // The counter must be raised.
  void Take(Core& core, Pipe pipe, int counter);

  [[noreturn]] void FailDeadlock(const Core& core, int counter) const;
  void CheckNoneIsLeft(const Machine& machine) const;

 private:
  using Key = std::pair<CoreId, int>;

  struct Signal {
    Site site;
    CoreId setter;
    Clock clock;
  };
  struct Route {
    std::vector<CoreId> setters;
    std::vector<CoreId> receivers;
    // The receivers' counter.
    int counter;
  };
  // The sets whose rounds still lack another core's.
  struct Gathering {
    Route route;
    std::map<CoreId, std::deque<Signal>> sets;
  };
  struct Counter {
    std::deque<Signal> raised;
    // For each wait that has passed, its place among all of the core's.
    std::vector<uint32_t> waits;
    int mode = 0;
  };
  struct LastSet {
    Site site;
    Pipe pipe;
    uint32_t time;
  };

  void CheckArguments(const Core& core, int mode, Pipe pipe, int id) const;
  Route RouteOf(const Core& core, int mode, int id) const;
  void CheckOrder(const Core& core, Pipe pipe, int counter, const Clock& clock);
  void Raise(const Core& core, int mode, Key key, const Signal& signal);

  const Grid& grid_;
  // By mode, and by the first setter and its counter.
  std::map<std::pair<int, Key>, Gathering> gatherings_;
  std::map<Key, Counter> counters_;
  std::map<Key, LastSet> last_sets_;
};

}  // namespace tilesmith::emulator

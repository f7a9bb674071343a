// Poison stands for a value that a chip leaves undefined. It flows through calls, copies and the
// workspace like a value, and is a fault only when it reaches an output or an index read.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/replay/program.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {

// The complement of a place in the list of causes; 0 for a sound value.
using Poison = int32_t;

inline Poison Either(Poison first, Poison second) { return first != 0 ? first : second; }

enum class Harm : uint8_t { kUnwritten, kOverwritten, kPadding, kScratch, kAdvanced, kWorkspace };

// Where each poison came from.
class Causes {
 public:
  // A poison with no cause, which a read replaces by one that names the reader.
  static constexpr Poison kNeverWritten = ~0;

  explicit Causes(const Program& program) : program_(program) {}

  // Blames the step that `core` is at. A harm that a read finds names the `tile` that is read, and
  // kOverwritten the `other` that wrote there.
  Poison Blame(const Core& core, Harm harm, int64_t byte, int32_t tile = 0, int32_t other = 0);
  std::string Explain(Poison poison) const;

 private:
  // The step, the core, the harm and the two tiles.
  using Key = std::tuple<const Step*, int64_t, Harm, int32_t, int32_t>;
  struct Cause {
    Key key;
    // Where it first happened.
    int64_t byte = 0;
  };

  const Program& program_;
  std::vector<Cause> causes_ = {Cause()};
  absl::flat_hash_map<Key, Poison> known_;
  Poison latest_ = kNeverWritten;
};

}  // namespace tilesmith::replay

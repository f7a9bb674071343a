#pragma once

#include <cstdint>
#include <map>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/replay/pipes.h"

namespace tilesmith::replay {

// Who has touched each byte of one memory in this stage. Two accesses, one of them a write, race
// unless the later one's clock covers the earlier.
class History {
 public:
  // Records an access by the pipes' current work. `memory` names it in a fault.
  absl::Status Access(const Pipes& pipes, int64_t begin, int64_t end, bool writes,
                      absl::string_view memory);

 private:
  struct Accesses {
    Work write;
    // The latest of each lane since then.
    absl::InlinedVector<Work, 2> reads;
  };

  std::map<int64_t, Accesses>::iterator SplitAt(int64_t byte);

  // Each entry holds from its byte up to the next entry's.
  std::map<int64_t, Accesses> spans_;
};

}  // namespace tilesmith::replay

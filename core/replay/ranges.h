// Follows a program's transfers as ranges of device memory, with no data.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/replay/walk.h"

namespace tilesmith::replay {

struct Survey {
  // A wrong coverage or a race. It is kept apart since a run with data describes those better.
  absl::Status verdict;
  // False if a stage both reads and writes a region in too many pieces to compare, or if what
  // it writes is in place or depends on indices.
  bool races_checked = true;
  int64_t transfers = 0;
  int64_t calls = 0;
  // What a run with data would cost, in elements handled; it saturates.
  int64_t data_work = 0;
};

// The indices that are read take turns at the ends of their axis and of their dtype, and the ends
// of groups are those of the first seeded inputs. A sampled walk has no verdict.
absl::StatusOr<Survey> SurveyRanges(Program& program, const Model& model,
                                    const WalkOptions& options);

// Adds to `fault` the step, core and loop indices that write `byte` of a region. For a program that
// a whole walk has passed.
absl::Status BlameStore(Program& program, size_t region, int64_t byte, const absl::Status& fault);

}  // namespace tilesmith::replay

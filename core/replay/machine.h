// Runs a program on real numbers, in memories whose shadow says what each byte is worth.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

struct Execution {
  // Little-endian, in the graph's order.
  std::vector<std::string> outputs;
  // At least the longest chain of rounded partial results in any sum or product.
  int64_t roundings = 0;
};

// Fails on what Walk fails on, on a race in device memory, and on an output that gets poison or is
// not written exactly once. `budget` is Walk's.
absl::StatusOr<Execution> Execute(Program& program, const std::vector<Source>& inputs,
                                  int64_t budget);

}  // namespace tilesmith::replay

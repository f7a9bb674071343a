// The matmul tilings that are worth searching. docs/matmul.md lists them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/ops/matmul_variant.h"

namespace tilesmith {

struct MatmulPins {
  // By member name; each within its variable's range in EveryTiling.
  std::map<std::string, int64_t> members;
  int64_t buffer_copies = 0;  // 0 if free.
};

enum class Buffering : uint8_t {
  // L1 and L0 are double-buffered, and the two operands are loaded alike unless one is held.
  kUsual,
  // Each operand's L1 depth and each buffer's copies are searched, which takes far longer.
  kAny,
};

// The first buffering that can honour `pins`.
Buffering BufferingFor(const MatmulPins& pins);

// Its variables are its own choices, from which the members follow. The pins are built in.
Variant Shortlist(const MatmulProblem& problem, MatmulTemplate kind, const MatmulPins& pins,
                  Buffering buffering, const Chip& chip);

}  // namespace tilesmith

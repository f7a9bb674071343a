#pragma once

#include <string>
#include <vector>

#include "core/space/tuning_space.h"

namespace tilesmith {

// The least that a buffer holding scratch takes in a caller's space, by AutoFuse's rule.
inline constexpr int64_t kScratchFloorBytes = 8192;

struct BufferUse {
  std::string name;
  Expr bytes;  // Of one copy.
  Expr copies = 1;
  Expr payload_bytes;
  v1::Buffer::Use use = v1::Buffer::USE_DATA;
  int64_t align_bytes = 1;
};

struct ScopeUse {
  v1::Scope scope = v1::SCOPE_UB;
  std::vector<BufferUse> buffers;  // Containers, then scratch, builtin and reserved bytes.
  Expr total_bytes;
};

// The scopes that `space` uses, in the order of the enum, by CANN AutoFuse's rule.
std::vector<ScopeUse> OccupancyOf(const TuningSpace& space);

// Where each buffer starts. They lie back to back, the most strictly aligned first.
std::vector<Expr> OffsetsOf(const ScopeUse& scope);

}  // namespace tilesmith

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith {

// An axis of the destination, or several adjacent ones that the source treats alike.
struct BroadcastRun {
  Expr extent;
  bool expanded = false;
};

struct BroadcastCall {
  v1::BroadcastForm form = v1::FORM_COPY;
  std::vector<BroadcastRun> runs;
  size_t first_axis = 0;  // After this call, the axes from here on are all expanded.
};

// The vendor calls that expand a tile, innermost axes first. `axes` has the padded extent last, and
// leaves out those that are 1 in the destination.
std::vector<BroadcastCall> PlanBroadcast(absl::Span<const BroadcastRun> axes);

std::optional<Expr> ScratchOfBroadcast(const BroadcastCall& call, DType dtype, const Chip& chip);

}  // namespace tilesmith

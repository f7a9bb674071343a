// Why a chip cannot run a variant, in the caller's terms.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/limits.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/schedule/lower.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

absl::Status RefuseMissingCall(const MissingCall& missing, const v1::Graph& message,
                               const Chip& chip);

absl::Status RefuseUnaligned(absl::Span<const ir::AlignedRows> demands, const ir::Program& program,
                             const Chip& chip);

}  // namespace tilesmith

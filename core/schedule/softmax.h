#pragma once

#include <optional>

#include "core/schedule/attention_blocks.h"
#include "core/schedule/lower.h"

namespace tilesmith {

// Appends the vector cores' side of an attention to `stage`.
std::optional<MissingCall> AppendSoftmax(const AttentionBlocks& blocks, ir::Block& stage);

}  // namespace tilesmith

// PackV2TilingData, the vendor's 392-byte struct.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ops/pack_v2_splits.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Each value is a symbol with the member's name, as in `x2` or `startX[0]`.
std::vector<Field> PackV2Fields();

// The struct's values in that order. `elements` is the size of one input.
std::vector<int64_t> PackV2Values(const WordSplit& split, int64_t elements, int64_t element_bytes);
std::vector<int64_t> PackV2Values(const RowSplit& split, int64_t elements);

}  // namespace tilesmith

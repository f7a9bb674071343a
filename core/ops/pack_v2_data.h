// PackV2TilingData, the vendor's 392-byte struct.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ops/pack_v2_deals.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Names, types and counts, for a StructLayout.
std::vector<Field> PackV2Fields();

// The struct's values in that layout's order. `elements` is the size of one input.
std::vector<int64_t> PackV2Values(const WordDeal& deal, int64_t elements, int64_t element_bytes);
std::vector<int64_t> PackV2Values(const RowDeal& deal, int64_t elements);

}  // namespace tilesmith

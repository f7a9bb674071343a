#pragma once

#include <cstdint>
#include <vector>

#include "core/expr/interval.h"

namespace tilesmith::range {

// A size for each of the kernel's dims, and a range for each.
using Sizes = std::vector<int64_t>;
using Box = std::vector<Interval>;

Box BoxOf(const Sizes& sizes);
Sizes LowestCorner(const Box& box);
Sizes HighestCorner(const Box& box);
// The last size in the lower half of a range of several. Sizes act by their ratios.
int64_t Middle(Interval range);

}  // namespace tilesmith::range

#include "core/range/box.h"

#include <algorithm>
#include <cmath>

namespace tilesmith::range {

Box BoxOf(const Sizes& sizes) {
  Box box(sizes.size());
  std::ranges::transform(sizes, box.begin(), Interval::Point);
  return box;
}

Sizes LowestCorner(const Box& box) {
  Sizes sizes(box.size());
  std::ranges::transform(box, sizes.begin(), &Interval::low);
  return sizes;
}

Sizes HighestCorner(const Box& box) {
  Sizes sizes(box.size());
  std::ranges::transform(box, sizes.begin(), &Interval::high);
  return sizes;
}

int64_t Middle(Interval range) {
  if (range.low == 0) return 0;  // An empty tensor is a case of its own.
  if (range.high / 4 < range.low) return range.low + (range.high - range.low) / 2;
  return static_cast<int64_t>(
      std::sqrt(static_cast<double>(range.low) * static_cast<double>(range.high)));
}

}  // namespace tilesmith::range

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace tilesmith::replay {

// Follows one strided view through a box in row-major order, and starts over after the last index.
class Odometer {
 public:
  Odometer() = default;
  Odometer(absl::Span<const int64_t> extents, absl::Span<const int64_t> strides, int64_t start,
           int64_t scale = 1)
      : place_(start) {
    for (size_t i = extents.size(); i-- > 0;) {
      if (extents[i] != 1) wheels_.push_back({extents[i], strides[i] * scale, 0});
    }
  }

  // The current place; then moves on.
  int64_t Next() {
    const int64_t place = place_;
    for (Wheel& wheel : wheels_) {
      if (++wheel.index < wheel.extent) {
        place_ += wheel.stride;
        break;
      }
      place_ -= wheel.stride * (wheel.extent - 1);
      wheel.index = 0;
    }
    return place;
  }

 private:
  struct Wheel {
    int64_t extent;
    int64_t stride;
    int64_t index;
  };
  absl::InlinedVector<Wheel, 4> wheels_;
  int64_t place_ = 0;
};

}  // namespace tilesmith::replay

// TCubeTiling's rules, from the Ascend C manual.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/dtype.h"
#include "core/replay/formula.h"
#include "core/replay/launch.h"
#include "core/replay/matmul_walk.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

struct Product {
  TensorType a;
  TensorType b;
  DType output = DType::kFloat32;
  DType accumulator = DType::kFloat32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;

  Wide MultiplyAdds() const { return Wide{m} * n * (k + 16); }
};

// The plan's tiling, if it meets the rules and fits. Nothing if there is nothing to launch.
absl::StatusOr<std::optional<CubeTiling>> CheckedTiling(const Launch& launch, const Product& p);

}  // namespace tilesmith::replay

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/dtype.h"
#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

// Dense, row-major and little-endian. A bool is one byte.
struct HostTensor {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::string bytes;
};

// Runs a graph's or a matmul's plan on the caller's data, with all of Verify's checks but the
// comparison of results. `inputs` are the graph's in order, or a, b and then any bias. A wrong plan
// is DATA_LOSS; inputs unlike the request's INVALID_ARGUMENT; and more
// than a few minutes' work RESOURCE_EXHAUSTED.
absl::StatusOr<std::vector<HostTensor>> Run(const v1::TileRequest& request, const Chip& chip,
                                            const v1::Variant& variant, const v1::Plan& plan,
                                            absl::Span<const HostTensor> inputs);

}  // namespace tilesmith::replay

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::bench {

struct Workload {
  std::string name;
  v1::TileRequest request;
};

// The requests of one kind in examples/workloads, with `brief` set.
std::vector<Workload> WorkloadsOf(v1::Kernel::KindCase kind);

inline constexpr std::array<int64_t, 6> kOtherSizes = {1, 3, 47, 49, 257, 4099};

// `request` with its dynamic dims at each of kOtherSizes that is not the given size, then as given.
std::vector<v1::TileRequest> AtEachSize(const v1::TileRequest& request);

// Seeded matmuls of any dtype and layout on three chips, with sizes spread by ratio up to 32,768.
std::vector<v1::TileRequest> RandomProducts(size_t count);

// The same with the sizes of layers: any M up to 8,192, and for K and N a usual width or any size.
std::vector<v1::TileRequest> RandomLayers(size_t count);

// Such as "tokens=47".
std::string DimsOf(const v1::TileRequest& request);

}  // namespace tilesmith::bench

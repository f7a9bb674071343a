#pragma once

#include <cstdint>
#include <vector>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

// Requests of every kind to start from: the workloads and requests.txtpb.
const std::vector<v1::TileRequest>& SeedRequests();

// Makes one small edit that knows the API, since random bytes seldom get past a graph's names. The
// same `seed` makes the same edit.
void Mutate(v1::TileRequest& request, uint32_t seed);

}  // namespace tilesmith::test

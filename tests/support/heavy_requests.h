// Small, legal requests that would take seconds and gigabytes if nothing bounded their work.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

// x[1:] - x[:-1], again and again on a dynamic axis: each extent nests the one before.
v1::TileRequest Differences(int count = 80, int64_t rows = 8);
// Subtracts the mean of one axis and then of the other, so that every step is a stage of its own.
v1::TileRequest AlternatingMeans(int count = 500, int64_t columns = 100);
// One loop nest for each output, since no two have the same shape. Its plans are large.
v1::TileRequest ManyOutputs(int count = 1000, int64_t column_step = 8);
// A buffer whose size has exponentially many terms if it is multiplied out.
v1::TileRequest ProductOfSums(int variables = 20, int64_t most = 4);

struct HeavyRequest {
  std::string name;
  v1::TileRequest request;
};

// The four above as they stand.
std::vector<HeavyRequest> HeavyRequests();
// One of each kind, with other sizes and chips. No graph has more than 1,000 nodes.
std::vector<HeavyRequest> SeededHeavyRequests(uint32_t seed);

// The request's kernel and options, with every dim at 1, 2 and so on up to `shapes`.
v1::BatchTileRequest BatchOfShapes(const v1::TileRequest& request, int shapes);

}  // namespace tilesmith::test

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

struct RandomGraph {
  v1::TileRequest request;
  // An input that could stand in for a node, where its shape can be spelt.
  std::map<std::string, v1::Tensor> stand_ins;
};

// A valid request over any vector ops and dtypes, with a chip, a UB and options to match.
RandomGraph MakeRandomGraph(uint64_t seed);

// The same around a MatMul, a GroupedMatMul or an Attention, with views and ops before and after.
RandomGraph MakeRandomProducts(uint64_t seed);

// A smaller request that still `fails`.
v1::TileRequest Shrink(const RandomGraph& graph,
                       const std::function<bool(const v1::TileRequest&)>& fails);

}  // namespace tilesmith::test

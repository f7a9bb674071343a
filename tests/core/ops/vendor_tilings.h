// What the vendor's own tiler gave for 40 products, for the MDL template.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/support/data.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

struct VendorTiling {
  v1::TileRequest request;
  v1::TileRequest pinned;                  // With the template and every variable fixed.
  std::map<std::string, int64_t> members;  // Those that are not 0.
};

inline std::vector<VendorTiling> VendorTilings() {
  std::vector<VendorTiling> tilings;
  for (const google::protobuf::Struct& line : ReadCases("vendor_matmul_tilings.jsonl")) {
    VendorTiling& tiling = tilings.emplace_back();
    tiling.request = FromJson<v1::TileRequest>(ToJson(line.fields().at("request")));
    for (const auto& member : line.fields().at("vendor").struct_value().fields()) {
      const auto value = static_cast<int64_t>(member.second.number_value());
      if (value != 0) tiling.members[member.first] = value;
    }
    tiling.pinned = tiling.request;
    v1::Options& options = *tiling.pinned.mutable_options();
    options.set_tiling_key(1);
    for (const char* name : {"usedCoreNum", "singleCoreM", "singleCoreN", "singleCoreK", "baseM",
                             "baseN", "baseK", "depthA1", "depthB1", "stepM", "stepN", "stepKa",
                             "stepKb", "dbL0A", "dbL0B", "dbL0C", "iterateOrder"}) {
      (*options.mutable_pin())[name] = tiling.members.contains(name) ? tiling.members[name] : 0;
    }
  }
  return tilings;
}

}  // namespace tilesmith::test

#include "tests/benchmarks/workloads.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "tests/support/data.h"

namespace tilesmith::bench {

std::vector<Workload> WorkloadsOf(v1::Kernel::KindCase kind) {
  std::vector<Workload> workloads;
  for (const auto& path : test::WorkloadPaths()) {
    auto request = test::FromJson<v1::TileRequest>(test::ReadFile(path));
    request.mutable_options()->set_brief(true);
    if (request.kernel().kind_case() == kind)
      workloads.push_back({path.stem(), std::move(request)});
  }
  return workloads;
}

std::vector<v1::TileRequest> AtEachSize(const v1::TileRequest& request) {
  std::vector<v1::TileRequest> requests;
  for (const int64_t size : kOtherSizes) {
    v1::TileRequest resized = request;
    bool differs = false;
    for (auto& dim : *resized.mutable_dims()) differs |= std::exchange(dim.second, size) != size;
    if (differs) requests.push_back(std::move(resized));
  }
  requests.push_back(request);
  return requests;
}

std::string DimsOf(const v1::TileRequest& request) {
  return absl::StrJoin(request.dims(), ", ", absl::PairFormatter("="));
}

}  // namespace tilesmith::bench

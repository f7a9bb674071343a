#include "tests/benchmarks/workloads.h"

#include <random>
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

std::vector<v1::TileRequest> RandomProducts(size_t count) {
  constexpr std::array<const char*, 4> kDTypes = {"float16", "bfloat16", "float32", "int8"};
  constexpr std::array<const char*, 3> kChips = {"910B2", "910B4", "950PR_9589"};
  std::mt19937_64 random(1);
  const auto flip = [&] { return random() % 2 == 0; };
  const auto size = [&] {
    const uint64_t octave = uint64_t{16} << random() % 11;
    const uint64_t any = octave + random() % octave;
    return static_cast<int64_t>(flip() ? any : (any + 63) / 64 * 64);
  };
  std::vector<v1::TileRequest> requests(count);
  for (v1::TileRequest& request : requests) {
    request.mutable_platform()->set_soc(kChips[random() % kChips.size()]);
    v1::Matmul& matmul = *request.mutable_kernel()->mutable_matmul();
    const char* dtype = kDTypes[random() % kDTypes.size()];
    const int64_t k = size();
    const auto fill = [&](v1::Tensor& matrix, bool k_first) {
      const int64_t other = size();
      matrix.set_dtype(dtype);
      matrix.add_shape(k_first ? k : other);
      matrix.add_shape(k_first ? other : k);
    };
    matmul.set_transpose_a(flip());
    matmul.set_transpose_b(flip());
    matmul.set_bias(flip());
    fill(*matmul.mutable_a(), matmul.transpose_a());
    fill(*matmul.mutable_b(), !matmul.transpose_b());
  }
  return requests;
}

std::vector<v1::TileRequest> RandomLayers(size_t count) {
  constexpr auto kWidths =
      std::to_array<int64_t>({512, 768, 1024, 1536, 2048, 2560, 3072, 4096, 5120, 8192, 11008});
  std::mt19937_64 random(2);
  const auto up_to = [&](uint64_t most) { return static_cast<int64_t>(1 + random() % most); };
  const auto width = [&] {
    return up_to(5) > 2 ? kWidths[random() % kWidths.size()] : up_to(9000);
  };
  std::vector<v1::TileRequest> requests = RandomProducts(count);
  for (v1::TileRequest& request : requests) {
    v1::Matmul& matmul = *request.mutable_kernel()->mutable_matmul();
    const int64_t k = width();
    const auto resize = [&](v1::Tensor& matrix, bool k_first, int64_t other) {
      matrix.set_shape(k_first ? 0 : 1, k);
      matrix.set_shape(k_first ? 1 : 0, other);
    };
    resize(*matmul.mutable_a(), matmul.transpose_a(), up_to(up_to(2) == 1 ? 512 : 8192));
    resize(*matmul.mutable_b(), !matmul.transpose_b(), width());
  }
  return requests;
}

std::string DimsOf(const v1::TileRequest& request) {
  return absl::StrJoin(request.dims(), ", ", absl::PairFormatter("="));
}

}  // namespace tilesmith::bench

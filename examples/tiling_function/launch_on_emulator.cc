// Goes from a range of shapes to launches on the emulator, with no daemon. It asks once for a
// kernel and its tiling function; from then on, no shape needs Tilesmith.
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "core/emulator/emulator.h"
#include "core/engine/engine.h"
#include "google/protobuf/text_format.h"

namespace {

namespace emulator = tilesmith::emulator;

constexpr int64_t kColumns = 96;
constexpr const char* kRequest = R"(
  platform { soc: "Ascend910B2" }
  name: "row_sums"
  ranges { key: "rows" value { min: 0 max: 1000000 } }
  kernel { graph {
    inputs { name: "x" dtype: "float32" shape: [-1, 96] dynamic_dims: "rows" }
    nodes { op: "ReduceSum" inputs: "x" output: "y" axes: 1 }
    outputs: "y"
  } })";

// What a host program does for each launch. On a device it would pass its stream.
constexpr const char* kHostCode = R"(
extern "C" int launch_row_sums(void* const* buffers, const void* dims) {
  row_sums_launch launch;
  if (row_sums_tile(static_cast<const int64_t*>(dims), &launch) != 0) return 1;
  return row_sums_enqueue(buffers[0], buffers[1], buffers[2], launch.tiling_key, launch.block_dim,
                          launch.tiling_data, nullptr);
}
)";

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

absl::Status Launch(const emulator::Module& module, int64_t rows, int64_t workspace_bytes) {
  std::vector<float> x(rows * kColumns);
  std::vector<float> sums(rows);
  for (size_t i = 0; i < x.size(); ++i) sums[i / kColumns] += x[i] = static_cast<float>(i % 7);
  const auto outcome = module.Run(
      "launch_row_sums", {},
      {{.name = "x", .bytes = BytesOf(x)},
       {.name = "y", .role = emulator::Role::kOutput, .size = rows * int64_t{sizeof(float)}},
       {.name = "workspace", .role = emulator::Role::kWorkspace, .size = workspace_bytes}},
      BytesOf(std::vector{rows}));
  if (!outcome.ok()) return outcome.status();
  if (outcome->fault) return absl::DataLossError(outcome->fault->ToString());
  if (outcome->buffers[1].bytes != BytesOf(sums)) return absl::DataLossError("a sum is wrong");
  std::cout << rows << " rows: the sums are right\n";
  return absl::OkStatus();
}

absl::Status GenerateAndLaunch() {
  tilesmith::v1::GenerateKernelRequest request;
  if (!google::protobuf::TextFormat::ParseFromString(kRequest, &request)) {
    return absl::InvalidArgumentError("the request does not parse");
  }
  const auto generated = tilesmith::Engine().GenerateKernel(request);
  if (!generated.ok()) return generated.status();

  std::string source;  // row_sums.asc, then row_sums_tiling.h.
  for (const auto& file : generated->files()) source += file.content();
  const auto module = emulator::Compile(source + kHostCode, "row_sums.asc", emulator::Arch::k2201);
  if (!module.ok()) return module.status();
  for (const int64_t rows : {0, 1, 49, 5000}) {
    if (auto status = Launch(*module, rows, generated->max_workspace_bytes()); !status.ok()) {
      return status;
    }
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = GenerateAndLaunch();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

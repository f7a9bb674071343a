// Kernels with dynamic dims, as GenerateKernel requests without ranges.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/engine/compile.h"
#include "core/platform/catalogue.h"
#include "tests/support/data.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

using Ranges = std::map<std::string, std::pair<int64_t, int64_t>>;

inline constexpr int64_t kTwoTo31 = int64_t{1} << 31;

inline v1::GenerateKernelRequest WithRanges(const std::string& kernel, const Ranges& ranges) {
  v1::GenerateKernelRequest request;
  request.mutable_platform()->set_soc("Ascend910B2");
  MergeText(kernel, *request.mutable_kernel());
  for (const auto& [dim, range] : ranges) {
    (*request.mutable_ranges())[dim].set_min(range.first);
    (*request.mutable_ranges())[dim].set_max(range.second);
  }
  return request;
}

inline std::unique_ptr<CompiledKernel> CompileKernelOf(const v1::GenerateKernelRequest& request) {
  WorkBudget budget(kCompileWork);
  return Must(Compile(request.kernel(), Must(Catalogue().Resolve(request.platform())), budget));
}

inline constexpr const char* kColumnSums = R"(graph {
  inputs { name: "x" dtype: "float16" shape: [-1, 3072] dynamic_dims: "n" }
  nodes { op: "ReduceSum" inputs: "x" output: "y" axes: 0 }
  outputs: "y" })";

inline constexpr const char* kBiasAdd = R"(graph {
  inputs { name: "x" dtype: "float16" shape: [-1, -1] dynamic_dims: ["n", "width"] }
  inputs { name: "bias" dtype: "float16" shape: -1 dynamic_dims: "width" }
  nodes { op: "Add" inputs: ["x", "bias"] output: "y" }
  outputs: "y" })";

inline constexpr const char* kProjection = R"(matmul {
  a { dtype: "float16" shape: [-1, 768] dynamic_dims: "n" }
  b { dtype: "float16" shape: [768, 3072] }
  bias: true })";

inline constexpr const char* kAnyProduct = R"(matmul {
  a { dtype: "int8" shape: [-1, -1] dynamic_dims: ["m", "k"] }
  b { dtype: "int8" shape: [-1, -1] dynamic_dims: ["n", "k"] }
  transpose_b: true })";

inline constexpr const char* kGraphProduct = R"(graph {
  inputs { name: "a" dtype: "float16" shape: [-1, -1] dynamic_dims: ["m", "k"] }
  inputs { name: "b" dtype: "float16" shape: [-1, -1] dynamic_dims: ["k", "n"] }
  nodes { op: "MatMul" inputs: ["a", "b"] output: "y" }
  outputs: "y" })";

inline constexpr const char* kAttention = R"(graph {
  inputs { name: "q" dtype: "float16" shape: [-1, 32, -1, 128] dynamic_dims: ["batch", "queries"] }
  inputs { name: "k" dtype: "float16" shape: [-1, 8, -1, 128] dynamic_dims: ["batch", "keys"] }
  inputs { name: "v" dtype: "float16" shape: [-1, 8, -1, 128] dynamic_dims: ["batch", "keys"] }
  nodes { op: "Attention" inputs: ["q", "k", "v"] output: "y" }
  outputs: "y" })";

// It needs eight variants.
inline constexpr const char* kMiddleSums = R"(graph {
  inputs { name: "x" dtype: "bfloat16" shape: [-1, -1, -1] dynamic_dims: ["a", "b", "c"] }
  nodes { op: "ReduceSum" inputs: "x" output: "y" axes: 1 }
  outputs: "y" })";

// As the authors of kernels split their work: a part for each core, and a short last part.
inline constexpr const char* kHandWritten =
    R"pb(space {
           variables { name: "tile" max: "16384" power_of_two: true }
           variables { name: "part" max: "max(align(n, 8), 8)" multiple_of: 8 }
           containers {
             name: "in"
             scope: SCOPE_UB
             copies: 2
             tensors { name: "x" bytes: "tile * 8" }
           }
           block_dim: "ceildiv(n, part)"
           tiling_key: "n % 8 != 0"
           workspace_bytes: "n % 1000"
           minimize: "ceildiv(part, tile) * (tile + 300) + 40 * ceildiv(n, part)"
           fields { name: "tile" type: "uint16" value: "tile" }
           fields { name: "part" type: "uint32" value: "part" }
           fields { name: "last" type: "uint32" value: "n - (ceildiv(n, part) - 1) * part" }
           fields { name: "back" type: "int64" value: "(3 - n) / 7" }
         })pb";

}  // namespace tilesmith::test

// Requests for the kernels whose struct the vendor fixes, and their plans once replayed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/replay/verify.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith::test {

using Members = std::map<std::string, int64_t>;

inline const Engine& SharedEngine() {
  static const Engine engine({.plan_cache_bytes = 0});
  return engine;
}

inline v1::Tensor MakeTensor(const std::string& dtype, const std::vector<int64_t>& shape) {
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  return tensor;
}

struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  std::string dtype = "float16";
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;
  std::string soc = "910B2";
};

inline v1::TileRequest MatmulRequest(const Product& product, const Members& pins = {}) {
  const auto matrix = [&](int64_t rows, int64_t columns, bool transposed) {
    return MakeTensor(product.dtype, {transposed ? columns : rows, transposed ? rows : columns});
  };
  v1::TileRequest request;
  request.mutable_platform()->set_soc(product.soc);
  v1::Matmul& matmul = *request.mutable_kernel()->mutable_matmul();
  *matmul.mutable_a() = matrix(product.m, product.k, product.transpose_a);
  *matmul.mutable_b() = matrix(product.k, product.n, product.transpose_b);
  matmul.set_transpose_a(product.transpose_a);
  matmul.set_transpose_b(product.transpose_b);
  matmul.set_bias(product.bias);
  request.mutable_options()->mutable_pin()->insert(pins.begin(), pins.end());
  return request;
}

// `request` with the fields of `text`, a textproto, merged in.
inline v1::TileRequest With(v1::TileRequest request, const std::string& text) {
  request.MergeFrom(FromText<v1::TileRequest>(text));
  return request;
}

inline std::vector<v1::Variant> VariantsOf(const v1::TileRequest& request) {
  v1::DescribeKernelRequest describe;
  *describe.mutable_platform() = request.platform();
  *describe.mutable_kernel() = request.kernel();
  const v1::DescribeKernelResponse response = Must(SharedEngine().DescribeKernel(describe));
  return {response.variants().begin(), response.variants().end()};
}

inline Chip ChipOf(const v1::TileRequest& request) {
  return Must(SharedEngine().catalogue().Resolve(request.platform()));
}

// Fails the test unless the request has a plan, and each of its plans replays right.
inline v1::TileResponse Replayed(const v1::TileRequest& request,
                                 const replay::Effort& effort = {}) {
  SCOPED_TRACE(request.ShortDebugString());
  v1::TileResponse response = Must(SharedEngine().Tile(request));
  const std::vector<v1::Variant> variants = VariantsOf(request);
  std::vector<v1::Plan> plans(response.alternatives().begin(), response.alternatives().end());
  plans.push_back(response.plan());
  for (const v1::Plan& plan : plans) {
    EXPECT_EQ(replay::Verify(request, ChipOf(request), variants.at(plan.tiling_key()), plan, effort)
                  .status(),
              absl::OkStatus());
    EXPECT_GE(plan.cost().cycles(), plan.cost().lower_bound_cycles());
  }
  return response;
}

inline v1::ErrorDetail ExpectRefusal(const v1::TileRequest& request, v1::Reason reason,
                                     const std::string& words) {
  SCOPED_TRACE(request.ShortDebugString());
  const absl::Status status = SharedEngine().Tile(request).status();
  EXPECT_EQ(v1::Reason_Name(DetailOf(status).reason()), v1::Reason_Name(reason));
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(words));
  return DetailOf(status);
}

}  // namespace tilesmith::test

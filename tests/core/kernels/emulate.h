#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::test {

absl::StatusOr<std::string> KernelText(const v1::TileRequest& request, const std::string& name);

struct Emulated {
  int64_t kernels = 0;
  int64_t plans = 0;
  // The variants that had no plan, each as the place of its request and its name.
  std::vector<std::string> variants_left_out;
};

// Generates each request's kernel, and runs on the emulator each variant's plan under each of
// `options`, which are textproto. A fault or a wrong result fails the test.
Emulated EmulateEveryVariant(const std::vector<v1::TileRequest>& requests,
                             const std::vector<std::string>& options);

}  // namespace tilesmith::test

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tilesmith::test {

struct Launch {
  int status = 0;
  int64_t tiling_key = 0;
  int64_t block_dim = 0;
  int64_t workspace_bytes = 0;
  std::string tiling_data;
};

// A kernel_tiling.h, built into a C99 program with warnings as errors. Failures throw.
class CompiledFunction {
 public:
  using Shapes = std::vector<std::vector<int64_t>>;
  enum class Build { kSanitized, kOptimised };

  // It also checks that the header is valid C++.
  CompiledFunction(const std::string& header, size_t dims, Build build);
  CompiledFunction(const CompiledFunction&) = delete;
  CompiledFunction& operator=(const CompiledFunction&) = delete;
  ~CompiledFunction();

  std::vector<Launch> Run(const Shapes& shapes) const;
  // Of one call, on average over the shapes.
  double Nanoseconds(const Shapes& shapes) const;

 private:
  std::string Execute(const Shapes& shapes, const char* mode) const;

  std::filesystem::path folder_;
};

}  // namespace tilesmith::test

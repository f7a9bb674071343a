// Compiles a tiling function, and holds every launch that it gives against the engine.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/dtype.h"
#include "core/codegen/tiling_function.h"
#include "core/engine/engine.h"
#include "core/range/evaluator.h"
#include "core/range/range.h"
#include "gtest/gtest.h"
#include "tests/core/range/compiled_function.h"
#include "tests/core/range/kernels.h"

namespace tilesmith::test {

inline std::vector<std::string> DimsListedIn(const std::string& header) {
  std::vector<std::string> dims;
  for (size_t at = 0;
       (at = header.find(absl::StrCat("dims[", dims.size(), "]: "))) != std::string::npos;) {
    const size_t name = header.find(' ', at) + 1;
    dims.push_back(header.substr(name, header.find(',', name) - name));
  }
  return dims;
}

class FunctionCheck {
 public:
  explicit FunctionCheck(const v1::GenerateKernelRequest& request)
      : kernel_(CompileKernelOf(request)),
        budget_(RangeWork(request.ranges())),
        plan_(Must(PlanRanges(*kernel_, request.ranges(), budget_))),
        header_(TilingHeader(plan_, "kernel")),
        dims_(DimsListedIn(header_)),
        function_(header_, dims_.size(), CompiledFunction::Build::kSanitized) {
    *tile_.mutable_platform() = request.platform();
    *tile_.mutable_kernel() = request.kernel();
    tile_.mutable_options()->set_brief(true);
    WorkBudget budget(kCompileWork);
    described_ = Must(DescribeRanges(plan_, budget));
  }

  const std::string& header() const { return header_; }
  const std::vector<std::string>& dims() const { return dims_; }
  const CompiledFunction& function() const { return function_; }
  int64_t max_workspace_bytes() const { return described_.max_workspace_bytes(); }
  bool searches() const { return !plan_.table.searched.empty(); }
  int64_t workspace_seen() const { return workspace_seen_; }

  // The first `compared` of the shapes are also held against the engine's own best.
  void Run(const CompiledFunction::Shapes& shapes, size_t compared) {
    EXPECT_LT(header().size(), 64 << 10);
    const std::vector<Launch> launches = function_.Run(shapes);
    range::Evaluator evaluator(plan_.kernel, budget_);
    double log_sum = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      SCOPED_TRACE(absl::StrJoin(shapes[i], ", "));
      const Launch& launch = launches[i];
      ASSERT_EQ(launch.status, 0);
      for (size_t dim = 0; dim < dims_.size(); ++dim)
        (*tile_.mutable_dims())[dims_[dim]] = shapes[i][dim];
      const v1::Plan pinned = Must(engine_.Tile(Pinned(launch))).plan();
      ASSERT_EQ(pinned.tiling_data(), launch.tiling_data);
      ASSERT_EQ(pinned.block_dim(), launch.block_dim);
      ASSERT_EQ(pinned.workspace_bytes(), launch.workspace_bytes);
      ASSERT_LE(launch.workspace_bytes, max_workspace_bytes());
      // A header's figures for its quality are the evaluator's, so the two must agree.
      ASSERT_EQ(pinned.cost().cycles(), evaluator.Choose(plan_.table, shapes[i])->cost);
      workspace_seen_ = std::max(workspace_seen_, launch.workspace_bytes);
      if (i >= compared) continue;
      const int64_t best = Must(engine_.Tile(tile_)).plan().cost().cycles();
      const double ratio = static_cast<double>(std::max<int64_t>(pinned.cost().cycles(), 1)) /
                           static_cast<double>(std::max<int64_t>(best, 1));
      ASSERT_LE(ratio, 1.15);
      log_sum += std::log(ratio);
    }
    EXPECT_LE(std::exp(log_sum / static_cast<double>(compared)), 1.03);
  }

 private:
  // The request with the launch's key, and its variables as the struct holds them.
  v1::TileRequest Pinned(const Launch& launch) const {
    v1::TileRequest request = tile_;
    request.mutable_options()->set_tiling_key(launch.tiling_key);
    const auto variant = std::ranges::find_if(described_.variants(), [&](const v1::Variant& each) {
      return !each.has_tiling_key() || each.tiling_key() == launch.tiling_key;
    });
    if (variant == described_.variants().end())
      throw std::runtime_error("its key is not described");
    for (const v1::Variable& variable : variant->variables()) {
      const v1::Field& field =
          *std::ranges::find(variant->fields(), variable.name(), &v1::Field::name);
      int64_t value = 0;
      std::memcpy(&value, &launch.tiling_data.at(field.offset()),
                  BytesOf(Must(ParseDType(field.type(), ""))));
      (*request.mutable_options()->mutable_pin())[variable.name()] = value;
    }
    return request;
  }

  Engine engine_;
  std::unique_ptr<CompiledKernel> kernel_;
  WorkBudget budget_;
  RangePlan plan_;
  std::string header_;
  std::vector<std::string> dims_;
  CompiledFunction function_;
  v1::DescribeKernelResponse described_;
  v1::TileRequest tile_;
  int64_t workspace_seen_ = 0;
};

}  // namespace tilesmith::test

// The search of a tiling function, from tables that are made to miss.
#include <cstdint>
#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/codegen/tiling_function.h"
#include "core/range/evaluator.h"
#include "core/range/range.h"
#include "gtest/gtest.h"
#include "tests/core/range/compiled_function.h"
#include "tests/core/range/kernels.h"

namespace tilesmith::test {
namespace {

// A space of one dim, and a table whose only recipe takes the smallest value of each variable.
class PoorTable {
 public:
  PoorTable(const std::string& space, int64_t max)
      : kernel_(CompileKernelOf(WithRanges(space, {}))),
        plan_{range::RangedKernel(*kernel_, *kernel_->Searched(), {{1, max}})} {
    const size_t variables = plan_.kernel.CodeOf(0).variables().size();
    const range::Recipe least = {0, std::vector<range::Setting>(variables)};
    plan_.table = {.nodes = {{.leaf = {.candidates = {least}}}}, .searched = {0}};
  }

  RangePlan& plan() { return plan_; }
  range::PricedRecipe Choose(int64_t n) const {
    WorkBudget budget(kCompileWork);
    return range::Evaluator(plan_.kernel, budget).Choose(plan_.table, {n}).value();
  }
  v1::Plan Tile(int64_t n, const v1::Options& options = {}) const {
    Effort effort;
    return Must(kernel_->Solve({n}, options, effort)).plan();
  }

 private:
  std::unique_ptr<CompiledKernel> kernel_;
  RangePlan plan_;
};

TEST(BoundedSearch, KeepsPlansValidAndWithinTheWorkspace) {
  PoorTable table(R"pb(space {
                         variables { name: "t" max: "4096" power_of_two: true }
                         constraints: "t <= 2 * n - 1"
                         workspace_bytes: "t * 512"
                         minimize: "8192 / t"
                       })pb",
                  1000);
  const auto tile = [&](int64_t n) { return 8192 / table.Choose(n).cost; };
  EXPECT_EQ(tile(1000), 1024);
  EXPECT_EQ(tile(60), 64);
  table.plan().table.max_workspace_bytes = table.Choose(60).workspace_bytes;
  EXPECT_EQ(tile(1000), 64);
  table.plan().table.searched.clear();
  EXPECT_EQ(tile(1000), 1);
}

// The cost has one narrow well, which moves with the dim. The struct holds the cost.
TEST(BoundedSearch, ComesWithinAnEighthOfAnIsolatedOptimumForEachKindOfVariable) {
  const std::string cost =
      "1000 + min(9 * max(a - n % 300, n % 300 - a), 700) + min(max(b - n, n - b), 500) + "
      "min(8 * max(c - n % 97, n % 97 - c), 400) + (d == n % 5 + 3 ? 0 : 300)";
  PoorTable table(absl::StrCat(R"pb(space {
                                      variables { name: "a" min: "0" max: "300" multiple_of: 3 }
                                      variables { name: "b" max: "n" multiple_of: 48 ladder: true }
                                      variables { name: "c" max: "100" power_of_two: true }
                                      variables { name: "d" min: "3" max: "min(c + 2, 9)" }
                                      fields { name: "cost" type: "int64" value: ")pb",
                               cost, "\" } minimize: \"", cost, "\" }"),
                  5000);
  CompiledFunction::Shapes shapes;
  std::mt19937_64 random(5);
  while (shapes.size() < 200) shapes.push_back({1 + static_cast<int64_t>(random() % 5000)});
  for (int64_t n = 1; n <= 100; ++n) shapes.push_back({n});
  const std::vector<Launch> launches =
      CompiledFunction(TilingHeader(table.plan(), "kernel"), 1, CompiledFunction::Build::kSanitized)
          .Run(shapes);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const int64_t n = shapes[i][0];
    const int64_t found = table.Choose(n).cost;
    EXPECT_LE(found - found / 8, table.Tile(n).cost().cycles()) << n;
    EXPECT_EQ(launches[i].tiling_data, std::string(reinterpret_cast<const char*>(&found), 8)) << n;
  }
}

TEST(BoundedSearch, DropsNoPlanForANegativeDivisor) {
  PoorTable table(R"pb(space {
                         variables { name: "t" max: "100" }
                         constraints: "t % -2 < 0"
                         minimize: "100 * n / t"
                       })pb",
                  1000);
  const int64_t found = table.Choose(990).cost;
  EXPECT_LE(found - found / 8, 1000);
}

// Its bounds overflow or say nothing, so only the limit on splits ends the search.
TEST(BoundedSearch, EndsWithAValidPlanWhenBoundsDoNotHelp) {
  PoorTable table(R"pb(space {
                         variables { name: "a" min: "-5" max: "4000000000000000000" }
                         variables { name: "b" max: "n * n" }
                         constraints: "a <= 0 || a * b % 7 == 3"
                         minimize: "(a * b * 7919 + n) % 1009 - (n % 2) * 5000 + a % 2 * 2000"
                         fields { name: "a" type: "int64" value: "a" }
                         fields { name: "b" type: "int64" value: "b" }
                       })pb",
                  kTwoTo31);
  const CompiledFunction function(TilingHeader(table.plan(), "kernel"), 1,
                                  CompiledFunction::Build::kSanitized);
  for (const int64_t n : {int64_t{1}, int64_t{2}, int64_t{1000}, kTwoTo31 - 1, kTwoTo31}) {
    const std::string data = function.Run({{n}})[0].tiling_data;
    v1::Options pins;
    std::memcpy(&(*pins.mutable_pin())["a"], &data.at(0), 8);
    std::memcpy(&(*pins.mutable_pin())["b"], &data.at(8), 8);
    EXPECT_EQ(table.Tile(n, pins).cost().cycles(), table.Choose(n).cost) << n;
  }
}

}  // namespace
}  // namespace tilesmith::test

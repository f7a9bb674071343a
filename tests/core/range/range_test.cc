#include "core/range/range.h"

#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/range/evaluator.h"
#include "core/range/proof.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/range/kernels.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;

absl::Status ErrorFor(const std::string& kernel, const Ranges& ranges) {
  return Engine().GenerateKernel(WithRanges(kernel, ranges)).status();
}

void ExpectRefusal(const absl::Status& status, v1::Reason reason, const std::string& text) {
  EXPECT_EQ(DetailOf(status).reason(), reason) << status;
  EXPECT_THAT(std::string(status.message()), HasSubstr(text));
}

TEST(Ranges, RefusesBadRanges) {
  ExpectRefusal(ErrorFor(kColumnSums, {{"n", {5, 4}}}), v1::REASON_MALFORMED,
                "min 5 is above its max 4");
  ExpectRefusal(ErrorFor(kColumnSums, {{"n", {-1, 4}}}), v1::REASON_MALFORMED, "starts at -1");
  ExpectRefusal(ErrorFor(kColumnSums, {{"n", {1, 4}}, {"rows", {1, 4}}}), v1::REASON_MALFORMED,
                "\"rows\" is not a dim of this kernel, which has n");
  ExpectRefusal(ErrorFor(kBiasAdd, {{"n", {1, 4}}}), v1::REASON_MALFORMED, "\"width\" has none");
  ExpectRefusal(ErrorFor(kProjection, {}), v1::REASON_UNSUPPORTED, "give a range for each dim");
}

TEST(Ranges, VaryAtMostFourDims) {
  const std::string kernel = R"pb(space { variables { name: "t" max: "a + b + c + d + e" } })pb";
  Ranges ranges = {{"a", {1, 9}}, {"b", {1, 9}}, {"c", {1, 9}}, {"d", {1, 9}}, {"e", {1, 9}}};
  ExpectRefusal(ErrorFor(kernel, ranges), v1::REASON_LIMIT, "limit of 4");
  ranges["c"] = {7, 7};
  EXPECT_EQ(ErrorFor(kernel, ranges), absl::OkStatus());
}

TEST(Ranges, NameTheOneShapeThatHasNoPlan) {
  const std::string space = R"pb(space { variables { name: "t" max: "64" })pb";
  ExpectRefusal(ErrorFor(space + R"(constraints: "n != 1234567" })", {{"n", {0, kTwoTo31}}}),
                v1::REASON_UNSATISFIABLE, "no plan for n=1234567");
  ExpectRefusal(ErrorFor(space + R"(minimize: "7 / (n - 99999) + t" })", {{"n", {0, kTwoTo31}}}),
                v1::REASON_DIVISION_BY_ZERO, "no plan for n=99999");
  ExpectRefusal(
      ErrorFor(space + R"(fields { name: "f" type: "uint16" value: "n" } })", {{"n", {0, 65'536}}}),
      v1::REASON_OVERFLOW, "no plan for n=65536");
  ExpectRefusal(ErrorFor(kProjection, {{"n", {0, kTwoTo31}}}), v1::REASON_OVERFLOW,
                "no plan for n=2147483648");
}

TEST(Ranges, SayWhereAProofRanOutOfBudget) {
  // True, since n * (n + 1) is even, but only size by size.
  const auto request = WithRanges(R"pb(space {
                                         variables { name: "t" max: "64" }
                                         constraints: "n * (n + 1) % 2 == 0"
                                       })pb",
                                  {{"n", {0, kTwoTo31}}});
  const auto kernel = CompileKernelOf(request);
  WorkBudget budget(200'000);
  ExpectRefusal(PlanRanges(*kernel, request.ranges(), budget).status(), v1::REASON_BUDGET,
                "the proof ran out of budget at n=");
}

// Any table would be valid, with tiles of 1, and thousands of times too slow for unseen sizes.
TEST(Ranges, RefuseATableThatOnlySuitsItsSamples) {
  ExpectRefusal(ErrorFor(R"pb(space {
                                variables { name: "t" max: "min(n, 40000)" }
                                constraints: "n % t == 0"
                                minimize: "n / t"
                              })pb",
                         {{"n", {1, 1 << 30}}}),
                v1::REASON_LIMIT, "follow no formula");
}

TEST(Ranges, StopWhenTheCallerDoes) {
  int polls = 0;
  const auto request = WithRanges(kBiasAdd, {{"n", {0, 100'000}}, {"width", {0, 100'000}}});
  EXPECT_TRUE(
      absl::IsCancelled(Engine().GenerateKernel(request, [&] { return ++polls > 40; }).status()));
  EXPECT_LT(polls, 45);
}

TEST(Ranges, ACorruptedTableFailsItsProof) {
  const auto request = WithRanges(kColumnSums, {{"n", {0, kTwoTo31}}});
  const auto kernel = CompileKernelOf(request);
  WorkBudget budget(RangeWork(request.ranges()));
  const RangePlan plan = Must(PlanRanges(*kernel, request.ranges(), budget));
  const auto prove = [&](const auto& corrupt) {
    range::Table table = plan.table;
    range::TableNode* largest = table.nodes.data();
    while (largest->branch) largest = &table.nodes[largest->branch->low + 1];
    corrupt(table, largest->leaf);
    WorkBudget proof_budget(RangeWork(request.ranges()));
    return std::string(range::ProveTable(plan.kernel, table, proof_budget).message());
  };
  EXPECT_EQ(prove([](range::Table&, range::Leaf&) {}), "");
  // Tiles of a million elements do not fit.
  EXPECT_THAT(prove([](range::Table&, range::Leaf& leaf) {
                leaf.fallbacks.clear();
                for (range::Recipe& recipe : leaf.candidates) {
                  for (range::Setting& setting : recipe.settings) setting = {.limit = 1'000'000};
                }
              }),
              HasSubstr("no valid plan for n="));
  EXPECT_THAT(prove([](range::Table&, range::Leaf& leaf) { leaf = {}; }),
              HasSubstr("no valid plan for n="));
  EXPECT_THAT(prove([](range::Table&, range::Leaf& leaf) { leaf.candidates[0].variant = 99; }),
              HasSubstr("suits no variant"));
  EXPECT_THAT(prove([](range::Table& table, range::Leaf&) { table.nodes[0].branch->low = 0; }),
              HasSubstr("do not divide the ranges"));
  EXPECT_THAT(prove([](range::Table& table, range::Leaf&) { table.max_workspace_bytes /= 2; }),
              HasSubstr("no valid plan for n="));
}

TEST(Ranges, AProofFindsTheOneSizeAtWhichARecipeStopsFitting) {
  const auto request = WithRanges(R"pb(space {
                                         variables { name: "t" max: "n" }
                                         containers {
                                           name: "q"
                                           scope: SCOPE_UB
                                           tensors { name: "x" bytes: "t * 32" }
                                         }
                                       })pb",
                                  {});
  const auto kernel = CompileKernelOf(request);
  const int64_t most = Must(Catalogue().Resolve(request.platform())).ub_bytes / 32;
  const auto prove = [&](int64_t limit) {
    const range::RangedKernel ranged(*kernel, *kernel->Searched(), {{1, kTwoTo31}});
    const range::Recipe recipe = {0, {{.limit = limit, .group = 1}}};
    WorkBudget budget(1'000'000);
    return range::ProveTable(ranged, {.nodes = {{.leaf = {.candidates = {recipe}}}}}, budget);
  };
  EXPECT_EQ(prove(most), absl::OkStatus());
  EXPECT_THAT(std::string(prove(most + 1).message()), HasSubstr("no valid plan for n="));
}

TEST(Ranges, DescribeOnlyTheVariantsThatAreUsed) {
  const auto generate = WithRanges(R"(graph {
    inputs { name: "x" dtype: "float32" shape: [-1, 256] dynamic_dims: "n" }
    nodes { op: "ReduceSum" inputs: "x" output: "y" axes: 1 }
    outputs: "y" })",
                                   {{"n", {0, 65'536}}});
  v1::DescribeKernelRequest request;
  *request.mutable_platform() = generate.platform();
  *request.mutable_kernel() = generate.kernel();
  const Engine engine;
  const auto all = Must(engine.DescribeKernel(request));
  EXPECT_FALSE(all.has_max_workspace_bytes());
  *request.mutable_ranges() = generate.ranges();
  const auto used = Must(engine.DescribeKernel(request));
  ASSERT_EQ(used.variants_size(), 1);
  ASSERT_GT(all.variants_size(), 1);
  std::vector<std::string> usual;
  for (const v1::Variant& variant : all.variants()) usual.push_back(variant.SerializeAsString());
  EXPECT_THAT(usual, testing::Contains(used.variants(0).SerializeAsString()));

  const auto files = Must(engine.GenerateKernel(generate));
  EXPECT_EQ(files.max_workspace_bytes(), used.max_workspace_bytes());
  ASSERT_EQ(files.files_size(), 2);
  for (const v1::Variant& variant : all.variants()) {
    for (const v1::GeneratedFile& file : files.files()) {
      EXPECT_EQ(file.content().find(variant.fingerprint()) != std::string::npos,
                variant.fingerprint() == used.variants(0).fingerprint());
    }
  }
}

}  // namespace
}  // namespace tilesmith::test

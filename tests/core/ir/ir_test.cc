#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/limits.h"
#include "core/ir/print.h"
#include "core/ir/program.h"
#include "core/ir/synchronise.h"
#include "core/ir/verify.h"
#include "core/schedule/variants.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;

struct Lowered {
  ir::Program program;
  std::vector<std::string> fields;

  std::string Fault() const { return std::string(ir::Verify(program, fields).message()); }
};

// Each variant's program, synchronised.
std::vector<Lowered> Lower(const v1::TileRequest& request) {
  const Chip chip = Must(SharedEngine().catalogue().Resolve(request.platform()));
  WorkBudget budget(kCompileWork);
  const LoweredGraph graph = Must(LowerGraph(request.kernel().graph(), chip, budget));
  std::vector<Lowered> variants;
  for (size_t index = 0; index < graph.programs.size(); ++index) {
    Lowered& lowered = variants.emplace_back(Lowered{*graph.programs[index], graph.kernel.dims});
    for (const Variable& variable : graph.kernel.variants[index].space.variables)
      lowered.fields.push_back(variable.name);
    ir::Synchronise(TargetOf(chip), lowered.program);
  }
  return variants;
}

Lowered BiasRelu() {
  return Lower(FromJson<v1::TileRequest>(ReadFile(SourcePath("examples/bias_relu.json"))))[0];
}

// The body of the loop over a core's tiles.
ir::Block& ItemBody(ir::Program& program) {
  return *std::ranges::find_if(program.stages[0], [](const ir::Statement& statement) {
            const auto* loop = statement.As<ir::Loop>();
            return loop != nullptr && loop->kind == ir::Loop::Kind::kDistributed;
          })->body();
}

template <typename Node>
ir::Block::iterator First(ir::Block& block) {
  return std::ranges::find_if(block, [](const ir::Statement& each) { return each.As<Node>(); });
}

TEST(Print, GivesWhatTheArchitecturePageShows) {
  EXPECT_THAT(ReadFile(SourcePath("docs/architecture.md")),
              HasSubstr(ir::Print(BiasRelu().program)));
}

TEST(Verify, AcceptsEveryVariantOfTheExamples) {
  std::vector<v1::TileRequest> requests = GraphWorkloads();
  for (const char* folder : {"serving_ops", "slow_plans"}) {
    for (const auto& [name, request] : RequestsIn(folder)) requests.push_back(request);
  }
  for (const v1::TileRequest& request : requests) {
    for (const Lowered& variant : Lower(request)) EXPECT_EQ(variant.Fault(), "") << ToJson(request);
  }
}

TEST(Verify, FindsASymbolOutOfScope) {
  Lowered lowered = BiasRelu();
  ir::Block& body = ItemBody(lowered.program);
  body.erase(First<ir::Let>(body));
  EXPECT_THAT(lowered.Fault(), HasSubstr("is not in scope"));
}

TEST(Verify, FindsAReadBeforeItsWrite) {
  Lowered lowered = BiasRelu();
  ir::Block& body = ItemBody(lowered.program);
  body.erase(First<ir::Transfer>(body));
  EXPECT_THAT(lowered.Fault(), HasSubstr("is read before it is written"));
}

TEST(Verify, FindsATileUsedOffItsQueuesCopy) {
  Lowered lowered = BiasRelu();
  ir::Block& body = ItemBody(lowered.program);
  body.erase(First<ir::Advance>(body));
  EXPECT_THAT(lowered.Fault(), HasSubstr("while its queue is at another copy"));
}

TEST(Verify, FindsAViewThatDoesNotMatchItsTile) {
  Lowered lowered = BiasRelu();
  First<ir::Compute>(ItemBody(lowered.program))->As<ir::Compute>()->call.outputs[0].dtype =
      DType::kInt8;
  EXPECT_THAT(lowered.Fault(), HasSubstr("does not match its call or its tile"));
}

// A queue's two copies take an event id each, and a pair of pipes has eight.
TEST(Allocate, SpillsLoadsPastTheEventIds) {
  const v1::TileRequest request = GraphRequest(
      "a float32 999; b float32 999; c float32 999; d float32 999; e float32 999; f float32 999;"
      "p = Max a b c d e f; q = Min f e d c b a; y = Sub p q; -> y");
  const ir::Program program = Lower(request)[0].program;
  EXPECT_LE(std::ranges::count(program.buffers, ir::Buffer::Kind::kInQueue, &ir::Buffer::kind), 4);
  for (const ir::Flag& flag : program.flags) EXPECT_LE(flag.first_id + 2, 8);
  EXPECT_THAT(ir::Print(program), HasSubstr("= Copy("));
  PlanAndReplay(request);
}

TEST(Synchronise, GivesTwoLoadsThatFeedOneCallOneFlag) {
  Lowered lowered = Lower(GraphRequest("a float32 n; b float32 n; y = Add a b; -> y"))[0];
  std::map<std::string, int> waits;
  for (const ir::Statement& statement : ItemBody(lowered.program)) {
    const auto* wait = statement.As<ir::WaitFlag>();
    if (wait == nullptr) continue;
    const ir::Flag& flag = lowered.program.flags[wait->flag];
    ++waits[absl::StrCat(NameOf(flag.source), "_", NameOf(flag.target))];
  }
  EXPECT_EQ(waits, (std::map<std::string, int>{
                       {"MTE2_V", 1}, {"V_MTE2", 1}, {"V_MTE3", 1}, {"MTE3_V", 1}}));
}

// Two operands are loaded before a loop, which reads one before its own first wait and one after.
TEST(Synchronise, DropsAWaitOnlyForOneThatStays) {
  const v1::TileRequest request = GraphRequest(
      "x float32 5 7; one int64; flags bool 5 5; column int64 5 1; row int64 1 5;"
      "best = ArgMax x | axes: 1 keep_dims: true; sum = CumSum best | exclusive: true;"
      "mixed = BitwiseXor row sum; all = ReduceAll flags | axes: 0 keep_dims: true;"
      "chosen = Where flags column one; -> mixed all chosen");
  EXPECT_THAT(ReplayEveryVariant(request),
              testing::Contains("reduce_looped+packed_rows+short_rows_outside"));
}

TEST(Names, OfDimsNeverChangeTheKernel) {
  const auto plan_with = [](const std::string& dim) {
    return PlanAndReplay(
        GraphRequest(absl::StrCat("x float32 ", dim, " 300; y = ReduceSum x | axes: 0; -> y"),
                     absl::StrCat("dims { key: '", dim, "' value: 1001 }")));
  };
  const v1::Plan plain = plan_with("n");
  for (const char* dim : {"tile_rows", "tile_rows_of_mine", "min", "ceildiv", "core", "size0"}) {
    const v1::Plan plan = plan_with(dim);
    EXPECT_EQ(plan.tiling_data(), plain.tiling_data()) << dim;
    EXPECT_EQ(plan.cost().cycles(), plain.cost().cycles()) << dim;
  }
}

}  // namespace
}  // namespace tilesmith::test

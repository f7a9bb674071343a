#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "core/base/error.h"
#include "core/engine/compile.h"
#include "core/engine/engine.h"
#include "core/expr/text.h"
#include "core/space/occupancy.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using test::FromText;
using test::Must;
using testing::HasSubstr;

v1::TileRequest SpaceRequest(const std::string& space, const std::string& rest = "") {
  return FromText<v1::TileRequest>("platform { soc: '910B2' } kernel { space { " + space + " } } " +
                                   rest);
}

// Two float32 queues, double-buffered: 16 bytes for each element of the tile.
constexpr const char* kQueues = R"(
  variables { name: 'tile' max: 'n' multiple_of: 8 }
  containers { name: 'in' scope: SCOPE_UB copies: 2 tensors { name: 'x' bytes: 'tile * 4' } }
  containers { name: 'out' scope: SCOPE_UB copies: 2 tensors { name: 'y' bytes: 'tile * 4' } } )";

std::string Dim(int64_t n) { return absl::StrCat("dims { key: 'n' value: ", n, " }"); }

TEST(Occupancy, MatchesTheCasesAsNumbersAndAsFormulas) {
  const Engine engine;
  int checked = 0;
  for (const char* file : {"occupancy.jsonl", "field_reports.jsonl"}) {
    for (const auto& line : test::ReadCases(file)) {
      if (line.fields().at("rpc").string_value() != "ComputeOccupancy") continue;
      auto request =
          test::FromJson<v1::ComputeOccupancyRequest>(test::ToJson(line.fields().at("request")));
      const auto& expect = line.fields().at("expect").struct_value().fields();
      const auto& used = expect.at("usedBytes").struct_value().fields();
      const auto numbers = Must(engine.ComputeOccupancy(request));
      Bindings dims;
      for (const auto& dim : request.dims()) dims[dim.first] = dim.second;
      request.clear_dims();
      const auto formulas = Must(engine.ComputeOccupancy(request));

      ASSERT_EQ(numbers.occupancy_size(), used.size());
      for (int i = 0; i < numbers.occupancy_size(); ++i) {
        const v1::Occupancy& scope = numbers.occupancy(i);
        EXPECT_EQ(scope.used_bytes(), used.at(v1::Scope_Name(scope.scope())).number_value());
        int64_t listed = 0;
        for (const v1::Buffer& buffer : scope.buffers()) listed += buffer.bytes() * buffer.copies();
        EXPECT_EQ(listed, scope.used_bytes());
        const Expr formula = Must(ParseExpr(formulas.occupancy(i).expression(), "formula"));
        EXPECT_EQ(Substitute(formula, dims).constant(), scope.used_bytes());
      }
      if (expect.count("fits") > 0) {
        EXPECT_EQ(numbers.fits(), expect.at("fits").bool_value());
      }
      ++checked;
    }
  }
  EXPECT_EQ(checked, 37);
}

TEST(Occupancy, LeavesUnboundNamesInASimplifiedFormula) {
  const auto response = Must(Engine().ComputeOccupancy(FromText<v1::ComputeOccupancyRequest>(
      absl::StrCat("platform { soc: '910B2' } space {", kQueues, "}"))));
  EXPECT_EQ(response.occupancy(0).expression(), "4 * align(4 * tile, 32)");
  EXPECT_FALSE(response.occupancy(0).has_used_bytes());
  EXPECT_FALSE(response.has_fits());
}

TEST(Space, TakesTheFewestTilesAndThenTheFewestBytes) {
  // 196352 / 16 = 12272 elements fit, so 100000 need 9 tiles, and 9 tiles need 11112 each.
  const auto response =
      Must(Engine().Tile(SpaceRequest(kQueues, Dim(100000) + "options { top_k: 3 }")));
  EXPECT_EQ(response.plan().fields().at("tile"), 11112);
  EXPECT_EQ(response.plan().cost().cycles(), 9);
  EXPECT_EQ(response.plan().occupancy(0).used_bytes(), 11112 * 16);
  EXPECT_TRUE(response.plan().optimal());
  ASSERT_EQ(response.alternatives_size(), 2);
  EXPECT_EQ(response.alternatives(1).fields().at("tile"), 11128);
}

TEST(Space, PacksTheCallersStructAndCountsTheLibraryWorkspaceOnce) {
  const v1::Plan plan = Must(Engine().Tile(SpaceRequest(R"(
    variables { name: 't' max: '300' }
    containers { name: 'spill' scope: SCOPE_GM tensors { name: 's' bytes: 't' } }
    fields { name: 'flag' type: 'uint8' value: '1' }
    fields { name: 'tile' type: 'uint32' value: 't' }
    fields { name: 'shift' type: 'int16' value: '-2' }
    block_dim: 't / 100' tiling_key: 't > 5 ? 7 : 8' workspace_bytes: '64')")))
                            .plan();
  EXPECT_EQ(absl::BytesToHexString(plan.tiling_data()), "010000002c010000feff0000");
  EXPECT_EQ(plan.block_dim(), 3);
  EXPECT_EQ(plan.tiling_key(), 7);
  EXPECT_EQ(plan.workspace_bytes(), (16 << 20) + 512 + 64);
}

TEST(Space, SaysWhatOverflowsAndWhatWouldFit) {
  const absl::Status status =
      Engine()
          .Tile(SpaceRequest(kQueues, Dim(100000) + "options { pin { key: 'tile' value: 16384 } }"))
          .status();
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  const v1::Shortfall shortfall = DetailOf(status).shortfall();
  EXPECT_EQ(shortfall.scope(), v1::SCOPE_UB);
  EXPECT_EQ(shortfall.needed_bytes(), 16384 * 16);
  EXPECT_EQ(shortfall.available_bytes(), 196352);
  EXPECT_EQ(shortfall.largest_buffers(0).name(), "in");
  EXPECT_EQ(shortfall.nearest_fit().at("tile"), 12272);
}

TEST(Space, RefusesWithTheCause) {
  struct Case {
    std::string space;
    std::string rest;
    v1::Reason reason;
    std::string message;
  };
  const std::string t = "variables { name: 't' max: '9' } ";
  const std::vector<Case> cases = {
      {kQueues, "", v1::REASON_MALFORMED, "no size for \"n\""},
      {kQueues, Dim(-1), v1::REASON_MALFORMED, "0 or more"},
      {kQueues, Dim(7), v1::REASON_UNSATISFIABLE, "tile has no value"},
      {kQueues, Dim(64) + "options { pin { key: 'tile' value: 20 } }", v1::REASON_MALFORMED,
       "try 16"},
      {kQueues, Dim(64) + "options { pin { key: 'tyle' value: 8 } }", v1::REASON_MALFORMED, "tyle"},
      {kQueues, Dim(64) + "dims { key: 'tile' value: 8 }", v1::REASON_MALFORMED, "options.pin"},
      {kQueues, Dim(64) + "options { buffer_copies: 2 }", v1::REASON_MALFORMED, "does not apply"},
      {kQueues, Dim(64) + "options { tiling_key: 3 }", v1::REASON_MALFORMED, "use one of 0"},
      {kQueues, Dim(64) + "options { top_k: 65 }", v1::REASON_LIMIT, "limit of 64"},
      {kQueues, Dim(64) + "options { fingerprints: 'old' }", v1::REASON_NO_COMPILED_VARIANT,
       "compile again"},
      {t + "constraints: 't > 2' constraints: 't * t == 2'", "", v1::REASON_UNSATISFIABLE,
       "t * t == 2"},
      {t + "block_dim: 't + 48'", "", v1::REASON_UNSATISFIABLE, "blockDim is at most 48"},
      {t + "minimize: 't / (t - t)'", "", v1::REASON_DIVISION_BY_ZERO,
       "kernel.space.minimize: 1 / 0"},
      {"variables { name: 't' max: '9 / n' }", Dim(0), v1::REASON_DIVISION_BY_ZERO, "range of t"},
      {t + "scratch { name: 's' bytes: '(t + 1) * n' }", Dim(int64_t{1} << 62), v1::REASON_OVERFLOW,
       "scratch[0].bytes"},
      {t + "fields { name: 'f' type: 'uint8' value: 't + 255' }", "", v1::REASON_OVERFLOW,
       "f fits uint8"},
      {t + "scratch { name: 's' bytes: '0 - t' }", "", v1::REASON_UNSATISFIABLE, "not negative"},
      {t + t, "", v1::REASON_MALFORMED, "two variables"},
      {"variables { name: 'int' max: '9' }", "", v1::REASON_MALFORMED, "reserved in C++"},
      {t + "fields { name: 'a;b' type: 'uint8' value: 't' }", "", v1::REASON_MALFORMED,
       "identifier"},
      {"containers { name: 'q' }", "", v1::REASON_MALFORMED, "containers[0].scope"},
      {"containers { scope: SCOPE_UB copies: 2 scratch_bytes: '1' }", "", v1::REASON_MALFORMED,
       "one copy"},
      {"containers { scope: SCOPE_UB coexisting { tensors: 'x' } }", "", v1::REASON_MALFORMED,
       "not a tensor"},
  };
  const Engine engine;
  for (const Case& each : cases) {
    const absl::Status status = engine.Tile(SpaceRequest(each.space, each.rest)).status();
    EXPECT_EQ(DetailOf(status).reason(), each.reason) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(each.message));
  }
}

TEST(Space, ABlockThatUsesTheCubeNeedsACubeCore) {
  const auto blocks = [](const std::string& buffers) {
    const auto request = SpaceRequest(
        "variables { name: 'blocks' max: '100' } block_dim: 'blocks' minimize: '-blocks' " +
        buffers);
    return Must(Engine().Tile(request)).plan().block_dim();
  };
  const auto in = [](const char* scope) {
    return absl::StrCat("containers { scope: SCOPE_", scope, " tensors { bytes: '32' } } ");
  };
  EXPECT_EQ(blocks(in("UB") + in("GM")), 48);
  for (const char* scope : {"L1", "L0A", "L0B", "L0C", "BT"}) {
    EXPECT_EQ(blocks(in(scope)), 24);
    EXPECT_EQ(blocks(in(scope) + in("UB")), 24);
    EXPECT_EQ(blocks(in(scope) + "scratch { bytes: '32' }"), 24);
  }
}

TEST(Space, NamesEveryScopeThatOverflows) {
  const absl::Status status = Engine()
                                  .Tile(SpaceRequest(R"(
    containers { name: 'u' scope: SCOPE_UB tensors { bytes: '196352 + 32' } }
    containers { name: 'a' scope: SCOPE_L0A tensors { bytes: '65536' } }
    containers { name: 'b' scope: SCOPE_L0B copies: 2 tensors { bytes: '65536' } }
    containers { name: 'l' scope: SCOPE_L1 tensors { bytes: '524032 + 64' } })"))
                                  .status();
  const v1::ErrorDetail detail = DetailOf(status);
  std::vector<std::pair<v1::Scope, int64_t>> excesses;
  for (const v1::Shortfall& each : detail.shortfalls()) {
    excesses.emplace_back(each.scope(), each.needed_bytes() - each.available_bytes());
    EXPECT_EQ(each.largest_buffers_size(), 1);
  }
  using testing::Pair;
  EXPECT_THAT(excesses, testing::ElementsAre(Pair(v1::SCOPE_L0B, 65536), Pair(v1::SCOPE_L1, 64),
                                             Pair(v1::SCOPE_UB, 32)));
  EXPECT_EQ(detail.shortfall().scope(), v1::SCOPE_L0B);
  EXPECT_THAT(
      std::string(status.message()),
      testing::AllOf(HasSubstr("fit L0B: needs 131072 B"), HasSubstr("nor L1: needs 524096 B"),
                     HasSubstr("nor UB: needs 196384 B"), testing::Not(HasSubstr("L0A"))));
}

TEST(Space, TheFingerprintCoversAllButTheDimsAndTheObjective) {
  const Engine engine;
  const auto fingerprint = [&](const v1::TileRequest& request) {
    return Must(engine.Tile(request)).plan().fingerprint();
  };
  const std::string plain = fingerprint(SpaceRequest(kQueues, Dim(1000)));
  const auto changed = [&](absl::string_view from, absl::string_view to) {
    return fingerprint(SpaceRequest(
        absl::StrReplaceAll(absl::StrCat(kQueues, "#"), {{from, to}}) + "\n", Dim(1000)));
  };
  EXPECT_EQ(fingerprint(SpaceRequest(kQueues, Dim(77))), plain);
  EXPECT_EQ(changed("#", "minimize: 'tile'"), plain);
  EXPECT_EQ(changed("tile * 4", "(tile*4)"), plain);

  auto elsewhere = SpaceRequest(kQueues, Dim(1000));
  elsewhere.mutable_platform()->set_soc("950PR_9589");
  std::set<std::string> different = {plain};
  EXPECT_TRUE(different.insert(fingerprint(elsewhere)).second);
  for (const auto& [from, to] : std::vector<std::pair<const char*, const char*>>{
           {"copies: 2", "copies: 1"},
           {"copies: 2", "copies: 2 align_bytes: 512"},
           {"SCOPE_UB", "SCOPE_L1"},
           {"tile * 4", "tile * 2"},
           {"multiple_of: 8", "multiple_of: 16"},
           {"max: 'n'", "max: 'n / 2'"},
           {"#", "scratch { bytes: '64' }"},
           {"#", "builtin_bytes: '64'"},
           {"#", "reserved_bytes: '64'"},
           {"#", "workspace_bytes: '64'"},
           {"#", "block_dim: '2'"},
           {"#", "tiling_key: 'n > 5'"},
           {"#", "constraints: 'tile < 500'"},
           {"#", "fields { name: 'tile' type: 'int64' value: 'tile * 4' }"}}) {
    EXPECT_TRUE(different.insert(changed(from, to)).second) << to;
  }
}

TEST(Space, CompilingAndDescribingSpendABudget) {
  const v1::TileRequest request = SpaceRequest(kQueues);
  const Chip chip = Must(Catalogue().Resolve(request.platform()));
  WorkBudget ample(kCompileWork);
  const auto kernel = Must(Compile(request.kernel(), chip, ample));
  WorkBudget tight(ample.spent() - 1);
  EXPECT_EQ(DetailOf(Compile(request.kernel(), chip, tight).status()).reason(), v1::REASON_LIMIT);
  WorkBudget tiny(10);
  EXPECT_EQ(DetailOf(kernel->Describe(tiny).status()).reason(), v1::REASON_LIMIT);
  WorkBudget stopped(kCompileWork, [] { return true; });
  EXPECT_TRUE(absl::IsCancelled(Compile(request.kernel(), chip, stopped).status()));
  EXPECT_TRUE(absl::IsCancelled(kernel->Describe(stopped).status()));
}

TEST(Space, TheSearchForAReasonCountsItsWork) {
  const v1::TileRequest request =
      SpaceRequest("containers { scope: SCOPE_UB tensors { bytes: 'n' } }");
  WorkBudget budget(kCompileWork);
  const auto kernel =
      Must(Compile(request.kernel(), Must(Catalogue().Resolve(request.platform())), budget));
  Effort planned;
  Effort refused;
  EXPECT_TRUE(kernel->Solve({1000}, {}, planned).ok());
  EXPECT_TRUE(DetailOf(kernel->Solve({999'999}, {}, refused).status()).has_shortfall());
  EXPECT_GT(refused.steps, 2 * planned.steps);
  // With only enough to prove that there is no plan, it says no more than that.
  Effort scarce{.step_budget = planned.steps};
  EXPECT_EQ(DetailOf(kernel->Solve({999'999}, {}, scarce).status()).reason(),
            v1::REASON_UNSATISFIABLE);
}

TEST(Occupancy, ScratchTakesAFloorOnlyWhereItHasOne) {
  const auto scopes = OccupancyOf(
      {.containers = {{.scratch_bytes = 100},
                      {.scratch_bytes = 100, .scratch_floor_bytes = kScratchFloorBytes}}});
  EXPECT_EQ(scopes.at(0).buffers.at(0).use, v1::Buffer::USE_SCRATCH);
  EXPECT_EQ(scopes.at(0).total_bytes.constant(), 128 + 8192);
}

TEST(Space, NeverReportsGivingUpAsNotFitting) {
  const Engine engine({.search_budget = 5000});
  const std::string wide =
      "variables { name: 'a' max: '1000000' } variables { name: 'b' max: '1000000' } ";
  const v1::TileRequest hopeless = SpaceRequest(wide + "constraints: '(a * b * 2) % 4 == 1'");
  EXPECT_EQ(engine.Tile(hopeless).status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(engine.Tile(hopeless, [] { return true; }).status().code(),
            absl::StatusCode::kCancelled);
  const v1::Plan plan =
      Must(engine.Tile(SpaceRequest(wide + "minimize: '(a * b * 2 + 1) % 4'"))).plan();
  EXPECT_TRUE(plan.has_optimal());
  EXPECT_FALSE(plan.optimal());
}

}  // namespace
}  // namespace tilesmith

#include <atomic>
#include <future>
#include <latch>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/engine/memory_gate.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"
#include "tests/support/heavy_requests.h"

namespace tilesmith {
namespace {

template <typename Condition>
void YieldUntil(const Condition& condition) {
  while (!condition()) std::this_thread::yield();
}

void ExpectLimit(const absl::Status& status, const std::string& field, int64_t limit) {
  EXPECT_EQ(DetailOf(status).reason(), v1::REASON_LIMIT) << status;
  EXPECT_EQ(DetailOf(status).field(), field);
  EXPECT_THAT(DetailOf(status).problem(), testing::HasSubstr(absl::StrCat(limit)));
}

// A space that is quick to solve, and whose plans each take `buffers` times 250 B or more.
v1::TileRequest LargePlans(int buffers) {
  auto request = test::FromText<v1::TileRequest>(R"(
      platform { soc: "910B2" } dims { key: "n" value: 64 }
      kernel { space { variables { name: "rows" max: "n" } } })");
  for (int i = 0; i < buffers; ++i) {
    v1::Container& container = *request.mutable_kernel()->mutable_space()->add_containers();
    container.set_name(absl::StrCat(std::string(250, 'b'), i));
    container.set_scope(v1::SCOPE_UB);
    v1::SizedName& tensor = *container.add_tensors();
    tensor.set_name(absl::StrCat("t", i));
    tensor.set_bytes("32");
  }
  return request;
}

TEST(MemoryGate, GivesHeavyCallsTheTurnInOrder) {
  std::atomic<int> turns = 0;
  MemoryGate gate(400, [&] { ++turns; });
  std::optional<Claim> first(std::in_place, gate);
  ASSERT_TRUE(first->Add(1000));
  std::vector<int> order;
  std::vector<std::jthread> others;
  others.reserve(3);
  for (int i = 0; i < 3; ++i) {
    others.emplace_back([&, i] {
      Claim claim(gate);
      EXPECT_FALSE(claim.Add(101));
      EXPECT_TRUE(claim.Wait({}).ok());
      EXPECT_TRUE(claim.Add(1000));
      order.push_back(i);
    });
    YieldUntil([&] { return gate.waiting() == i + 1; });
  }
  EXPECT_TRUE(Claim(gate).Add(100));
  first.reset();
  others.clear();
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(turns, 4);
}

TEST(MemoryGate, KeepsRoomForSmallerCalls) {
  MemoryGate gate(1000, {});
  std::vector<std::unique_ptr<Claim>> claims;
  while (claims.emplace_back(std::make_unique<Claim>(gate, Claim::Kind::kLightOnly))->Add(100)) {
  }
  // Seven fit, since the last of them needs 400 B to be left.
  EXPECT_EQ(claims.size(), 8);
  EXPECT_TRUE(Claim(gate, Claim::Kind::kLightOnly).Add(75));
}

TEST(MemoryGate, PassesTheTurnOnOnceACallIsLightAgain) {
  MemoryGate gate(400, {});
  Claim first(gate);
  Hold hold(first);
  ASSERT_TRUE(hold.Set(1000).ok());
  first.OfferTurn();
  EXPECT_FALSE(Claim(gate).Add(1000));
  ASSERT_TRUE(hold.Set(100).ok());
  first.OfferTurn();
  EXPECT_TRUE(Claim(gate).Add(1000));
}

TEST(BoundedWork, ALargeReplyWaitsForItsTurnWhileOtherCallsAreAnswered) {
  const Engine engine({.light_calls_bytes = 1 << 20});
  const v1::BatchTileRequest batch = test::BatchOfShapes(LargePlans(4), 400);
  // Until a reply is dropped, its bytes count.
  std::optional<Reply> unsent =
      test::Must(engine.Serve(Method::kBatchTile, batch.SerializeAsString()));
  const std::string expected = unsent->Join();
  EXPECT_TRUE(engine.Tile(LargePlans(1)).ok());
  EXPECT_TRUE(engine.Tile(test::AlternatingMeans(100)).ok());
  const StopCheck once_it_waits = [&] { return engine.stats().calls_waiting > 0; };
  EXPECT_EQ(engine.BatchTile(batch, once_it_waits).status().code(), absl::StatusCode::kCancelled);

  auto patient = std::async(std::launch::async, [&] { return engine.BatchTile(batch); });
  YieldUntil(once_it_waits);
  unsent.reset();
  EXPECT_EQ(SerializeSorted(test::Must(patient.get())), expected);
}

TEST(BoundedWork, AnswersAlikeHoweverLittleMemoryCallsMayShare) {
  v1::BatchTileRequest batch = test::BatchOfShapes(LargePlans(2), 40);
  *batch.mutable_requests(7) = test::AlternatingMeans(3);
  *batch.mutable_requests(30) = test::ManyOutputs(20);
  batch.mutable_requests(31)->mutable_platform()->set_soc("none");
  const std::string expected = SerializeSorted(test::Must(Engine().BatchTile(batch)));
  for (const int64_t cache_bytes : {0, 64 << 20}) {
    for (const int64_t light_bytes : {0, 256 << 10, 4 << 20}) {
      const Engine engine({.kernel_cache_bytes = cache_bytes,
                           .plan_cache_bytes = cache_bytes,
                           .batch_threads = 1,
                           .light_calls_bytes = light_bytes});
      std::vector<std::jthread> callers(3);
      for (std::jthread& caller : callers) {
        caller = std::jthread([&] {
          EXPECT_EQ(test::Must(engine.Serve(Method::kBatchTile, batch.SerializeAsString())).Join(),
                    expected);
        });
      }
    }
  }
}

TEST(BoundedWork, PlansTheHeavyGraphsAndRefusesALargerOneByName) {
  const Engine engine;
  for (const v1::TileRequest& request :
       {test::Differences(), test::AlternatingMeans(), test::ManyOutputs()}) {
    EXPECT_EQ(engine.Tile(request).status(), absl::OkStatus());
  }
  EXPECT_THAT(engine.Tile(test::ManyOutputs(10'000)).status().message(),
              testing::HasSubstr("work limit"));
}

TEST(BoundedWork, IdenticalCompilesRunOnce) {
  v1::TileRequest refused = test::AlternatingMeans(10);
  refused.mutable_kernel()->mutable_graph()->add_outputs("absent");
  for (const v1::TileRequest& request : {test::AlternatingMeans(10), refused}) {
    const Engine engine;
    const absl::Status expected = Engine().Tile(request).status();
    std::latch together(8);
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        together.arrive_and_wait();
        EXPECT_EQ(engine.Tile(request).status(), expected);
      });
    }
    callers.clear();
    EXPECT_EQ(engine.stats().compiles, 1);
  }
}

TEST(BoundedWork, AStoppedCompileFailsOnlyItsOwnCall) {
  const Engine engine;
  const v1::TileRequest request = test::AlternatingMeans(10);
  std::future<absl::StatusOr<v1::TileResponse>> follower;
  std::atomic<bool> follows = false;
  const StopCheck once_followed = [&] {
    EXPECT_EQ(engine.Tile(request, [] { return true; }).status().code(),
              absl::StatusCode::kCancelled);
    follower = std::async(std::launch::async, [&] {
      return engine.Tile(request, [&] {
        follows = true;
        return false;
      });
    });
    YieldUntil([&] { return follows.load(); });
    return true;
  };
  EXPECT_EQ(engine.Tile(request, once_followed).status().code(), absl::StatusCode::kCancelled);
  EXPECT_TRUE(follower.get().ok());
  EXPECT_EQ(engine.stats().compiles, 1);
}

TEST(BoundedWork, EveryMethodThatCompilesCanBeStopped) {
  const Engine engine;
  v1::TileRequest request = test::AlternatingMeans(10);
  request.clear_dims();
  const StopCheck now = [] { return true; };
  for (const Method method : {Method::kTile, Method::kDescribeKernel, Method::kGenerateKernel}) {
    EXPECT_EQ(engine.Serve(method, request.SerializeAsString(), now).status().code(),
              absl::StatusCode::kCancelled);
  }
  EXPECT_EQ(engine.BatchTile(test::BatchOfShapes(request, 1), now).status().code(),
            absl::StatusCode::kCancelled);
  EXPECT_EQ(engine.stats().compiles, 0);
}

TEST(BoundedWork, NoPlanIsWrittenForACallerWhoHasGone) {
  const Engine engine({.plan_cache_bytes = 0});
  const v1::TileRequest request = LargePlans(1);
  ASSERT_TRUE(engine.Tile(request).ok());
  EXPECT_EQ(engine.Tile(request, [] { return true; }).status().code(),
            absl::StatusCode::kCancelled);
}

TEST(BoundedWork, ABatchStopsAtTheLimitOnItsReply) {
  const Engine engine({.plan_cache_bytes = 0});
  v1::BatchTileRequest batch = test::BatchOfShapes(LargePlans(500), 4096);
  ExpectLimit(engine.BatchTile(batch).status(), "requests", kMaxReplyBytes);
  EXPECT_EQ(engine.stats().searches, 1);

  // Here the first result does not give the rest away.
  batch.mutable_requests(0)->mutable_options()->set_brief(true);
  ExpectLimit(engine.BatchTile(batch).status(), "requests", kMaxReplyBytes);
  EXPECT_LE(engine.stats().searches, 2 + kMaxReplyBytes / (500 * 250));
}

TEST(BoundedWork, TooManyLargePlansAreRefusedAfterOne) {
  const Engine engine;
  v1::TileRequest request = LargePlans(512);
  request.mutable_options()->set_top_k(64);
  ExpectLimit(engine.Tile(request).status(), "options.topK", kMaxPlansBytes);
  request.mutable_options()->set_brief(true);
  EXPECT_EQ(test::Must(engine.Tile(request)).alternatives_size(), 63);
}

TEST(BoundedWork, ARequestThatSwellsIsRefusedWhileItIsDecoded) {
  // Messages that are joined end to end merge, and an empty node takes 2 B.
  const std::string nodes = [] {
    v1::TileRequest request;
    for (int i = 0; i < 1000; ++i) request.mutable_kernel()->mutable_graph()->add_nodes();
    return request.SerializeAsString();
  }();
  std::string request;
  while (request.size() < 15 << 20) request += nodes;
  ExpectLimit(Engine().Serve(Method::kTile, request).status(), "request", kMaxDecodedBytes);
}

}  // namespace
}  // namespace tilesmith

#include "core/engine/engine.h"

#include <atomic>
#include <thread>

#include "core/base/error.h"
#include "core/engine/cache.h"
#include "google/protobuf/util/message_differencer.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using google::protobuf::util::MessageDifferencer;

v1::TileRequest Workload(const std::string& name, int64_t size) {
  auto request = test::FromJson<v1::TileRequest>(
      test::ReadFile(test::SourcePath("examples/workloads/" + name + ".json")));
  request.mutable_dims()->begin()->second = size;
  return request;
}

TEST(Cache, EvictsTheLeastRecentlyUsedToStayWithinItsBytes) {
  Cache<int> cache(3000);
  cache.Insert("a", std::make_shared<int>(1), 1000);
  cache.Insert("b", std::make_shared<int>(2), 1000);
  EXPECT_EQ(*cache.Find("a"), 1);
  cache.Insert("c", std::make_shared<int>(3), 1000);
  cache.Insert("too large", std::make_shared<int>(4), 3000);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_EQ(cache.Find("too large"), nullptr);
  EXPECT_EQ(*cache.Find("a"), 1);
  EXPECT_EQ(cache.stats().evictions, 1);
  EXPECT_LE(cache.stats().bytes, 3000);
}

TEST(Engine, KeysItsCachesOnAllThatChangesTheAnswer) {
  const Engine cached;
  const Engine fresh({.kernel_cache_bytes = 0, .plan_cache_bytes = 0});
  const std::vector<std::string> changes = {"",
                                            "platform { ub_bytes: 65536 }",
                                            "platform { vector_cores: 8 }",
                                            "platform { soc: '910B4' }",
                                            "dims { key: 'tokens' value: 5 }",
                                            "options { max_cores: 3 }",
                                            "options { top_k: 2 }",
                                            "options { brief: true }",
                                            "options { buffer_copies: 1 }",
                                            "options { max_tile_elements: 512 }",
                                            "options { pin { key: 'cores' value: 7 } }",
                                            "kernel { graph { outputs: 'add0' } }"};
  for (int round = 0; round < 2; ++round) {
    for (const std::string& change : changes) {
      v1::TileRequest request = Workload("bert_bias_gelu", 4099);
      request.MergeFrom(test::FromText<v1::TileRequest>(change));
      EXPECT_TRUE(MessageDifferencer::Equals(test::Must(cached.Tile(request)),
                                             test::Must(fresh.Tile(request))))
          << change;
    }
  }
  EXPECT_EQ(cached.stats().plan_cache.hits, changes.size());
  EXPECT_EQ(cached.stats().kernel_cache.misses, 5);
  EXPECT_EQ(fresh.stats().searches, 2 * changes.size());
}

TEST(Engine, GivesEveryThreadTheSameAnswersWhileItsCachesChurn) {
  std::vector<v1::TileRequest> requests;
  std::vector<v1::TileResponse> expected;
  const Engine reference;
  for (const char* name : {"bert_bias_gelu", "llama3_8b_residual_add", "qwen3_argmax"}) {
    for (const int64_t size : {1, 47, 257, 4099}) {
      expected.push_back(test::Must(reference.Tile(requests.emplace_back(Workload(name, size)))));
    }
  }
  const Engine engine(
      {.kernel_cache_bytes = reference.stats().kernel_cache.bytes - 1, .plan_cache_bytes = 4096});
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads(4);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (size_t i = 0; i < 60; ++i) {
        const size_t which = (i / 2 + thread) % requests.size();
        const auto response = engine.Tile(requests[which]);
        if (!response.ok() || !MessageDifferencer::Equals(*response, expected[which])) ++wrong;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
  EXPECT_GT(engine.stats().kernel_cache.evictions, 0);
  EXPECT_GT(engine.stats().plan_cache.evictions, 0);
}

TEST(Engine, FailsOnlyTheBadItemsOfABatch) {
  const v1::TileRequest base = Workload("bert_bias_gelu", 49);
  auto batch = test::FromText<v1::BatchTileRequest>(R"(
    requests { dims { key: 'tokens' value: 49 } }
    requests { }
    requests { platform { soc: '910Z' } dims { key: 'tokens' value: 49 } })");
  *batch.mutable_platform() = base.platform();
  *batch.mutable_kernel() = base.kernel();
  const Engine engine;
  const auto response = test::Must(engine.BatchTile(batch));
  ASSERT_EQ(response.results_size(), 3);
  EXPECT_TRUE(
      MessageDifferencer::Equals(response.results(0).response(), test::Must(engine.Tile(base))));
  EXPECT_EQ(DetailOf(FromProto(response.results(1).error())).field(), "dims");
  EXPECT_EQ(FromProto(response.results(2).error()).code(), absl::StatusCode::kNotFound);
}

TEST(Engine, RefusesFieldsFromALaterRelease) {
  v1::TileRequest request = Workload("bert_bias_gelu", 49);
  v1::Node* node = request.mutable_kernel()->mutable_graph()->mutable_nodes(0);
  v1::Node::GetReflection()->MutableUnknownFields(node)->AddVarint(99, 1);
  EXPECT_EQ(DetailOf(Engine().Tile(request).status()).field(), "kernel");
}

}  // namespace
}  // namespace tilesmith

#include "core/engine/engine.h"

#include <atomic>
#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/engine/cache.h"
#include "core/engine/spare_threads.h"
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

TEST(Cache, KeepsWhatIsInUse) {
  Cache<int> cache(2000);
  ASSERT_TRUE(cache.Insert("a", std::make_shared<int>(1), 1000));
  std::shared_ptr<const int> held = cache.Find("a");
  EXPECT_FALSE(cache.Insert("b", std::make_shared<int>(2), 1000));
  held.reset();
  EXPECT_TRUE(cache.Insert("b", std::make_shared<int>(2), 1000));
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

v1::BatchTileRequest BatchOfSizes(int count) {
  const v1::TileRequest base = Workload("bert_bias_gelu", 0);
  v1::BatchTileRequest batch;
  *batch.mutable_platform() = base.platform();
  *batch.mutable_kernel() = base.kernel();
  for (int i = 0; i < count; ++i) {
    // Some sizes repeat, and some are refused.
    (*batch.add_requests()->mutable_dims())["tokens"] = i % 50 - 2;
  }
  return batch;
}

TEST(Engine, AnswersABatchAlikeOnAnyNumberOfThreads) {
  const v1::BatchTileRequest batch = BatchOfSizes(80);
  EXPECT_EQ(SerializeSorted(test::Must(Engine({.batch_threads = 3}).BatchTile(batch))),
            SerializeSorted(test::Must(Engine().BatchTile(batch))));
}

TEST(Engine, StopsEveryThreadOfABatch) {
  const Engine engine({.plan_cache_bytes = 0, .batch_threads = 3});
  int polls = 0;
  EXPECT_EQ(engine.BatchTile(BatchOfSizes(400), [&] { return ++polls == 10; }).status().code(),
            absl::StatusCode::kCancelled);
  EXPECT_LT(engine.stats().searches, 10);
}

TEST(SpareThreads, AreSharedByAllCallersAndGivenBack) {
  SpareThreads spare(2);
  for (int round = 0; round < 2; ++round) {
    std::latch all_three(3);
    std::mutex mutex;
    std::set<std::thread::id> threads;
    std::vector<int> visits(200);
    spare.ForEach(visits.size(), [&](size_t index) {
      ++visits[index];
      if (index < 3) all_three.arrive_and_wait();
      const auto caller = std::this_thread::get_id();
      spare.ForEach(64, [&](size_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
      const std::scoped_lock lock(mutex);
      threads.insert(caller);
    });
    EXPECT_EQ(visits, std::vector<int>(200, 1));
    EXPECT_EQ(threads.size(), 3);
  }
}

TEST(Engine, ReadsAnyEncodingOfARequestAsProtobufDoes) {
  const v1::TileRequest whole = Workload("bert_bias_gelu", 49);
  v1::TileRequest only_kernel;
  *only_kernel.mutable_kernel() = whole.kernel();
  const auto encoded = [](const char* text) {
    return test::FromText<v1::TileRequest>(text).SerializeAsString();
  };
  // A message field that comes twice is merged.
  std::vector<std::string> fields = {only_kernel.SerializeAsString(),
                                     encoded("platform { soc: '910B4' }"),
                                     encoded("platform { soc: '910B2' ub_bytes: 65536 }"),
                                     encoded("dims { key: 'tokens' value: 49 }")};
  std::ranges::sort(fields);
  const Engine engine;
  const Engine fresh({.kernel_cache_bytes = 0, .plan_cache_bytes = 0});
  do {
    const std::string bytes = fields[0] + fields[1] + fields[2] + fields[3];
    v1::TileRequest request;
    ASSERT_TRUE(request.ParseFromString(bytes));
    EXPECT_EQ(test::Must(engine.Serve(Method::kTile, bytes)).Join(),
              SerializeSorted(test::Must(fresh.Tile(request))));
    EXPECT_EQ(
        DetailOf(engine.Serve(Method::kTile, bytes.substr(0, bytes.size() - 1)).status()).field(),
        "request");
  } while (std::ranges::next_permutation(fields).found);
}

TEST(Engine, SharesItsCachesBetweenMessagesAndTheirWireForm) {
  const v1::TileRequest request = Workload("bert_bias_gelu", 49);
  const Engine engine;
  const std::string bytes =
      test::Must(engine.Serve(Method::kTile, request.SerializeAsString())).Join();
  EXPECT_EQ(SerializeSorted(test::Must(engine.Tile(request))), bytes);
  EXPECT_EQ(engine.stats().searches, 1);
}

TEST(Engine, ReadsAllThatFollowsAKnownKernelOnTheWire) {
  const v1::TileRequest request = Workload("bert_bias_gelu", 49);
  const Engine engine;
  const auto serve = [&](const v1::TileRequest& more) {
    return engine.Serve(Method::kTile, request.SerializeAsString() + more.SerializeAsString());
  };
  const std::string first = test::Must(serve({})).Join();
  EXPECT_EQ(test::Must(serve({})).Join(), first);
  EXPECT_EQ(engine.stats().kernel_cache.misses, 1);
  EXPECT_EQ(engine.stats().kernel_cache.hits, 1);

  v1::TileRequest more;
  more.mutable_platform()->set_vector_cores(2);
  v1::TileRequest merged = request;
  merged.MergeFrom(more);
  EXPECT_EQ(test::Must(serve(more)).Join(), SerializeSorted(test::Must(Engine().Tile(merged))));
  more.Clear();
  v1::TileRequest::GetReflection()->MutableUnknownFields(&more)->AddVarint(99, 1);
  EXPECT_EQ(DetailOf(serve(more).status()).field(), "request");

  merged.mutable_platform()->set_soc("none");
  const absl::Status refusal = engine.Serve(Method::kTile, merged.SerializeAsString()).status();
  EXPECT_FALSE(refusal.ok());
  EXPECT_EQ(engine.Serve(Method::kTile, merged.SerializeAsString()).status(), refusal);
  const std::string with_unknown = merged.SerializeAsString() + more.SerializeAsString();
  EXPECT_EQ(DetailOf(engine.Serve(Method::kTile, with_unknown).status()).field(), "request");
}

TEST(Engine, RefusesFieldsFromALaterRelease) {
  v1::TileRequest request = Workload("bert_bias_gelu", 49);
  v1::Node* node = request.mutable_kernel()->mutable_graph()->mutable_nodes(0);
  v1::Node::GetReflection()->MutableUnknownFields(node)->AddVarint(99, 1);
  EXPECT_EQ(DetailOf(Engine().Tile(request).status()).field(), "kernel");
  const auto later = [](auto message) {
    message.GetReflection()->MutableUnknownFields(&message)->AddVarint(99, 1);
    return message;
  };
  const Engine engine;
  for (const absl::Status& status :
       {engine.Tile(later(Workload("bert_bias_gelu", 49))).status(),
        engine.BatchTile(later(BatchOfSizes(1))).status(),
        engine.DescribeKernel(later(v1::DescribeKernelRequest())).status(),
        engine.GenerateKernel(later(v1::GenerateKernelRequest())).status(),
        engine.ComputeOccupancy(later(v1::ComputeOccupancyRequest())).status(),
        engine.PlanCall(later(v1::PlanCallRequest())).status(),
        engine.ListPlatforms(later(v1::ListPlatformsRequest())).status(),
        engine.ListOps(later(v1::ListOpsRequest())).status()}) {
    EXPECT_EQ(DetailOf(status).field(), "request");
  }
}

}  // namespace
}  // namespace tilesmith

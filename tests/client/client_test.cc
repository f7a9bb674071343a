#include "client/client.h"

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/base/bytes.h"
#include "gmock/gmock.h"
#include "tests/server/daemon.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;
using test::Daemon;
using test::Must;

v1::TileRequest RowsRequest(int64_t n) {
  return test::FromText<v1::TileRequest>(absl::StrFormat(
      R"(platform { soc: "Ascend910B2" } dims { key: "n" value: %d }
         kernel { space {
           variables { name: "rows" max: "n" }
           containers { name: "q" scope: SCOPE_UB tensors { name: "x" bytes: "rows * 1024" } } } })",
      n));
}

std::string TargetOf(const std::array<Daemon, 3>& daemons) {
  return absl::StrCat("ipv4:", daemons[0].address(), ",", daemons[1].address(), ",",
                      daemons[2].address());
}

// Calls from several threads until it is destroyed, and checks every answer.
class Load {
 public:
  explicit Load(const Client& client) : callers_(6) {
    for (std::jthread& caller : callers_) {
      caller = std::jthread([this, client](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const v1::TileRequest request = RowsRequest(++calls_);
          const auto response = client.Tile(request);
          EXPECT_EQ(response.ok() ? SerializeSorted(*response) : response.status().ToString(),
                    SerializeSorted(Must(engine_.Tile(request))));
        }
      });
    }
  }

  void AwaitCalls(int64_t count) const {
    for (const int64_t end = calls_ + count; calls_ < end;) {
      std::this_thread::sleep_for(milliseconds(1));
    }
  }

 private:
  Engine engine_;
  std::atomic<int64_t> calls_ = 0;
  std::vector<std::jthread> callers_;
};

TEST(Client, CallsEveryReplica) {
  const std::array<Daemon, 3> daemons;
  const Client client =
      Must(Client::Connect({.target = TargetOf(daemons), .timeout = milliseconds(300)}));
  const auto run_until = [&](absl::StatusCode code, int times) {
    for (int call = 0; call < 5000 && times > 0; ++call) {
      if (client.ListPlatforms({}).status().code() == code) --times;
    }
    return times == 0;
  };
  for (const Daemon& daemon : daemons) {
    ASSERT_TRUE(run_until(absl::StatusCode::kOk, 300));
    // Only a replica that is being called can make a call miss its deadline.
    daemon.Signal(SIGSTOP);
    EXPECT_TRUE(run_until(absl::StatusCode::kDeadlineExceeded, 1));
    daemon.Signal(SIGCONT);
  }
}

TEST(Client, LosesNoCallWhenOneReplicaDiesAndAnotherDrains) {
  std::array<Daemon, 3> daemons;
  const Load load(Must(Client::Connect({.target = TargetOf(daemons), .timeout = minutes(1)})));
  load.AwaitCalls(300);
  daemons[0].Signal(SIGKILL);
  EXPECT_EQ(daemons[0].Wait(), -SIGKILL);
  load.AwaitCalls(300);
  daemons[1].Signal(SIGTERM);
  EXPECT_EQ(daemons[1].Wait(), 0);
  load.AwaitCalls(300);
}

TEST(Client, LosesNoCallWhenConnectionsAgeOut) {
  const Daemon daemon({"--max_connection_age=1s"});
  const Load load(Must(Client::Connect({.target = daemon.address(), .timeout = minutes(1)})));
  std::this_thread::sleep_for(milliseconds(1300));
  load.AwaitCalls(100);
}

TEST(Client, FallsBackWithTheSameBytesWhenAllReplicasAreDown) {
  std::array<Daemon, 3> daemons;
  const Client client = Must(Client::Connect(
      {.target = TargetOf(daemons), .timeout = minutes(1), .fallback = EngineOptions{}}));
  const auto tile_workloads = [&] {
    std::vector<std::string> answers;
    for (const auto& path : test::WorkloadPaths()) {
      const auto request = test::FromJson<v1::TileRequest>(test::ReadFile(path));
      answers.push_back(SerializeSorted(Must(client.Tile(request))));
    }
    return answers;
  };
  const std::vector<std::string> remote = tile_workloads();
  EXPECT_EQ(client.fallback_calls(), 0);

  for (Daemon& daemon : daemons) {
    daemon.Signal(SIGKILL);
    daemon.Wait();
  }
  EXPECT_EQ(tile_workloads(), remote);
  EXPECT_EQ(client.fallback_calls(), remote.size());
  EXPECT_FALSE(client.CheckHealth().ok());

  const Client without = Must(Client::Connect({.target = TargetOf(daemons)}));
  EXPECT_EQ(without.Tile(RowsRequest(1)).status().code(), absl::StatusCode::kUnavailable);
}

TEST(Client, AHungServerCostsTheDeadlineAndIsUsedAgainAfterTheHold) {
  const Daemon daemon;
  daemon.Signal(SIGSTOP);
  ClientOptions options{.target = daemon.address(), .timeout = milliseconds(300)};
  EXPECT_EQ(Must(Client::Connect(options)).Tile(RowsRequest(1)).status().code(),
            absl::StatusCode::kDeadlineExceeded);

  options.fallback.emplace();
  options.fallback_hold = minutes(10);
  const Client holding = Must(Client::Connect(options));
  options.fallback_hold = {};
  const Client eager = Must(Client::Connect(options));
  const auto falls_back = [](const Client& client) {
    const int64_t before = client.fallback_calls();
    EXPECT_EQ(Must(client.Tile(RowsRequest(7))).plan().fields().at("rows"), 7);
    return client.fallback_calls() > before;
  };
  EXPECT_TRUE(falls_back(holding));
  EXPECT_TRUE(falls_back(eager));

  daemon.Signal(SIGCONT);
  int attempts = 0;
  while (falls_back(eager)) ASSERT_LT(++attempts, 100);
  EXPECT_TRUE(falls_back(holding));
}

TEST(Client, ARefusalKeepsItsDetailAndIsNoOutage) {
  const Daemon daemon;
  const Client client = Must(Client::Connect(
      {.target = daemon.address(), .timeout = milliseconds::max(), .fallback = EngineOptions{}}));
  v1::TileRequest request = RowsRequest(1000);
  (*request.mutable_options()->mutable_pin())["rows"] = 200;
  const absl::Status status = client.Tile(request).status();
  EXPECT_EQ(status, Client::InProcess().Tile(request).status());
  EXPECT_EQ(DetailOf(status).shortfall().needed_bytes(), 200 * 1024);
  EXPECT_EQ(client.fallback_calls(), 0);
}

TEST(Client, RefusesBadOptions) {
  EXPECT_FALSE(Client::Connect({.target = ""}).ok());
  EXPECT_FALSE(Client::Connect({.timeout = milliseconds(0)}).ok());
}

}  // namespace
}  // namespace tilesmith

#include "server/metrics.h"

#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace tilesmith::server {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;

// Reads the totals that the engine keeps anyway, when they are scraped.
class EngineCollector : public prometheus::Collectable {
 public:
  EngineCollector(const Engine& engine, const Admission& admission)
      : engine_(engine), admission_(admission) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry registry;
    const auto count = [&](const std::string& name, const std::string& help, int64_t value,
                           const prometheus::Labels& labels = {}) {
      auto& family = prometheus::BuildCounter().Name(name).Help(help).Register(registry);
      family.Add(labels).Increment(static_cast<double>(value));
    };
    const auto gauge = [&](const std::string& name, const std::string& help, int64_t value,
                           const prometheus::Labels& labels = {}) {
      auto& family = prometheus::BuildGauge().Name(name).Help(help).Register(registry);
      family.Add(labels).Set(static_cast<double>(value));
    };
    const EngineStats stats = engine_.stats();
    for (const auto& [name, cache] :
         {std::pair("kernel", stats.kernel_cache), std::pair("plan", stats.plan_cache)}) {
      const prometheus::Labels labels = {{"cache", name}};
      count("tilesmith_cache_hits_total", "Look-ups that found an entry.", cache.hits, labels);
      count("tilesmith_cache_misses_total", "Look-ups that found none.", cache.misses, labels);
      count("tilesmith_cache_evictions_total", "Entries dropped for room.", cache.evictions,
            labels);
      gauge("tilesmith_cache_bytes", "What the entries take.", cache.bytes, labels);
    }
    count("tilesmith_compiles_total", "Kernels compiled or refused.", stats.compiles);
    count("tilesmith_searches_total", "Searches run.", stats.searches);
    count("tilesmith_search_candidates_total", "Candidates evaluated.", stats.candidates);
    gauge("tilesmith_calls_in_flight", "Calls being worked on.", admission_.in_flight());
    gauge("tilesmith_calls_waiting", "Those that wait for memory.", stats.calls_waiting);
    gauge("tilesmith_build_info", "The release.", 1, {{"version", TILESMITH_VERSION}});
    return registry.Collect();
  }

 private:
  const Engine& engine_;
  const Admission& admission_;
};

prometheus::Counter& CallCounter(Counters& calls, size_t method, absl::StatusCode code) {
  return calls.Add(
      {{"method", std::string(kMethodNames[method])}, {"code", absl::StatusCodeToString(code)}});
}

}  // namespace

struct Metrics::State {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  Counters& calls = prometheus::BuildCounter()
                        .Name("tilesmith_calls_total")
                        .Help("Finished calls.")
                        .Register(*registry);
  Counters& items = prometheus::BuildCounter()
                        .Name("tilesmith_batch_items_total")
                        .Help("Answered items of BatchTile calls.")
                        .Register(*registry);
  // Found once, so that a call that succeeds looks up no label.
  prometheus::Counter& good_items = items.Add({{"code", "OK"}});
  std::array<prometheus::Counter*, kMethodNames.size()> good_calls{};
  std::array<prometheus::Histogram*, kMethodNames.size()> durations{};

  std::shared_ptr<prometheus::Collectable> collector;
  // Last, so that its threads stop first.
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics() : state_(std::make_unique<State>()) {
  auto& durations = prometheus::BuildHistogram()
                        .Name("tilesmith_call_duration_seconds")
                        .Help("Time in the handler.")
                        .Register(*state_->registry);
  const prometheus::Histogram::BucketBoundaries seconds = {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01,
                                                           0.03, 0.1,  0.3,  1,    3,    10};
  for (size_t method = 0; method < kMethodNames.size(); ++method) {
    state_->good_calls[method] = &CallCounter(state_->calls, method, absl::StatusCode::kOk);
    state_->durations[method] =
        &durations.Add({{"method", std::string(kMethodNames[method])}}, seconds);
  }
}

Metrics::~Metrics() = default;

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Serve(const Address& address,
                                                        const Engine& engine,
                                                        const Admission& admission) {
  std::unique_ptr<Metrics> metrics(new Metrics());
  State& state = *metrics->state_;
  try {
    state.exposer = std::make_unique<prometheus::Exposer>(address.WithPort(address.port));
  } catch (const std::runtime_error&) {
    return ListenFailure("--metrics_listen", address);
  }
  state.collector = std::make_shared<EngineCollector>(engine, admission);
  state.exposer->RegisterCollectable(state.registry);
  state.exposer->RegisterCollectable(state.collector);
  return metrics;
}

void Metrics::RecordCall(Method method, absl::StatusCode code,
                         std::chrono::duration<double> elapsed) {
  const auto index = static_cast<size_t>(method);
  state_->durations[index]->Observe(elapsed.count());
  if (code == absl::StatusCode::kOk) {
    state_->good_calls[index]->Increment();
  } else {
    CallCounter(state_->calls, index, code).Increment();
  }
}

void Metrics::RecordItems(absl::Span<const absl::StatusCode> codes) {
  int good = 0;
  for (const absl::StatusCode code : codes) {
    if (code == absl::StatusCode::kOk) {
      ++good;
    } else {
      state_->items.Add({{"code", absl::StatusCodeToString(code)}}).Increment();
    }
  }
  state_->good_items.Increment(good);
}

int Metrics::port() const { return state_->exposer->GetListeningPorts().front(); }

}  // namespace tilesmith::server

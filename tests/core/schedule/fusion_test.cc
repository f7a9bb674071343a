// Fusing must never lose: a graph is predicted no slower than its nodes as separate kernels.
// TILESMITH_GRAPHS sets how many graphs of each kind are drawn.
#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "core/expr/text.h"
#include "core/expr/walk.h"
#include "core/replay/model.h"
#include "gtest/gtest.h"
#include "tests/benchmarks/layout_kernels.h"
#include "tests/core/replay/random_graph.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

// The best cut may still win a little: separate kernels each choose a variant and tile variables,
// which the nests of one kernel share.
constexpr double kLossToBestCut = 1.25;

// Writes the dims' values into the graph, since a part may not use them all.
v1::TileRequest WithStaticSizes(v1::TileRequest request) {
  Bindings dims;
  for (const auto& dim : request.dims()) dims[dim.first] = dim.second;
  const auto value_of = [&](const std::string& text) {
    return *Substitute(Must(ParseExpr(text, "dims")), dims).constant();
  };
  const auto settle = [&](auto& message) {
    auto dim = message.dynamic_dims().begin();
    for (int64_t& size : *message.mutable_shape()) size = size < 0 ? value_of(*dim++) : size;
    message.clear_dynamic_dims();
  };
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  for (v1::Node& node : *graph.mutable_nodes()) settle(node);
  for (v1::Tensor& input : *graph.mutable_inputs()) {
    settle(input);
    for (std::string& stride : *input.mutable_strides()) stride = absl::StrCat(value_of(stride));
  }
  request.clear_dims();
  request.mutable_platform()->clear_ub_bytes();
  request.clear_options();
  request.mutable_options()->set_brief(true);
  graph.clear_in_place();
  return request;
}

std::vector<std::string> ResultsOf(const v1::Node& node) {
  if (node.outputs().empty()) return {node.output()};
  return {node.outputs().begin(), node.outputs().end()};
}

class Cutter {
 public:
  explicit Cutter(const v1::TileRequest& request) : request_(WithStaticSizes(request)) {
    const replay::Model model = Must(replay::InferModel(request_));
    std::map<std::string, size_t> place;
    for (size_t id = model.input_count; id < model.values.size(); ++id) {
      const replay::Value& value = model.values[id];
      place[value.name] = id;
      v1::Tensor& tensor = tensors_[value.name] = {};
      tensor.set_name(value.name);
      tensor.set_dtype(std::string(NameOf(value.dtype)));
      tensor.mutable_shape()->Add(value.shape.begin(), value.shape.end());
    }
    for (const v1::Tensor& input : graph().inputs()) tensors_[input.name()] = input;
    for (const v1::Node& node : graph().nodes()) {
      if (node.op() == "Constant") {
        constants_[node.output()] = node;
      } else if (place.contains(ResultsOf(node)[0])) {
        nodes_.push_back(node);
      }
    }
    std::ranges::sort(nodes_, {}, [&](const v1::Node& node) { return place[ResultsOf(node)[0]]; });
  }

  const v1::TileRequest& whole() const { return request_; }
  size_t nodes() const { return nodes_.size(); }

  // The kernel of the nodes from `begin` up to `end`, in an order in which they can run.
  v1::TileRequest Part(size_t begin, size_t end) const {
    v1::TileRequest part = request_;
    v1::Graph& kept = *part.mutable_kernel()->mutable_graph() = {};
    std::set<std::string> needed(graph().outputs().begin(), graph().outputs().end());
    for (size_t later = end; later < nodes_.size(); ++later)
      needed.insert(nodes_[later].inputs().begin(), nodes_[later].inputs().end());
    std::set<std::string> defined;
    for (size_t place = begin; place < end; ++place) {
      for (const std::string& input : nodes_[place].inputs()) {
        if (input.empty() || !defined.insert(input).second) continue;
        if (constants_.contains(input)) {
          *kept.add_nodes() = constants_.at(input);
        } else {
          *kept.add_inputs() = tensors_.at(input);
        }
      }
      *kept.add_nodes() = nodes_[place];
      for (const std::string& result : ResultsOf(nodes_[place])) {
        defined.insert(result);
        if (needed.contains(result)) kept.add_outputs(result);
      }
    }
    return part;
  }

  // Whether every output is the result of one node, so that the parts do all that the whole does.
  bool CoversOutputs() const {
    std::set<std::string> results;
    for (const v1::Node& node : nodes_) {
      for (const std::string& result : ResultsOf(node)) results.insert(result);
    }
    return std::ranges::all_of(graph().outputs(),
                               [&](const std::string& output) { return results.erase(output); });
  }

 private:
  const v1::Graph& graph() const { return request_.kernel().graph(); }

  v1::TileRequest request_;
  std::map<std::string, v1::Tensor> tensors_;
  std::map<std::string, v1::Node> constants_;
  std::vector<v1::Node> nodes_;
};

std::optional<int64_t> CyclesOf(const v1::TileRequest& request) {
  const auto response = SharedEngine().Tile(request);
  return response.ok() ? std::optional(response->plan().cost().cycles()) : std::nullopt;
}

// Tries every way to cut the graph's list of nodes. Returns whether it has a plan in parts.
bool ExpectNoSlowerThanItsParts(const v1::TileRequest& request) {
  const Cutter cutter(request);
  const std::optional<int64_t> fused = CyclesOf(cutter.whole());
  if (!fused || cutter.nodes() < 2 || cutter.nodes() > 12 || !cutter.CoversOutputs()) return false;
  // The least cycles of the first so many nodes, and with a kernel for each node.
  std::map<size_t, int64_t> best = {{0, 0}};
  int64_t node_by_node = 0;
  for (size_t end = 1; end <= cutter.nodes(); ++end) {
    for (size_t begin = end == cutter.nodes() ? 1 : 0; begin < end; ++begin) {
      const std::optional<int64_t> part = CyclesOf(cutter.Part(begin, end));
      if (!part) return false;
      int64_t& least = best.try_emplace(end, best[begin] + *part).first->second;
      least = std::min(least, best[begin] + *part);
      node_by_node += begin + 1 == end ? *part : 0;
    }
  }
  SCOPED_TRACE(ToJson(cutter.whole()));
  EXPECT_LE(*fused, node_by_node);
  EXPECT_LE(*fused, best[cutter.nodes()] * kLossToBestCut);
  return true;
}

TEST(Fusion, NeverSlowsALargeLayoutHeavyGraph) {
  const int64_t wanted = Setting("TILESMITH_GRAPHS", 60);
  for (int64_t seed = 0, tried = 0; tried < wanted; ++seed) {
    v1::TileRequest request = bench::RandomLayoutKernel(seed).request;
    request.mutable_platform()->set_soc(seed % 3 == 0 ? "Ascend950PR_9589" : "Ascend910B2");
    tried += ExpectNoSlowerThanItsParts(request) ? 1 : 0;
  }
}

TEST(Fusion, NeverSlowsARandomGraph) {
  const int64_t wanted = Setting("TILESMITH_GRAPHS", 60);
  for (int64_t seed = 0, tried = 0; tried < wanted; ++seed)
    tried += ExpectNoSlowerThanItsParts(MakeRandomGraph(seed).request) ? 1 : 0;
}

}  // namespace
}  // namespace tilesmith::test

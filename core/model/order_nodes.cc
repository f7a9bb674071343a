#include "core/model/order_nodes.h"

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/graph/read_node.h"

namespace tilesmith::model {
namespace {

constexpr size_t kMaxModelNodes = 50'000;
constexpr size_t kMaxModelTensors = 20'000;
constexpr int kAnInput = -1;

bool ShareOrigin(const v1::Node& a, const v1::Node& b) {
  return !a.origin().name().empty() && a.origin().name() == b.origin().name() &&
         a.origin().op() == b.origin().op() && !IsExternal(a) && !IsExternal(b);
}

// The node that gives each name, or kAnInput.
absl::StatusOr<absl::flat_hash_map<std::string, int>> Producers(const v1::Graph& graph) {
  absl::flat_hash_map<std::string, int> producers;
  for (int i = 0; i < graph.inputs_size(); ++i) {
    const std::string& name = graph.inputs(i).name();
    if (!name.empty() && producers.emplace(name, kAnInput).second) continue;
    return Malformed(absl::StrCat("graph.inputs[", i, "]"), "the name ", Quote(name),
                     " is empty or taken; give it one of its own");
  }
  for (int i = 0; i < graph.nodes_size(); ++i) {
    const v1::Node& node = graph.nodes(i);
    absl::Status fault;
    if (!node.output().empty() && !node.outputs().empty())
      fault = Malformed("", "has both `output` and `outputs`; give one");
    if (NameOf(node).empty() && !IsExternal(node))
      fault.Update(Malformed("", "its output has no name; give it one"));
    for (const std::string& name : ResultNames(node)) {
      fault.Update(CheckName(name, ""));
      if (!name.empty() && !producers.emplace(name, i).second)
        fault.Update(Malformed("", "the name ", Quote(name), " is taken; give it one of its own"));
    }
    TS_RETURN_IF_ERROR(AtNode(fault, graph, i));
  }
  return producers;
}

}  // namespace

std::vector<std::string> ResultNames(const v1::Node& node) {
  if (!node.output().empty()) return {node.output()};
  return {node.outputs().begin(), node.outputs().end()};
}

absl::Status AtNode(const absl::Status& error, const v1::Graph& graph, int index) {
  if (error.ok() || absl::IsCancelled(error) || index < 0) return error;
  v1::ErrorDetail detail = DetailOf(error);
  detail.set_field(absl::StrCat("graph.nodes[", index, "]"));
  detail.set_node(index);
  const v1::Node& node = graph.nodes(index);
  return Refuse(detail, detail.problem(),
                absl::StrCat(Quote(node.op()), " node ", Quote(NameOf(node))));
}

absl::StatusOr<std::vector<Unit>> OrderNodes(const v1::Graph& graph) {
  TS_RETURN_IF_ERROR(CheckLimit(graph.nodes_size(), kMaxModelNodes, "nodes", "graph"));
  TS_RETURN_IF_ERROR(CheckLimit(graph.inputs_size(), kMaxModelTensors, "inputs", "graph"));
  TS_RETURN_IF_ERROR(CheckLimit(graph.outputs_size(), kMaxModelTensors, "outputs", "graph"));
  TS_ASSIGN_OR_RETURN(const auto producers, Producers(graph));
  enum class State : uint8_t { kUnseen, kWaiting, kPlaced };
  std::vector<State> state(graph.nodes_size());
  std::vector<Unit> units;
  // Depth first with a stack of its own, since a chain may be as long as the graph.
  std::vector<std::pair<int, int>> stack;  // A node, and its next input to look at.
  for (int root = 0; root < graph.nodes_size(); ++root) {
    if (state[root] == State::kUnseen) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const int index = stack.back().first;
      const v1::Node& node = graph.nodes(index);
      state[index] = State::kWaiting;
      if (stack.back().second == node.inputs_size()) {
        if (units.empty() || !ShareOrigin(graph.nodes(units.back()[0]), node)) units.emplace_back();
        units.back().push_back(index);
        state[index] = State::kPlaced;
        stack.pop_back();
        continue;
      }
      const std::string& name = node.inputs(stack.back().second++);
      if (name.empty()) continue;
      const auto found = producers.find(name);
      const bool is_known = found != producers.end();
      if (is_known && (found->second == kAnInput || state[found->second] == State::kPlaced))
        continue;
      if (!is_known || state[found->second] == State::kWaiting) {
        return AtNode(
            Malformed("", "its input ", Quote(name),
                      is_known ? " depends on this node; break the cycle"
                               : " is no graph input or node's output; check its spelling"),
            graph, index);
      }
      stack.emplace_back(found->second, 0);
    }
  }
  return units;
}

}  // namespace tilesmith::model

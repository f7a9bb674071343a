#include "core/graph/graph.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/graph/read_node.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kGraphField = "kernel.graph";

class GraphReader {
 public:
  explicit GraphReader(const v1::Graph& message)
      : message_(message), state_(message.nodes_size()) {}

  absl::StatusOr<Graph> Read() {
    TS_RETURN_IF_ERROR(CheckLimit(message_.nodes_size(), kMaxNodes, "nodes", kGraphField));
    TS_RETURN_IF_ERROR(CheckLimit(message_.inputs_size(), kMaxTensors, "inputs", kGraphField));
    TS_RETURN_IF_ERROR(CheckLimit(message_.outputs_size(), kMaxTensors, "outputs", kGraphField));
    TS_RETURN_IF_ERROR(ReadInputs());
    TS_RETURN_IF_ERROR(NameNodes());
    for (int i = 0; i < message_.nodes_size(); ++i) TS_RETURN_IF_ERROR(ReadWithProducers(i));
    if (message_.outputs().empty())
      return Malformed("kernel.graph.outputs", "is empty; name at least one result");
    for (const std::string& name : message_.outputs()) {
      const auto found = operands_.find(name);
      if (found == operands_.end()) {
        return Malformed("kernel.graph.outputs", Quote(name),
                         " is no input or node's output; check its spelling");
      }
      graph_.outputs.push_back(found->second.id);
    }
    TS_RETURN_IF_ERROR(CheckSizes());
    return std::move(graph_);
  }

 private:
  enum class State : uint8_t { kUnread, kWaiting, kRead };

  absl::Status ReadInputs() {
    for (int i = 0; i < message_.inputs_size(); ++i) {
      const v1::Tensor& tensor = message_.inputs(i);
      const std::string field = absl::StrCat("kernel.graph.inputs[", i, "]");
      TS_ASSIGN_OR_RETURN(TensorType type, ReadTensor(tensor, field));
      const ValueId id = graph_.Add({.type = std::move(type), .origin = i});
      if (tensor.name().empty() || !operands_.emplace(tensor.name(), Operand{id}).second) {
        return Malformed(field, "the name ", Quote(tensor.name()),
                         " is empty or taken; give it one of its own");
      }
    }
    return absl::OkStatus();
  }

  absl::Status NameNodes() {
    size_t operands = 0;
    for (int i = 0; i < message_.nodes_size(); ++i) {
      const std::string& name = message_.nodes(i).output();
      if (name.size() > kMaxNameBytes) return CheckName(name, NodeField(i));
      if (name.empty() || operands_.contains(name) || !producers_.emplace(name, i).second) {
        return RefuseNode(v1::REASON_MALFORMED, message_.nodes(i), i,
                          "its output's name is empty or taken; give it one of its own");
      }
      operands += message_.nodes(i).inputs_size();
    }
    return CheckLimit(operands, kMaxOperands, "operands of all nodes", kGraphField);
  }

  // Depth first with a stack of its own, since a chain may be as long as the graph.
  absl::Status ReadWithProducers(int root) {
    std::vector<std::pair<int, int>> stack;  // A node, and its next input to look at.
    if (state_[root] == State::kUnread) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const int index = stack.back().first;
      const v1::Node& node = message_.nodes(index);
      state_[index] = State::kWaiting;
      if (stack.back().second == node.inputs_size()) {
        TS_RETURN_IF_ERROR(ReadReadyNode(index));
        stack.pop_back();
        continue;
      }
      const std::string& name = node.inputs(stack.back().second++);
      if (name.empty() || operands_.contains(name)) continue;
      const auto producer = producers_.find(name);
      if (producer == producers_.end() || state_[producer->second] == State::kWaiting) {
        return RefuseNode(
            v1::REASON_MALFORMED, node, index,
            absl::StrCat("its input ", Quote(name),
                         producer == producers_.end()
                             ? " is no graph input or node's output; check its spelling"
                             : " depends on this node; break the cycle"));
      }
      stack.emplace_back(producer->second, 0);
    }
    return absl::OkStatus();
  }

  absl::Status ReadReadyNode(int index) {
    const v1::Node& node = message_.nodes(index);
    std::vector<Operand> operands;
    for (const std::string& name : node.inputs())
      operands.push_back(name.empty() ? Operand{} : operands_.at(name));
    TS_ASSIGN_OR_RETURN(operands_[node.output()],
                        ReadNode(node, index, std::move(operands), graph_));
    state_[index] = State::kRead;
    return absl::OkStatus();
  }

  // An empty tensor counts as if it had one element on each empty axis, since it still has strides.
  absl::Status CheckSizes() {
    absl::flat_hash_set<Shape> seen;
    std::vector<Expr> extents;
    for (const Value& value : graph_.values) {
      if (!seen.insert(value.type.shape).second) continue;
      Expr bytes = 8;
      for (const Expr& extent : value.type.shape) bytes *= Max(extent, 1);
      if (bytes.constant()) continue;
      extents.insert(extents.end(), value.type.shape.begin(), value.type.shape.end());
      const std::string field = value.op == Op::kInput
                                    ? absl::StrCat("kernel.graph.inputs[", value.origin, "]")
                                    : NodeField(value.origin);
      absl::Status error =
          Refuse(v1::REASON_OVERFLOW, field, "the size of ", ShapeText(value.type.shape),
                 " overflows 64 bits; use smaller sizes");
      if (SymbolsOf({bytes}).empty()) return error;
      graph_.checks.push_back({Less(0, bytes), std::move(error)});
    }
    for (const DimCheck& check : graph_.checks) extents.push_back(check.holds);
    graph_.dims = SymbolsOf(extents);
    return CheckLimit(graph_.dims.size(), kMaxDims, "dynamic dims", kGraphField);
  }

  const v1::Graph& message_;
  Graph graph_;
  std::vector<State> state_;
  absl::flat_hash_map<absl::string_view, Operand> operands_;
  absl::flat_hash_map<absl::string_view, int> producers_;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::Graph& message) { return GraphReader(message).Read(); }

std::vector<bool> LiveValues(const Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (size_t id = live.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const ValueId input : graph.values[id].inputs) live[input] = true;
  }
  return live;
}

}  // namespace tilesmith

#include "core/graph/graph.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/graph/read_node.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kGraphField = "kernel.graph";

constexpr int64_t kWorkPerFormulaNode = 4;
// Each is checked against every loop nest.
constexpr size_t kMaxInPlaceOutputs = 512;

class GraphReader {
 public:
  GraphReader(const v1::Graph& message, WorkBudget& budget)
      : message_(message), budget_(budget), state_(message.nodes_size()) {}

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
    TS_RETURN_IF_ERROR(ReadInPlace());
    TS_RETURN_IF_ERROR(CheckSizes());
    return std::move(graph_);
  }

 private:
  enum class State : uint8_t { kUnread, kWaiting, kRead };

  absl::StatusOr<ValueId> AddInput(v1::Tensor tensor, int position, const std::string& field) {
    Shape strides;
    for (const std::string& text : tensor.strides()) {
      TS_RETURN_IF_ERROR(CheckLimit(strides.size() + 1, kMaxRank, "strides", field));
      TS_ASSIGN_OR_RETURN(strides.emplace_back(),
                          ReadSize(text, field + ".strides", &graph_.checks));
    }
    tensor.clear_strides();
    TS_ASSIGN_OR_RETURN(TensorType type, ReadTensor(tensor, field, &graph_.checks));
    int64_t formulas = 0;
    for (const Shape* sizes : {&type.shape, &strides}) {
      for (const Expr& size : *sizes) formulas += size.size();
    }
    TS_RETURN_IF_ERROR(budget_.Spend(kWorkPerFormulaNode * formulas));
    if (!strides.empty() && strides.size() != type.shape.size()) {
      return Malformed(field, "has ", strides.size(), " strides for ", type.shape.size(),
                       " axes; give one for each, or none");
    }
    bool is_dense = true;
    Expr elements = 1;
    Expr span = 1;
    for (size_t axis = strides.size(); axis-- > 0;) {
      is_dense = is_dense && (type.shape[axis].Is(1) || strides[axis] == elements);
      elements = Simplify(elements * type.shape[axis]);
      span += Max(type.shape[axis] - 1, 0) * strides[axis];
    }
    if (is_dense) return graph_.Add({.type = std::move(type), .origin = position});
    const ValueId memory = graph_.Add(
        {.type = {type.dtype, {Simplify(Select(elements, span, 0))}}, .origin = position});
    return graph_.Add({.op = Op::kView,
                       .type = std::move(type),
                       .inputs = {memory},
                       .origin = position,
                       .strides = std::move(strides)});
  }

  absl::Status ReadInPlace() {
    const std::map<std::string, std::string> pairs(message_.in_place().begin(),
                                                   message_.in_place().end());
    constexpr absl::string_view kField = "kernel.graph.inPlace";
    TS_RETURN_IF_ERROR(CheckLimit(pairs.size(), kMaxInPlaceOutputs, "outputs in place", kField));
    const auto& outputs = message_.outputs();
    absl::flat_hash_set<absl::string_view> taken;
    for (const auto& [output, input] : pairs) {
      if (std::count(outputs.begin(), outputs.end(), output) != 1)
        return Malformed(kField, Quote(output), " must be listed once in `outputs`");
      const auto found = operands_.find(input);
      if (found == operands_.end() || producers_.contains(input) || !taken.insert(input).second)
        return Malformed(kField, Quote(input), " is no input, or another output has taken it");
      const Value& memory = graph_[found->second.id];
      const TensorType& type = graph_[operands_.at(output).id].type;
      const absl::Status clash =
          Malformed(kField, Quote(output), " is ", NameOf(type.dtype), " ", ShapeText(type.shape),
                    " but ", Quote(input), " is ", memory.op == Op::kView ? "strided " : "",
                    NameOf(memory.type.dtype), " ", ShapeText(memory.type.shape),
                    "; an output can take only a dense input of its dtype and shape");
      if (memory.op == Op::kView || type.dtype != memory.type.dtype ||
          type.shape.size() != memory.type.shape.size())
        return clash;
      for (size_t axis = 0; axis < type.shape.size(); ++axis) {
        const Expr holds = Simplify(Equal(type.shape[axis], memory.type.shape[axis]));
        if (holds.Is(0)) return clash;
        if (!holds.constant()) graph_.checks.push_back({holds, clash});
      }
      graph_.in_place.emplace_back(std::ranges::find(outputs, output) - outputs.begin(),
                                   memory.origin);
    }
    return absl::OkStatus();
  }

  absl::Status ReadInputs() {
    for (int i = 0; i < message_.inputs_size(); ++i) {
      const v1::Tensor& tensor = message_.inputs(i);
      const std::string field = absl::StrCat("kernel.graph.inputs[", i, "]");
      TS_ASSIGN_OR_RETURN(const ValueId id, AddInput(tensor, i, field));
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
      const v1::Node& node = message_.nodes(i);
      if (!node.output().empty() && !node.outputs().empty())
        return RefuseNode(v1::REASON_MALFORMED, node, i,
                          "has both `output` and `outputs`; give one");
      for (int result = 0; result < std::max(node.outputs_size(), 1); ++result) {
        const std::string& name = result == 0 ? NameOf(node) : node.outputs(result);
        if (name.size() > kMaxNameBytes) return CheckName(name, NodeField(i));
        if (name.empty() || operands_.contains(name) || !producers_.emplace(name, i).second) {
          return RefuseNode(v1::REASON_MALFORMED, node, i,
                            "its output's name is empty or taken; give it one of its own");
        }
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
    TS_ASSIGN_OR_RETURN(const Operand result, ReadNode(node, index, std::move(operands), graph_));
    operands_[NameOf(node)] = result;
    if (result.second_result >= 0) operands_[node.outputs(1)] = {result.second_result};
    state_[index] = State::kRead;
    int64_t formulas = 1;
    for (const Expr& extent : graph_.values.back().type.shape) formulas += extent.size();
    return budget_.Spend(formulas * (kWorkPerFormulaNode + node.inputs_size()));
  }

  // An empty tensor counts as if it had one element on each empty axis, since it still has strides.
  absl::Status CheckSizes() {
    absl::flat_hash_set<Shape> seen;
    std::vector<Expr> extents;
    for (const Value& value : graph_.values) {
      if (!seen.insert(value.type.shape).second) continue;
      Expr bytes = 8;
      for (const Expr& extent : value.type.shape) bytes *= Max(extent, 1);
      extents.insert(extents.end(), value.strides.begin(), value.strides.end());
      if (bytes.constant()) continue;
      extents.insert(extents.end(), value.type.shape.begin(), value.type.shape.end());
      const std::string field = value.op == Op::kInput || value.op == Op::kView
                                    ? absl::StrCat("kernel.graph.inputs[", value.origin, "]")
                                    : NodeField(value.origin);
      absl::Status error =
          Refuse(v1::REASON_OVERFLOW, field, "the size of ", ShapeText(value.type.shape),
                 " overflows 64 bits; use smaller sizes");
      if (SymbolsOf({bytes}).empty()) return error;
      graph_.checks.push_back({Less(0, bytes), std::move(error)});
    }
    for (const DimCheck& check : graph_.checks) extents.push_back(check.holds);
    // The memory of an empty view has lost its strides.
    for (const Value& value : graph_.values)
      extents.insert(extents.end(), value.strides.begin(), value.strides.end());
    graph_.dims = SymbolsOf(extents);
    return CheckLimit(graph_.dims.size(), kMaxDims, "dynamic dims", kGraphField);
  }

  const v1::Graph& message_;
  WorkBudget& budget_;
  Graph graph_;
  std::vector<State> state_;
  absl::flat_hash_map<absl::string_view, Operand> operands_;
  absl::flat_hash_map<absl::string_view, int> producers_;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::Graph& message, WorkBudget& budget) {
  return GraphReader(message, budget).Read();
}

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

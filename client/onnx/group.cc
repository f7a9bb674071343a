// A step's level is the most kernel boundaries on any path to it: those around a product or a node
// that is left out. Vector steps of one level that feed each other form a kernel. A path that
// leaves a level never comes back to it, so kernels cannot depend on each other in a cycle.
#include "client/onnx/group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/names.h"
#include "core/replay/number.h"

namespace tilesmith::importer {
namespace {

// More ops in a kernel save little more traffic, and leave each a smaller tile.
constexpr size_t kMaxStepsInKernel = 64;
constexpr size_t kMaxTensorNameBytes = 200;

// Writes vector steps as one graph.
class GraphWriter {
 public:
  GraphWriter(const Network& network, Group& group)
      : network_(network), group_(group), graph_(*group.kernel.mutable_graph()) {}

  // `leaving` are those of its results that the kernel must store.
  void Write(const Step& step, const std::vector<TensorId>& leaving) {
    origin_ = step.origin;
    v1::Node node = *step.op;
    for (const TensorId input : step.inputs) node.add_inputs(Operand(input));
    const std::vector<std::string> names = AddNode(std::move(node), step.outputs);
    for (size_t i = 0; i < names.size(); ++i) names_[step.outputs[i]] = names[i];
    for (const TensorId result : leaving) {
      graph_.add_outputs(names_[result]);
      group_.outputs.push_back(result);
    }
  }

 private:
  std::string NewName(TensorId id, const std::string& role) {
    std::string base = network_.tensors[id].name;
    if (base.empty()) base = network_.StorageOf(id).name;
    if (base.empty()) base = absl::StrCat(network_.nodes[origin_].name, "/", role);
    base = Shorten(base, kMaxTensorNameBytes);
    std::string name = base;
    for (int copy = 2; !taken_.insert(name).second; ++copy) name = absl::StrCat(base, "#", copy);
    return name;
  }

  // Gives the names of its results.
  std::vector<std::string> AddNode(v1::Node node, const std::vector<TensorId>& results) {
    std::vector<std::string> names;
    names.reserve(results.size());
    for (const TensorId result : results) names.push_back(NewName(result, node.op()));
    NameResults(names, node);
    group_.node_origins.push_back(origin_);
    *graph_.add_nodes() = std::move(node);
    return names;
  }

  std::string AddView(const std::string& source, TensorId id) {
    v1::Node node = ReshapeNode(network_.tensors[id].shape);
    node.add_inputs(source);
    return AddNode(std::move(node), {id})[0];
  }

  // A constant of one element is compiled into the kernel, if a request can spell it.
  static std::optional<v1::Node> AsLiteral(const Tensor& storage) {
    if (!storage.is_constant || !storage.bytes || ElementsOf(storage.shape) != 1 ||
        storage.dtype == DType::kUint64) {
      return std::nullopt;
    }
    const replay::Word word = WordAt(storage.dtype, *storage.bytes, 0);
    v1::Node node;
    node.set_op("Constant");
    node.set_to(std::string(NameOf(storage.dtype)));
    if (IsFloat(storage.dtype)) {
      node.set_value(replay::AsReal(word));
    } else {
      node.set_int_value(storage.dtype == DType::kBool && word != 0 ? 1 : word);
    }
    return node;
  }

  std::string Operand(TensorId id) {
    if (names_.contains(id)) return names_[id];
    const Tensor& tensor = network_.tensors[id];
    if (names_.contains(tensor.storage)) return names_[id] = AddView(names_[tensor.storage], id);
    if (const std::optional<v1::Node> literal = AsLiteral(network_.StorageOf(id))) {
      const std::string scalar = AddNode(*literal, {id})[0];
      return names_[id] = tensor.shape.empty() ? scalar : AddView(scalar, id);
    }
    names_[id] = NewName(id, "constant");
    *graph_.add_inputs() = ToMessage(names_[id], tensor.dtype, tensor.shape);
    group_.inputs.push_back(id);
    return names_[id];
  }

  const Network& network_;
  Group& group_;
  v1::Graph& graph_;
  int origin_ = 0;
  std::map<TensorId, std::string> names_;
  std::set<std::string> taken_;
};

class Grouper {
 public:
  Grouper(const Network& network, const Exceptions& exceptions)
      : network_(network),
        exceptions_(exceptions),
        readers_(network.steps.size()),
        is_result_(network.steps.size()),
        level_(network.steps.size()) {
    FindLiveSteps();
    for (const int step : live_) {
      for (const int reader : readers_[step]) {
        level_[reader] = std::max(level_[reader], level_[step] + (Fuses(step, reader) ? 0 : 1));
      }
    }
    SinkToReaders();
  }

  std::vector<Group> Groups() const {
    std::vector<Group> groups;
    for (const std::vector<int>& steps : Components()) {
      if (IsLeftOut(steps[0])) continue;
      for (size_t at = 0; at < steps.size(); at += kMaxStepsInKernel) {
        groups.push_back(Write(absl::MakeConstSpan(steps).subspan(at, kMaxStepsInKernel)));
      }
    }
    return groups;
  }

 private:
  bool IsLeftOut(int step) const {
    return exceptions_.left_out.contains(network_.steps[step].origin);
  }

  bool Fuses(int first, int second) const {
    const Step& a = network_.steps[first];
    const Step& b = network_.steps[second];
    return a.op && b.op && !IsLeftOut(first) && !IsLeftOut(second) &&
           (a.origin == b.origin ||
            (!exceptions_.unfused.contains(a.origin) && !exceptions_.unfused.contains(b.origin)));
  }

  void FindLiveSteps() {
    for (const Network::Output& output : network_.outputs) {
      const int producer = network_.StorageOf(output.tensor).producer;
      if (producer >= 0) is_result_[producer] = true;
    }
    for (int step = static_cast<int>(network_.steps.size()) - 1; step >= 0; --step) {
      if (!is_result_[step] && readers_[step].empty()) continue;
      live_.push_back(step);
      for (const TensorId input : network_.steps[step].inputs) {
        const int producer = network_.StorageOf(input).producer;
        if (producer >= 0) readers_[producer].push_back(step);
      }
    }
    std::ranges::reverse(live_);
  }

  // By rising level, each with its steps in order.
  std::vector<std::vector<int>> Components() const {
    std::vector<int> parent(level_.size());
    std::iota(parent.begin(), parent.end(), 0);
    const auto root = [&](int step) {
      while (parent[step] != step) step = parent[step] = parent[parent[step]];
      return step;
    };
    for (const int step : live_) {
      for (const int reader : readers_[step]) {
        if (level_[reader] == level_[step]) parent[root(reader)] = root(step);
      }
    }
    std::map<std::pair<int, int>, std::vector<int>> members;
    for (const int step : live_) members[{level_[step], root(step)}].push_back(step);
    std::vector<std::vector<int>> components;
    components.reserve(members.size());
    for (auto& entry : members) components.push_back(std::move(entry.second));
    return components;
  }

  // Work that only one later level reads, such as the cast of a norm's weights, joins it there.
  void SinkToReaders() {
    std::vector<std::vector<int>> components = Components();
    std::ranges::reverse(components);
    for (const std::vector<int>& steps : components) {
      std::set<int> levels;
      bool fuses = true;
      for (const int step : steps) {
        for (const int reader : readers_[step]) {
          if (level_[reader] == level_[step]) continue;
          levels.insert(level_[reader]);
          fuses = fuses && Fuses(step, reader);
        }
      }
      if (!fuses || levels.size() != 1) continue;
      for (const int step : steps) level_[step] = *levels.begin();
    }
  }

  // Whether the model or a step other than `steps` needs it.
  bool Leaves(TensorId result, absl::Span<const int> steps) const {
    const auto is_it = [&](TensorId id) { return network_.tensors[id].storage == result; };
    const int producer = network_.tensors[result].producer;
    if (is_result_[producer] &&
        std::ranges::any_of(network_.outputs, is_it, &Network::Output::tensor)) {
      return true;
    }
    return std::ranges::any_of(readers_[producer], [&](int reader) {
      return !std::ranges::binary_search(steps, reader) &&
             std::ranges::any_of(network_.steps[reader].inputs, is_it);
    });
  }

  Group Write(absl::Span<const int> steps) const {
    Group group;
    for (const int step : steps) group.origins.insert(network_.steps[step].origin);
    if (const Step& step = network_.steps[steps[0]]; step.product) {
      *group.kernel.mutable_matmul() = step.product->kernel;
      group.inputs = step.inputs;
      group.outputs = step.outputs;
      group.product = &*step.product;
      return group;
    }
    GraphWriter writer(network_, group);
    for (const int step : steps) {
      std::vector<TensorId> leaving = network_.steps[step].outputs;
      std::erase_if(leaving, [&](TensorId result) { return !Leaves(result, steps); });
      writer.Write(network_.steps[step], leaving);
    }
    return group;
  }

  const Network& network_;
  const Exceptions& exceptions_;
  std::vector<int> live_;  // The steps that an output needs, in order.
  // By step.
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_result_;
  std::vector<int> level_;
};

}  // namespace

std::vector<Group> GroupSteps(const Network& network, const Exceptions& exceptions) {
  return Grouper(network, exceptions).Groups();
}

}  // namespace tilesmith::importer

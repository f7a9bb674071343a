#include "client/onnx/network.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/graph/graph.h"
#include "core/replay/reference.h"

namespace tilesmith::importer {
namespace {

v1::Node NodeOf(const std::string& op) {
  v1::Node node;
  node.set_op(op);
  return node;
}

std::string PackWords(DType dtype, const std::vector<replay::Word>& words) {
  std::string bytes(words.size() * BytesOf(dtype), '\0');
  for (size_t i = 0; i < words.size(); ++i) {
    replay::Encode(dtype, words[i], reinterpret_cast<uint8_t*>(&bytes[i * BytesOf(dtype)]));
  }
  return bytes;
}

v1::Graph LoneGraph(v1::Node op, const std::vector<Term>& inputs) {
  v1::Graph graph;
  for (const Term& input : inputs) {
    const std::string name = absl::StrCat("input ", graph.inputs_size());
    *graph.add_inputs() = ToMessage(name, input.dtype(), input.shape());
    op.add_inputs(name);
  }
  op.set_output("result");
  graph.add_outputs(op.output());
  *graph.add_nodes() = std::move(op);
  return graph;
}

// The engine's own rules give the result's dtype and shape.
Tensor InferResult(const v1::Graph& graph) {
  WorkBudget budget(kCompileWork);
  const absl::StatusOr<Graph> read = ReadGraph(graph, budget);
  if (!read.ok()) {
    // The field and the name "result" are of our making, and mean nothing to the user.
    const v1::ErrorDetail detail = DetailOf(read.status());
    if (detail.reason() == v1::REASON_LIMIT) throw Unsupported(detail.problem());
    throw Invalid(detail.problem());
  }
  const TensorType& type = (*read)[read->outputs[0]].type;
  Tensor result{.dtype = type.dtype};
  for (const Expr& extent : type.shape) result.shape.push_back(*extent.constant());
  return result;
}

// The result's bytes, if it and the inputs are small constants.
std::optional<std::string> FoldConstants(const v1::Graph& graph, const std::vector<Term>& inputs,
                                         const Tensor& result) {
  if (ElementsOf(result.shape) > kMaxFoldedElements) return std::nullopt;
  std::vector<replay::Source> sources;
  for (const Term& input : inputs) {
    const Tensor& storage = input.network().StorageOf(input.id());
    if (!storage.is_constant || !storage.bytes || input.elements() > kMaxFoldedElements) {
      return std::nullopt;
    }
    sources.emplace_back([words = *input.Words()](int64_t index) { return words[index]; });
  }
  v1::TileRequest request;
  *request.mutable_kernel()->mutable_graph() = graph;
  const absl::StatusOr<replay::Model> model = replay::InferModel(request);
  const auto outputs = model.ok() ? replay::EvaluateGraph(*model, sources, {}) : std::nullopt;
  if (!outputs) return std::nullopt;
  std::vector<replay::Word> words;
  for (const replay::Interval& element : outputs->front()) {
    if (!element.exact()) return std::nullopt;
    words.push_back(element.low);
  }
  return PackWords(result.dtype, words);
}

}  // namespace

int64_t ElementsOf(const Sizes& shape) {
  // An empty tensor still has strides, so its other axes count too.
  int64_t bytes = BytesOf(DType::kInt64);
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) throw Invalid("the shape ", SizesText(shape), " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      throw Invalid("the size of ", SizesText(shape), " overflows 64 bits");
    }
    elements *= size;
  }
  return elements;
}

std::string SizesText(const Sizes& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

v1::Tensor ToMessage(const std::string& name, DType dtype, const Sizes& shape) {
  v1::Tensor tensor;
  tensor.set_name(name);
  tensor.set_dtype(std::string(NameOf(dtype)));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  return tensor;
}

v1::Node ReshapeNode(const Sizes& shape) {
  v1::Node node = NodeOf("Reshape");
  node.mutable_shape()->Add(shape.begin(), shape.end());
  return node;
}

TensorId Network::Add(Tensor tensor) {
  ElementsOf(tensor.shape);
  const auto id = static_cast<TensorId>(tensors.size());
  if (tensor.storage < 0) tensor.storage = id;
  tensors.push_back(std::move(tensor));
  return id;
}

void Network::Add(Step step) {
  step.origin = static_cast<int>(nodes.size()) - 1;
  for (const TensorId output : step.outputs) tensors[output].producer = std::ssize(steps);
  steps.push_back(std::move(step));
}

Term Term::Constant(Network& network, replay::HostTensor value) {
  return {network, network.Add(Tensor{.dtype = value.dtype,
                                      .shape = std::move(value.shape),
                                      .bytes = std::move(value.bytes),
                                      .is_constant = true})};
}

Term Term::Integers(Network& network, const Sizes& values, Sizes shape) {
  return Constant(network, {DType::kInt64, std::move(shape), PackWords(DType::kInt64, values)});
}

Term Term::Progression(Network& network, int64_t start, int64_t end, int64_t step) {
  constexpr int64_t kMaxSteps = int64_t{1} << 22;
  if (step == 0) throw Invalid("its step is 0");
  Sizes values;
  for (int64_t value = start; step > 0 ? value < end : value > end;) {
    if (std::ssize(values) == kMaxSteps) throw Unsupported("it takes over ", kMaxSteps, " steps");
    values.push_back(value);
    if (__builtin_add_overflow(value, step, &value)) break;
  }
  return Integers(network, values, {std::ssize(values)});
}

Term Term::Apply(v1::Node op, const std::vector<Term>& inputs) {
  if (inputs.empty()) throw Invalid("it has no inputs");
  Network& network = inputs[0].network();
  const v1::Graph graph = LoneGraph(op, inputs);
  Tensor result = InferResult(graph);
  if (auto bytes = FoldConstants(graph, inputs, result)) {
    return Constant(network, {result.dtype, result.shape, *std::move(bytes)});
  }
  Step step{.outputs = {network.Add(std::move(result))}, .op = std::move(op)};
  for (const Term& input : inputs) step.inputs.push_back(input.id());
  network.Add(step);
  return {network, step.outputs[0]};
}

Term Term::Apply(const std::string& op, const std::vector<Term>& inputs) {
  return Apply(NodeOf(op), inputs);
}

Term Term::Concat(const std::vector<Term>& parts, int64_t axis) {
  v1::Node node = NodeOf("Concat");
  node.set_axis(axis);
  return Apply(node, parts);
}

int64_t Term::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw Invalid(SizesText(shape()), " has no axis ", axis);
  return axis < 0 ? axis + rank() : axis;
}

std::optional<std::vector<int64_t>> Term::Words() const {
  const std::optional<std::string>& bytes = network_->StorageOf(id_).bytes;
  if (!bytes) return std::nullopt;
  std::vector<replay::Word> words;
  for (size_t at = 0; at < bytes->size(); at += BytesOf(dtype())) {
    words.push_back(replay::Decode(dtype(), reinterpret_cast<const uint8_t*>(&(*bytes)[at])));
  }
  return words;
}

Term Term::Like(double value) const {
  const replay::Word word = replay::Convert(replay::AsWord(value), DType::kFloat64, dtype());
  if (!IsFloat(dtype()) && static_cast<double>(word) != value) {
    throw Unsupported(NameOf(dtype()), " cannot hold the constant ", value);
  }
  return Constant(*network_, {dtype(), {}, PackWords(dtype(), {word})});
}

Term Term::Cast(DType to) const {
  if (to == dtype()) return *this;
  v1::Node node = NodeOf("Cast");
  node.set_to(std::string(NameOf(to)));
  return Apply(node, {*this});
}

Term Term::Reshape(Sizes sizes) const {
  if (ElementsOf(sizes) != elements()) {
    throw Invalid(SizesText(shape()), " cannot be reshaped to ", SizesText(sizes));
  }
  if (sizes == shape()) return *this;
  const TensorId storage = network_->tensors[id_].storage;
  return {*network_,
          network_->Add(Tensor{.dtype = dtype(), .shape = std::move(sizes), .storage = storage})};
}

Term Term::Copy() const { return Apply(ReshapeNode(shape()), {*this}); }

Term Term::Expand(const Sizes& sizes) const {
  ElementsOf(sizes);
  if (sizes == shape()) return *this;
  v1::Node node = ReshapeNode(sizes);
  node.set_op("Expand");
  return Apply(node, {*this});
}

Term Term::Transpose(const Sizes& perm) const {
  v1::Node node = NodeOf("Transpose");
  node.mutable_perm()->Add(perm.begin(), perm.end());
  return Apply(node, {*this});
}

Term Term::Slice(int64_t axis, int64_t start, int64_t end, int64_t step) const {
  v1::Node node = NodeOf("Slice");
  node.add_axes(axis);
  node.add_starts(start);
  node.add_ends(end);
  if (step != 1) node.add_steps(step);
  return Apply(node, {*this});
}

Term Term::Gather(const Term& indices, int64_t axis) const {
  const int64_t extent = shape()[Axis(axis)];
  if (!IsInteger(indices.dtype())) throw Invalid("its indices are ", NameOf(indices.dtype()));
  for (const int64_t index : indices.Words().value_or(Sizes{})) {
    if (index < -extent || index >= extent) {
      throw Invalid("the index ", index, " is outside an axis of size ", extent);
    }
  }
  v1::Node node = NodeOf("Gather");
  node.set_axis(axis);
  return Apply(node, {*this, indices});
}

Term Term::Reduce(const std::string& op, const Sizes& axes, bool keep_dims) const {
  if (axes.empty()) return *this;
  v1::Node node = NodeOf(op);
  for (const int64_t axis : axes) {
    if (shape()[Axis(axis)] == 0 && (op == "ReduceMax" || op == "ReduceMin" || op == "ArgMax")) {
      throw Unsupported(op, " has no value over an empty axis");
    }
    node.add_axes(axis);
  }
  node.set_keep_dims(keep_dims);
  return Apply(node, {*this});
}

}  // namespace tilesmith::importer

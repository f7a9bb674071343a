#include "client/onnx/network.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/graph/graph.h"

namespace tilesmith::importer {
namespace {

std::string PackWords(DType dtype, const std::vector<replay::Word>& words) {
  std::string bytes(words.size() * BytesOf(dtype), '\0');
  for (size_t i = 0; i < words.size(); ++i) {
    replay::Encode(dtype, words[i], reinterpret_cast<uint8_t*>(&bytes[i * BytesOf(dtype)]));
  }
  return bytes;
}

// The engine's own rules give the results' dtypes and shapes.
std::vector<Tensor> InferResults(const v1::Graph& graph) {
  WorkBudget budget(kCompileWork);
  const absl::StatusOr<Graph> read = ReadGraph(graph, budget);
  if (!read.ok()) {
    // The field and the names are of our making, and mean nothing to the user.
    const v1::ErrorDetail detail = DetailOf(read.status());
    if (detail.reason() == v1::REASON_LIMIT || detail.reason() == v1::REASON_UNSUPPORTED) {
      throw Unsupported(detail.problem());
    }
    throw Invalid(detail.problem());
  }
  std::vector<Tensor> results;
  for (const ValueId output : read->outputs) {
    const TensorType& type = (*read)[output].type;
    Tensor& result = results.emplace_back(Tensor{.dtype = type.dtype});
    for (const Expr& extent : type.shape) result.shape.push_back(*extent.constant());
  }
  return results;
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
  const auto outputs = EvaluateLone(graph, sources, {});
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

v1::Node NodeOf(const std::string& op) {
  v1::Node node;
  node.set_op(op);
  return node;
}

v1::Node ReshapeNode(const Sizes& shape) {
  v1::Node node = NodeOf("Reshape");
  node.mutable_shape()->Add(shape.begin(), shape.end());
  return node;
}

void NameResults(const std::vector<std::string>& names, v1::Node& node) {
  if (names.size() == 1) {
    node.set_output(names[0]);
  } else {
    node.mutable_outputs()->Add(names.begin(), names.end());
  }
}

replay::Word WordAt(DType dtype, const std::string& bytes, int64_t index) {
  return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bytes[index * BytesOf(dtype)]));
}

v1::Graph LoneGraph(const Network& network, v1::Node op, const std::vector<TensorId>& inputs,
                    size_t results) {
  v1::Graph graph;
  for (const TensorId input : inputs) {
    const std::string name = absl::StrCat("input ", graph.inputs_size());
    *graph.add_inputs() =
        ToMessage(name, network.tensors[input].dtype, network.tensors[input].shape);
    op.add_inputs(name);
  }
  for (size_t i = 0; i < results; ++i) graph.add_outputs(absl::StrCat("result ", i));
  NameResults({graph.outputs().begin(), graph.outputs().end()}, op);
  *graph.add_nodes() = std::move(op);
  return graph;
}

std::optional<std::vector<std::vector<replay::Interval>>> EvaluateLone(
    const v1::Graph& graph, const std::vector<replay::Source>& inputs,
    const replay::Tolerance& tolerance) {
  v1::TileRequest request;
  *request.mutable_kernel()->mutable_graph() = graph;
  const absl::StatusOr<replay::Model> model = replay::InferModel(request);
  return model.ok() ? replay::EvaluateGraph(*model, inputs, tolerance) : std::nullopt;
}

int64_t Product::MatrixIndex(const Sizes& own, int64_t index) const {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= own.size(); ++back) {
    const int64_t size = own[own.size() - back];
    const int64_t extent = batch[batch.size() - back];
    matrix += index % extent % size * stride;
    stride *= size;
    index /= extent;
  }
  return matrix;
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

Term Term::Iota(Network& network, int64_t extent) {
  if (extent > HighestOf(DType::kInt32)) throw Unsupported("it counts to ", extent, ", past int32");
  v1::Node node = NodeOf("Iota");
  node.add_shape(extent);
  node.set_axis(0);
  node.set_to("int32");
  return ApplyForResults(network, node, {}, 1)[0];
}

std::vector<Term> Term::ApplyForResults(Network& network, v1::Node op,
                                        const std::vector<Term>& inputs, int results) {
  Step step{.op = std::move(op)};
  for (const Term& input : inputs) step.inputs.push_back(input.id());
  const v1::Graph graph = LoneGraph(network, *step.op, step.inputs, results);
  std::vector<Tensor> tensors = InferResults(graph);
  if (auto bytes = results == 1 ? FoldConstants(graph, inputs, tensors[0]) : std::nullopt) {
    return {Constant(network, {tensors[0].dtype, tensors[0].shape, *std::move(bytes)})};
  }
  std::vector<Term> terms;
  for (Tensor& tensor : tensors) {
    step.outputs.push_back(network.Add(std::move(tensor)));
    terms.emplace_back(network, step.outputs.back());
  }
  network.Add(std::move(step));
  return terms;
}

Term Term::Apply(v1::Node op, const std::vector<Term>& inputs) {
  if (inputs.empty()) throw Invalid("it has no inputs");
  return ApplyForResults(inputs[0].network(), std::move(op), inputs, 1)[0];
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
  const int64_t count = elements();
  words.reserve(count);
  for (int64_t i = 0; i < count; ++i) words.push_back(WordAt(dtype(), *bytes, i));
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

Term Term::Widened() const {
  return IsFloat(dtype()) && BytesOf(dtype()) == 2 ? Cast(DType::kFloat32) : *this;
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
  return Index("Gather", indices, axis);
}

Term Term::GatherElements(const Term& indices, int64_t axis) const {
  return Index("GatherElements", indices, axis);
}

Term Term::Index(const std::string& op, const Term& indices, int64_t axis) const {
  const int64_t extent = shape()[Axis(axis)];
  if (!IsInteger(indices.dtype())) throw Invalid("its indices are ", NameOf(indices.dtype()));
  for (const int64_t index : indices.Words().value_or(Sizes{})) {
    if (index < -extent || index >= extent) {
      throw Invalid("the index ", index, " is outside an axis of size ", extent);
    }
  }
  v1::Node node = NodeOf(op);
  node.set_axis(axis);
  return Apply(node, {*this, indices});
}

Term Term::Reduce(const std::string& op, const Sizes& axes, bool keep_dims) const {
  if (axes.empty()) return *this;
  const bool is_empty =
      std::ranges::any_of(axes, [&](int64_t axis) { return shape()[Axis(axis)] == 0; });
  if (is_empty && op == "ArgMax") throw Unsupported("an empty axis has no greatest element");
  if (is_empty && (op == "ReduceMax" || op == "ReduceMin")) {
    // The service refuses these. A sum gives the shape, and no kernel is made of a step left
    // unread.
    const bool highest = op == "ReduceMin";
    const replay::Word identity = IsFloat(dtype()) ? replay::AsWord(highest ? HUGE_VAL : -HUGE_VAL)
                                  : dtype() == DType::kBool ? replay::Word{highest}
                                                            : replay::Extreme(dtype(), highest);
    return Constant(*network_, {dtype(), {}, PackWords(dtype(), {identity})})
        .Expand(Cast(DType::kFloat32).Reduce("ReduceSum", axes, keep_dims).shape());
  }
  v1::Node node = NodeOf(op);
  node.mutable_axes()->Add(axes.begin(), axes.end());
  node.set_keep_dims(keep_dims);
  return Apply(node, {*this});
}

}  // namespace tilesmith::importer

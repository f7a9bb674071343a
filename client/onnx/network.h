// A model in the service's own ops, with every shape known.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "core/replay/reference.h"
#include "core/replay/run.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith::importer {

using Sizes = std::vector<int64_t>;
using TensorId = int;

// Constants up to this size are computed on the host, which covers arithmetic on shapes.
inline constexpr int64_t kMaxFoldedElements = 1024;

// Reading a model throws these two, as libonnx does its own; Import catches them all.
// The node is left out.
struct Unsupported : std::runtime_error {
  template <typename... Parts>
  explicit Unsupported(const Parts&... why) : std::runtime_error(absl::StrCat(why...)) {}
};
// The model, its data set or a --dim is wrong.
struct Invalid : std::runtime_error {
  template <typename... Parts>
  explicit Invalid(const Parts&... why) : std::runtime_error(absl::StrCat(why...)) {}
};

// Throws Invalid for a negative size, or a tensor whose bytes could overflow 64 bits.
int64_t ElementsOf(const Sizes& shape);
// Such as "[2, 3]".
std::string SizesText(const Sizes& shape);

struct Tensor {
  std::string name;
  DType dtype = DType::kFloat32;
  Sizes shape;
  // If not empty, why the dtype and shape mean nothing, as in "is a sequence".
  std::string unknown;
  // The tensor that holds the bytes: itself, unless this is a reshaped view. The rest is set there.
  TensorId storage = -1;
  int producer = -1;  // A place in Network::steps.
  // Of a constant whose values are at hand, or of an input that a data set gives.
  std::optional<std::string> bytes;
  bool is_constant = false;
};

// One matmul for each index of `batch`, to which the operands' own batch shapes broadcast.
struct Product {
  v1::Matmul kernel;
  Sizes batch;
  Sizes a_batch;
  Sizes b_batch;

  // The matrix of an operand with the batch shape `own` that goes with `index` of `batch`.
  int64_t MatrixIndex(const Sizes& own, int64_t index) const;
};

// A vector op, a product or, with neither, a node that was left out.
struct Step {
  int origin = 0;  // A place in Network::nodes.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::optional<v1::Node> op;  // With no names.
  std::optional<Product> product;
};

struct Network {
  struct Node {
    std::string op;
    std::string name;
  };
  struct Output {
    std::string name;
    TensorId tensor = -1;
    std::optional<replay::HostTensor> expected;
  };

  std::vector<Node> nodes;  // The model's own.
  std::vector<Tensor> tensors;
  std::vector<Step> steps;  // Each after those that it reads.
  std::vector<Output> outputs;
  std::map<int, std::string> left_out;  // Why, by place in `nodes`.

  TensorId Add(Tensor tensor);
  // Appends `step`, as the producer of its outputs.
  void Add(Step step);
  const Tensor& StorageOf(TensorId id) const { return tensors[tensors[id].storage]; }
};

// A tensor to build on. What is built belongs to the network's last node. An op on small constants
// is computed at once, and gives a constant.
class Term {
 public:
  Term(Network& network, TensorId id) : network_(&network), id_(id) {}

  static Term Constant(Network& network, replay::HostTensor value);
  static Term Integers(Network& network, const Sizes& values, Sizes shape);
  // The int64 values from `start`, in steps, short of `end`.
  static Term Progression(Network& network, int64_t start, int64_t end, int64_t step);
  // The int32 values from 0, short of `extent`.
  static Term Iota(Network& network, int64_t extent);
  static std::vector<Term> ApplyForResults(Network& network, v1::Node op,
                                           const std::vector<Term>& inputs, int results);
  static Term Apply(v1::Node op, const std::vector<Term>& inputs);
  static Term Apply(const std::string& op, const std::vector<Term>& inputs);
  static Term Concat(const std::vector<Term>& parts, int64_t axis);

  Network& network() const { return *network_; }
  TensorId id() const { return id_; }
  DType dtype() const { return network_->tensors[id_].dtype; }
  Sizes shape() const { return network_->tensors[id_].shape; }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t elements() const { return ElementsOf(shape()); }
  // Counts a negative axis from the end. Throws Invalid if there is no such axis.
  int64_t Axis(int64_t axis) const;
  // The elements as the replayer's words, if they are at hand.
  std::optional<std::vector<int64_t>> Words() const;

  // A scalar of this dtype.
  Term Like(double value) const;
  Term Then(const std::string& op) const { return Apply(op, {*this}); }
  Term Cast(DType to) const;
  // As float32, if it is a 16-bit float.
  Term Widened() const;
  // A view: no step.
  Term Reshape(Sizes sizes) const;
  // The same values in storage of their own.
  Term Copy() const;
  Term Expand(const Sizes& sizes) const;
  Term Transpose(const Sizes& perm) const;
  Term Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  Term Gather(const Term& indices, int64_t axis) const;
  Term GatherElements(const Term& indices, int64_t axis) const;
  // Over no axes, this term itself. Over an empty axis, a maximum is the dtype's lowest value.
  Term Reduce(const std::string& op, const Sizes& axes, bool keep_dims = true) const;

  friend Term operator+(const Term& a, const Term& b) { return Apply("Add", {a, b}); }
  friend Term operator-(const Term& a, const Term& b) { return Apply("Sub", {a, b}); }
  friend Term operator*(const Term& a, const Term& b) { return Apply("Mul", {a, b}); }
  friend Term operator/(const Term& a, const Term& b) { return Apply("Div", {a, b}); }
  friend Term operator+(const Term& a, double b) { return b == 0 ? a : a + a.Like(b); }
  friend Term operator*(const Term& a, double b) { return b == 1 ? a : a * a.Like(b); }

 private:
  Term Index(const std::string& op, const Term& indices, int64_t axis) const;

  Network* network_;
  TensorId id_;
};

v1::Tensor ToMessage(const std::string& name, DType dtype, const Sizes& shape);
v1::Node NodeOf(const std::string& op);
v1::Node ReshapeNode(const Sizes& shape);
// Sets its `output`, or its `outputs` if there are several.
void NameResults(const std::vector<std::string>& names, v1::Node& node);
replay::Word WordAt(DType dtype, const std::string& bytes, int64_t index);

// A graph of `op` alone.
v1::Graph LoneGraph(const Network& network, v1::Node op, const std::vector<TensorId>& inputs,
                    size_t results);
// Its results by the replayer's reference, or nothing if that has none.
std::optional<std::vector<std::vector<replay::Interval>>> EvaluateLone(
    const v1::Graph& graph, const std::vector<replay::Source>& inputs,
    const replay::Tolerance& tolerance);

}  // namespace tilesmith::importer

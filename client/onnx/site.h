// One ONNX node, as its expansion into the service's ops sees it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/onnx/term.h"
#include "core/model/term.h"
#include "onnx/onnx_pb.h"

namespace tilesmith::importer {

// It notes what the expansion reads. An attribute, input or output that is passed over may change
// the op's meaning, so Finish then leaves the node out.
class Site {
 public:
  struct Context {
    Translation& translation;
    const onnx::NodeProto& node;
    int64_t opset = 0;
    std::vector<TensorId> inputs;  // -1 for one that is omitted.
    // What the model declares for the first output, if it does.
    std::optional<Shape> declared_shape;
    std::function<Tensor(const onnx::TensorProto&)> read_constant;
  };

  explicit Site(Context context) : context_(std::move(context)) {}

  Translation& translation() const { return context_.translation; }
  const std::string& op() const { return context_.node.op_type(); }
  int64_t opset() const { return context_.opset; }
  int output_count() const { return context_.node.output_size(); }
  bool IsWanted(int output) const {
    return output < output_count() && !context_.node.output(output).empty();
  }

  bool Has(size_t input) const;
  Term In(size_t input);
  std::optional<Term> Optional(size_t input) {
    return Has(input) ? std::optional(In(input)) : std::nullopt;
  }
  std::vector<Term> AllInputs();
  // The values of an integer input that gives shapes or axes.
  Shape Formulas(size_t input);
  Sizes Values(size_t input) { return Fixed(Formulas(input)); }
  // Those of a float input that sets a size.
  std::vector<double> Reals(size_t input);
  // The tensors of an input that is a sequence.
  std::vector<Term> Items(size_t input);
  // A list that older opsets give as an attribute and newer ones as an input.
  std::optional<Sizes> List(const std::string& attribute, size_t input);
  // The declared shape of the result, if the values of `input` are not at hand.
  std::optional<Shape> ShapeInPlaceOf(size_t input);

  // Null if it is not set. Throws Invalid if it has another type.
  const onnx::AttributeProto* Find(const std::string& name,
                                   onnx::AttributeProto::AttributeType type);
  // With no `otherwise`, it is required.
  int64_t Int(const std::string& name, std::optional<int64_t> otherwise = std::nullopt);
  double Float(const std::string& name, float otherwise);
  std::string Text(const std::string& name, const std::string& otherwise);
  std::optional<Sizes> Ints(const std::string& name);
  std::optional<Term> TensorAttribute(const std::string& name);
  // For what has no bearing on inference.
  void Ignore(const std::string& attribute) { attributes_read_.insert(attribute); }

  // Sends one of the service's ops, whose results are this node's. Gives the first.
  Term Apply(const v1::Node& node, std::vector<std::optional<Term>> inputs, int results = 1);
  // Gives an output after the first.
  void Give(int output, const Term& value) { outputs_[output] = value.id(); }
  // One for each output; -1 for one that is omitted.
  std::vector<TensorId> Finish(const Term& first);

 private:
  [[noreturn]] void ThrowValuesUnknown(size_t input);

  Context context_;
  std::set<std::string> attributes_read_;
  std::set<size_t> inputs_read_;
  std::map<int, TensorId> outputs_;
};

// Gives the first output.
using Expansion = std::function<Term(Site&)>;
// By ONNX op.
using Expansions = std::map<std::string, Expansion>;

// Elementwise ops, reductions and normalisations.
void AddMathExpansions(Expansions& table);
// Products, convolutions and pooling.
void AddProductExpansions(Expansions& table);
void AddAttentionExpansions(Expansions& table);
void AddEinsumExpansion(Expansions& table);
void AddQuantisationExpansions(Expansions& table);
void AddRecurrentExpansions(Expansions& table);
void AddResizeExpansions(Expansions& table);
void AddSequenceExpansions(Expansions& table);
// Constants, shapes and data movement.
void AddShapeExpansions(Expansions& table);
// Scans, rankings, and ops that compute with indices.
void AddIndexingExpansions(Expansions& table);

using model::AxesBetween;

// [extent, 1, ...] of this rank: a vector that broadcasts along the later axes.
inline Shape AlongAxis(const Expr& extent, int64_t rank) {
  Shape shape(rank, 1);
  shape[0] = extent;
  return shape;
}

}  // namespace tilesmith::importer

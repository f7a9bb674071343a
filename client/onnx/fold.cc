#include "client/onnx/fold.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "core/expr/simplify.h"

namespace tilesmith::importer {
namespace {

struct Folded {
  replay::TensorType type;
  std::vector<replay::Word> words;
};

std::optional<Folded> Evaluate(const v1::Node& op, const std::vector<Folded>& inputs) {
  std::vector<std::optional<TensorType>> types;
  std::vector<replay::Source> sources;
  for (const Folded& input : inputs) {
    types.emplace_back(TensorType{input.type.dtype, ToShape(input.type.shape)});
    sources.emplace_back([&input](int64_t index) { return input.words[index]; });
  }
  const absl::StatusOr<replay::Model> model = replay::InferModel(LoneKernel(op, types, 1));
  if (!model.ok() || model->values[model->outputs[0]].elements > kMaxFoldedElements)
    return std::nullopt;
  const auto outputs = replay::EvaluateGraph(*model, sources, {});
  if (!outputs) return std::nullopt;
  Folded result{.type = static_cast<const replay::TensorType&>(model->values[model->outputs[0]])};
  for (const replay::Interval& element : outputs->front()) {
    if (!element.exact()) return std::nullopt;
    result.words.push_back(element.low);
  }
  return result;
}

void AppendFactors(const Expr& product, Shape& factors) {
  if (product.op() != ExprOp::kMul) {
    factors.push_back(product);
    return;
  }
  for (const Expr& factor : product.args()) AppendFactors(factor, factors);
}

// Nothing unless the forms decide it, since a shape must not depend on a comparison.
std::optional<Expr> IsLess(const Expr& a, const Expr& b) {
  if (IsNonNegative(Simplify(b - a - 1))) return 1;
  if (IsNonNegative(Simplify(a - b))) return 0;
  return std::nullopt;
}

std::optional<Expr> FormulaOf(const v1::Node& node, const Shape& x) {
  const std::string& op = node.op();
  if (op == "Cast" && (node.to() == "int64" || node.to() == "int32")) return x[0];
  if (op == "Neg") return 0 - x[0];
  if (op == "Abs" && IsNonNegative(x[0])) return x[0];
  if (op == "Where" && x[0].constant()) return x[0].Is(0) ? x[2] : x[1];
  if (x.size() != 2) return std::nullopt;
  if (op == "Add") return x[0] + x[1];
  if (op == "Sub") return x[0] - x[1];
  if (op == "Mul") return x[0] * x[1];
  if (op == "Min") return Min(x[0], x[1]);
  if (op == "Max") return Max(x[0], x[1]);
  if (op == "Less") return IsLess(x[0], x[1]);
  if (op == "Greater") return IsLess(x[1], x[0]);
  if (op == "Equal" && x[0] == x[1]) return 1;
  if (op == "Equal" && (IsLess(x[0], x[1]) == Expr(1) || IsLess(x[1], x[0]) == Expr(1))) return 0;
  if (op == "Mod" && !node.fmod() && x[1].constant() > 0) return x[0] % x[1];
  if (op != "Div" || !IsNonNegative(x[1]) || x[1].Is(0)) return std::nullopt;
  // ONNX's division truncates, and ours floors.
  if (IsNonNegative(x[0])) return Quotient({x[0]}, {x[1]});
  return Max(x[0], 0) / Max(x[1], 1) - Max(0 - x[0], 0) / Max(x[1], 1);
}

// The formulas go into one list, and the reference moves and broadcasts their places in it.
std::optional<Term> FoldFormulas(Translation& translation, const v1::Node& op,
                                 const std::vector<Term>& inputs) {
  static const std::set<std::string> moves = {"Concat",  "Expand", "Gather",
                                              "Reshape", "Slice",  "Transpose"};
  Shape formulas;
  std::vector<Folded> places;
  for (const Term& input : inputs) {
    const std::optional<Shape> own = input.Formulas();
    if (!own) return std::nullopt;
    Folded& each =
        places.emplace_back(Folded{{DType::kInt64, Fixed(input.shape())}, Sizes(own->size())});
    std::iota(each.words.begin(), each.words.end(), std::ssize(formulas));
    formulas.insert(formulas.end(), own->begin(), own->end());
  }
  Shape values;
  if (op.op() == "ReduceProd" && inputs[0].rank() == 1)
    return Term::Integers(translation, {Product(formulas)}, Sizes(op.keep_dims() ? 1 : 0, 1),
                          inputs[0].dtype());
  if (moves.contains(op.op())) {
    if (op.op() == "Gather") places[1].words = Fixed(inputs[1].Formulas().value());
    const std::optional<Folded> moved = Evaluate(op, places);
    if (!moved) return std::nullopt;
    for (const replay::Word place : moved->words) values.push_back(formulas[place]);
    return Term::Integers(translation, values, moved->type.shape, inputs[0].dtype());
  }
  const std::optional<Folded> joint = Evaluate(NodeOf("Max"), places);
  if (!joint) return std::nullopt;
  v1::Node expand = NodeOf("Expand");
  model::WriteShape(ToShape(joint->type.shape), expand);
  for (Folded& each : places) each = Evaluate(expand, {each}).value();
  for (size_t i = 0; i < joint->words.size(); ++i) {
    Shape operands;
    for (const Folded& each : places) operands.push_back(formulas[each.words[i]]);
    const std::optional<Expr> value = FormulaOf(op, operands);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  const bool compares = op.op() == "Equal" || op.op() == "Less" || op.op() == "Greater";
  return Term::Integers(translation, values, joint->type.shape,
                        compares            ? DType::kBool
                        : op.op() == "Cast" ? *ParseDType(op.to(), "")
                                            : inputs.back().dtype());
}

}  // namespace

Expr Quotient(const Shape& a, const Shape& b) {
  Shape above;
  Shape below;
  Shape left;
  for (const Expr& extent : a) AppendFactors(extent, above);
  for (const Expr& extent : b) AppendFactors(extent, below);
  for (const Expr& factor : below) {
    const auto same = std::ranges::find(above, factor);
    same == above.end() ? left.push_back(factor) : static_cast<void>(above.erase(same));
  }
  return Simplify(Simplify(Product(above)) / Max(Simplify(Product(left)), 1));
}

v1::TileRequest LoneKernel(v1::Node op, const std::vector<std::optional<TensorType>>& inputs,
                           size_t results) {
  v1::TileRequest request;
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  op.clear_output();
  op.clear_outputs();
  for (const std::optional<TensorType>& type : inputs) {
    op.add_inputs(type ? absl::StrCat("input ", graph.inputs_size()) : "");
    if (type) *graph.add_inputs() = model::TensorOf(*op.inputs().rbegin(), *type);
  }
  for (size_t i = 0; i < results; ++i)
    *graph.add_outputs() = *(results == 1 ? op.mutable_output() : op.add_outputs()) =
        absl::StrCat("result ", i);
  *graph.add_nodes() = std::move(op);
  return request;
}

std::optional<Term> FoldOnHost(Translation& translation, const v1::Node& op,
                               const std::vector<Term>& inputs) {
  bool has_formulas = false;
  for (const Term& input : inputs) {
    const Tensor& tensor = input.tensor();
    has_formulas = has_formulas || tensor.formulas;
    if (!tensor.formulas &&
        (!tensor.is_constant || !tensor.bytes || Fixed(input.elements()) > kMaxFoldedElements))
      return std::nullopt;
  }
  if (has_formulas) return FoldFormulas(translation, op, inputs);
  std::vector<Folded> operands;
  operands.reserve(inputs.size());
  for (const Term& input : inputs)
    operands.push_back({{input.dtype(), Fixed(input.shape())}, input.Words().value()});
  const std::optional<Folded> result = Evaluate(op, operands);
  if (!result) return std::nullopt;
  return Term::Constant(translation, {result->type.dtype, result->type.shape,
                                      PackWords(result->type.dtype, result->words)});
}

}  // namespace tilesmith::importer

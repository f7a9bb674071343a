#include "core/model/composites.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/base/limits.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/graph/read_node.h"
#include "core/model/windows.h"

namespace tilesmith::model {
namespace {

using Terms = std::vector<Term>;

// From 0 on. Fails the model if there is no such axis.
int64_t AxisOf(const Term& x, int64_t axis) {
  if (axis >= -x.rank() && axis < x.rank()) return axis < 0 ? axis + x.rank() : axis;
  x.model().Bad(ShapeText(x.shape()), " has no axis ", axis, "; use one that it has");
  return 0;
}

Term WideFloats(const Composite& op) {
  if (!IsFloat(op.In(0).dtype()))
    op.Bad("is not defined on ", NameOf(op.In(0).dtype()), "; Cast its input to a float");
  return op.In(0).Widened();
}

// An elementwise op, computed in float32 at least and rounded once.
template <Term (*kFormula)(const v1::Node&, const Term&)>
Terms Activation(const Composite& op) {
  return {kFormula(op.node, WideFloats(op)).Cast(op.In(0).dtype())};
}

Term Ramp(const Term& x, double slope, double middle) {
  return Term::Apply("Clip", {x * slope + middle, x.Like(0), x.Like(1)});
}

Term Silu(const v1::Node& /*node*/, const Term& x) { return x * x.Then("Sigmoid"); }
Term Softsign(const v1::Node& /*node*/, const Term& x) { return x / (x.Then("Abs") + 1); }
Term HardSwish(const v1::Node& /*node*/, const Term& x) { return x * Ramp(x, 1.0 / 6, 0.5); }

// In the form whose exponential cannot overflow.
Term Softplus(const v1::Node& /*node*/, const Term& x) {
  const Term tail = (x.Then("Abs").Then("Neg").Then("Exp") + 1).Then("Log");
  return x.Then("Relu") + tail;
}

Term Mish(const v1::Node& node, const Term& x) { return x * Softplus(node, x).Then("Tanh"); }

Term Elu(const v1::Node& node, const Term& x) {
  const Term below = (x.Then("Exp") + -1) * (node.has_alpha() ? node.alpha() : 1);
  return Where(Term::Apply("Less", {x, x.Like(0)}), below, x);
}

Term HardSigmoid(const v1::Node& node, const Term& x) {
  return Ramp(x, node.has_alpha() ? node.alpha() : 0.2, node.has_beta() ? node.beta() : 0.5);
}

Terms Softmax(const Composite& op) {
  const Term x = WideFloats(op);
  Axes axes(op.node.axes().begin(), op.node.axes().end());
  if (axes.empty() && x.rank() > 0) axes = {-1};
  for (int64_t& axis : axes) axis = AxisOf(x, axis);
  if (ElementsIn(x.shape()).Is(0)) return {op.In(0)};
  // An empty axis has no maximum, but then the result is empty too.
  for (const int64_t axis : axes) {
    if (!x.model().ok() || x.model().SizeOf(x.shape()[axis]) > 0) continue;
    x.model().Require(Equal(x.shape()[axis], 0), absl::OkStatus());
    return {op.In(0)};
  }
  const Term shifted = x - x.Reduce("ReduceMax", axes);
  const Term powers = shifted.Then("Exp");
  const Term sum = powers.Reduce("ReduceSum", axes);
  const Term result = op.node.op() == "Softmax" ? powers / sum : shifted - sum.Then("Log");
  return {result.Cast(op.In(0).dtype())};
}

Term InverseRoot(const Composite& op, const Term& variance) {
  const Term root = (variance + (op.node.has_epsilon() ? op.node.epsilon() : 1e-5)).Then("Sqrt");
  return root.Like(1) / root;
}

// Lines a value for each channel up with axis 1 of `x`. A vector has one channel.
Term PerChannel(const Term& values, const Term& x) {
  Shape shape(std::max<int64_t>(x.rank() - 1, 1), 1);
  if (x.rank() > 1) shape[0] = x.shape()[1];
  return values.Cast(x.dtype()).Reshape(shape);
}

// Applies the scale and the bias, and rounds.
Term Affine(const Composite& op, Term y, bool per_channel) {
  const auto operand = [&](size_t input) {
    return per_channel ? PerChannel(op.In(input), y) : op.In(input).Cast(y.dtype());
  };
  if (op.Has(1)) y = y * operand(1);
  if (op.Has(2)) y = y + operand(2);
  return y.Cast(op.In(0).dtype());
}

struct Standardised {
  Term unit;
  Term mean;
  Term inverse_deviation;
};

Standardised Standardise(const Composite& op, const Term& x, const Axes& axes) {
  const Term mean = x.Reduce("ReduceMean", axes);
  const Term centred = x - mean;
  const Term inverse = InverseRoot(op, (centred * centred).Reduce("ReduceMean", axes));
  return {centred * inverse, mean.Cast(DType::kFloat32), inverse.Cast(DType::kFloat32)};
}

Axes NormalisedAxes(const Composite& op) {
  return AxesBetween(AxisOf(op.In(0), op.node.has_axis() ? op.node.axis() : -1), op.In(0).rank());
}

Terms LayerNorm(const Composite& op) {
  const Standardised x = Standardise(op, WideFloats(op), NormalisedAxes(op));
  return {Affine(op, x.unit, /*per_channel=*/false), x.mean, x.inverse_deviation};
}

Terms RmsNorm(const Composite& op) {
  const Term x = WideFloats(op);
  const Term inverse = InverseRoot(op, (x * x).Reduce("ReduceMean", NormalisedAxes(op)));
  return {Affine(op, x * inverse, /*per_channel=*/false), inverse.Cast(DType::kFloat32)};
}

Terms GroupNorm(const Composite& op) {
  const Shape shape = op.In(0).shape();
  const int64_t groups = op.node.has_group() ? op.node.group() : 1;
  if (shape.size() < 2 || groups < 1) return op.Bad("needs an x of [N, C, ...] and `group` >= 1");
  const Shape grouped = {shape[0], groups, Simplify(shape[1] / groups),
                         ElementsIn({shape.begin() + 2, shape.end()})};
  const Standardised x = Standardise(op, WideFloats(op).Reshape(grouped), {2, 3});
  return {Affine(op, x.unit.Reshape(shape), /*per_channel=*/true),
          x.mean.Reshape({shape[0], groups}), x.inverse_deviation.Reshape({shape[0], groups})};
}

Terms BatchNorm(const Composite& op) {
  if (!op.Has(3) || !op.Has(4)) return op.Bad("needs the mean and the variance as inputs 3 and 4");
  const Term x = WideFloats(op);
  const Term centred = x - PerChannel(op.In(3), x);
  return {Affine(op, centred * InverseRoot(op, PerChannel(op.In(4), x)), /*per_channel=*/true)};
}

Terms Gemm(const Composite& op) {
  const double beta = op.node.has_beta() ? op.node.beta() : 1;
  std::optional<Term> addend;
  if (op.Has(2) && beta != 0) addend = op.In(2).Widened() * beta;
  return {MultiplyAndAdd(op.In(0), op.In(1), op.node.has_alpha() ? op.node.alpha() : 1, addend)};
}

Terms Identity(const Composite& op) { return {op.In(0)}; }

// Fails the model, and gives zeros, unless the node has `count` good ones.
Shape ExprsOf(const Composite& op, size_t count, absl::string_view meaning) {
  Shape exprs(count);
  if (std::cmp_not_equal(op.node.exprs_size(), count)) op.Bad("its `exprs` must be ", meaning);
  std::vector<DimCheck> checks;
  for (size_t i = 0; i < count && op.model.ok(); ++i) {
    const absl::StatusOr<Expr> expr = ReadSize(op.node.exprs(static_cast<int>(i)), "", &checks);
    op.model.Fail(expr.status());
    exprs[i] = expr.value_or(0);
  }
  op.model.Require(checks);
  return exprs;
}

// The last of a count up to it, of which a kernel computes only that one.
Terms Size(const Composite& op) {
  const Expr size = ExprsOf(op, 1, "one size")[0];
  const absl::StatusOr<DType> dtype =
      op.node.to().empty() ? DType::kInt64 : ParseDType(op.node.to(), "");
  op.model.Fail(dtype.status());
  if (!op.model.ok()) return {};
  return {Term::Iota(op.model, Simplify(size + 1), *dtype).Slice(0, -1, INT64_MAX).Reshape({})};
}

Terms Narrow(const Composite& op) {
  const Shape exprs = ExprsOf(op, 2, "a start and a length");
  const int64_t axis = AxisOf(op.In(0), op.node.axis());
  const int64_t step = op.node.steps().empty() ? 1 : op.node.steps(0);
  if (op.node.steps_size() > 1 || step < 1) return op.Bad("takes one positive step in `steps`");
  if (!op.model.ok()) return {};
  const Expr& start = exprs[0];
  const Expr& length = exprs[1];
  Shape shape = op.In(0).shape();
  if (start.Is(0) && step == 1 && length == shape[axis]) return {op.In(0)};
  const Expr end = start + (length - 1) * step + 1;
  op.model.Require(Or(Equal(length, 0), LessEqual(end, shape[axis])),
                   Malformed("", "it reaches past the axis of ", ToString(shape[axis]),
                             "; fix its `exprs` or the dims"));
  // A Slice can stay inside a kernel.
  if (end.constant() && shape[axis].constant() && !length.Is(0))
    return {op.In(0).Slice(axis, op.model.SizeOf(start), op.model.SizeOf(end), step)};
  const Term x = op.In(0).InMemory();
  Shape strides = x.layout().strides;
  const Expr offset = start * strides[axis];
  strides[axis] *= step;
  shape[axis] = length;
  return {{op.model, op.model.Restride(x.id(), shape, strides, offset)}};
}

Terms AsStrided(const Composite& op) {
  std::vector<DimCheck> checks;
  const absl::StatusOr<Shape> shape =
      ReadShape(op.node.shape(), op.node.dynamic_dims(), "", &checks);
  op.model.Fail(shape.status());
  op.model.Require(checks);
  if (!op.model.ok()) return {};
  const Shape exprs = ExprsOf(op, shape->size() + 1, "an offset, and a stride for each axis");
  const Shape strides(exprs.begin() + 1, exprs.end());
  Expr last = exprs[0];
  for (size_t axis = 0; axis < strides.size(); ++axis) last += ((*shape)[axis] - 1) * strides[axis];
  const Term x = op.In(0).InMemory();
  op.model.Require(Or(Equal(Product(*shape), 0), Less(last, Product(x.shape()))),
                   Malformed("", "it reaches past its input of ", ShapeText(x.shape()),
                             "; fix its `shape`, its `exprs` or the dims"));
  const ValueId dense = IsDense(x.shape(), x.layout().strides) ? x.id() : op.model.Copy(x.id());
  return {{op.model, op.model.Restride(dense, *shape, strides, exprs[0])}};
}

struct CompositeInfo {
  absl::string_view name;
  size_t required_inputs;
  size_t most_inputs;
  absl::string_view attributes;
  Terms (*expand)(const Composite&);
};

constexpr absl::string_view kConvAttributes = "strides pads dilations group";

constexpr auto kComposites = std::to_array<CompositeInfo>({
    {"Softmax", 1, 1, "axes", Softmax},
    {"LogSoftmax", 1, 1, "axes", Softmax},
    {"LayerNormalization", 1, 3, "axis epsilon outputs", LayerNorm},
    {"RMSNormalization", 1, 2, "axis epsilon outputs", RmsNorm},
    {"GroupNormalization", 1, 3, "group epsilon outputs", GroupNorm},
    {"BatchNormalization", 1, 5, "epsilon", BatchNorm},
    {"Silu", 1, 1, "", Activation<Silu>},
    {"Softplus", 1, 1, "", Activation<Softplus>},
    {"Softsign", 1, 1, "", Activation<Softsign>},
    {"Mish", 1, 1, "", Activation<Mish>},
    {"HardSwish", 1, 1, "", Activation<HardSwish>},
    {"Elu", 1, 1, "alpha", Activation<Elu>},
    {"HardSigmoid", 1, 1, "alpha beta", Activation<HardSigmoid>},
    {"Gemm", 2, 3, "alpha beta", Gemm},
    {"Conv", 2, 3, kConvAttributes, ExpandConv},
    {"ConvTranspose", 2, 3, kConvAttributes, ExpandConvTranspose},
    {"MaxPool", 1, 1, "kernelShape strides pads dilations ceilMode outputs", ExpandMaxPool},
    {"AveragePool", 1, 1, "kernelShape strides pads dilations ceilMode countIncludePad",
     ExpandAveragePool},
    {"Pad", 1, 2, "pads", ExpandPad},
    {"Identity", 1, 1, "", Identity},
    {"Size", 0, 0, "exprs to", Size},
    {"Narrow", 1, 1, "axis exprs steps", Narrow},
    {"AsStrided", 1, 1, "shape dynamicDims exprs", AsStrided},
});

}  // namespace

Term MultiplyAndAdd(const Term& a, const Term& b, double alpha, const std::optional<Term>& addend) {
  v1::Node product = NodeOf("MatMul");
  const bool rounds = IsFloat(a.dtype()) && BytesOf(a.dtype()) == 2;
  if (rounds && (alpha != 1 || addend)) product.set_to("float32");
  Term sums = Term::Apply(std::move(product), {a, b}) * alpha;
  if (addend) sums = sums + addend->Cast(sums.dtype());
  return rounds ? sums.Cast(a.dtype()) : sums;
}

std::vector<ValueId> AddNode(Model& model, const v1::Node& node, std::vector<ValueId> inputs) {
  const auto* info = std::ranges::find(kComposites, node.op(), &CompositeInfo::name);
  if (info == kComposites.end()) return model.Apply(node, std::move(inputs));
  const Composite op{model, node, std::move(inputs)};
  model.Fail(CheckAttributes(node, kLoneNode, info->attributes));
  for (size_t i = 0; i < info->required_inputs; ++i) {
    if (!op.Has(i)) op.Bad("its input ", i, " is missing; fix `inputs`");
  }
  if (op.inputs.size() > info->most_inputs)
    op.Bad("takes at most ", info->most_inputs, " inputs, not ", op.inputs.size(),
           "; fix `inputs`");
  std::vector<ValueId> results;
  for (const Term& term : model.ok() ? info->expand(op) : Terms()) results.push_back(term.id());
  if (std::ssize(results) < node.outputs_size())
    op.Bad("has only ", results.size(), " results; fix `outputs`");
  return results;
}

}  // namespace tilesmith::model

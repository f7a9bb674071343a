#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "tests/core/replay/graph_builder.h"

namespace tilesmith::test {

Made GraphBuilder::Binary(const std::string& op, const Made& x, DType result,
                          const v1::Node& node) {
  Axes axes = x.axes;
  std::vector<Made> inputs = {x, Partner(x.dtype, axes)};
  Shuffle(inputs);
  if ((op == "Min" || op == "Max") && Chance(10)) inputs.push_back(Partner(x.dtype, axes));
  return Emit(node, op, inputs, result, axes);
}

Made GraphBuilder::Compare(const Made& x) {
  return Binary(Pick({"Equal", "NotEqual", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}),
                Number(x), DType::kBool);
}

void GraphBuilder::Unary(Made x) {
  const std::string op =
      Pick({"Neg",   "Abs",        "Sign",      "Relu",    "Exp",  "Log",  "Sqrt",
            "Rsqrt", "Reciprocal", "LeakyRelu", "Sigmoid", "Tanh", "Erf",  "Gelu",
            "IsNaN", "Sin",        "Cos",       "Floor",   "Ceil", "Round"});
  x = op == "Neg" || op == "Abs" || op == "Sign" || op == "Relu" ? Signed(x) : Real(x);
  v1::Node node;
  if (op == "LeakyRelu" && Chance(60)) node.set_alpha(Pick({0.2, -0.5, 2.0}));
  node.set_approximate(op == "Gelu" && Chance(50));
  Emit(node, op, {x}, op == "IsNaN" ? DType::kBool : x.dtype, x.axes);
}

void GraphBuilder::Pow(const Made& x) {
  Axes axes = x.axes;
  const DType dtype =
      Chance(70) ? x.dtype : Pick({DType::kFloat32, DType::kFloat16, DType::kInt32});
  const Made exponent = Partner(dtype, axes, dtype != x.dtype);
  Emit({}, "Pow", {x, exponent}, x.dtype, axes);
}

void GraphBuilder::Clip(const Made& x) {
  Axes scalar;
  std::vector<Made> inputs = {x};
  for (int bound = Pick({0, 1, 2, 2, 2, 2}); bound > 0; --bound) {
    inputs.push_back(bound == 2 && Chance(20) ? Made()
                     : Chance(70)             ? Constant(x.dtype, false)
                                              : Input(x.dtype, scalar));
  }
  Emit({}, "Clip", inputs, x.dtype, x.axes);
}

void GraphBuilder::Where(const Made& x) {
  Axes axes = x.axes;
  const Made condition = Chance(50) ? Mask(x) : Partner(DType::kBool, axes);
  axes = *Broadcast(axes, condition.axes);
  std::vector<Made> inputs = {x, Partner(x.dtype, axes)};
  Shuffle(inputs);
  Emit({}, "Where", {condition, inputs[0], inputs[1]}, x.dtype, axes);
}

void GraphBuilder::Logic(const Made& x) {
  if (Chance(30)) {
    Emit({}, "Not", {x}, DType::kBool, x.axes);
  } else {
    Binary(Pick({"And", "Or"}), x, DType::kBool);
  }
}

void GraphBuilder::Reduce(Made x) {
  const std::string op = Pick({"ReduceSum", "ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax",
                               "ReduceMin", "ReduceAny", "ReduceAll", "ArgMax"});
  const bool arg_max = op == "ArgMax";
  const bool needs_terms = arg_max || op == "ReduceMax" || op == "ReduceMin";
  if (x.axes.empty() && (arg_max || Chance(80))) return;
  x = op == "ReduceAny" || op == "ReduceAll" ? Mask(x) : Number(x);
  v1::Node node;
  node.set_keep_dims(Chance(55));
  const bool all = x.axes.empty() || (!arg_max && Chance(10));
  const int64_t surely = all ? -1 : Below(std::ssize(x.axes));
  Axes axes;
  for (int64_t i = 0; i < std::ssize(x.axes); ++i) {
    const bool reduced = all || i == surely || (!arg_max && Chance(25));
    if (reduced && needs_terms && x.axes[i].size == 0) return;
    if (reduced && !all) node.add_axes(MaybeNegative(i, x.axes));
    if (!reduced || node.keep_dims()) axes.push_back(reduced ? Axis() : x.axes[i]);
  }
  const Made result = Emit(node, op, {x}, arg_max ? DType::kInt64 : x.dtype, axes);
  // The pattern of a softmax or a norm.
  if (node.keep_dims() && result.dtype == x.dtype && x.dtype != DType::kBool && Chance(55)) {
    Emit({}, Pick({"Sub", "Mul", "Div", "Max"}), {x, result}, x.dtype, x.axes);
  }
}

void GraphBuilder::Mod(const Made& x) {
  const Made number = Chance(70) ? Integer(x) : Number(x);
  v1::Node node;
  node.set_fmod(IsFloat(number.dtype) || Chance(40));
  Binary("Mod", number, number.dtype, node);
}

void GraphBuilder::Bitwise(const Made& x) {
  const std::string op = Pick({"BitShift", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
  const Made integer = Integer(x);
  v1::Node node;
  if (op == "BitShift") node.set_direction(Pick({"LEFT", "RIGHT"}));
  Binary(op, integer, integer.dtype, node);
}

void GraphBuilder::Iota(const Made& x) {
  if (x.axes.empty() || !CanSpell(x.axes)) return;
  const int64_t axis = Below(std::ssize(x.axes));
  Axes axes = x.axes;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (i != axis && Chance(50)) axes[i] = Axis();
  }
  const DType dtype = x.dtype == DType::kBool ? DType::kInt32 : x.dtype;
  v1::Node node;
  Spell(axes, node);
  node.set_axis(MaybeNegative(axis, axes));
  node.set_to(std::string(NameOf(dtype)));
  const Made iota = Emit(node, "Iota", {}, dtype, axes);
  if (dtype == x.dtype && Chance(70)) Emit({}, Pick({"Add", "Mul"}), {x, iota}, dtype, x.axes);
}

void GraphBuilder::CumSum(const Made& x) {
  if (x.axes.empty()) return;
  const Made number = Number(x);
  v1::Node node;
  node.set_axis(MaybeNegative(Below(std::ssize(x.axes)), x.axes));
  node.set_exclusive(Chance(30));
  node.set_reverse(Chance(30));
  Emit(node, "CumSum", {number}, number.dtype, x.axes);
}

void GraphBuilder::TopK(const Made& x) {
  if (x.axes.empty()) return;
  const int64_t axis = Chance(60) ? std::ssize(x.axes) - 1 : Below(std::ssize(x.axes));
  if (x.axes[axis].size == 0) return;
  const Made number = Number(x);
  Axes axes = x.axes;
  axes[axis] = {std::min<int64_t>(axes[axis].size, Pick({1, 2, 3, 8, 9, 33, 100, 2048}))};
  v1::Node node;
  node.set_axis(MaybeNegative(axis, axes));
  node.set_k(axes[axis].size);
  node.set_smallest(Chance(30));
  const Made values = Emit(node, "TopK", {number}, number.dtype, axes);
  made_.push_back({values.name + "_places", DType::kInt64, axes});
  v1::Node& made = *graph().mutable_nodes()->rbegin();
  made.clear_output();
  made.add_outputs(values.name);
  made.add_outputs(made_.back().name);
  // The pattern of a router that picks experts.
  if (Chance(30)) {
    v1::Node pick;
    pick.set_axis(axis);
    Emit(pick, "GatherElements", {x, made_.back()}, x.dtype, axes);
  } else if (Chance(50)) {
    std::swap(made_.back(), made_[made_.size() - 2]);
  }
}

}  // namespace tilesmith::test

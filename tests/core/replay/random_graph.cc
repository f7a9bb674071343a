#include "tests/core/replay/random_graph.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "tests/core/replay/graph_builder.h"

namespace tilesmith::test {
namespace {

v1::Tensor AsTensor(const Made& made) {
  v1::Tensor tensor;
  tensor.set_name(made.name);
  tensor.set_dtype(std::string(NameOf(made.dtype)));
  Spell(made.axes, tensor);
  return tensor;
}

}  // namespace

int64_t CountOf(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= std::max<int64_t>(axis.size, 1);
  return count;
}

bool CanSpell(const Axes& axes) {
  return std::ranges::none_of(axes, [](const Axis& axis) { return axis.name.starts_with('?'); });
}

std::optional<Axes> Broadcast(Axes a, Axes b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t i = 0; i < b.size(); ++i) {
    Axis& axis = a[a.size() - b.size() + i];
    if (axis == Axis()) axis = b[i];
    if (b[i] != Axis() && b[i] != axis) return std::nullopt;
  }
  return a;
}

RandomGraph GraphBuilder::Build() {
  // A few tensors are large enough to meet the limits on repeats and rows.
  most_elements_ = Chance(3) ? 150'000 : Pick({60, 300, 300, 1500});
  ChoosePlatform();
  Input(AnyDType(), AnyAxes(Pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6}), most_elements_));
  const int wanted = Chance(2) ? 30 : Pick({1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 12});
  while (graph().nodes_size() < wanted) AddOp();
  ChooseOutputs();
  if (Chance(20)) {
    graph().mutable_nodes()->SwapElements(0, graph().nodes_size() - 1);
  }
  ChooseInPlace();
  ChooseOptions();
  return result_;
}

void GraphBuilder::ChooseOutputs() {
  for (const Made& made : made_) {
    const bool is_sink = !used_.contains(made.name);
    if (&made == &made_.back() || Chance(is_sink ? 85 : 6)) graph().add_outputs(made.name);
  }
}

void GraphBuilder::ChoosePlatform() {
  v1::Platform& platform = *result_.request.mutable_platform();
  aligned_ = Chance(6);
  platform.set_soc(aligned_ ? "Ascend310P3" : Chance(70) ? "Ascend910B2" : "Ascend950PR_9579");
  if (Chance(35))
    platform.set_ub_bytes(Pick({12, 20, 28, 36, 44, 52, 64, 96}) * 1024 + 32 * Below(32));
  if (Chance(10)) platform.set_vector_cores(Pick({1, 2, 5}));
}

void GraphBuilder::ChooseOptions() {
  v1::Options& options = *result_.request.mutable_options();
  if (Chance(60)) {
    options.set_max_tile_elements(
        most_elements_ > 1500 ? Pick({1000, 20'000}) : Pick({1, 4, 8, 16, 24, 32, 64, 100, 256}));
  }
  if (Chance(50)) options.set_max_cores(Pick({1, 2, 3, 7}));
  if (Chance(30)) options.set_buffer_copies(Pick({1, 2}));
  if (Chance(20)) options.set_top_k(Pick({2, 3}));
  options.set_brief(Chance(10));
}

DType GraphBuilder::AnyDType() {
  using enum DType;
  if (Chance(25)) return kAllDTypes[Below(std::ssize(kAllDTypes))];
  return Pick({kFloat32, kFloat32, kFloat32, kFloat16, kFloat16, kBfloat16, kInt32});
}

Axis GraphBuilder::AnyAxis(int64_t most) {
  int64_t size = Pick({1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 64, 100, 257});
  if (most > 1500 && Chance(50)) size = Pick({255, 1000, 4096, 4099, 17'000, 70'001});
  if (aligned_ && Chance(80)) size = 32 * Pick({1, 2, 3});
  if (size > most) size = 1 + Below(std::max<int64_t>(most, 1));
  if (!Chance(25)) return {Chance(1) ? 0 : size};
  if (Chance(15)) size = Below(2);
  if (Chance(85)) return {size, NewDim(size)};
  const int64_t factor = Pick({2, 3, 8});
  const std::string multiple = absl::StrCat(factor, " * ", NewDim(size / factor));
  return {size, size % factor == 0 ? multiple : absl::StrCat(multiple, " + ", size % factor)};
}

std::string GraphBuilder::NewDim(int64_t size) {
  std::string name = absl::StrCat("d", result_.request.dims_size());
  (*result_.request.mutable_dims())[name] = size;
  return name;
}

// A view of a larger tensor, whose axes may be in another order, or broadcast.
void GraphBuilder::ChooseStrides(const Axes& axes, v1::Tensor& input) {
  std::vector<int> order(axes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (Chance(25)) Shuffle(order);
  for (size_t i = 0; i < axes.size(); ++i) input.add_strides("0");
  int64_t stride = Pick({1, 1, 1, 1, 2, 3});
  bool dynamic = false;
  for (const int axis : order) {
    if (Chance(10)) continue;
    input.set_strides(axis, dynamic || Chance(15) ? NewDim(stride) : absl::StrCat(stride));
    stride = stride * axes[axis].size + Pick({0, 0, 1, 5, 32});
    dynamic = dynamic || !axes[axis].name.empty();
  }
}

// Gives an output the memory of a dense input of its type.
void GraphBuilder::ChooseInPlace() {
  for (const v1::Node& node : graph().nodes()) {
    const auto type = result_.stand_ins.find(node.output());
    if (type == result_.stand_ins.end() ||
        std::ranges::count(graph().outputs(), node.output()) == 0) {
      continue;
    }
    for (v1::Tensor input : graph().inputs()) {
      const std::string name = std::exchange(*input.mutable_name(), node.output());
      const bool updates = node.op() == "ScatterND" && node.inputs(0) == name;
      if (input.SerializeAsString() == type->second.SerializeAsString() &&
          std::ranges::count(graph().outputs(), name) == 0 && Chance(updates ? 70 : 10)) {
        (*graph().mutable_in_place())[node.output()] = name;
        return;
      }
    }
  }
}

Axes GraphBuilder::AnyAxes(int64_t rank, int64_t most) {
  Axes axes;
  while (std::ssize(axes) < rank) axes.insert(axes.begin(), AnyAxis(most / CountOf(axes)));
  if (!aligned_) Shuffle(axes);
  return axes;
}

Axis GraphBuilder::Derived(const Axis& from, int64_t size) {
  return {size, from.name.empty() ? "" : absl::StrCat("?", made_.size(), from.name)};
}

Made GraphBuilder::Input(DType dtype, const Axes& axes) {
  made_.push_back({absl::StrCat("x", graph().inputs_size()), dtype, axes});
  v1::Tensor& input = *graph().add_inputs() = AsTensor(made_.back());
  if (Chance(8)) ChooseStrides(axes, input);
  return made_.back();
}

Made GraphBuilder::Emit(v1::Node node, const std::string& op, const std::vector<Made>& inputs,
                        DType dtype, const Axes& axes) {
  node.set_op(op);
  node.set_output(absl::StrCat("v", graph().nodes_size()));
  for (const Made& input : inputs) {
    node.add_inputs(input.name);
    used_.insert(input.name);
  }
  made_.push_back({node.output(), dtype, axes});
  if (CanSpell(axes)) result_.stand_ins[node.output()] = AsTensor(made_.back());
  *graph().add_nodes() = std::move(node);
  return made_.back();
}

Made GraphBuilder::Cast(const Made& x, DType to) {
  v1::Node node;
  node.set_to(std::string(NameOf(to)));
  return Emit(node, "Cast", {x}, to, x.axes);
}

Made GraphBuilder::Constant(DType dtype, bool typed) {
  v1::Node node;
  if (IsFloat(dtype) && Chance(80)) {
    node.set_value(Pick({0.0, 0.1, 0.5, 1.0, 2.0, 3.0, -1.5, 1e-3, -1e4}));
  } else if (dtype == DType::kBool) {
    node.set_int_value(Below(2));
  } else {
    node.set_int_value(IsUnsigned(dtype) ? Pick({0, 1, 3, 100}) : Pick({0, 1, 2, 3, -1, -7, 100}));
    if (IsInteger(dtype) && Chance(10)) node.set_int_value(HighestOf(dtype) - 1);
  }
  if (typed) node.set_to(std::string(NameOf(dtype)));
  Made made = Emit(node, "Constant", {}, dtype, {});
  // It has a dtype only where it meets an operand.
  if (!typed) made_.pop_back();
  return made;
}

Made GraphBuilder::Recent() { return Chance(70) ? made_.back() : made_[Below(std::ssize(made_))]; }

Made GraphBuilder::Real(const Made& x) {
  return IsFloat(x.dtype) ? x : Cast(x, Pick({DType::kFloat32, DType::kFloat16}));
}

Made GraphBuilder::Number(const Made& x) {
  return x.dtype == DType::kBool ? Cast(x, DType::kInt32) : x;
}

Made GraphBuilder::Integer(const Made& x) {
  return IsInteger(x.dtype) ? x : Cast(x, Pick({DType::kInt32, DType::kInt64}));
}

Made GraphBuilder::Signed(const Made& x) {
  return IsUnsigned(x.dtype) ? Cast(x, DType::kInt32) : Number(x);
}

Made GraphBuilder::Mask(const Made& x) {
  if (x.dtype == DType::kBool) return x;
  return Chance(30) ? Cast(x, DType::kBool) : Compare(x);
}

Made GraphBuilder::Partner(DType dtype, Axes& axes, bool typed) {
  for (int tries = Chance(55) ? 6 : 0; tries > 0; --tries) {
    const Made other = made_[Below(std::ssize(made_))];
    const std::optional<Axes> both = Broadcast(axes, other.axes);
    if (!both || CountOf(*both) > most_elements_ || (other.dtype != dtype && Chance(70))) continue;
    axes = *both;
    return other.dtype == dtype ? other : Cast(other, dtype);
  }
  if (Chance(25)) return Constant(dtype, typed || Chance(30));
  Axes own = axes;
  const bool whole = Chance(45);
  for (Axis& axis : own) {
    if (axis == Axis() && Chance(25)) {
      axis = AnyAxis(most_elements_ / CountOf(*Broadcast(axes, own)));
    } else if (!CanSpell({axis}) || (!whole && Chance(45))) {
      axis = Axis();
    }
  }
  if (!whole && !own.empty() && Chance(40))
    own.erase(own.begin(), own.begin() + 1 + Below(std::ssize(own)));
  axes = *Broadcast(axes, own);
  return Input(dtype, own);
}

void GraphBuilder::AddOp() {
  const Made x = Recent();
  const int64_t roll = Below(115);
  if (roll < 12) {
    Unary(x);
  } else if (roll < 28) {
    const Made number = Number(x);
    Binary(Pick({"Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max"}), number, number.dtype);
  } else if (roll < 35) {
    Cast(x, AnyDType());
  } else if (roll < 38) {
    Compare(x);
  } else if (roll < 40) {
    Logic(Mask(x));
  } else if (roll < 42) {
    Pow(Number(x));
  } else if (roll < 44) {
    Clip(Number(x));
  } else if (roll < 48) {
    Where(x);
  } else if (roll < 49) {
    Expand(Constant(AnyDType(), true));
  } else if (roll < 68) {
    Reduce(x);
  } else if (roll >= 100) {
    const auto draw = Pick({&GraphBuilder::Mod, &GraphBuilder::Bitwise, &GraphBuilder::Iota,
                            &GraphBuilder::CumSum, &GraphBuilder::TopK,
                            &GraphBuilder::GatherElements, &GraphBuilder::Scatter});
    (this->*draw)(x);
  } else {
    const auto move = Pick({&GraphBuilder::Transpose, &GraphBuilder::Transpose,
                            &GraphBuilder::Reshape, &GraphBuilder::Expand, &GraphBuilder::Slice,
                            &GraphBuilder::Concat, &GraphBuilder::Gather});
    (this->*move)(x);
  }
}

RandomGraph MakeRandomGraph(uint64_t seed) { return GraphBuilder(seed).Build(); }

}  // namespace tilesmith::test

#include "tests/core/replay/random_graph.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"

namespace tilesmith::test {
namespace {

// Static if it has no name. A name that starts with '?' is a dynamic size that no dim spells.
struct Axis {
  int64_t size = 1;
  std::string name;

  bool operator==(const Axis&) const = default;
};
using Axes = std::vector<Axis>;

struct Made {
  std::string name;
  DType dtype = DType::kFloat32;
  Axes axes;
};

int64_t CountOf(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= std::max<int64_t>(axis.size, 1);
  return count;
}

bool CanSpell(const Axes& axes) {
  return std::ranges::none_of(axes, [](const Axis& axis) { return axis.name.starts_with('?'); });
}

template <typename Shaped>
void Spell(const Axes& axes, Shaped& shaped) {
  for (const Axis& axis : axes) {
    shaped.add_shape(axis.name.empty() ? axis.size : -1);
    if (!axis.name.empty()) shaped.add_dynamic_dims(axis.name);
  }
}

v1::Tensor AsTensor(const Made& made) {
  v1::Tensor tensor;
  tensor.set_name(made.name);
  tensor.set_dtype(std::string(NameOf(made.dtype)));
  Spell(made.axes, tensor);
  return tensor;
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

class Builder {
 public:
  explicit Builder(uint64_t seed) : random_(seed) {}

  RandomGraph Build() {
    // A few tensors are large enough to meet the limits on repeats and rows.
    most_elements_ = Chance(3) ? 150'000 : Pick({60, 300, 300, 1500});
    ChoosePlatform();
    Input(AnyDType(), AnyAxes(Pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6}), most_elements_));
    const int wanted = Chance(2) ? 30 : Pick({1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 12});
    while (graph().nodes_size() < wanted) AddOp();
    for (const Made& made : made_) {
      const bool is_sink = !used_.contains(made.name);
      if (&made == &made_.back() || Chance(is_sink ? 85 : 6)) graph().add_outputs(made.name);
    }
    if (Chance(20)) {
      graph().mutable_nodes()->SwapElements(0, graph().nodes_size() - 1);
    }
    ChooseOptions();
    return result_;
  }

 private:
  v1::Graph& graph() { return *result_.request.mutable_kernel()->mutable_graph(); }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool Chance(int percent) { return Below(100) < percent; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  int64_t MaybeNegative(int64_t axis, const Axes& axes) {
    return Chance(30) ? axis - std::ssize(axes) : axis;
  }
  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

  void ChoosePlatform() {
    v1::Platform& platform = *result_.request.mutable_platform();
    aligned_ = Chance(6);
    platform.set_soc(aligned_ ? "Ascend310P3" : Chance(70) ? "Ascend910B2" : "Ascend950PR_9579");
    if (Chance(35))
      platform.set_ub_bytes(Pick({12, 20, 28, 36, 44, 52, 64, 96}) * 1024 + 32 * Below(32));
    if (Chance(10)) platform.set_vector_cores(Pick({1, 2, 5}));
  }

  void ChooseOptions() {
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

  DType AnyDType() {
    using enum DType;
    if (Chance(25)) return kAllDTypes[Below(std::ssize(kAllDTypes))];
    return Pick({kFloat32, kFloat32, kFloat32, kFloat16, kFloat16, kBfloat16, kInt32});
  }

  Axis AnyAxis(int64_t most) {
    int64_t size =
        Pick({1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 64, 100, 257});
    if (most > 1500 && Chance(50)) size = Pick({255, 1000, 4096, 4099, 17'000, 70'001});
    if (aligned_ && Chance(80)) size = 32 * Pick({1, 2, 3});
    if (size > most) size = 1 + Below(std::max<int64_t>(most, 1));
    if (!Chance(25)) return {Chance(1) ? 0 : size};
    if (Chance(15)) size = Below(2);
    const std::string name = absl::StrCat("d", result_.request.dims_size());
    (*result_.request.mutable_dims())[name] = size;
    return {size, name};
  }

  Axes AnyAxes(int64_t rank, int64_t most) {
    Axes axes;
    while (std::ssize(axes) < rank) axes.insert(axes.begin(), AnyAxis(most / CountOf(axes)));
    if (!aligned_) Shuffle(axes);
    return axes;
  }

  Axis Derived(const Axis& from, int64_t size) {
    return {size, from.name.empty() ? "" : absl::StrCat("?", made_.size(), from.name)};
  }

  Made Input(DType dtype, const Axes& axes) {
    made_.push_back({absl::StrCat("x", graph().inputs_size()), dtype, axes});
    *graph().add_inputs() = AsTensor(made_.back());
    return made_.back();
  }

  Made Emit(v1::Node node, const std::string& op, const std::vector<Made>& inputs, DType dtype,
            const Axes& axes) {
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

  Made Cast(const Made& x, DType to) {
    v1::Node node;
    node.set_to(std::string(NameOf(to)));
    return Emit(node, "Cast", {x}, to, x.axes);
  }

  Made Constant(DType dtype, bool typed) {
    v1::Node node;
    if (IsFloat(dtype) && Chance(80)) {
      node.set_value(Pick({0.0, 0.1, 0.5, 1.0, 2.0, 3.0, -1.5, 1e-3, -1e4}));
    } else if (dtype == DType::kBool) {
      node.set_int_value(Below(2));
    } else {
      node.set_int_value(IsUnsigned(dtype) ? Pick({0, 1, 3, 100})
                                           : Pick({0, 1, 2, 3, -1, -7, 100}));
      if (IsInteger(dtype) && Chance(10)) node.set_int_value(HighestOf(dtype) - 1);
    }
    if (typed) node.set_to(std::string(NameOf(dtype)));
    Made made = Emit(node, "Constant", {}, dtype, {});
    // It has a dtype only where it meets an operand.
    if (!typed) made_.pop_back();
    return made;
  }

  Made Recent() { return Chance(70) ? made_.back() : made_[Below(std::ssize(made_))]; }
  Made Real(const Made& x) {
    return IsFloat(x.dtype) ? x : Cast(x, Pick({DType::kFloat32, DType::kFloat16}));
  }
  Made Number(const Made& x) { return x.dtype == DType::kBool ? Cast(x, DType::kInt32) : x; }
  Made Signed(const Made& x) { return IsUnsigned(x.dtype) ? Cast(x, DType::kInt32) : Number(x); }
  Made Mask(const Made& x) {
    if (x.dtype == DType::kBool) return x;
    return Chance(30) ? Cast(x, DType::kBool) : Compare(x);
  }

  // An operand that broadcasts with `axes`, which become the result's.
  Made Partner(DType dtype, Axes& axes, bool typed = false) {
    for (int tries = Chance(55) ? 6 : 0; tries > 0; --tries) {
      const Made other = made_[Below(std::ssize(made_))];
      const std::optional<Axes> both = Broadcast(axes, other.axes);
      if (!both || CountOf(*both) > most_elements_ || (other.dtype != dtype && Chance(70)))
        continue;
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

  Made Binary(const std::string& op, const Made& x, DType result) {
    Axes axes = x.axes;
    std::vector<Made> inputs = {x, Partner(x.dtype, axes)};
    Shuffle(inputs);
    if ((op == "Min" || op == "Max") && Chance(10)) inputs.push_back(Partner(x.dtype, axes));
    return Emit({}, op, inputs, result, axes);
  }

  Made Compare(const Made& x) {
    return Binary(Pick({"Equal", "NotEqual", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}),
                  Number(x), DType::kBool);
  }

  void Unary(Made x) {
    const std::string op =
        Pick({"Neg", "Abs", "Sign", "Relu", "Exp", "Log", "Sqrt", "Rsqrt", "Reciprocal",
              "LeakyRelu", "Sigmoid", "Tanh", "Erf", "Gelu", "IsNaN"});
    x = op == "Neg" || op == "Abs" || op == "Sign" || op == "Relu" ? Signed(x) : Real(x);
    v1::Node node;
    if (op == "LeakyRelu" && Chance(60)) node.set_alpha(Pick({0.2, -0.5, 2.0}));
    node.set_approximate(op == "Gelu" && Chance(50));
    Emit(node, op, {x}, op == "IsNaN" ? DType::kBool : x.dtype, x.axes);
  }

  void Pow(const Made& x) {
    Axes axes = x.axes;
    const DType dtype =
        Chance(70) ? x.dtype : Pick({DType::kFloat32, DType::kFloat16, DType::kInt32});
    const Made exponent = Partner(dtype, axes, dtype != x.dtype);
    Emit({}, "Pow", {x, exponent}, x.dtype, axes);
  }

  void Clip(const Made& x) {
    Axes scalar;
    std::vector<Made> inputs = {x};
    for (int bound = Pick({0, 1, 2, 2, 2, 2}); bound > 0; --bound) {
      inputs.push_back(bound == 2 && Chance(20) ? Made()
                       : Chance(70)             ? Constant(x.dtype, false)
                                                : Input(x.dtype, scalar));
    }
    Emit({}, "Clip", inputs, x.dtype, x.axes);
  }

  void Where(const Made& x) {
    Axes axes = x.axes;
    const Made condition = Chance(50) ? Mask(x) : Partner(DType::kBool, axes);
    axes = *Broadcast(axes, condition.axes);
    std::vector<Made> inputs = {x, Partner(x.dtype, axes)};
    Shuffle(inputs);
    Emit({}, "Where", {condition, inputs[0], inputs[1]}, x.dtype, axes);
  }

  void Logic(const Made& x) {
    if (Chance(30)) {
      Emit({}, "Not", {x}, DType::kBool, x.axes);
    } else {
      Binary(Pick({"And", "Or"}), x, DType::kBool);
    }
  }

  void Reduce(Made x) {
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

  void Transpose(const Made& x) {
    std::vector<int64_t> perm(x.axes.size());
    std::iota(perm.rbegin(), perm.rend(), 0);
    v1::Node node;
    if (Chance(85)) {
      Shuffle(perm);
      node.mutable_perm()->Add(perm.begin(), perm.end());
    }
    Axes axes;
    axes.reserve(perm.size());
    for (const int64_t axis : perm) axes.push_back(x.axes[axis]);
    Emit(node, "Transpose", {x}, x.dtype, axes);
  }

  void Reshape(const Made& x) {
    if (!CanSpell(x.axes)) return;
    Axes axes;
    for (const Axis& axis : x.axes) {
      if (axis.name.empty() && !axes.empty() && axes.back().name.empty() && Chance(50)) {
        axes.back().size *= axis.size;
      } else if (axis != Axis() || Chance(50)) {
        axes.push_back(axis);
      }
      const int64_t factor = Pick({1, 2, 2, 3, 4, 8});
      if (!axes.empty() && axes.back().name.empty() && axes.back().size % factor == 0 &&
          axes.size() < 5 && Chance(50)) {
        axes.push_back({std::exchange(axes.back().size, factor) / factor});
      }
    }
    if (Chance(15)) Shuffle(axes);
    v1::Node node;
    Spell(axes, node);
    Emit(node, "Reshape", {x}, x.dtype, axes);
  }

  void Expand(const Made& x) {
    Axes axes = x.axes;
    if (axes.size() < 5 && Chance(50)) axes.insert(axes.begin(), Axis());
    Axes asked = axes;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i] == Axis() && Chance(75)) {
        asked[i] = axes[i] = AnyAxis(std::max<int64_t>(2, most_elements_ / CountOf(axes)));
      } else if (!CanSpell({axes[i]}) || Chance(15)) {
        asked[i] = Axis();
      }
    }
    v1::Node node;
    Spell(asked, node);
    Emit(node, "Expand", {x}, x.dtype, axes);
  }

  void Slice(const Made& x) {
    if (x.axes.empty()) return;
    const int64_t surely = Below(std::ssize(x.axes));
    v1::Node node;
    Axes axes = x.axes;
    const bool stepped = Chance(35);
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      if (i != surely && !Chance(20)) continue;
      const int64_t size = axes[i].size;
      const int64_t start = Chance(30) ? 0 : Below(size + 1) * 2 / 3;
      const int64_t end =
          Chance(30) ? size
                     : std::min(size, start + Below(size - start + 1) + (Chance(95) ? 1 : 0));
      const int64_t step = stepped ? Pick({1, 2, 2, 3, 16}) : 1;
      node.add_axes(MaybeNegative(i, axes));
      node.add_starts(start < size && Chance(25) ? start - size : start);
      node.add_ends(end < size ? (Chance(25) ? end - size : end)
                               : Pick({size, size + 5, std::numeric_limits<int64_t>::max()}));
      if (stepped) node.add_steps(step);
      axes[i] = Derived(axes[i], (end - start + step - 1) / step);
    }
    Emit(node, "Slice", {x}, x.dtype, axes);
  }

  void Concat(const Made& x) {
    if (x.axes.empty() || CountOf(x.axes) > most_elements_) return;
    const int64_t axis = Below(std::ssize(x.axes));
    std::vector<Made> parts = {x};
    for (int more = Pick({0, 1, 1, 1, 1, 2, 2, 5}); more > 0; --more) {
      Made part = made_[Below(std::ssize(made_))];
      Axes others = x.axes;
      if (part.axes.size() == others.size()) others[axis] = part.axes[axis];
      if (part.dtype != x.dtype || part.axes != others || Chance(30)) {
        others[axis] = AnyAxis(x.axes[axis].size + 8);
        part = CanSpell(others) ? Input(x.dtype, others) : x;
      }
      parts.push_back(part);
    }
    Shuffle(parts);
    Axes axes = x.axes;
    axes[axis] = {0};
    for (const Made& part : parts) {
      const Axis& own = part.axes[axis];
      axes[axis] = Derived(own.name.empty() ? axes[axis] : own, axes[axis].size + own.size);
    }
    v1::Node node;
    node.set_axis(MaybeNegative(axis, axes));
    Emit(node, "Concat", parts, x.dtype, axes);
  }

  void Gather(const Made& x) {
    if (x.axes.empty() || x.axes.size() > 5) return;
    const int64_t axis = Chance(50) ? 0 : Below(std::ssize(x.axes));
    if (x.axes[axis].size == 0) return;
    const int64_t room = most_elements_ * x.axes[axis].size / CountOf(x.axes);
    const DType dtype = Pick({DType::kInt32, DType::kInt64});
    Made indices = Input(dtype, AnyAxes(Pick({0, 1, 1, 1, 2}), std::min<int64_t>(room, 1500)));
    if (Chance(20)) {
      if (Chance(50)) {
        Cast(indices, Pick({DType::kInt32, DType::kInt64}));
      } else if (Chance(50)) {
        Transpose(indices);
      } else {
        Slice(indices);
      }
      indices = made_.back();
    }
    v1::Node node;
    if (axis != 0 || Chance(50)) node.set_axis(MaybeNegative(axis, x.axes));
    Axes axes = x.axes;
    axes.insert(axes.erase(axes.begin() + axis), indices.axes.begin(), indices.axes.end());
    Emit(node, "Gather", {x, indices}, x.dtype, axes);
  }

  void AddOp() {
    const Made x = Recent();
    const int64_t roll = Below(100);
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
    } else {
      const auto move =
          Pick({&Builder::Transpose, &Builder::Transpose, &Builder::Reshape, &Builder::Expand,
                &Builder::Slice, &Builder::Concat, &Builder::Gather});
      (this->*move)(x);
    }
  }

  std::mt19937_64 random_;
  int64_t most_elements_ = 0;
  // For a chip that moves only whole blocks.
  bool aligned_ = false;
  RandomGraph result_;
  std::vector<Made> made_;
  std::set<std::string> used_;
};

void DropUnused(v1::TileRequest& request) {
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  std::set<std::string> needed(graph.outputs().begin(), graph.outputs().end());
  for (size_t before = 0; std::exchange(before, needed.size()) != needed.size();) {
    for (const v1::Node& node : graph.nodes()) {
      if (needed.contains(node.output())) needed.insert(node.inputs().begin(), node.inputs().end());
    }
  }
  for (int i = graph.nodes_size(); i-- > 0;) {
    if (!needed.contains(graph.nodes(i).output())) graph.mutable_nodes()->DeleteSubrange(i, 1);
  }
  for (int i = graph.inputs_size(); i-- > 0;) {
    if (!needed.contains(graph.inputs(i).name())) graph.mutable_inputs()->DeleteSubrange(i, 1);
  }
}

}  // namespace

RandomGraph MakeRandomGraph(uint64_t seed) { return Builder(seed).Build(); }

v1::TileRequest Shrink(const RandomGraph& graph,
                       const std::function<bool(const v1::TileRequest&)>& fails) {
  v1::TileRequest best = graph.request;
  const auto attempt = [&](const std::function<void(v1::TileRequest&, v1::Graph&)>& edit) {
    v1::TileRequest request = best;
    edit(request, *request.mutable_kernel()->mutable_graph());
    DropUnused(request);
    if (request.ByteSizeLong() < best.ByteSizeLong() && fails(request)) best = request;
  };
  for (const auto& entry : graph.stand_ins) {
    const std::string& name = entry.first;
    const auto find = [&](v1::Graph& own) {
      return std::find_if(own.mutable_nodes()->begin(), own.mutable_nodes()->end(),
                          [&](const v1::Node& node) { return node.output() == name; });
    };
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (find(own) == own.mutable_nodes()->end()) return;
      own.clear_outputs();
      own.add_outputs(name);
    });
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (find(own) == own.mutable_nodes()->end()) return;
      own.mutable_nodes()->erase(find(own));
      *own.add_inputs() = entry.second;
    });
  }
  for (int i = best.kernel().graph().outputs_size(); i-- > 0;) {
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (own.outputs_size() > 1) own.mutable_outputs()->DeleteSubrange(i, 1);
    });
  }
  attempt([](v1::TileRequest& request, v1::Graph& /*own*/) { request.clear_options(); });
  attempt([](v1::TileRequest& request, v1::Graph& /*own*/) {
    request.mutable_platform()->clear_ub_bytes();
    request.mutable_platform()->clear_vector_cores();
  });
  return best;
}

}  // namespace tilesmith::test

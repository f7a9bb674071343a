#include "core/model/windows.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/expr/simplify.h"

namespace tilesmith::model {
namespace {

// So that products of two attributes cannot overflow.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;
// Before the spatial axes: N and C.
constexpr int64_t kLeadingAxes = 2;

// One spatial axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  Expr count;  // Of the places that it takes.

  int64_t span() const { return (size - 1) * dilation + 1; }
};
using Windows = std::vector<Window>;

Shape Joined(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Shape CountsOf(const Windows& windows) {
  Shape counts;
  for (const Window& window : windows) counts.push_back(window.count);
  return counts;
}

Shape SizesOf(const Windows& windows) {
  Shape sizes;
  for (const Window& window : windows) sizes.emplace_back(window.size);
  return sizes;
}

Axes ReadList(const Composite& op, const google::protobuf::RepeatedField<int64_t>& given,
              absl::string_view name, int64_t count, int64_t otherwise, int64_t least) {
  if (given.empty()) return Axes(count, otherwise);
  const auto fits = [&](int64_t each) { return each >= least && each <= kLargestAttribute; };
  if (given.size() == count && std::ranges::all_of(given, fits))
    return {given.begin(), given.end()};
  op.Bad("its `", name, "` must be ", count, " numbers from ", least, " to ", kLargestAttribute);
  return Axes(count, otherwise);
}

// With no counts yet.
Windows ReadWindows(const Composite& op, const Shape& sizes, int64_t least_pad = 0) {
  const auto rank = std::ssize(sizes);
  if (rank < 1 || op.In(0).rank() != rank + kLeadingAxes) {
    op.Bad("its input ", ShapeText(op.In(0).shape()), " and its window ", ShapeText(sizes),
           " differ in rank; give an x of [N, C] and one more axis for each of the window's");
  }
  const Axes strides = ReadList(op, op.node.strides(), "strides", rank, 1, 1);
  const Axes dilations = ReadList(op, op.node.dilations(), "dilations", rank, 1, 1);
  const Axes pads = ReadList(op, op.node.pads(), "pads", 2 * rank, 0, least_pad);
  Windows windows;
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t size = sizes[i].constant().value_or(0);
    if (size < 1 || size > kLargestAttribute)
      op.Bad("its window is ", ShapeText(sizes), "; give it static sizes of 1 or more");
    windows.push_back({size, strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return windows;
}

void CountPlaces(const Term& x, bool ceil_mode, Windows& windows) {
  for (size_t i = 0; i < windows.size() && x.model().ok(); ++i) {
    Window& window = windows[i];
    const Expr& extent = x.shape()[kLeadingAxes + i];
    const int64_t slack = ceil_mode ? window.stride - 1 : 0;
    const Expr room = extent + (window.before + window.after + slack - window.span());
    x.model().Require(LessEqual(0, room),
                      Malformed("", "its window is larger than its padded input of ",
                                ShapeText(x.shape()), "; fix `pads` or the shapes"));
    window.count = Max(room + window.stride, 0) / window.stride;
    // The last window must start before the padding at the end.
    if (ceil_mode) window.count = Min(window.count, CeilDiv(extent + window.before, window.stride));
    window.count = Simplify(window.count);
  }
}

Term PadAxis(Term x, int64_t axis, int64_t before, int64_t after, const Term& value) {
  if (!x.model().ok()) return x;
  const auto margin = [&](int64_t extent) {
    Shape shape = x.shape();
    shape[axis] = extent;
    return value.Expand(shape);
  };
  std::vector<Term> parts = {x};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(margin(after));
  if (parts.size() > 1) {
    v1::Node concat = NodeOf("Concat");
    concat.set_axis(axis);
    x = Term::Apply(std::move(concat), parts);
  }
  if (before >= 0 && after >= 0) return x;
  return x.Slice(axis, std::max<int64_t>(-before, 0), after < 0 ? after : INT64_MAX);
}

Term Padded(Term x, const Windows& windows, const Term& value) {
  for (int64_t i = std::ssize(windows); i-- > 0;)
    x = PadAxis(x, kLeadingAxes + i, windows[i].before, windows[i].after, value);
  return x;
}

// What `ceilMode` lets the last window reach past the padding.
Term WithSlack(const Composite& op, Term x, const Windows& windows, const Term& value) {
  for (int64_t i = 0; op.node.ceil_mode() && i < std::ssize(windows); ++i)
    x = PadAxis(x, kLeadingAxes + i, 0, windows[i].stride - 1, value);
  return x;
}

// As [N, C, the window's axes..., its places...].
Term Slid(const Term& padded, const Windows& windows) {
  const Term x = padded.InMemory();
  if (!x.model().ok()) return x;
  const Shape& own = x.layout().strides;
  Shape within = {own[0], own[1]};
  Shape between;
  for (size_t i = 0; i < windows.size(); ++i) {
    within.push_back(own[kLeadingAxes + i] * windows[i].dilation);
    between.push_back(own[kLeadingAxes + i] * windows[i].stride);
  }
  const Shape shape =
      Joined(Joined({x.shape()[0], x.shape()[1]}, SizesOf(windows)), CountsOf(windows));
  return {x.model(), x.model().Restride(x.id(), shape, Joined(within, between), 0)};
}

// From Slid's shape to [N, C, places...].
Term OverEachWindow(absl::string_view reduction, const Term& slid, const Windows& windows) {
  if (!slid.model().ok()) return slid;
  return slid.Reduce(reduction, AxesBetween(kLeadingAxes, kLeadingAxes + std::ssize(windows)))
      .Reshape(Joined({slid.shape()[0], slid.shape()[1]}, CountsOf(windows)));
}

// Fails the model unless `weights` is a static [channels, channels, window...], cut into groups.
int64_t ReadGroups(const Composite& op, const Shape& weights) {
  const int64_t groups = op.node.has_group() ? op.node.group() : 1;
  if (weights.size() != op.In(0).shape().size() || std::ssize(weights) <= kLeadingAxes) {
    op.Bad("its input ", ShapeText(op.In(0).shape()), " and its weights ", ShapeText(weights),
           " differ in rank or have no spatial axis; fix their shapes");
  } else if (!ElementsIn(weights).constant() || groups < 1 || !(weights[0] % groups).Is(0)) {
    op.Bad("its weights are ", ShapeText(weights), " and its `group` is ", groups,
           "; give them a static shape whose first axis `group` divides");
  }
  return groups;
}

// `weights` is [G, M / G, C / G, window...].
Term Convolve(const Term& x, const Term& weights, const std::optional<Term>& bias,
              Windows windows) {
  CountPlaces(x, /*ceil_mode=*/false, windows);
  Model& model = x.model();
  if (!model.ok()) return x;
  const Expr batch = x.shape()[0];
  const Expr groups = weights.shape()[0];
  const Expr filters = weights.shape()[1];
  const Expr channels = weights.shape()[2];
  model.Require(
      Equal(x.shape()[1], groups * channels),
      Malformed("", "its input ", ShapeText(x.shape()), " has ", model.SizeOf(x.shape()[1]),
                " channels, but its weights take ", model.SizeOf(groups * channels),
                " with a `group` of ", model.SizeOf(groups), "; fix their shapes or `group`"));
  const Term slid = Slid(Padded(x, windows, x.Like(0)), windows);
  const Shape sizes = SizesOf(windows);
  const Shape counts = CountsOf(windows);
  const Shape ones(windows.size(), 1);
  const Shape result = Joined({batch, groups * filters}, counts);
  if (channels.Is(1) && !groups.Is(1)) {
    // Depthwise: each sum is far too short for the cube.
    const Term taps = weights.Widened().Reshape(Joined(Joined({groups, filters}, sizes), ones));
    const Term terms =
        slid.Reshape(Joined(Joined({batch, groups, 1}, sizes), counts)).Widened() * taps;
    Term sums = terms.Reduce("ReduceSum", AxesBetween(3, 3 + std::ssize(windows))).Reshape(result);
    if (bias) sums = sums + bias->Widened().Reshape(Joined({groups * filters}, ones));
    return sums.Cast(x.dtype());
  }
  const Expr depth = channels * Product(sizes);
  const Term columns = slid.Reshape({batch, groups, depth, ElementsIn(counts)});
  std::optional<Term> addend;
  if (bias) addend = bias->Reshape({groups, filters, 1});
  return MultiplyAndAdd(weights.Reshape({groups, filters, depth}), columns, 1, addend)
      .Reshape(result);
}

Windows PoolingWindows(const Composite& op) {
  Windows windows = ReadWindows(op, {op.node.kernel_shape().begin(), op.node.kernel_shape().end()});
  CountPlaces(op.In(0), op.node.ceil_mode(), windows);
  return windows;
}

// One channel of `x`.
Shape PlaneOf(const Term& x) {
  return Joined({1, 1}, {x.shape().begin() + kLeadingAxes, x.shape().end()});
}

}  // namespace

std::vector<Term> ExpandPad(const Composite& op) {
  Term x = op.In(0);
  const int64_t rank = x.rank();
  const Axes pads = ReadList(op, op.node.pads(), "pads", 2 * rank, 0, -kLargestAttribute);
  const Term value = op.Has(1) ? op.In(1).Cast(x.dtype()).Reshape({}) : x.Like(0);
  for (int64_t axis = rank; axis-- > 0;) {
    op.model.Require(LessEqual(0, op.In(0).shape()[axis] + pads[axis] + pads[rank + axis]),
                     Malformed("", "it crops more than axis ", axis, " holds; fix `pads`"));
    x = PadAxis(x, axis, pads[axis], pads[rank + axis], value);
  }
  return {x};
}

std::vector<Term> ExpandConv(const Composite& op) {
  const Shape shape = op.In(1).shape();
  const int64_t groups = ReadGroups(op, shape);
  if (!op.model.ok()) return {};
  const Shape sizes(shape.begin() + kLeadingAxes, shape.end());
  const Term weights = op.In(1).Reshape(Joined({groups, shape[0] / groups, shape[1]}, sizes));
  return {Convolve(op.In(0), weights, op.Optional(2), ReadWindows(op, sizes))};
}

// A convolution, by the mirrored weights, of the input with zeros between its elements.
std::vector<Term> ExpandConvTranspose(const Composite& op) {
  const Shape shape = op.In(1).shape();
  const int64_t groups = ReadGroups(op, shape);
  if (!op.model.ok()) return {};
  const Shape sizes(shape.begin() + kLeadingAxes, shape.end());
  Windows windows = ReadWindows(op, sizes, -kLargestAttribute);
  Axes swap = AxesBetween(0, std::ssize(shape) + 1);
  std::swap(swap[1], swap[2]);
  Term weights =
      op.In(1).Reshape(Joined({groups, shape[0] / groups, shape[1]}, sizes)).Transpose(swap);
  Term x = op.In(0);
  for (int64_t i = 0; i < std::ssize(windows) && op.model.ok(); ++i) {
    Window& window = windows[i];
    const int64_t axis = kLeadingAxes + i;
    weights = weights.Slice(axis + 1, -1, INT64_MIN, -1);
    Shape spread = x.shape();
    Shape single = spread;
    single.insert(single.begin() + axis + 1, 1);
    spread[axis] = Simplify(spread[axis] * window.stride);
    x = PadAxis(x.Reshape(single), axis + 1, 0, window.stride - 1, x.Like(0)).Reshape(spread);
    window.before = window.span() - 1 - window.before;
    window.after = window.span() - window.stride - window.after;
    window.stride = 1;
  }
  return {Convolve(x, weights, op.Optional(2), windows)};
}

std::vector<Term> ExpandMaxPool(const Composite& op) {
  const Windows windows = PoolingWindows(op);
  if (!op.model.ok()) return {};
  const auto slide = [&](const Term& x, const Term& padding) {
    return Slid(WithSlack(op, Padded(x, windows, padding), windows, padding), windows);
  };
  const Term x = op.In(0);
  const Term slid = slide(x, x.Lowest());
  const Term peaks = OverEachWindow("ReduceMax", slid, windows);
  if (op.node.outputs_size() < 2) return {peaks};
  // The first place that holds the maximum. Padding may tie with it, but has no place.
  const Term places =
      Term::Iota(op.model, ElementsIn(PlaneOf(x)), DType::kInt32).Reshape(PlaneOf(x));
  const Term nowhere = places.Like(static_cast<double>(HighestOf(DType::kInt32)));
  const Shape lined_up =
      Joined(Joined({x.shape()[0], x.shape()[1]}, Shape(windows.size(), 1)), CountsOf(windows));
  Term wins = Term::Apply("Equal", {slid, peaks.Reshape(lined_up)});
  if (IsFloat(x.dtype())) wins = Term::Apply("Or", {wins, slid.Then("IsNaN")});
  const Term first =
      OverEachWindow("ReduceMin", Where(wins, slide(places, nowhere), nowhere), windows);
  return {peaks, first.Cast(DType::kInt64)};
}

std::vector<Term> ExpandAveragePool(const Composite& op) {
  const Windows windows = PoolingWindows(op);
  const Term x = op.In(0);
  if (!IsFloat(x.dtype()))
    return op.Bad("is not defined on ", NameOf(x.dtype()), "; Cast to a float");
  if (!op.model.ok()) return {};
  const auto slide = [&](const Term& values, double padding) {
    const Term padded = Padded(values, windows, values.Like(padding));
    return Slid(WithSlack(op, padded, windows, values.Like(0)), windows);
  };
  const Term slid = slide(x, 0).Widened();
  const bool is_padded = std::ranges::any_of(
      windows, [](const Window& window) { return window.before + window.after > 0; });
  if (!op.node.ceil_mode() && (op.node.count_include_pad() || !is_padded))
    return {OverEachWindow("ReduceMean", slid, windows).Cast(x.dtype())};
  const Term ones = slid.Like(1).Expand(PlaneOf(x));
  const Term counts =
      OverEachWindow("ReduceSum", slide(ones, op.node.count_include_pad() ? 1 : 0), windows);
  return {(OverEachWindow("ReduceSum", slid, windows) / counts).Cast(x.dtype())};
}

}  // namespace tilesmith::model

// Resize, one axis at a time: each element of the result is a weighted sum of a few of the input's.
// The host computes their places and weights.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "client/onnx/site.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"

namespace tilesmith::importer {
namespace {

// Of one axis: the result's size, times the elements that each one reads.
constexpr double kMaxTaps = 1 << 22;

struct Method {
  std::string mode;
  std::string coordinates;
  std::string rounding;
  double cubic_a = 0;
  bool antialias = false;
  bool exclude_outside = false;
};

// The scale is `above` / `below`, so that places that are whole numbers come out exactly.
struct ResizedAxis {
  int64_t from = 0;
  int64_t to = 0;
  double above = 1;
  double below = 1;
};

// Where element `index` of the result lies in the input.
double SourceOf(int64_t index, const ResizedAxis& axis, const std::string& coordinates) {
  const auto at = static_cast<double>(index);
  const auto from = static_cast<double>(axis.from);
  const double unrounded = from * axis.above / axis.below;
  const double centre = (at + 0.5) * axis.below / axis.above;
  if (coordinates == "asymmetric") return at * axis.below / axis.above;
  if (coordinates == "half_pixel") return centre - 0.5;
  if (coordinates == "pytorch_half_pixel") return axis.to > 1 ? centre - 0.5 : 0;
  if (coordinates == "tf_half_pixel_for_nn") return centre;
  if (coordinates == "align_corners") {
    // ONNX's reference divides by the unrounded length, and its text and PyTorch by the whole one.
    if (axis.to > 1 && unrounded - static_cast<double>(axis.to) > 1e-4)
      throw Unsupported("runtimes disagree on align_corners for a fractional length; give `sizes`");
    return axis.to > 1 ? at * (from - 1) / static_cast<double>(axis.to - 1) : 0;
  }
  if (coordinates == "half_pixel_symmetric")
    return centre - 0.5 + (from - static_cast<double>(axis.to) * axis.below / axis.above) / 2;
  throw Unsupported("its coordinates are ", Quote(coordinates));
}

double Nearest(double place, const std::string& rounding) {
  if (rounding == "floor") return std::floor(place);
  if (rounding == "ceil") return std::ceil(place);
  if (rounding == "round_prefer_floor") return std::ceil(place - 0.5);
  if (rounding == "round_prefer_ceil") return std::floor(place + 0.5);
  throw Invalid("its nearest_mode is ", Quote(rounding));
}

// The triangle, or Keys's cubic kernel.
double WeightAt(double distance, const Method& method) {
  const double d = std::abs(distance);
  const double a = method.cubic_a;
  if (method.mode == "linear") return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

Term Resampled(const Term& x, int64_t place, const ResizedAxis& axis, const Method& method) {
  if (axis.from == 0 || axis.to == 0) throw Unsupported("it resizes an empty axis");
  const bool is_nearest = method.mode == "nearest";
  const double stretch = method.antialias ? std::max(axis.below / axis.above, 1.0) : 1;
  const double reach = std::ceil((method.mode == "cubic" ? 2 : 1) * stretch);
  if (2 * reach * static_cast<double>(axis.to) > kMaxTaps) throw Unsupported("it is too large");
  const int64_t taps = is_nearest ? 1 : 2 * static_cast<int64_t>(reach);
  std::vector<replay::Word> places(taps * axis.to);
  std::vector<replay::Word> weights(places.size());
  for (int64_t i = 0; i < axis.to; ++i) {
    const double source = SourceOf(i, axis, method.coordinates);
    const double first =
        is_nearest ? Nearest(source, method.rounding) : std::floor(source) - reach + 1;
    std::vector<double> own(taps);
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = first + static_cast<double>(tap);
      const double inside = std::clamp(at, 0.0, static_cast<double>(axis.from - 1));
      places[tap * axis.to + i] = static_cast<int64_t>(inside);
      if (at == inside || !method.exclude_outside)
        sum += own[tap] = WeightAt((at - source) / stretch, method);
    }
    for (int64_t tap = 0; tap < taps && !is_nearest; ++tap)
      weights[tap * axis.to + i] = replay::AsWord(own[tap] / sum);
  }
  const auto table = [&](DType dtype, const Sizes& shape, const std::vector<replay::Word>& words) {
    return Term::Constant(x.translation(), {dtype, shape, PackWords(dtype, words)});
  };
  const DType index = axis.from > INT32_MAX ? DType::kInt64 : DType::kInt32;
  if (is_nearest) return x.Gather(table(index, {axis.to}, places), place);
  Sizes lined_up = {taps, axis.to};
  lined_up.resize(x.rank() - place + 1, 1);
  const Term terms = x.Gather(table(index, {taps, axis.to}, places), place).Widened() *
                     table(DType::kFloat32, lined_up, weights);
  return terms.Reduce("ReduceSum", {place}, /*keep_dims=*/false);
}

// It needs no table, and so no size.
Term Repeated(const Term& x, int64_t axis, int64_t times) {
  Shape spaced = x.shape();
  spaced.insert(spaced.begin() + axis + 1, 1);
  Shape repeated = spaced;
  repeated[axis + 1] = times;
  Shape merged = x.shape();
  merged[axis] = Simplify(merged[axis] * times);
  return x.Reshape(spaced).Expand(repeated).Reshape(merged);
}

Method ReadMethod(Site& site) {
  const bool is_old = site.opset() < 11;
  site.Ignore("extrapolation_value");  // It is for tf_crop_and_resize.
  Method method{site.Text("mode", "nearest"),
                site.Text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel"),
                site.Text("nearest_mode", is_old ? "floor" : "round_prefer_floor"),
                site.Float("cubic_coeff_a", -0.75F),
                site.Int("antialias", 0) != 0,
                site.Int("exclude_outside", 0) != 0};
  if (method.mode != "nearest" && method.mode != "linear" && method.mode != "cubic")
    throw Unsupported("its mode is ", Quote(method.mode));
  if (method.mode != "nearest" && !IsFloat(site.In(0).dtype()))
    throw Unsupported("it interpolates ", NameOf(site.In(0).dtype()));
  if (method.coordinates == "tf_crop_and_resize") throw Unsupported("it crops");
  if (!is_old && site.Has(1)) site.In(1);  // Only that crop reads the region.
  return method;
}

// Empty if it gives sizes instead.
std::vector<double> ReadScales(Site& site) {
  if (const auto* list = site.Find("scales", onnx::AttributeProto::FLOATS))
    return {list->floats().begin(), list->floats().end()};
  const size_t input = site.opset() < 11 ? 1 : 2;
  return site.Has(input) ? site.Reals(input) : std::vector<double>();
}

Term ByScales(Term x, const Sizes& axes, const std::vector<double>& scales, const Method& method) {
  const bool repeats =
      method.mode == "nearest" && method.coordinates == "asymmetric" && method.rounding == "floor";
  for (size_t i = 0; i < axes.size(); ++i) {
    const double scale = scales[i];
    if (std::isnan(scale) || scale <= 0 || scale >= kMaxTaps)
      throw Invalid("it has the scale ", scale);
    if (scale == 1) continue;
    if (repeats && scale == std::floor(scale)) {
      x = Repeated(x, axes[i], static_cast<int64_t>(scale));
      continue;
    }
    const int64_t from = Fixed(x.shape()[axes[i]]);
    // ONNX rounds this product to float32.
    const auto to = static_cast<float>(static_cast<double>(from) * scale);
    x = Resampled(x, axes[i], {from, static_cast<int64_t>(std::min(to, 0x1p60F)), scale}, method);
  }
  return x;
}

Term BySizes(Term x, const Sizes& axes, const Shape& sizes, const std::string& policy,
             const Method& method) {
  if (policy != "stretch" && policy != "not_larger" && policy != "not_smaller")
    throw Invalid("its keep_aspect_ratio_policy is ", Quote(policy));
  const auto read_axis = [&](size_t i) {
    const Sizes both = Fixed(Shape{x.shape()[axes[i]], sizes[i]});
    ElementsOf(both);
    return ResizedAxis{both[0], both[1], static_cast<double>(both[1]),
                       static_cast<double>(both[0])};
  };
  std::optional<ResizedAxis> common;  // The one whose scale all take.
  for (size_t i = 0; policy != "stretch" && i < axes.size(); ++i) {
    const ResizedAxis axis = read_axis(i);
    if (axis.from == 0) throw Unsupported("it resizes an empty axis");
    if (!common ||
        (axis.above * common->below < common->above * axis.below) == (policy == "not_larger"))
      common = axis;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!common && sizes[i] == x.shape()[axes[i]]) continue;
    ResizedAxis axis = read_axis(i);
    if (common) {
      const double to = static_cast<double>(axis.from) * common->above / common->below;
      axis = {axis.from, std::llround(std::min(to, 0x1p60)), common->above, common->below};
    }
    x = Resampled(x, axes[i], axis, method);
  }
  return x;
}

Term Resize(Site& site) {
  const Term x = site.In(0);
  const Method method = ReadMethod(site);
  Sizes axes = site.Ints("axes").value_or(AxesBetween(0, x.rank()));
  for (int64_t& axis : axes) axis = x.Axis(axis);
  const std::vector<double> scales = ReadScales(site);
  const Shape sizes = site.Has(3) ? site.Formulas(3) : Shape();
  const std::string policy = site.Text("keep_aspect_ratio_policy", "stretch");
  if ((!scales.empty() && !sizes.empty()) || scales.size() + sizes.size() != axes.size())
    throw Invalid("it needs either a scale or a size for each of ", axes.size(), " axes");
  const Term result =
      sizes.empty() ? ByScales(x, axes, scales, method) : BySizes(x, axes, sizes, policy, method);
  return result.Cast(x.dtype());
}

}  // namespace

void AddResizeExpansions(Expansions& table) { table["Resize"] = table["Upsample"] = Resize; }

}  // namespace tilesmith::importer

// ONNX's constants, shape arithmetic and data movement, in the service's ops.
#include <algorithm>
#include <cmath>
#include <set>

#include "client/onnx/site.h"
#include "core/base/names.h"
#include "core/replay/formula.h"
#include "core/replay/number.h"

namespace tilesmith::importer {
namespace {

Term ListOf(Site& site, const Sizes& values) {
  return Term::Integers(site.network(), values, {std::ssize(values)});
}

Term FloatsOf(Site& site, const std::vector<float>& values, const Sizes& shape) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()),
                          values.size() * sizeof(float));
  return Term::Constant(site.network(), {DType::kFloat32, shape, bytes});
}

Sizes Required(const std::optional<Sizes>& list, absl::string_view name) {
  if (!list) throw Invalid("it gives no ", name);
  return *list;
}

Term ConstantOp(Site& site) {
  using Attribute = onnx::AttributeProto;
  if (const auto value = site.TensorAttribute("value")) return *value;
  if (const auto values = site.Ints("value_ints")) return ListOf(site, *values);
  if (const auto* value = site.Find("value_int", Attribute::INT)) {
    return Term::Integers(site.network(), {value->i()}, {});
  }
  if (const auto* value = site.Find("value_float", Attribute::FLOAT)) {
    return FloatsOf(site, {value->f()}, {});
  }
  if (const auto* list = site.Find("value_floats", Attribute::FLOATS)) {
    return FloatsOf(site, {list->floats().begin(), list->floats().end()}, {list->floats_size()});
  }
  throw Unsupported("its value is not a dense tensor of numbers");
}

// The shape that an input gives, or the declared result's in its place.
Sizes TargetShape(Site& site, size_t input) {
  const std::optional<Sizes> declared = site.ShapeInPlaceOf(input);
  return declared ? *declared : site.Values(input);
}

Term ConstantOfShape(Site& site) {
  const std::optional<Term> value = site.TensorAttribute("value");
  return (value ? value->Reshape({}) : FloatsOf(site, {0}, {})).Expand(TargetShape(site, 0));
}

Term ShapeOp(Site& site) {
  const Sizes shape = site.In(0).shape();
  const auto place = [&](const std::string& name, int64_t otherwise) {
    const int64_t axis = site.Int(name, otherwise);
    return shape.begin() +
           std::clamp<int64_t>(axis < 0 ? axis + std::ssize(shape) : axis, 0, std::ssize(shape));
  };
  const auto start = place("start", 0);
  return ListOf(site, {start, std::max(start, place("end", std::ssize(shape)))});
}

Term FloatRange(Site& site) {
  const auto real = [&](size_t input) {
    const std::optional<Sizes> words = site.In(input).Words();
    if (!words) throw Unsupported("its length is known only at run time");
    if (words->size() != 1) throw Invalid("its input ", input, " is not a scalar");
    return replay::AsReal(words->front());
  };
  const double length = std::max(std::ceil((real(1) - real(0)) / real(2)), 0.0);
  if (!(length < 0x1p62)) throw Invalid("it has no end");
  const Term start = site.In(0).Reshape({});
  const Term steps = Term::Iota(site.network(), static_cast<int64_t>(length)).Cast(start.dtype());
  return start + steps * site.In(2).Reshape({});
}

Term RangeOp(Site& site) {
  if (IsFloat(site.In(0).dtype())) return FloatRange(site);
  const auto scalar = [&](size_t input) {
    const Sizes values = site.Values(input);
    if (values.size() != 1) throw Invalid("its input ", input, " is not a scalar");
    return values[0];
  };
  return Term::Progression(site.network(), scalar(0), scalar(1), scalar(2))
      .Cast(site.In(0).dtype());
}

Term ReshapeOp(Site& site) {
  const Term x = site.In(0);
  const bool zero_copies = site.Int("allowzero", 0) == 0;
  if (const auto declared = site.ShapeInPlaceOf(1)) return x.Reshape(*declared);
  const Sizes given = Required(site.List("shape", 1), "shape");
  Sizes shape = given;
  for (int64_t i = 0; zero_copies && i < std::ssize(shape); ++i) {
    if (shape[i] == 0) shape[i] = x.shape()[x.Axis(i)];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t rest = ElementsOf(shape);
    if (rest == 0 || x.elements() % rest != 0) {
      throw Invalid(SizesText(x.shape()), " cannot be reshaped to ", SizesText(given));
    }
    *open = x.elements() / rest;
  }
  return x.Reshape(shape);
}

Term Flatten(Site& site) {
  const Term x = site.In(0);
  const Sizes shape = x.shape();
  const int64_t axis = site.Int("axis", 1);
  const auto cut = shape.begin() + (axis == x.rank() ? axis : x.Axis(axis));
  return x.Reshape({ElementsOf({shape.begin(), cut}), ElementsOf({cut, shape.end()})});
}

Term Squeeze(Site& site) {
  const Term x = site.In(0);
  if (const auto declared = site.ShapeInPlaceOf(1)) return x.Reshape(*declared);
  std::set<int64_t> axes;
  for (const int64_t axis : site.List("axes", 1).value_or(Sizes{})) axes.insert(x.Axis(axis));
  Sizes shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (axes.empty() ? size != 1 : !axes.contains(axis)) shape.push_back(size);
  }
  return x.Reshape(shape);
}

Term Unsqueeze(Site& site) {
  const Term x = site.In(0);
  if (const auto declared = site.ShapeInPlaceOf(1)) return x.Reshape(*declared);
  const Sizes given = Required(site.List("axes", 1), "axes");
  const int64_t rank = x.rank() + std::ssize(given);
  std::set<int64_t> axes;
  for (const int64_t axis : given) {
    if (axis < -rank || axis >= rank || !axes.insert(axis < 0 ? axis + rank : axis).second) {
      throw Invalid("the axes ", SizesText(given), " are not distinct axes of rank ", rank);
    }
  }
  Sizes shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return x.Reshape(shape);
}

Term SliceOp(Site& site) {
  Term x = site.In(0);
  const Sizes starts = Required(site.List("starts", 1), "starts");
  const Sizes ends = Required(site.List("ends", 2), "ends");
  const Sizes axes = site.List("axes", 3).value_or(AxesBetween(0, std::ssize(starts)));
  const Sizes steps = site.List("steps", 4).value_or(Sizes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    throw Invalid("its starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < starts.size(); ++i) {
    x = x.Slice(x.Axis(axes[i]), starts[i], ends[i], steps[i]);
  }
  return x;
}

Term Split(Site& site) {
  const Term x = site.In(0);
  const int64_t axis = x.Axis(site.Int("axis", 0));
  const int64_t extent = x.shape()[axis];
  const int parts = site.output_count();
  if (site.Int("num_outputs", parts) != parts) throw Invalid("num_outputs is not ", parts);
  Sizes sizes = site.List("split", 1).value_or(Sizes{});
  if (sizes.empty()) {
    sizes.assign(parts, replay::StepsIn(extent, parts));
    if (site.opset() >= 18) sizes.back() = extent - sizes[0] * (parts - 1);
  }
  replay::Wide total = 0;
  for (const int64_t size : sizes) total += size;
  if (std::ssize(sizes) != parts || total != extent || std::ranges::min(sizes) < 0) {
    throw Invalid("it cuts ", extent, " into ", SizesText(sizes), " for ", parts, " outputs");
  }
  int64_t start = sizes[0];
  const Term first = x.Slice(axis, 0, start);
  for (int i = 1; i < parts; start += sizes[i++]) {
    site.Give(i, x.Slice(axis, start, start + sizes[i]));
  }
  return first;
}

Term TileOp(Site& site) {
  const Term x = site.In(0);
  const Sizes repeats = site.Values(1);
  if (std::ssize(repeats) != x.rank()) throw Invalid("it needs one repeat for each axis");
  Sizes spaced;
  Sizes repeated;
  Sizes merged;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    const int64_t size = x.shape()[axis];
    spaced.insert(spaced.end(), {1, size});
    repeated.insert(repeated.end(), {repeats[axis], size});
    merged.push_back(ElementsOf({repeats[axis], size}));
  }
  return x.Reshape(spaced).Expand(repeated).Reshape(merged);
}

Term Pad(Site& site) {
  Term x = site.In(0);
  const std::string mode = site.Text("mode", "constant");
  if (mode != "constant") throw Unsupported("its mode is ", Quote(mode), ", not constant");
  const Sizes pads = Required(site.List("pads", 1), "pads");
  const Sizes axes = site.Has(3) ? site.Values(3) : AxesBetween(0, x.rank());
  if (pads.size() != 2 * axes.size()) throw Invalid("it needs two pads for each axis");
  const Term value = site.Has(2) ? site.In(2).Reshape({}) : x.Like(site.Float("value", 0));
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] == 0) continue;
    const int64_t axis = x.Axis(axes[i % axes.size()]);
    const bool before = i < axes.size();
    Sizes margin = x.shape();
    const int64_t extent = std::exchange(margin[axis], pads[i]);
    if (pads[i] < -extent) throw Unsupported("it crops more than the axis holds");
    if (pads[i] < 0) {
      x = before ? x.Slice(axis, -pads[i], extent) : x.Slice(axis, 0, extent + pads[i]);
    } else {
      const Term fill = value.Expand(margin);
      x = Term::Concat({before ? fill : x, before ? x : fill}, axis);
    }
  }
  return x;
}

Term MoveBlocks(Site& site) {
  const Term x = site.In(0);
  const int64_t b = site.Int("blocksize");
  if (x.rank() != 4 || b < 1) throw Invalid("it needs rank 4 and a positive block size");
  const Sizes shape = x.shape();
  const auto [n, c, h, w] = std::tuple(shape[0], shape[1], shape[2], shape[3]);
  const int64_t area = ElementsOf({b, b});
  if (site.op() == "SpaceToDepth") {
    return x.Reshape({n, c, h / b, b, w / b, b})
        .Transpose({0, 3, 5, 1, 2, 4})
        .Reshape({n, c * area, h / b, w / b});
  }
  const std::string mode = site.Text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") throw Invalid("its mode is ", Quote(mode));
  const Term blocks = mode == "DCR"
                          ? x.Reshape({n, b, b, c / area, h, w}).Transpose({0, 3, 4, 1, 5, 2})
                          : x.Reshape({n, c / area, b, b, h, w}).Transpose({0, 1, 4, 2, 5, 3});
  return blocks.Reshape({n, c / area, h * b, w * b});
}

Term Dropout(Site& site) {
  site.Ignore("seed");
  site.Ignore("ratio");
  if (site.Has(1)) site.In(1);
  if ((site.Has(2) && site.Values(2) != Sizes{0}) ||
      (site.opset() < 7 && site.Int("is_test", 0) == 0)) {
    throw Unsupported("it is in training mode");
  }
  const Term x = site.In(0);
  const DType mask = site.opset() < 10 ? x.dtype() : DType::kBool;
  site.Give(1, Term::Integers(site.network(), {1}, {}).Cast(mask).Expand(x.shape()));
  return x;
}

}  // namespace

void AddShapeExpansions(Expansions& table) {
  table["Constant"] = ConstantOp;
  table["ConstantOfShape"] = ConstantOfShape;
  table["Shape"] = ShapeOp;
  table["Size"] = [](Site& site) {
    return Term::Integers(site.network(), {site.In(0).elements()}, {});
  };
  table["Range"] = RangeOp;
  table["Identity"] = [](Site& site) { return site.In(0); };
  table["Dropout"] = Dropout;
  table["Reshape"] = ReshapeOp;
  table["Flatten"] = Flatten;
  table["Squeeze"] = Squeeze;
  table["Unsqueeze"] = Unsqueeze;
  table["Expand"] = [](Site& site) { return site.In(0).Expand(TargetShape(site, 1)); };
  table["Transpose"] = [](Site& site) {
    Sizes reversed = AxesBetween(0, site.In(0).rank());
    std::ranges::reverse(reversed);
    return site.In(0).Transpose(site.Ints("perm").value_or(reversed));
  };
  table["Concat"] = [](Site& site) { return Term::Concat(site.AllInputs(), site.Int("axis")); };
  table["Gather"] = [](Site& site) { return site.In(0).Gather(site.In(1), site.Int("axis", 0)); };
  table["Slice"] = SliceOp;
  table["Split"] = Split;
  table["Tile"] = TileOp;
  table["Pad"] = Pad;
  table["DepthToSpace"] = table["SpaceToDepth"] = MoveBlocks;
}

}  // namespace tilesmith::importer

// ONNX's constants, shape arithmetic and data movement, in the service's ops.
#include <algorithm>
#include <cmath>
#include <set>

#include "client/onnx/fold.h"
#include "client/onnx/site.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/replay/number.h"

namespace tilesmith::importer {
namespace {

Term ListOf(Site& site, const Shape& values) {
  return Term::Integers(site.translation(), values, {std::ssize(values)});
}

Term FloatsOf(Site& site, const std::vector<float>& values, const Sizes& shape) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()),
                          values.size() * sizeof(float));
  return Term::Constant(site.translation(), {DType::kFloat32, shape, bytes});
}

Sizes Required(const std::optional<Sizes>& list, absl::string_view name) {
  if (!list) throw Invalid("it gives no ", name);
  return *list;
}

Term ConstantOp(Site& site) {
  using Attribute = onnx::AttributeProto;
  if (const auto value = site.TensorAttribute("value")) return *value;
  if (const auto values = site.Ints("value_ints")) return ListOf(site, ToShape(*values));
  if (const auto* value = site.Find("value_int", Attribute::INT)) {
    return Term::Integers(site.translation(), {value->i()}, {});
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
Shape TargetShape(Site& site, size_t input) {
  const std::optional<Shape> declared = site.ShapeInPlaceOf(input);
  return declared ? *declared : site.Formulas(input);
}

Term ConstantOfShape(Site& site) {
  const std::optional<Term> value = site.TensorAttribute("value");
  return (value ? value->Reshape({}) : FloatsOf(site, {0}, {})).Expand(TargetShape(site, 0));
}

Term ShapeOp(Site& site) {
  const Shape shape = site.In(0).shape();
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
    const std::vector<double> values = site.Reals(input);
    if (values.size() != 1) throw Invalid("its input ", input, " is not a scalar");
    return values[0];
  };
  const double length = std::max(std::ceil((real(1) - real(0)) / real(2)), 0.0);
  if (!(length < 0x1p62)) throw Invalid("it has no end");
  const Term start = site.In(0).Reshape({});
  const Term steps =
      Term::Iota(site.translation(), static_cast<int64_t>(length)).Cast(start.dtype());
  return start + steps * site.In(2).Reshape({});
}

Term RangeOp(Site& site) {
  const DType dtype = site.In(0).dtype();
  if (IsFloat(dtype)) return FloatRange(site);
  const auto scalar = [&](size_t input) {
    const Shape values = site.Formulas(input);
    if (values.size() != 1) throw Invalid("its input ", input, " is not a scalar");
    return values[0];
  };
  const Expr start = scalar(0);
  const int64_t step = Fixed(scalar(2));
  if (step == 0) throw Invalid("its step is 0");
  const Expr span = Simplify(step > 0 ? scalar(1) - start : start - scalar(1));
  Term counts = Term::Iota(site.translation(),
                           Simplify(CeilDiv(Max(span, 0), Max(step, Expr(0) - step))), dtype);
  if (step != 1) counts = counts * counts.LikeSize(step);
  return start.Is(0) ? counts : counts + counts.LikeSize(start);
}

Term ReshapeOp(Site& site) {
  const Term x = site.In(0);
  const bool zero_copies = site.Int("allowzero", 0) == 0;
  if (const auto declared = site.ShapeInPlaceOf(1)) return x.Reshape(*declared);
  Shape shape = site.Has(1) ? site.Formulas(1) : ToShape(Required(site.Ints("shape"), "shape"));
  const Sizes given = site.translation().SizesOf(shape);
  for (int64_t i = 0; zero_copies && i < std::ssize(shape); ++i) {
    if (given[i] == 0 && Fixed(shape[i]) == 0) shape[i] = x.shape()[x.Axis(i)];
  }
  if (const auto open = std::ranges::find(shape, Expr(-1)); open != shape.end()) {
    *open = 1;
    const Sizes own = site.translation().SizesOf(x.shape());
    const int64_t rest = ElementsOf(site.translation().SizesOf(shape));
    if (rest == 0 || ElementsOf(own) % rest != 0)
      throw Invalid(SizesText(own), " cannot be reshaped to ", SizesText(given));
    *open = Quotient(x.shape(), shape);
  }
  return x.Reshape(shape);
}

Term Flatten(Site& site) {
  const Term x = site.In(0);
  const Shape& shape = x.shape();
  const int64_t axis = site.Int("axis", 1);
  const auto cut = shape.begin() + (axis == x.rank() ? axis : x.Axis(axis));
  return x.Reshape(
      {model::ElementsIn({shape.begin(), cut}), model::ElementsIn({cut, shape.end()})});
}

Term Squeeze(Site& site) {
  const Term x = site.In(0);
  if (const auto declared = site.ShapeInPlaceOf(1)) return x.Reshape(*declared);
  std::set<int64_t> axes;
  for (const int64_t axis : site.List("axes", 1).value_or(Sizes{})) axes.insert(x.Axis(axis));
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr& size = x.shape()[axis];
    if (axes.empty() ? Fixed(size) != 1 : !axes.contains(axis)) shape.push_back(size);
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
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return x.Reshape(shape);
}

// A bound that is a formula is taken to stay where it is at the sizes in hand: negative, inside
// the axis or past it. That becomes a condition.
Term SliceAxis(const Term& x, int64_t axis, const Expr& start, const Expr& end, int64_t step) {
  const Expr& extent = x.shape()[axis];
  Translation& translation = x.translation();
  const auto is_inside = [&](Expr& place) {
    if (translation.SizeOf(place) < 0) {
      translation.AssumeNonNegative(Simplify(Expr(-1) - place));
      place += extent;
    } else if (translation.SizeOf(place) > translation.SizeOf(extent)) {
      if (!place.constant()) translation.AssumeNonNegative(Simplify(place - extent));
      place = place.constant().value_or(INT64_MAX) > INT32_MAX ? extent : Min(place, extent);
    }
    return translation.SizeOf(place) >= 0;
  };
  Expr first = start;
  Expr last = end;
  if ((start.constant() && end.constant()) || step < 1 || !is_inside(first) || !is_inside(last) ||
      translation.SizeOf(last - first) < 0)
    return x.Slice(axis, Fixed(start), Fixed(end), step);
  return x.Narrow(axis, first, CeilDiv(Simplify(last - first), step), step);
}

Term SliceOp(Site& site) {
  Term x = site.In(0);
  const auto bounds = [&](const std::string& name, size_t input) {
    return site.Has(input) ? site.Formulas(input) : ToShape(Required(site.Ints(name), name));
  };
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Sizes axes = site.List("axes", 3).value_or(AxesBetween(0, std::ssize(starts)));
  const Sizes steps = site.List("steps", 4).value_or(Sizes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    throw Invalid("its starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < starts.size(); ++i)
    x = SliceAxis(x, x.Axis(axes[i]), starts[i], ends[i], steps[i]);
  return x;
}

Term Split(Site& site) {
  const Term x = site.In(0);
  const int64_t axis = x.Axis(site.Int("axis", 0));
  const Expr& extent = x.shape()[axis];
  const int parts = site.output_count();
  if (site.Int("num_outputs", parts) != parts) throw Invalid("num_outputs is not ", parts);
  Shape lengths = site.Has(1) ? site.Formulas(1) : ToShape(site.Ints("split").value_or(Sizes{}));
  if (lengths.empty()) {
    lengths.assign(parts, Simplify(CeilDiv(extent, parts)));
    if (site.opset() >= 18) lengths.back() = Simplify(extent - lengths[0] * (parts - 1));
  }
  if (std::ssize(lengths) != parts)
    throw Invalid("it gives ", lengths.size(), " lengths for ", parts, " outputs");
  const std::vector<Term> results = x.Split(axis, lengths);
  for (int i = 1; i < parts; ++i) site.Give(i, results[i]);
  return results[0];
}

Term TileOp(Site& site) {
  const Term x = site.In(0);
  const Shape repeats = site.Formulas(1);
  if (std::ssize(repeats) != x.rank()) throw Invalid("it needs one repeat for each axis");
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    const Expr& size = x.shape()[axis];
    spaced.insert(spaced.end(), {1, size});
    repeated.insert(repeated.end(), {repeats[axis], size});
    merged.push_back(model::ElementsIn({repeats[axis], size}));
  }
  return x.Reshape(spaced).Expand(repeated).Reshape(merged);
}

// The margins of the other modes are slices of the input.
Term PadWithItself(const Term& x, const std::string& mode, int64_t axis, int64_t before,
                   int64_t after) {
  if (before == 0 && after == 0) return x;
  const int64_t extent = x.translation().SizeOf(x.shape()[axis]);
  const int64_t widest = mode == "edge" && extent > 0 ? INT64_MAX
                         : mode == "wrap"             ? extent
                                                      : extent - 1;
  if (std::min(before, after) < 0 || std::max(before, after) > widest)
    throw Unsupported("it crops, or pads by more than the axis holds");
  const auto margin = [&](int64_t width, bool is_first) {
    Shape shape = x.shape();
    shape[axis] = width;
    if (mode == "edge") return x.Narrow(axis, is_first ? 0 : x.shape()[axis] - 1, 1).Expand(shape);
    if (mode == "wrap") return x.Narrow(axis, is_first ? x.shape()[axis] - width : 0, width);
    return x.Narrow(axis, is_first ? 1 : x.shape()[axis] - 1 - width, width)
        .Slice(axis, -1, INT64_MIN, -1);
  };
  std::vector<Term> parts = {x};
  if (before > 0) parts.insert(parts.begin(), margin(before, true));
  if (after > 0) parts.push_back(margin(after, false));
  return Term::Concat(parts, axis);
}

// The service's Pad takes only numbers.
Term PadByFormulas(Term x, const Shape& pads, const Term& value) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    std::vector<Term> parts = {x};
    for (const bool is_first : {true, false}) {
      Shape margin = x.shape();
      margin[axis] = pads[is_first ? axis : x.rank() + axis];
      if (!margin[axis].Is(0))
        parts.insert(is_first ? parts.begin() : parts.end(), value.Reshape({}).Expand(margin));
    }
    x = Term::Concat(parts, axis);
  }
  return x;
}

Term Pad(Site& site) {
  Term x = site.In(0);
  const std::string mode = site.Text("mode", "constant");
  const Shape given = site.Has(1) ? site.Formulas(1) : ToShape(Required(site.Ints("pads"), "pads"));
  const Sizes axes = site.Has(3) ? site.Values(3) : AxesBetween(0, x.rank());
  if (given.size() != 2 * axes.size()) throw Invalid("it needs two pads for each axis");
  Shape formulas(2 * x.rank(), 0);
  for (size_t i = 0; i < given.size(); ++i)
    formulas[x.Axis(axes[i % axes.size()]) + (i < axes.size() ? 0 : x.rank())] = given[i];
  const Term value = site.Has(2) ? site.In(2) : x.Like(site.Float("value", 0));
  if (mode == "constant" && !SymbolsOf(formulas).empty() &&
      std::ranges::min(site.translation().SizesOf(formulas)) >= 0)
    return PadByFormulas(x, formulas, value);
  const Sizes pads = Fixed(formulas);
  if (mode == "constant") {
    v1::Node node = NodeOf("Pad");
    node.mutable_pads()->Add(pads.begin(), pads.end());
    return Term::Apply(node, {x, value});
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap")
    throw Invalid("its mode is ", Quote(mode));
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = PadWithItself(x, mode, axis, pads[axis], pads[x.rank() + axis]);
  return x;
}

Term MoveBlocks(Site& site) {
  const Term x = site.In(0);
  const int64_t b = site.Int("blocksize");
  if (x.rank() != 4 || b < 1) throw Invalid("it needs rank 4 and a positive block size");
  const Shape& shape = x.shape();
  const auto [n, c, h, w] = std::tuple(shape[0], Fixed(shape[1]), shape[2], shape[3]);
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
  site.Give(1, Term::Integers(site.translation(), {1}, {}).Cast(mask).Expand(x.shape()));
  return x;
}

}  // namespace

void AddShapeExpansions(Expansions& table) {
  table["Constant"] = ConstantOp;
  table["ConstantOfShape"] = ConstantOfShape;
  table["Shape"] = ShapeOp;
  table["Size"] = [](Site& site) {
    return Term::Integers(site.translation(), {site.In(0).elements()}, {});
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

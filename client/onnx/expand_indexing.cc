// ONNX's scans, rankings and ops that compute with indices, in the service's ops.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/onnx/site.h"
#include "core/base/names.h"
#include "core/replay/number.h"

namespace tilesmith::importer {
namespace {

// The one value of an input that sets a size or an axis. A float is truncated.
int64_t ScalarAt(Site& site, size_t input) {
  const Term term = site.In(input);
  if (Fixed(term.elements()) != 1) throw Invalid("its input ", input, " is not one value");
  const std::optional<Sizes> words = term.Words();
  if (!IsFloat(term.dtype()) || !words) return site.Values(input)[0];
  return replay::Convert(words->front(), term.dtype(), DType::kInt64);
}

// Each place's index along `axis`, shaped to broadcast against a tensor of `rank` axes.
Term Positions(Site& site, const Expr& extent, int64_t axis, int64_t rank) {
  return Term::Iota(site.translation(), extent).Reshape(AlongAxis(extent, rank - axis));
}

Term CumSum(Site& site) {
  v1::Node node = NodeOf("CumSum");
  node.set_axis(site.In(0).Axis(ScalarAt(site, 1)));
  node.set_exclusive(site.Int("exclusive", 0) != 0);
  node.set_reverse(site.Int("reverse", 0) != 0);
  return Term::Apply(node, {site.In(0)});
}

Term TopK(Site& site) {
  site.Ignore("sorted");  // Without it, any order will do.
  v1::Node node = NodeOf("TopK");
  node.set_axis(site.In(0).Axis(site.Int("axis", -1)));
  node.set_k(site.opset() < 10 ? site.Int("k") : ScalarAt(site, 1));
  node.set_smallest(site.Int("largest", 1) == 0);
  return site.Apply(node, {site.In(0)}, 2);
}

// Each index tuple becomes one place among the indexed axes, merged with the batch's.
Term GatherNd(Site& site) {
  const Term data = site.In(0);
  const Term indices = site.In(1).Cast(DType::kInt64);
  const int64_t batch = site.Int("batch_dims", 0);
  if (batch < 0) throw Invalid("its batch_dims is negative");
  const int64_t depth = Fixed(indices.shape()[indices.Axis(-1)]);
  if (batch >= indices.rank() || depth < 1 || depth > data.rank() - batch)
    throw Invalid("its indices do not suit its data");
  const Shape picks(indices.shape().begin(), indices.shape().end() - 1);
  std::optional<Term> place;
  for (int64_t axis = 0; axis < batch + depth; ++axis) {
    const Expr& extent = data.shape()[axis];
    const Term size = indices.LikeSize(extent);
    Term index = axis < batch ? Positions(site, extent, axis, std::ssize(picks)).Cast(DType::kInt64)
                              : indices.Narrow(-1, axis - batch, 1).Reshape(picks);
    // The service counts a negative place from the end, which is right for the first axis.
    if (axis >= batch && axis > 0)
      index = Where(Term::Apply("Less", {index, index.Like(0)}), index + size, index);
    place = place ? *place * size + index : index;
  }
  Shape rows(data.shape().begin() + batch + depth, data.shape().end());
  rows.insert(rows.begin(),
              model::ElementsIn({data.shape().begin(), data.shape().begin() + batch + depth}));
  return data.Reshape(rows).Gather(place.value(), 0);
}

// As a ScatterND, whose other coordinates are each update's own.
Term ScatterElements(Site& site) {
  const std::string reduction = site.Text("reduction", "none");
  if (reduction != "none") throw Unsupported("its reduction is ", Quote(reduction), ", not none");
  const Term data = site.In(0);
  const Term indices = site.In(1).Cast(DType::kInt64);
  const int64_t indexed = data.Axis(site.Int("axis", 0));
  if (indices.rank() != data.rank()) throw Invalid("its data and indices differ in rank");
  Shape column = indices.shape();
  column.emplace_back(1);
  std::vector<Term> coordinates;
  coordinates.reserve(data.rank());
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    coordinates.push_back(axis == indexed ? indices.Reshape(column)
                                          : Positions(site, column[axis], axis, data.rank() + 1)
                                                .Cast(DType::kInt64)
                                                .Expand(column));
  }
  return Term::Apply("ScatterND", {data, Term::Concat(coordinates, -1), site.In(2)});
}

Term ScatterNd(Site& site) {
  const std::string reduction = site.Text("reduction", "none");
  if (reduction != "none") throw Unsupported("its reduction is ", Quote(reduction), ", not none");
  return Term::Apply("ScatterND", {site.In(0), site.In(1), site.In(2)});
}

Term Trilu(Site& site) {
  const Term x = site.In(0);
  if (x.rank() < 2) throw Invalid("its input is not a stack of matrices");
  const Term rows = Positions(site, x.shape()[x.rank() - 2], 0, 2);
  // Far enough for any matrix, and near enough for int32.
  constexpr int64_t kFar = int64_t{1} << 30;
  const Shape diagonal = site.Has(1) ? site.Formulas(1) : Shape{0};
  if (diagonal.size() != 1) throw Invalid("its input 1 is not one value");
  const Term edge =
      rows + rows.LikeSize(diagonal[0].constant() ? std::clamp(Fixed(diagonal[0]), -kFar, kFar)
                                                  : diagonal[0]);
  const Term keep = Term::Apply(site.Int("upper", 1) != 0 ? "GreaterOrEqual" : "LessOrEqual",
                                {Positions(site, x.shape().back(), 1, 2), edge});
  return Where(keep, x, x.Like(0));
}

Term OneHot(Site& site) {
  const int64_t depth = ScalarAt(site, 1);
  const Term values = site.In(2);
  if (depth < 1 || values.shape() != Shape{2}) {
    throw Invalid("it needs a positive depth and two values");
  }
  Shape shape = site.In(0).shape();
  const int64_t rank = std::ssize(shape) + 1;
  int64_t axis = site.Int("axis", -1);
  if (axis < -rank || axis >= rank) throw Invalid("its result has no axis ", axis);
  if (axis < 0) axis += rank;
  shape.insert(shape.begin() + axis, 1);
  const Term indices = site.In(0).Cast(DType::kInt64).Reshape(shape);
  const Term places = Positions(site, depth, axis, rank).Cast(DType::kInt64);
  Term hot = Term::Apply("Equal", {indices, places});
  if (site.opset() >= 11) {
    const Term from_end = places + static_cast<double>(-depth);
    hot = Term::Apply("Or", {hot, Term::Apply("Equal", {indices, from_end})});
  }
  return Where(hot, values.Slice(0, 1, 2), values.Slice(0, 0, 1));
}

Term Hardmax(Site& site) {
  Term x = site.In(0);
  const Shape shape = x.shape();
  // Before opset 13 it spans every axis from `axis` on.
  const bool spans = site.opset() < 13;
  const int64_t axis = x.Axis(site.Int("axis", spans ? 1 : -1));
  if (x.elements().Is(0)) return x;
  if (spans) {
    Shape merged(shape.begin(), shape.begin() + axis);
    merged.push_back(model::ElementsIn({shape.begin() + axis, shape.end()}));
    x = x.Reshape(merged);
  }
  const Term first = x.Reduce("ArgMax", {axis}).Cast(DType::kInt32);
  return Term::Apply("Equal", {first, Positions(site, x.shape()[axis], axis, x.rank())})
      .Cast(x.dtype())
      .Reshape(shape);
}

// `scores` are logarithms, with the classes on axis 1.
Term NegativeLogLikelihood(Site& site, const Term& scores) {
  Term targets = site.In(1);
  const Shape shape = targets.shape();
  if (scores.rank() < 2 || targets.rank() != scores.rank() - 1) {
    throw Invalid("its targets do not have one axis fewer than its scores");
  }
  std::optional<Term> ignored;
  if (const auto* index = site.Find("ignore_index", onnx::AttributeProto::INT)) {
    ignored = Term::Apply("Equal", {targets, targets.Like(static_cast<double>(index->i()))});
    targets = Where(*ignored, targets.Like(0), targets);
  }
  Shape with_class_axis = shape;
  with_class_axis.insert(with_class_axis.begin() + 1, 1);
  Term losses =
      scores.GatherElements(targets.Reshape(with_class_axis), 1).Reshape(shape).Then("Neg");
  Term weights = scores.Like(1);
  if (site.Has(2)) {
    weights = site.In(2).Cast(scores.dtype()).Gather(targets, 0);
    losses = losses * weights;
  }
  if (ignored) {
    losses = Where(*ignored, scores.Like(0), losses);
    weights = Where(*ignored, scores.Like(0), weights);
  }
  const auto total = [](const Term& x) {
    return x.Reduce("ReduceSum", AxesBetween(0, x.rank()), /*keep_dims=*/false);
  };
  const std::string reduction = site.Text("reduction", "mean");
  if (reduction == "none") return losses;
  if (reduction == "sum") return total(losses);
  if (reduction != "mean") throw Invalid("its reduction is ", Quote(reduction));
  const bool is_weighted = site.Has(2) || ignored;
  return total(losses) / (is_weighted ? total(weights) : scores.LikeSize(losses.elements()));
}

Term CrossEntropy(Site& site) {
  const Term x = site.In(0).Widened();
  v1::Node node = NodeOf("LogSoftmax");
  node.add_axes(1);
  const Term scores = Term::Apply(node, {x});
  site.Give(1, scores.Cast(site.In(0).dtype()));
  return NegativeLogLikelihood(site, scores).Cast(site.In(0).dtype());
}

}  // namespace

void AddIndexingExpansions(Expansions& table) {
  table["CumSum"] = CumSum;
  table["TopK"] = TopK;
  table["GatherElements"] = [](Site& site) {
    return site.In(0).GatherElements(site.In(1), site.Int("axis", 0));
  };
  table["GatherND"] = GatherNd;
  table["Scatter"] = table["ScatterElements"] = ScatterElements;
  table["ScatterND"] = ScatterNd;
  table["Trilu"] = Trilu;
  table["OneHot"] = OneHot;
  table["Hardmax"] = Hardmax;
  table["NegativeLogLikelihoodLoss"] = [](Site& site) {
    return NegativeLogLikelihood(site, site.In(0).Widened()).Cast(site.In(0).dtype());
  };
  table["SoftmaxCrossEntropyLoss"] = CrossEntropy;
}

}  // namespace tilesmith::importer

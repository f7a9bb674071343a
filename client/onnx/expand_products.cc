// ONNX's products, convolutions and pooling. The service has them all, so this reads attributes.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "client/onnx/site.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

Term Gemm(Site& site) {
  site.Ignore("broadcast");
  const auto operand = [&](size_t input, const std::string& flag) {
    if (site.In(input).rank() != 2) throw Invalid("its operands are not matrices");
    return site.Int(flag, 0) != 0 ? site.In(input).Transpose({1, 0}) : site.In(input);
  };
  v1::Node node = NodeOf("Gemm");
  node.set_alpha(site.Float("alpha", 1));
  node.set_beta(site.Float("beta", 1));
  return site.Apply(node, {operand(0, "transA"), operand(1, "transB"), site.Optional(2)});
}

struct Window {
  Sizes sizes;
  Sizes strides;
  Sizes dilations;
  Sizes pads;
  std::string auto_pad;

  int64_t SpanOf(size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }

  // SAME_UPPER puts the odd one at the end.
  void SplitPadding(size_t axis, int64_t total) {
    pads[axis] = auto_pad == "SAME_UPPER" ? total >> 1 : total - (total >> 1);
    pads[sizes.size() + axis] = total - pads[axis];
  }

  v1::Node NodeFor(const std::string& op) const {
    v1::Node node = NodeOf(op);
    node.mutable_strides()->Add(strides.begin(), strides.end());
    node.mutable_dilations()->Add(dilations.begin(), dilations.end());
    node.mutable_pads()->Add(pads.begin(), pads.end());
    return node;
  }
};

Sizes ListOfLength(Site& site, const std::string& name, size_t length, int64_t least) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  const Sizes list = site.Ints(name).value_or(Sizes(length, least));
  if (list.size() != length) throw Invalid("its ", name, " are not ", length, " numbers");
  for (const int64_t number : list) {
    if (number < least || number > kLargest) throw Invalid("its ", name, " hold ", number);
  }
  return list;
}

// `weights` give the window's sizes, if the op has any.
Window ReadWindow(Site& site, const std::optional<Term>& weights) {
  const int64_t rank = site.In(0).rank();
  if (rank < 3) throw Invalid("its input has no spatial axis");
  if (weights && weights->rank() != rank) throw Invalid("its inputs 0 and 1 differ in rank");
  const size_t axes = rank - 2;
  Window window{ListOfLength(site, "kernel_shape", axes, 1), ListOfLength(site, "strides", axes, 1),
                ListOfLength(site, "dilations", axes, 1), ListOfLength(site, "pads", 2 * axes, 0),
                site.Text("auto_pad", "NOTSET")};
  if (weights) window.sizes = Fixed(Shape(weights->shape().begin() + 2, weights->shape().end()));
  const bool is_same = window.auto_pad.starts_with("SAME_");
  if (!is_same && window.auto_pad != "NOTSET" && window.auto_pad != "VALID")
    throw Invalid("its auto_pad is ", Quote(window.auto_pad));
  for (size_t i = 0; is_same && site.op() != "ConvTranspose" && i < axes; ++i) {
    const int64_t stride = window.strides[i];
    const int64_t last = stride == 1 ? 0 : (Fixed(site.In(0).shape()[2 + i]) + stride - 1) % stride;
    window.SplitPadding(i, std::max<int64_t>(window.SpanOf(i) - 1 - last, 0));
  }
  return window;
}

Term Conv(Site& site) {
  Window window = ReadWindow(site, site.In(1));
  if (site.op() == "ConvTranspose") {
    const size_t axes = window.sizes.size();
    const Sizes extra = ListOfLength(site, "output_padding", axes, 0);
    const bool has_shape = site.Ints("output_shape").has_value();
    const Sizes wanted = ListOfLength(site, "output_shape", axes, 0);
    for (size_t i = 0; i < axes; ++i) {
      const int64_t overhang = window.SpanOf(i) + extra[i] - window.strides[i];
      if (has_shape) {
        const int64_t total =
            Fixed(site.In(0).shape()[2 + i] * window.strides[i] + overhang) - wanted[i];
        // What is missing is added at the end.
        window.SplitPadding(i, std::max<int64_t>(total, 0));
        window.pads[axes + i] += std::min<int64_t>(total, 0);
      } else if (window.auto_pad.starts_with("SAME_")) {
        window.SplitPadding(i, overhang);
      }
      window.pads[axes + i] -= extra[i];
    }
  }
  v1::Node node = window.NodeFor(site.op());
  node.set_group(site.Int("group", 1));
  return site.Apply(node, {site.In(0), site.In(1), site.Optional(2)});
}

Term Pool(Site& site) {
  if (!site.Ints("kernel_shape")) throw Invalid("its attribute kernel_shape is missing");
  const Window window = ReadWindow(site, std::nullopt);
  v1::Node node = window.NodeFor(site.op());
  node.mutable_kernel_shape()->Add(window.sizes.begin(), window.sizes.end());
  node.set_ceil_mode(site.Int("ceil_mode", 0) != 0 && window.auto_pad == "NOTSET");
  const Term x = site.In(0);
  if (site.op() == "AveragePool") node.set_count_include_pad(site.Int("count_include_pad", 0) != 0);
  const bool by_columns = site.Int("storage_order", 0) != 0;
  if (site.output_count() < 2 || by_columns) return site.Apply(node, {x});
  // ONNX counts places through all channels.
  const std::vector<Term> results = Term::ApplyForResults(site.translation(), node, {x}, 2);
  Shape channels(x.rank(), 1);
  std::copy_n(x.shape().begin(), 2, channels.begin());
  const Term firsts =
      Term::Iota(site.translation(), model::ElementsIn(channels), DType::kInt64).Reshape(channels);
  site.Give(1, results[1] + firsts * firsts.LikeSize(
                                         Product(Shape(x.shape().begin() + 2, x.shape().end()))));
  return results[0];
}

}  // namespace

void AddProductExpansions(Expansions& table) {
  table["MatMul"] = [](Site& site) {
    if (site.In(0).dtype() == DType::kInt8) throw Unsupported("its result is int8");
    return Term::Apply("MatMul", {site.In(0), site.In(1)});
  };
  table["Gemm"] = Gemm;
  table["Conv"] = table["ConvTranspose"] = Conv;
  table["MaxPool"] = table["AveragePool"] = Pool;
}

}  // namespace tilesmith::importer

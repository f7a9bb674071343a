#include "tests/benchmarks/graph_writer.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

namespace tilesmith::bench {
namespace {

template <typename Message>
void WriteShape(const Axes& shape, Message& message) {
  for (const Axis& axis : shape) {
    message.add_shape(axis.dim.empty() ? axis.size : -1);
    if (!axis.dim.empty()) message.add_dynamic_dims(axis.dim);
  }
}

}  // namespace

Axis operator*(const Axis& axis, int64_t factor) {
  Axis product(axis.size * factor);
  if (!axis.dim.empty()) product.dim = absl::StrCat(axis.dim, " * ", factor);
  return product;
}

Axis GraphWriter::Dynamic(int64_t size) {
  Axis axis(size);
  axis.dim = absl::StrCat("d", request_.dims_size());
  (*request_.mutable_dims())[axis.dim] = size;
  return axis;
}

Term GraphWriter::Input(const std::string& dtype, const Axes& shape, const Axes& strides) {
  v1::Tensor& tensor = *graph().add_inputs();
  tensor.set_name(absl::StrCat("x", graph().inputs_size() - 1));
  tensor.set_dtype(dtype);
  WriteShape(shape, tensor);
  for (const Axis& stride : strides)
    tensor.add_strides(stride.dim.empty() ? absl::StrCat(stride.size) : stride.dim);
  return {tensor.name(), dtype, shape};
}

v1::Node& GraphWriter::AddNode(const std::string& op, const std::vector<Term>& operands) {
  v1::Node& node = *graph().add_nodes();
  node.set_op(op);
  for (const Term& operand : operands) node.add_inputs(operand.name);
  node.set_output(absl::StrCat("v", graph().nodes_size() - 1));
  return node;
}

Term GraphWriter::Constant(double value) {
  v1::Node& node = AddNode("Constant", {});
  node.set_value(value);
  return {node.output(), "", {}};
}

Term GraphWriter::Elementwise(const std::string& op, const std::vector<Term>& operands) {
  Term result{AddNode(op, operands).output(), operands[0].dtype, {}};
  for (const Term& operand : operands) {
    const int missing = std::max(operand.rank() - result.rank(), 0);
    result.shape.insert(result.shape.begin(), missing, Axis(1));
    auto axis = result.shape.end() - operand.rank();
    for (const Axis& own : operand.shape) {
      if (own.size != 1 || !own.dim.empty()) *axis = own;
      ++axis;
    }
  }
  return result;
}

Term GraphWriter::Cast(const Term& x, const std::string& dtype) {
  if (x.dtype == dtype) return x;
  v1::Node& node = AddNode("Cast", {x});
  node.set_to(dtype);
  return {node.output(), dtype, x.shape};
}

Term GraphWriter::Reduce(const std::string& op, const Term& x, const std::vector<int>& axes,
                         bool keep_dims) {
  v1::Node& node = AddNode(op, {x});
  node.mutable_axes()->Add(axes.begin(), axes.end());
  node.set_keep_dims(keep_dims);
  Term result{node.output(), op == "ArgMax" ? "int64" : x.dtype, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || keep_dims) result.shape.push_back(reduced ? Axis(1) : x.shape[axis]);
  }
  return result;
}

Term GraphWriter::Transpose(const Term& x, const std::vector<int>& perm) {
  v1::Node& node = AddNode("Transpose", {x});
  node.mutable_perm()->Add(perm.begin(), perm.end());
  Term result{node.output(), x.dtype, {}};
  for (const int axis : perm) result.shape.push_back(x.shape[axis]);
  return result;
}

Term GraphWriter::Reshape(const Term& x, const Axes& shape) {
  v1::Node& node = AddNode("Reshape", {x});
  WriteShape(shape, node);
  return {node.output(), x.dtype, shape};
}

Term GraphWriter::Expand(const Term& x, const Axes& shape) {
  v1::Node& node = AddNode("Expand", {x});
  WriteShape(shape, node);
  return {node.output(), x.dtype, shape};
}

Term GraphWriter::Slice(const Term& x, int axis, int64_t start, int64_t end, int64_t step) {
  v1::Node& node = AddNode("Slice", {x});
  node.add_axes(axis);
  node.add_starts(start);
  node.add_ends(end);
  if (step != 1) node.add_steps(step);
  Term result{node.output(), x.dtype, x.shape};
  result.shape[axis] = (end - start + step - 1) / step;
  return result;
}

Term GraphWriter::Flip(const Term& x, int axis) {
  v1::Node& node = AddNode("Slice", {x});
  node.add_axes(axis);
  node.add_starts(-1);
  node.add_ends(std::numeric_limits<int64_t>::min());
  node.add_steps(-1);
  return {node.output(), x.dtype, x.shape};
}

Term GraphWriter::Concat(const std::vector<Term>& parts, int axis) {
  v1::Node& node = AddNode("Concat", parts);
  node.set_axis(axis);
  Term result{node.output(), parts[0].dtype, parts[0].shape};
  result.shape[axis] = 0;
  for (const Term& part : parts) result.shape[axis].size += part.shape[axis].size;
  return result;
}

void GraphWriter::Output(const Term& x) { graph().add_outputs(x.name); }

}  // namespace tilesmith::bench

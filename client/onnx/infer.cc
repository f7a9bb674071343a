#include "client/onnx/infer.h"

#include <string>
#include <type_traits>
#include <unordered_map>

#include "absl/strings/match.h"
#include "client/onnx/model_file.h"
#include "core/expr/text.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"

namespace tilesmith::importer {
namespace {

// `inputs` are those of the library's inference context, to which later releases add options.
template <typename... Inputs>
std::vector<onnx::TypeProto> RunInference(const onnx::OpSchema& schema, onnx::NodeProto& node,
                                          const Inputs&... inputs) {
  using Context = onnx::shape_inference::InferenceContextImpl;
  if constexpr (std::is_constructible_v<Context, onnx::NodeProto&, const Inputs&...>) {
    Context context(node, inputs...);
    schema.GetTypeAndShapeInferenceFunction()(context);
    return context.allOutputTypes_;
  } else {
    return RunInference(schema, node, inputs..., onnx::ShapeInferenceOptions());
  }
}

// libonnx 1.12 divides by or indexes with these unchecked, and would crash on a faulty node.
void CheckSafeToInfer(const onnx::NodeProto& node, const std::vector<const Tensor*>& inputs) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == "batch_dims" && attribute.i() < 0) {
      throw Invalid("its batch_dims is negative");
    }
    for (const int64_t stride : attribute.ints()) {
      if (attribute.name() == "strides" && stride < 1) throw Invalid("it has the stride ", stride);
    }
  }
  const auto rank = [&](size_t input) {
    return input < inputs.size() && inputs[input] != nullptr ? inputs[input]->shape.size() : 0;
  };
  const std::string& op = node.op_type();
  if (op == "STFT" && rank(0) < 2) throw Invalid("its signal has rank ", rank(0));
  const size_t other = op == "QLinearConv" ? 3 : 1;
  if ((absl::StrContains(op, "Conv") || op == "MaxUnpool") && rank(0) != rank(other)) {
    throw Invalid("its inputs 0 and ", other, " differ in rank");
  }
}

}  // namespace

std::string DomainName(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::vector<onnx::TypeProto> InferTypes(onnx::NodeProto node, int64_t opset,
                                        const std::vector<const Tensor*>& inputs) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
      node.op_type(), static_cast<int>(opset), DomainName(node.domain()));
  if (schema == nullptr) return {};
  std::vector<onnx::TypeProto> types(inputs.size());
  std::vector<onnx::TensorProto> values(inputs.size());
  std::unordered_map<std::string, onnx::TypeProto*> types_by_name;
  std::unordered_map<std::string, const onnx::TensorProto*> values_by_name;
  for (int i = 0; i < node.input_size(); ++i) {
    if (inputs[i] == nullptr) continue;
    const Tensor& tensor = *inputs[i];
    if (!tensor.unknown.empty()) return {};
    onnx::TypeProto::Tensor& type = *types[i].mutable_tensor_type();
    type.set_elem_type(ToOnnx(tensor.dtype));
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const Expr& size : tensor.shape) {
      size.constant() ? shape.add_dim()->set_dim_value(Fixed(size))
                      : shape.add_dim()->set_dim_param("=" + ToString(size));
    }
    types_by_name[node.input(i)] = &types[i];
    const std::optional<int64_t> elements = Product(tensor.shape).constant();
    if (!tensor.bytes || !elements || *elements > kMaxFoldedElements) continue;
    values[i].set_data_type(type.elem_type());
    for (const Expr& size : tensor.shape) values[i].add_dims(Fixed(size));
    values[i].set_raw_data(*tensor.bytes);
    values_by_name[node.input(i)] = &values[i];
  }
  CheckSafeToInfer(node, inputs);
  try {
    schema->Verify(node);
    return RunInference(*schema, node, types_by_name, values_by_name,
                        std::unordered_map<std::string, const onnx::SparseTensorProto*>());
  } catch (const std::exception&) {
    // The node may be of a later opset than libonnx knows.
    return {};
  }
}

}  // namespace tilesmith::importer

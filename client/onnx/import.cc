// Walks the nodes in order. A node is expanded if it can be, which also gives its shapes. For one
// that is left out they come from libonnx or the model's own declarations, so that the nodes after
// it can still be planned.
#include "client/onnx/import.h"

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/onnx/model_file.h"
#include "client/onnx/site.h"
#include "core/base/names.h"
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

const Expansions& AllExpansions() {
  static const Expansions table = [] {
    Expansions all;
    AddMathExpansions(all);
    AddProductExpansions(all);
    AddShapeExpansions(all);
    AddIndexingExpansions(all);
    return all;
  }();
  return table;
}

std::string DomainName(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// ONNX's parser lets any bytes into a name, and the service's does not.
void CheckUtf8(const std::string& name) {
  v1::Tensor probe;
  probe.set_name(name);
  if (!probe.ParseFromString(probe.SerializeAsString())) {
    throw Invalid("a name is not UTF-8, so the model is corrupt");
  }
}

// What a node's subgraphs read: among them, tensors of the enclosing graph.
void CollectSubgraphReads(const onnx::NodeProto& node, std::set<std::string>& names) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const onnx::ValueInfoProto& output : attribute.g().output()) names.insert(output.name());
    for (const onnx::NodeProto& inner : attribute.g().node()) {
      names.insert(inner.input().begin(), inner.input().end());
      CollectSubgraphReads(inner, names);
    }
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

class Importer {
 public:
  explicit Importer(const ModelSource& source)
      : source_(source), model_(ReadModel(source.model)), dims_(source.dims) {
    for (const onnx::OperatorSetIdProto& opset : model_.opset_import()) {
      opsets_[DomainName(opset.domain())] = opset.version();
    }
    for (const auto* list : {&model_.graph().value_info(), &model_.graph().output()}) {
      for (const onnx::ValueInfoProto& info : *list) declared_[info.name()] = &info.type();
    }
  }

  Network Run() && {
    const onnx::GraphProto& graph = model_.graph();
    for (const onnx::TensorProto& weights : graph.initializer()) {
      Define(weights.name(), network_.Add(ConstantFrom(weights)));
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
      Define(sparse.values().name(), network_.Add(Tensor{.unknown = "is sparse"}));
    }
    ReadInputs();
    for (const onnx::ValueInfoProto& output : graph.output()) results_.insert(output.name());
    for (const onnx::NodeProto& node : graph.node()) {
      const std::string& name =
          node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
      CheckUtf8(name + node.op_type() + node.domain());
      const std::string domain = DomainName(node.domain());
      network_.nodes.push_back(
          {domain.empty() ? node.op_type() : domain + "." + node.op_type(), name});
      try {
        ReadNode(node);
      } catch (const Invalid& fault) {
        throw Invalid("the ", Shorten(node.op_type(), 64), " node ", Quote(name), ": ",
                      fault.what());
      }
    }
    for (const onnx::ValueInfoProto& output : graph.output()) ReadOutput(output);
    return std::move(network_);
  }

 private:
  bool verifying() const { return !source_.data_set.empty(); }

  std::filesystem::path DataFile(absl::string_view kind, size_t index) const {
    return source_.data_set / absl::StrCat(kind, "_", index, ".pb");
  }

  Tensor ConstantFrom(const onnx::TensorProto& proto) const {
    return ReadConstant(proto, source_.model,
                        verifying() ? std::numeric_limits<int64_t>::max() : kMaxFoldedElements);
  }

  void Define(const std::string& name, TensorId id) {
    CheckUtf8(name);
    if (!ids_.emplace(name, id).second) throw Invalid(Quote(name), " is defined twice");
    Tensor& tensor = network_.tensors[id];
    for (std::string* own : {&tensor.name, &network_.tensors[tensor.storage].name}) {
      if (own->empty()) *own = name;
    }
  }

  TensorId Lookup(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) throw Invalid("nothing before it gives ", Quote(name));
    return found->second;
  }

  static bool IsFixed(const onnx::TensorShapeProto::Dimension& dim) {
    return dim.has_dim_value() && dim.dim_value() >= 0;
  }

  static std::string DimName(const std::string& tensor, const onnx::TypeProto& type, int axis) {
    const std::string& name = type.tensor_type().shape().dim(axis).dim_param();
    return name.empty() || name == "?" ? absl::StrCat(tensor, ":", axis) : name;
  }

  // `open` gains the dims that have no size.
  Tensor FromType(const std::string& name, const onnx::TypeProto& type,
                  std::set<std::string>* open = nullptr) const {
    if (!type.has_tensor_type()) return {.unknown = "is not a tensor"};
    const int element_type = type.tensor_type().elem_type();
    const std::optional<DType> dtype = FromOnnx(element_type);
    if (!dtype) return {.unknown = absl::StrCat("holds ", ElementTypeName(element_type))};
    Tensor tensor{.dtype = *dtype};
    if (!type.tensor_type().has_shape()) tensor.unknown = "has no known shape";
    for (int axis = 0; axis < type.tensor_type().shape().dim_size(); ++axis) {
      const auto& dim = type.tensor_type().shape().dim(axis);
      const auto bound = dims_.find(DimName(name, type, axis));
      if (IsFixed(dim) || bound != dims_.end()) {
        tensor.shape.push_back(IsFixed(dim) ? dim.dim_value() : bound->second);
        continue;
      }
      tensor.unknown = "has no known shape";
      if (open != nullptr) open->insert(DimName(name, type, axis));
    }
    return tensor;
  }

  Tensor Declared(const std::string& name) const {
    const auto found = declared_.find(name);
    return found == declared_.end() ? Tensor{.unknown = "has no known shape"}
                                    : FromType(name, *found->second);
  }

  void CheckDimsAreUsed() const {
    std::set<std::string> names;
    const onnx::GraphProto& graph = model_.graph();
    for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *list) {
        const onnx::TensorShapeProto& shape = info.type().tensor_type().shape();
        for (int axis = 0; axis < shape.dim_size(); ++axis) {
          if (!IsFixed(shape.dim(axis))) names.insert(DimName(info.name(), info.type(), axis));
        }
      }
    }
    for (const auto& [name, size] : dims_) {
      if (size < 0) throw Invalid("--dim ", Quote(name), " is ", size, "; a size is 0 or more");
      if (names.contains(name)) continue;
      throw Invalid("--dim ", Quote(name), " is no dim of the model, which has ",
                    names.empty() ? "none" : Shorten(absl::StrJoin(names, ", "), 400));
    }
  }

  bool AreValuesRead(const std::string& name) const {
    return std::ranges::any_of(model_.graph().node(), [&](const onnx::NodeProto& node) {
      const auto end =
          node.input().begin() +
          (node.op_type() == "CastLike" ? std::min(node.input_size(), 1) : node.input_size());
      return std::find(node.input().begin(), end, name) != end;
    });
  }

  // The data set's tensor, whose sizes bind the input's dims.
  Tensor GivenInput(const onnx::ValueInfoProto& input, DType dtype, size_t index) {
    Tensor given = ReadDataFile(DataFile("input", index), dtype);
    const onnx::TypeProto::Tensor& type = input.type().tensor_type();
    const int rank = type.shape().dim_size();
    for (int axis = 0; axis < rank && axis < std::ssize(given.shape); ++axis) {
      dims_.emplace(DimName(input.name(), input.type(), axis), given.shape[axis]);
    }
    // ONNX's own data sets give any shape to an input that only lends its dtype.
    if (const Sizes wanted = FromType(input.name(), input.type()).shape;
        type.has_shape() && (wanted != given.shape || std::ssize(wanted) != rank) &&
        AreValuesRead(input.name())) {
      throw Invalid(
          DataFile("input", index).string(), " is ", SizesText(given.shape), ", but the input ",
          Quote(input.name()), " is ",
          std::ssize(wanted) == rank ? SizesText(wanted) : absl::StrCat("of rank ", rank));
    }
    given.name.clear();
    return given;
  }

  void ReadInputs() {
    CheckDimsAreUsed();
    std::set<std::string> open;
    size_t index = 0;
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      // Older models list their weights among the inputs too.
      if (ids_.contains(input.name())) continue;
      const auto dtype = FromOnnx(input.type().tensor_type().elem_type());
      Define(input.name(),
             network_.Add(verifying() && dtype ? GivenInput(input, *dtype, index)
                                               : FromType(input.name(), input.type(), &open)));
      ++index;
    }
    if (open.empty()) return;
    std::string options;
    for (const std::string& name : open) {
      const bool is_plain = std::ranges::all_of(
          name, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == ':' || c == '.'; });
      absl::StrAppend(
          &options, " --dim ",
          is_plain ? name : absl::StrCat("'", absl::StrReplaceAll(name, {{"'", R"('\'')"}}), "'"),
          "=N");
    }
    throw Invalid("the model's inputs have dims with no size; add", options);
  }

  void ReadNode(const onnx::NodeProto& node) {
    if (node.output().empty()) throw Invalid("it has no output");
    const auto opset = opsets_.find(DomainName(node.domain()));
    if (opset == opsets_.end()) throw Invalid("the model imports no opset for its domain");
    std::vector<TensorId> inputs;
    for (const std::string& name : node.input()) inputs.push_back(name.empty() ? -1 : Lookup(name));

    std::vector<TensorId> outputs;
    try {
      outputs = ExpandNode(node, opset->second, inputs);
    } catch (const Unsupported& refusal) {
      network_.left_out[static_cast<int>(network_.nodes.size()) - 1] = refusal.what();
      outputs = LeaveOut(node, opset->second, inputs);
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (!node.output(i).empty()) Define(node.output(i), outputs[i]);
    }
  }

  std::vector<TensorId> ExpandNode(const onnx::NodeProto& node, int64_t opset,
                                   const std::vector<TensorId>& inputs) {
    const auto expansion = AllExpansions().find(network_.nodes.back().op);
    if (expansion == AllExpansions().end()) throw Unsupported("no kernel computes this op");
    const Tensor declared = Declared(node.output(0));
    Site site({network_, node, opset, inputs,
               declared.unknown.empty() ? std::optional(declared.shape) : std::nullopt,
               [this](const onnx::TensorProto& proto) { return ConstantFrom(proto); }});
    std::vector<TensorId> outputs = site.Finish(expansion->second(site));
    for (int i = 0; i < node.output_size(); ++i) {
      if (outputs[i] < 0 || !results_.contains(node.output(i))) continue;
      // A model's output cannot be a view of the caller's input.
      const Tensor& storage = network_.StorageOf(outputs[i]);
      if (storage.producer < 0 && !storage.is_constant) {
        outputs[i] = Term(network_, outputs[i]).Copy().id();
      }
    }
    return outputs;
  }

  std::vector<TensorId> LeaveOut(const onnx::NodeProto& node, int64_t opset,
                                 const std::vector<TensorId>& inputs) {
    Step step;
    std::set<std::string> reads(node.input().begin(), node.input().end());
    CollectSubgraphReads(node, reads);
    for (const std::string& name : reads) {
      if (ids_.contains(name)) step.inputs.push_back(ids_.at(name));
    }
    const std::vector<onnx::TypeProto> types = InferTypes(node, opset, inputs);
    for (int i = 0; i < node.output_size(); ++i) {
      Tensor tensor = Declared(node.output(i));
      if (!types.empty()) {
        const Tensor inferred = FromType(node.output(i), types[i]);
        if (inferred.unknown.empty()) tensor = inferred;
      }
      step.outputs.push_back(network_.Add(tensor));
    }
    network_.Add(step);
    return step.outputs;
  }

  // One for each output, or none if libonnx cannot tell.
  std::vector<onnx::TypeProto> InferTypes(onnx::NodeProto node, int64_t opset,
                                          const std::vector<TensorId>& inputs) const {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
        node.op_type(), static_cast<int>(opset), DomainName(node.domain()));
    if (schema == nullptr) return {};
    std::vector<onnx::TypeProto> types(inputs.size());
    std::vector<onnx::TensorProto> values(inputs.size());
    std::vector<const Tensor*> tensors(inputs.size());
    std::unordered_map<std::string, onnx::TypeProto*> types_by_name;
    std::unordered_map<std::string, const onnx::TensorProto*> values_by_name;
    for (int i = 0; i < node.input_size(); ++i) {
      if (inputs[i] < 0) continue;
      const Tensor& tensor = *(tensors[i] = &network_.tensors[inputs[i]]);
      if (!tensor.unknown.empty()) return {};
      onnx::TypeProto::Tensor& type = *types[i].mutable_tensor_type();
      type.set_elem_type(ToOnnx(tensor.dtype));
      onnx::TensorShapeProto& shape = *type.mutable_shape();
      for (const int64_t size : tensor.shape) shape.add_dim()->set_dim_value(size);
      types_by_name[node.input(i)] = &types[i];
      const std::optional<std::string>& bytes = network_.StorageOf(inputs[i]).bytes;
      if (!bytes || ElementsOf(tensor.shape) > kMaxFoldedElements) continue;
      values[i].set_data_type(type.elem_type());
      values[i].mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
      values[i].set_raw_data(*bytes);
      values_by_name[node.input(i)] = &values[i];
    }
    CheckSafeToInfer(node, tensors);
    try {
      schema->Verify(node);
      return RunInference(*schema, node, types_by_name, values_by_name,
                          std::unordered_map<std::string, const onnx::SparseTensorProto*>());
    } catch (const std::exception&) {
      // The node may be of a later opset than libonnx knows.
      return {};
    }
  }

  void ReadOutput(const onnx::ValueInfoProto& info) {
    if (!ids_.contains(info.name())) throw Invalid("nothing gives the output ", Quote(info.name()));
    Network::Output output{info.name(), ids_.at(info.name())};
    const Tensor& tensor = network_.tensors[output.tensor];
    if (verifying() && tensor.unknown.empty()) {
      const DType dtype = FromOnnx(info.type().tensor_type().elem_type()).value_or(tensor.dtype);
      Tensor expected = ReadDataFile(DataFile("output", network_.outputs.size()), dtype);
      output.expected = {dtype, std::move(expected.shape), *std::move(expected.bytes)};
    }
    network_.outputs.push_back(std::move(output));
  }

  const ModelSource& source_;
  const onnx::ModelProto model_;
  std::map<std::string, int64_t> dims_;
  std::map<std::string, int64_t> opsets_;
  std::map<std::string, const onnx::TypeProto*> declared_;
  std::set<std::string> results_;
  std::map<std::string, TensorId> ids_;
  Network network_;
};

}  // namespace

absl::StatusOr<Network> Import(const ModelSource& source) {
  try {
    return Importer(source).Run();
  } catch (const Invalid& fault) {
    return absl::InvalidArgumentError(fault.what());
  }
}

}  // namespace tilesmith::importer

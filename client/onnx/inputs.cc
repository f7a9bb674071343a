#include "client/onnx/inputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/onnx/model_file.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

bool IsFixed(const onnx::TensorShapeProto::Dimension& dim) {
  return dim.has_dim_value() && dim.dim_value() >= 0;
}

std::string DimName(const std::string& tensor, const onnx::TypeProto& type, int axis) {
  const std::string& name = type.tensor_type().shape().dim(axis).dim_param();
  return name.empty() || name == "?" ? absl::StrCat(tensor, ":", axis) : name;
}

// By axis.
std::map<int, std::string> SymbolicDimsOf(const onnx::ValueInfoProto& info) {
  std::map<int, std::string> dims;
  const onnx::TensorShapeProto& shape = info.type().tensor_type().shape();
  for (int axis = 0; axis < shape.dim_size(); ++axis) {
    if (!IsFixed(shape.dim(axis))) dims[axis] = DimName(info.name(), info.type(), axis);
  }
  return dims;
}

void CheckDimsAreUsed(const std::map<std::string, int64_t>& dims, const onnx::GraphProto& graph) {
  std::set<std::string> names;
  for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const onnx::ValueInfoProto& info : *list) {
      for (const auto& dim : SymbolicDimsOf(info)) names.insert(dim.second);
    }
  }
  for (const auto& [name, size] : dims) {
    if (size < 0) throw Invalid("--dim ", Quote(name), " is ", size, "; a size is 0 or more");
    if (names.contains(name)) continue;
    throw Invalid("--dim ", Quote(name), " is no dim of the model, which has ",
                  names.empty() ? "none" : Shorten(absl::StrJoin(names, ", "), 400));
  }
}

bool AreValuesRead(const std::string& name, const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.node(), [&](const onnx::NodeProto& node) {
    const auto end =
        node.input().begin() +
        (node.op_type() == "CastLike" ? std::min(node.input_size(), 1) : node.input_size());
    return std::find(node.input().begin(), end, name) != end;
  });
}

// The data set's tensor, whose sizes bind the input's dims.
Tensor GivenInput(const std::filesystem::path& file, const onnx::ValueInfoProto& input, DType dtype,
                  const onnx::GraphProto& graph, std::map<std::string, int64_t>& dims) {
  Tensor given = ReadDataFile(file, dtype);
  for (const auto& [axis, name] : SymbolicDimsOf(input)) {
    if (axis < std::ssize(given.shape)) dims.emplace(name, Fixed(given.shape[axis]));
  }
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  const int rank = type.shape().dim_size();
  const Shape wanted = FromType(input.name(), input.type(), {dims.begin(), dims.end()}).shape;
  // ONNX's own data sets give any shape to an input that only lends its dtype.
  if (type.has_shape() && (wanted != given.shape || std::ssize(wanted) != rank) &&
      AreValuesRead(input.name(), graph)) {
    throw Invalid(file.string(), " is ", ShapeText(given.shape), ", but the input ",
                  Quote(input.name()), " is ",
                  std::ssize(wanted) == rank ? ShapeText(wanted) : absl::StrCat("of rank ", rank));
  }
  given.name.clear();
  return given;
}

void CheckNoneAreOpen(const std::set<std::string>& open) {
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

}  // namespace

std::filesystem::path DataFile(const ModelSource& source, absl::string_view kind, size_t index) {
  return source.data_set / absl::StrCat(kind, "_", index, ".pb");
}

Tensor FromType(const std::string& name, const onnx::TypeProto& type, const DimSizes& sizes) {
  if (!type.has_tensor_type()) return {.unknown = "is not a tensor"};
  const int element_type = type.tensor_type().elem_type();
  const std::optional<DType> dtype = FromOnnx(element_type);
  if (!dtype) return {.unknown = absl::StrCat("holds ", ElementTypeName(element_type))};
  Tensor tensor{.dtype = *dtype};
  if (!type.tensor_type().has_shape()) tensor.unknown = "has no known shape";
  for (int axis = 0; axis < type.tensor_type().shape().dim_size(); ++axis) {
    const auto& dim = type.tensor_type().shape().dim(axis);
    const auto bound = sizes.find(DimName(name, type, axis));
    if (IsFixed(dim) || bound != sizes.end()) {
      tensor.shape.push_back(IsFixed(dim) ? dim.dim_value() : bound->second);
    } else {
      tensor.unknown = "has no known shape";
    }
  }
  return tensor;
}

ModelInputs ReadInputs(const ModelSource& source, const onnx::GraphProto& graph) {
  CheckDimsAreUsed(source.dims, graph);
  std::set<std::string> weights;
  for (const onnx::TensorProto& each : graph.initializer()) weights.insert(each.name());
  ModelInputs inputs{.dims = source.dims};
  std::set<std::string> open;
  size_t index = 0;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (weights.contains(input.name())) continue;
    const std::filesystem::path file = DataFile(source, "input", index++);
    const std::optional<DType> dtype = FromOnnx(input.type().tensor_type().elem_type());
    if (!dtype) continue;
    if (!source.data_set.empty()) {
      inputs.given[input.name()] = GivenInput(file, input, *dtype, graph, inputs.dims);
      continue;
    }
    for (const auto& dim : SymbolicDimsOf(input)) {
      if (!inputs.dims.contains(dim.second)) open.insert(dim.second);
    }
  }
  CheckNoneAreOpen(open);
  return inputs;
}

}  // namespace tilesmith::importer

// The sizes of a model's symbolic dims, from the command line and the data set.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "client/onnx/import.h"
#include "onnx/onnx_pb.h"

namespace tilesmith::importer {

struct ModelInputs {
  std::map<std::string, int64_t> dims;
  std::map<std::string, Tensor> given;  // By the data set.
};

// Throws Invalid unless every dim of the inputs has a size, and every size is of a dim.
ModelInputs ReadInputs(const ModelSource& source, const onnx::GraphProto& graph);

// By a dim's name in the model: its symbol, or its size.
using DimSizes = std::map<std::string, Expr>;

// Of the tensor called `name`. It is `unknown` if a dim is not among `sizes`.
Tensor FromType(const std::string& name, const onnx::TypeProto& type, const DimSizes& sizes);

// Such as the data set's "input_0.pb".
std::filesystem::path DataFile(const ModelSource& source, absl::string_view kind, size_t index);

}  // namespace tilesmith::importer

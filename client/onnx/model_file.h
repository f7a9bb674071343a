// ONNX's files and tensors. A fault in them throws Invalid.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "client/onnx/translation.h"
#include "onnx/onnx_pb.h"

namespace tilesmith::importer {

onnx::ModelProto ReadModel(const std::filesystem::path& path);

// One file of a test data set. `dtype` is what the model says that it holds.
Tensor ReadDataFile(const std::filesystem::path& path, DType dtype);

// Nothing for strings, complex numbers and floats of 8 bits or fewer.
std::optional<DType> FromOnnx(int64_t element_type);
int ToOnnx(DType dtype);
// Such as "STRING".
std::string ElementTypeName(int64_t element_type);

// A constant, with its bytes unless they are absent or it has more than `max_elements`. External
// data is read only from within the folder of `model`.
Tensor ReadConstant(const onnx::TensorProto& proto, const std::filesystem::path& model,
                    int64_t max_elements);

}  // namespace tilesmith::importer

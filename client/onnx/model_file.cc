#include "client/onnx/model_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/files.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

// In the order of DType.
constexpr std::array<int, kAllDTypes.size()> kOnnxTypes = {
    TensorProto::BOOL,   TensorProto::INT8,    TensorProto::UINT8,    TensorProto::INT16,
    TensorProto::UINT16, TensorProto::INT32,   TensorProto::UINT32,   TensorProto::INT64,
    TensorProto::UINT64, TensorProto::FLOAT16, TensorProto::BFLOAT16, TensorProto::FLOAT,
    TensorProto::DOUBLE};

std::string Contents(const fs::path& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok()) throw Invalid(bytes.status().message());
  return *std::move(bytes);
}

// A tensor without raw data has one list of numbers, and narrow dtypes are widened in it.
std::string ListedBytes(const TensorProto& proto, DType dtype) {
  std::string bytes;
  const auto append = [&](uint64_t bits) {
    for (int64_t i = 0; i < BytesOf(dtype); ++i) bytes += static_cast<char>(bits >> (8 * i));
  };
  for (const float value : proto.float_data()) append(std::bit_cast<uint32_t>(value));
  for (const double value : proto.double_data()) append(std::bit_cast<uint64_t>(value));
  for (const int32_t value : proto.int32_data()) append(value);
  for (const int64_t value : proto.int64_data()) append(value);
  for (const uint64_t value : proto.uint64_data()) append(value);
  return bytes;
}

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

std::optional<std::string> ExternalBytes(const TensorProto& proto, const fs::path& model,
                                         int64_t size) {
  std::string location;
  int64_t offset = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset" && (!absl::SimpleAtoi(entry.value(), &offset) || offset < 0)) {
      throw Invalid("the tensor ", Quote(proto.name()), " has the offset ", Quote(entry.value()));
    }
  }
  // Constants end up in requests, so a model must not be able to name any file on the machine. A
  // download cache links both files into one other folder, which therefore counts too.
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  const fs::path real_model = fs::canonical(model, error);
  const fs::path file = fs::canonical(folder / location, error);
  if (folder.empty() || real_model.empty() || !fs::is_regular_file(file, error) ||
      (!IsWithin(file, folder) && !IsWithin(file, real_model.parent_path())) ||
      std::cmp_less(fs::file_size(file, error), size)) {
    return std::nullopt;
  }
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(size, '\0');
  if (!stream.seekg(offset).read(bytes.data(), size)) return std::nullopt;
  return bytes;
}

}  // namespace

onnx::ModelProto ReadModel(const fs::path& path) {
  const std::string bytes = Contents(path);
  onnx::ModelProto model;
  const auto refuse = [&](absl::string_view why) {
    return Invalid(path.string(), " is not an ONNX model: ", why);
  };
  if (bytes.empty()) throw refuse("it is empty");
  if (absl::StartsWith(bytes, "version https://git-lfs")) {
    throw refuse("it is a Git LFS pointer; run `git lfs pull`");
  }
  if (!model.ParseFromString(bytes)) throw refuse("it is corrupt, cut short or of another format");
  if (model.graph().output().empty()) throw refuse("it has no graph with outputs");
  if (model.opset_import().empty()) throw refuse("it names no opset, and may be cut short");
  return model;
}

Tensor ReadDataFile(const fs::path& path, DType dtype) {
  TensorProto proto;
  if (!proto.ParseFromString(Contents(path)) || !proto.has_data_type()) {
    throw Invalid(path.string(), " is not an ONNX tensor");
  }
  // NumPy has no bfloat16, so data sets hold its bits.
  if (dtype == DType::kBfloat16 && proto.data_type() == TensorProto::UINT16) {
    proto.set_data_type(TensorProto::BFLOAT16);
  }
  if (proto.data_type() != ToOnnx(dtype)) {
    throw Invalid(path.string(), " holds ", ElementTypeName(proto.data_type()),
                  ", but the model has ", ElementTypeName(ToOnnx(dtype)), " there");
  }
  Tensor tensor = ReadConstant(proto, path, std::numeric_limits<int64_t>::max());
  if (!tensor.bytes) throw Invalid(path.string(), " holds no data");
  tensor.is_constant = false;
  return tensor;
}

std::optional<DType> FromOnnx(int64_t element_type) {
  const auto* found = std::ranges::find(kOnnxTypes, element_type);
  if (found == kOnnxTypes.end()) return std::nullopt;
  return kAllDTypes.at(found - kOnnxTypes.begin());
}

int ToOnnx(DType dtype) { return kOnnxTypes.at(static_cast<size_t>(dtype)); }

std::string ElementTypeName(int64_t element_type) {
  const auto type = static_cast<int>(element_type);
  return type == element_type && TensorProto::DataType_IsValid(type)
             ? TensorProto::DataType_Name(type)
             : absl::StrCat("element type ", element_type);
}

Tensor ReadConstant(const TensorProto& proto, const fs::path& model, int64_t max_elements) {
  Tensor tensor{.name = proto.name(), .is_constant = true};
  const std::optional<DType> dtype = FromOnnx(proto.data_type());
  if (!dtype) {
    tensor.unknown = absl::StrCat("holds ", ElementTypeName(proto.data_type()));
    return tensor;
  }
  tensor.dtype = *dtype;
  tensor.shape.assign(proto.dims().begin(), proto.dims().end());
  const int64_t elements = ElementsOf(Fixed(tensor.shape));
  const int64_t size = elements * BytesOf(*dtype);
  if (elements > max_elements) return tensor;
  if (proto.data_location() == TensorProto::EXTERNAL) {
    if (auto bytes = ExternalBytes(proto, model, size))
      tensor.bytes = std::make_shared<std::string>(*std::move(bytes));
    return tensor;
  }
  std::string bytes = proto.raw_data().empty() ? ListedBytes(proto, *dtype) : proto.raw_data();
  if (std::ssize(bytes) == size) {
    tensor.bytes = std::make_shared<std::string>(std::move(bytes));
  } else if (!bytes.empty()) {
    throw Invalid("the tensor ", Quote(proto.name()), " has ", bytes.size(), " B, but ",
                  NameOf(*dtype), " ", ShapeText(tensor.shape), " takes ", size);
  }
  return tensor;
}

}  // namespace tilesmith::importer

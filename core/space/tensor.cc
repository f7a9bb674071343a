#include "core/space/tensor.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"

namespace tilesmith {

absl::StatusOr<Shape> ReadShape(const google::protobuf::RepeatedField<int64_t>& sizes,
                                const google::protobuf::RepeatedPtrField<std::string>& dynamic_dims,
                                absl::string_view field) {
  TS_RETURN_IF_ERROR(CheckLimit(sizes.size(), kMaxRank, "axes (the rank)", field));
  const int64_t dynamic = std::count(sizes.begin(), sizes.end(), -1);
  if (dynamic != dynamic_dims.size()) {
    return Malformed(field, "shape has ", dynamic, " of -1 but dynamicDims has ",
                     dynamic_dims.size(),
                     " names; give one name for each -1, which never means \"infer\"");
  }
  Shape shape;
  auto name = dynamic_dims.begin();
  for (const int64_t size : sizes) {
    if (size < -1)
      return Malformed(field, "shape has ", size, "; use 0 or more, or -1 for a dynamic dim");
    if (size == -1) TS_RETURN_IF_ERROR(CheckIdentifier(*name, absl::StrCat(field, ".dynamicDims")));
    shape.push_back(size == -1 ? Expr::Symbol(*name++) : Expr(size));
  }
  return shape;
}

absl::StatusOr<TensorType> ReadTensor(const v1::Tensor& tensor, absl::string_view field) {
  TS_RETURN_IF_ERROR(CheckName(tensor.name(), absl::StrCat(field, ".name")));
  TS_ASSIGN_OR_RETURN(const DType dtype, ParseDType(tensor.dtype(), absl::StrCat(field, ".dtype")));
  TS_ASSIGN_OR_RETURN(Shape shape, ReadShape(tensor.shape(), tensor.dynamic_dims(), field));
  return TensorType{dtype, std::move(shape)};
}

std::string ShapeText(const Shape& shape) {
  const auto append = [](std::string* out, const Expr& extent) { *out += ToString(extent); };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

}  // namespace tilesmith

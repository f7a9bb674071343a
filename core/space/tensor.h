#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/space/dim_check.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

// Each extent is a constant or an expression of the dynamic dims.
using Shape = std::vector<Expr>;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
};

// Reads an expr of the dims that must be 0 or more. What its form does not prove joins `checks` or,
// without those, is refused. No operand of a division may be negative, so that C++ agrees with it.
absl::StatusOr<Expr> ReadSize(absl::string_view text, absl::string_view field,
                              std::vector<DimCheck>* checks);

// Reads the `shape` and `dynamicDims` of the message at `field`.
absl::StatusOr<Shape> ReadShape(const google::protobuf::RepeatedField<int64_t>& sizes,
                                const google::protobuf::RepeatedPtrField<std::string>& dynamic_dims,
                                absl::string_view field, std::vector<DimCheck>* checks = nullptr);

// It must be dense.
absl::StatusOr<TensorType> ReadTensor(const v1::Tensor& tensor, absl::string_view field,
                                      std::vector<DimCheck>* checks = nullptr);

// Such as "[tokens, 4096]".
std::string ShapeText(const Shape& shape);

}  // namespace tilesmith

#include "core/space/tensor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"

namespace tilesmith {
namespace {

Expr IsAtLeast(const Expr& size, int64_t least) {
  return least == 0 && IsNonNegative(size) ? 1 : LessEqual(least, size);
}

// Parsed text is a tree, and a short one.
Expr DividesAsCppDoes(const Expr& expr) {
  Expr holds = 1;
  for (const Expr& arg : expr.args()) holds = And(holds, DividesAsCppDoes(arg));
  if (expr.op() < ExprOp::kDiv || expr.op() > ExprOp::kAlign) return holds;
  return And(holds, And(IsAtLeast(expr.args()[0], 0), IsAtLeast(expr.args()[1], 1)));
}

}  // namespace

absl::StatusOr<Expr> ReadSize(absl::string_view text, absl::string_view field,
                              std::vector<DimCheck>* checks) {
  TS_ASSIGN_OR_RETURN(const Expr size, ParseExpr(text, field));
  for (const std::string& dim : SymbolsOf({size})) TS_RETURN_IF_ERROR(CheckIdentifier(dim, field));
  const Expr holds = And(DividesAsCppDoes(size), IsAtLeast(size, 0));
  if (!holds.Is(1)) {
    absl::Status error =
        Malformed(field, Quote(text), checks == nullptr ? " may be" : " is",
                  " negative, or divides with a negative number or by 0; change ",
                  checks == nullptr ? "it, as with max(n - 1, 0)" : "it or the dims");
    if (checks == nullptr || holds.constant()) return error;
    checks->push_back({holds, std::move(error)});
  }
  // The checks make it so, but only its form tells the simplifier.
  return Simplify(IsNonNegative(size) ? size : Max(size, 0));
}

absl::StatusOr<Shape> ReadShape(const google::protobuf::RepeatedField<int64_t>& sizes,
                                const google::protobuf::RepeatedPtrField<std::string>& dynamic_dims,
                                absl::string_view field, std::vector<DimCheck>* checks) {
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
    TS_ASSIGN_OR_RETURN(
        shape.emplace_back(),
        size == -1 ? ReadSize(*name++, absl::StrCat(field, ".dynamicDims"), checks) : Expr(size));
  }
  return shape;
}

absl::StatusOr<TensorType> ReadTensor(const v1::Tensor& tensor, absl::string_view field,
                                      std::vector<DimCheck>* checks) {
  if (!tensor.strides().empty())
    return Malformed(absl::StrCat(field, ".strides"),
                     "are only for a graph's inputs; leave them out");
  TS_RETURN_IF_ERROR(CheckName(tensor.name(), absl::StrCat(field, ".name")));
  TS_ASSIGN_OR_RETURN(const DType dtype, ParseDType(tensor.dtype(), absl::StrCat(field, ".dtype")));
  TS_ASSIGN_OR_RETURN(Shape shape, ReadShape(tensor.shape(), tensor.dynamic_dims(), field, checks));
  return TensorType{dtype, std::move(shape)};
}

std::string ShapeText(const Shape& shape) {
  const auto append = [](std::string* out, const Expr& extent) { *out += ToString(extent); };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

}  // namespace tilesmith

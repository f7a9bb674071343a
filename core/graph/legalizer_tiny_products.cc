// A product takes at least a block of the cube, and some hundred cycles, however small it is. So a
// large batch of tiny ones goes to the vector cores, which multiply all the terms and sum them.
#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "core/graph/legalizer.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// Up to this M x K x N, the vector cores are predicted to be faster for every dtype.
constexpr int64_t kMostTermsOfTinyProduct = 512;
// Fewer products take less time than their launch.
constexpr int64_t kLeastBatchOfTinyProducts = 64;

}  // namespace

std::optional<ValueId> Legalizer::TinyProducts(const Value& value) {
  if (value.op != Op::kMatMul || value.is_partial || value.type.shape.size() < 3)
    return std::nullopt;
  Shape a = graph_[value.inputs[0]].type.shape;
  Shape b = graph_[value.inputs[1]].type.shape;
  const Expr depth = a.back();
  const Expr terms = a[a.size() - 2] * depth * b.back();
  // A batch that only the left operand has is one tall product.
  const Expr batch = Product(absl::MakeConstSpan(b).first(b.size() - 2));
  if (!LessEqual(terms, kMostTermsOfTinyProduct).Is(1) || terms.Is(0) ||
      Less(batch, kLeastBatchOfTinyProducts).Is(1)) {
    return std::nullopt;
  }
  // The terms are [..., M, K, N].
  const DType dtype = SumDTypeOf(DTypeOf(value.inputs[0]));
  a.emplace_back(1);
  b.insert(b.end() - 2, 1);
  Shape shape = value.type.shape;
  const auto axis = static_cast<int>(shape.size()) - 1;
  shape.insert(shape.begin() + axis, depth);
  const ValueId left = Cast(Reshaped(value.inputs[0], a), dtype);
  const ValueId right = Cast(Reshaped(value.inputs[1], b), dtype);
  const ValueId products =
      Compute({.op = Op::kMul, .type = {dtype, shape}, .inputs = {left, right}});
  shape[axis] = 1;
  const ValueId sums =
      Compute({.op = Op::kReduceSum, .type = {dtype, shape}, .inputs = {products}, .axes = {axis}});
  return Cast(Reshaped(sums, value.type.shape), value.type.dtype);
}

}  // namespace tilesmith

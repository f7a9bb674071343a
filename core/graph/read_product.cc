#include "core/graph/read_product.h"

#include <cmath>
#include <string>
#include <utility>

#include "core/base/error.h"
#include "core/expr/text.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// One multiply gives all of a row's weighted values, and one load brings a whole row of q or k.
constexpr int64_t kMaxHeadSize = 1024;

// The one extent that two axes must share. `rule` says which they are.
absl::StatusOr<Expr> Agree(NodeContext& node, const Expr& a, const Expr& b,
                           absl::string_view rule) {
  if (a == b) return a;
  TS_RETURN_IF_ERROR(
      node.Require(Equal(a, b), node.Bad(rule, ", but they are ", ToString(a), " and ", ToString(b),
                                         "; fix the shapes or the dims")));
  return b.constant() && !b.Is(1) ? b : a;
}

absl::Status CheckRank(const NodeContext& node, size_t operand, const char* name, size_t rank,
                       const char* form) {
  const Shape shape = node.TypeOf(operand).shape;
  if (shape.size() == rank) return absl::OkStatus();
  return node.Bad("its ", name, " is ", ShapeText(shape), "; give it the shape ", form);
}

absl::StatusOr<DType> ReadResultDType(const NodeContext& node) {
  const DType operands = node.TypeOf(0).dtype;
  const DType usual = operands == DType::kInt8 ? DType::kInt32 : operands;
  if (node.node().to().empty()) return usual;
  TS_ASSIGN_OR_RETURN(const DType result, ParseDType(node.node().to(), node.FieldOf("to")));
  if (result == usual || IsFloat(result)) return result;
  return node.Refusal(v1::REASON_UNSUPPORTED, "a product of ", NameOf(operands),
                      " cannot be stored as ", NameOf(result),
                      "; leave `to` out or make it a float, and add a Cast");
}

// What the cube cannot round to as it stores becomes a Cast.
absl::StatusOr<ValueId> AddProduct(NodeContext& node, Value product) {
  TS_ASSIGN_OR_RETURN(const DType result, ReadResultDType(node));
  const DType sums = SumDTypeOf(node.TypeOf(0).dtype);
  const TensorType type = {result, product.type.shape};
  product.type.dtype = CubeStores(sums, result) ? result : sums;
  const ValueId id = node.Add(std::move(product));
  return CubeStores(sums, result) ? id : node.Add({.op = Op::kCast, .type = type, .inputs = {id}});
}

ValueId Reshaped(NodeContext& node, ValueId id, Shape shape) {
  const TensorType type = node.TypeOfValue(id);
  if (type.shape == shape) return id;
  return node.Add({.op = Op::kReshape, .type = {type.dtype, std::move(shape)}, .inputs = {id}});
}

// As [B, H, Sq, Skv], where any of the first three may be a static 1.
absl::StatusOr<ValueId> ReadMask(NodeContext& node, const Shape& scores) {
  TensorType mask = node.TypeOf(3);
  const DType dtype = node.TypeOf(0).dtype;
  if (mask.dtype != DType::kBool && mask.dtype != DType::kFloat32 && mask.dtype != dtype) {
    return node.Bad("its mask is ", NameOf(mask.dtype), "; Cast it to bool, or to ", NameOf(dtype),
                    " if it is to be added");
  }
  absl::Status clash =
      node.Bad("its mask of ", ShapeText(mask.shape), " does not broadcast to its scores of ",
               ShapeText(scores), "; give each axis their size or a static 1");
  if (mask.shape.size() > scores.size()) return clash;
  mask.shape.insert(mask.shape.begin(), scores.size() - mask.shape.size(), 1);
  for (size_t axis = 0; axis < scores.size(); ++axis) {
    if (!mask.shape[axis].Is(1) && mask.shape[axis] != scores[axis])
      TS_RETURN_IF_ERROR(node.Require(Equal(mask.shape[axis], scores[axis]), clash));
  }
  const ValueId id = Reshaped(node, node.IdOf(3), mask.shape);
  if (!mask.shape.back().Is(1) || scores.back().Is(1)) return id;
  mask.shape.back() = scores.back();
  return node.Add({.op = Op::kExpand, .type = std::move(mask), .inputs = {id}});
}

}  // namespace

absl::StatusOr<ValueId> ReadMatMul(NodeContext& node) {
  Shape a = node.TypeOf(0).shape;
  Shape b = node.TypeOf(1).shape;
  if (a.empty() || b.empty()) return node.Bad("takes no scalars; use Mul");
  const bool has_rows = a.size() > 1;
  const bool has_columns = b.size() > 1;
  if (!has_rows) a.insert(a.begin(), 1);
  if (!has_columns) b.emplace_back(1);
  TS_RETURN_IF_ERROR(Agree(node, a.back(), b[b.size() - 2],
                           absl::StrCat("the K of a ", ShapeText(node.TypeOf(0).shape),
                                        " must equal the K of b ", ShapeText(node.TypeOf(1).shape)))
                         .status());
  TS_ASSIGN_OR_RETURN(Shape shape,
                      node.Broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}));
  Value product{.op = Op::kMatMul, .type = {.shape = shape}};
  product.type.shape.insert(product.type.shape.end(), {a[a.size() - 2], b.back()});
  product.inputs = {Reshaped(node, node.IdOf(0), a), Reshaped(node, node.IdOf(1), b)};
  TS_ASSIGN_OR_RETURN(const ValueId id, AddProduct(node, std::move(product)));
  if (has_rows) shape.push_back(a[a.size() - 2]);
  if (has_columns) shape.push_back(b.back());
  return Reshaped(node, id, std::move(shape));
}

absl::StatusOr<ValueId> ReadGroupedMatMul(NodeContext& node) {
  TS_RETURN_IF_ERROR(CheckRank(node, 0, "x", 2, "[M, K]"));
  TS_RETURN_IF_ERROR(CheckRank(node, 1, "weights' tensor", 3, "[G, K, N]"));
  TS_RETURN_IF_ERROR(CheckRank(node, 2, "list of ends", 1, "[G]"));
  const Shape x = node.TypeOf(0).shape;
  const Shape weights = node.TypeOf(1).shape;
  const TensorType ends = node.TypeOf(2);
  if (ends.dtype != DType::kInt64 && ends.dtype != DType::kInt32)
    return node.Bad("its ends are ", NameOf(ends.dtype), "; Cast them to int64");
  TS_RETURN_IF_ERROR(Agree(node, x[1], weights[1], "x and the weights must have one K").status());
  TS_RETURN_IF_ERROR(
      Agree(node, weights[0], ends.shape[0], "the weights and the ends must have one G").status());
  return AddProduct(node, {.op = Op::kGroupedMatMul,
                           .type = {.shape = {x[0], weights[2]}},
                           .inputs = {node.IdOf(0), node.IdOf(1), node.IdOf(2)}});
}

absl::StatusOr<ValueId> ReadAttention(NodeContext& node) {
  TS_RETURN_IF_ERROR(CheckRank(node, 0, "q", 4, "[B, H, Sq, D]"));
  TS_RETURN_IF_ERROR(CheckRank(node, 1, "k", 4, "[B, Hkv, Skv, D]"));
  TS_RETURN_IF_ERROR(CheckRank(node, 2, "v", 4, "[B, Hkv, Skv, Dv]"));
  const Shape q = node.TypeOf(0).shape;
  const Shape k = node.TypeOf(1).shape;
  const Shape v = node.TypeOf(2).shape;
  TS_RETURN_IF_ERROR(Agree(node, q[0], k[0], "q and k must have one batch size").status());
  TS_RETURN_IF_ERROR(Agree(node, q[0], v[0], "q and v must have one batch size").status());
  TS_RETURN_IF_ERROR(Agree(node, k[1], v[1], "k and v must have as many heads").status());
  TS_RETURN_IF_ERROR(Agree(node, k[2], v[2], "k and v must have one length").status());
  TS_RETURN_IF_ERROR(Agree(node, q[3], k[3], "q and k must have one head size").status());
  if (q[1] != k[1]) {
    TS_RETURN_IF_ERROR(
        node.Require(Or(Equal(q[1], 0), And(Less(0, k[1]), Equal(q[1] % Max(k[1], 1), 0))),
                     node.Bad("the ", ToString(k[1]), " heads of k and v do not divide the ",
                              ToString(q[1]), " of q; make H a multiple of Hkv")));
  }
  if (q[3] != v[3]) {
    TS_RETURN_IF_ERROR(
        node.Require(Or(Less(0, q[3]), Equal(v[3], 0)),
                     node.Bad("q and k have a head size of 0; give them one of 1 or more")));
  }
  for (const auto& [name, size] : {std::pair("q and k have", q[3]), {"v has", v[3]}}) {
    TS_RETURN_IF_ERROR(node.Require(LessEqual(size, kMaxHeadSize),
                                    node.Refusal(v1::REASON_UNSUPPORTED, name, " a head size of ",
                                                 ToString(size), ", but the most is ", kMaxHeadSize,
                                                 "; write the attention with MatMul and Softmax")));
  }
  const v1::Node& message = node.node();
  if (!std::isfinite(static_cast<float>(message.scale())))
    return node.Bad("`scale` is not a finite float32; give one, or leave it out");
  Value attention{.op = Op::kAttention,
                  .type = {node.TypeOf(0).dtype, {q[0], q[1], q[2], v[3]}},
                  .inputs = {node.IdOf(0), node.IdOf(1), node.IdOf(2)},
                  .is_causal = message.is_causal()};
  if (message.has_scale()) attention.scale = message.scale();
  if (node.Has(3)) {
    TS_ASSIGN_OR_RETURN(const ValueId mask, ReadMask(node, {q[0], q[1], q[2], k[2]}));
    attention.inputs.push_back(mask);
  }
  return node.Add(std::move(attention));
}

}  // namespace tilesmith

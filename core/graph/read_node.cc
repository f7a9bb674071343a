#include "core/graph/read_node.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/graph/node_context.h"
#include "core/graph/read_move.h"
#include "core/graph/read_product.h"
#include "core/graph/read_sequence.h"
#include "core/graph/scalar.h"

namespace tilesmith {
namespace {

// Slices and concats of dynamic dims nest their expressions.
constexpr int64_t kMaxExtentSize = 1024;

class NodeReader : public NodeContext {
 public:
  using NodeContext::NodeContext;

  absl::StatusOr<Operand> Read() {
    TS_ASSIGN_OR_RETURN(op_, ReadOp(node_, index_));
    TS_RETURN_IF_ERROR(CheckOperandCount());
    if (op_ == Op::kConstant) return ReadConstant();
    if (op_ == Op::kIota) return ReadIota();
    TS_RETURN_IF_ERROR(UnifyDTypes());
    const OpKind kind = InfoOf(op_).kind;
    if (op_ == Op::kTopK) return ReadTopK(*this);
    TS_ASSIGN_OR_RETURN(const ValueId id, op_ == Op::kCumSum           ? ReadCumSum(*this)
                                          : op_ == Op::kMatMul         ? ReadMatMul(*this)
                                          : op_ == Op::kGroupedMatMul  ? ReadGroupedMatMul(*this)
                                          : op_ == Op::kAttention      ? ReadAttention(*this)
                                          : kind == OpKind::kReduction ? ReadReduction()
                                          : kind == OpKind::kMovement  ? ReadMove(op_, *this)
                                                                       : ReadElementwise());
    const Shape& shape = graph_[id].type.shape;
    if (shape.size() > kMaxRank)
      return CheckLimit(shape.size(), kMaxRank, "axes (the rank)", NodeField(index_));
    if (std::ranges::any_of(shape,
                            [](const Expr& extent) { return extent.size() > kMaxExtentSize; })) {
      return RefuseNode(v1::REASON_LIMIT, node_, index_,
                        absl::StrCat("an extent's formula passes the limit of ", kMaxExtentSize,
                                     " terms; merge slices, or use fewer dynamic dims"));
    }
    return Operand{id};
  }

 private:
  absl::Status CheckOperandCount() const {
    const OpInfo& info = InfoOf(op_);
    const auto count = std::ssize(operands_);
    if (count < info.min_inputs || count > info.max_inputs) {
      return Bad("takes ", count < info.min_inputs ? "at least " : "at most ",
                 count < info.min_inputs ? info.min_inputs : info.max_inputs, " inputs, not ",
                 count, "; fix `inputs`");
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      const bool is_optional = (op_ == Op::kClip && i > 0) || (op_ == Op::kAttention && i == 3);
      if (operands_[i].id < 0 && !is_optional) return Bad("input ", i, " has no name; give it one");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> AddConstant(const v1::Node& constant, DType dtype) {
    const auto scalar = ScalarOf(constant, dtype);
    if (!scalar) {
      return Bad(NameOf(dtype), " cannot hold the constant ", Quote(constant.output()),
                 " exactly; change it, or Cast the other operand");
    }
    return Add({.op = Op::kConstant, .type = {dtype, {}}, .scalar = *scalar});
  }

  absl::StatusOr<Operand> ReadConstant() {
    if (node_.has_value() == node_.has_int_value())
      return Bad("needs either `value` or `intValue`; give just one");
    DType dtype = node_.has_value() ? DType::kFloat32 : DType::kInt64;
    if (!node_.to().empty()) {
      TS_ASSIGN_OR_RETURN(dtype, ParseDType(node_.to(), NodeField(index_) + ".to"));
    }
    TS_ASSIGN_OR_RETURN(const ValueId id, AddConstant(node_, dtype));
    return Operand{id, node_.to().empty() ? &node_ : nullptr};
  }

  // It counts along its axis alone, and is expanded along the others.
  absl::StatusOr<Operand> ReadIota() {
    TensorType type = {DType::kInt64, {}};
    if (!node_.to().empty()) {
      TS_ASSIGN_OR_RETURN(type.dtype, ParseDType(node_.to(), NodeField(index_) + ".to"));
    }
    if (type.dtype == DType::kBool) return Bad("cannot count in bool; set `to` to a number type");
    TS_ASSIGN_OR_RETURN(type.shape, ReadShape(node_.shape(), node_.dynamic_dims(),
                                              NodeField(index_), &graph_.checks));
    const auto rank = std::ssize(type.shape);
    if (node_.axis() < -rank || node_.axis() >= rank)
      return Bad("`axis` is ", node_.axis(), ", but `shape` has rank ", rank,
                 "; use an axis that it has");
    const auto axis = static_cast<int>(node_.axis() < 0 ? node_.axis() + rank : node_.axis());
    TS_RETURN_IF_ERROR(
        Require(LessEqual(type.shape[axis], HighestOf(DType::kInt32)),
                RefuseNode(v1::REASON_LIMIT, node_, index_,
                           "counts only below 2^31; add up two Iotas over a shape of two axes")));
    Shape line(rank, 1);
    line[axis] = type.shape[axis];
    const ValueId id = Add({.op = Op::kIota, .type = {type.dtype, line}, .axes = {axis}});
    return Operand{line == type.shape ? id
                                      : Add({.op = Op::kExpand, .type = type, .inputs = {id}})};
  }

  // Gives the data operands one dtype, which constants adopt.
  absl::Status UnifyDTypes() {
    std::vector<Operand*> data;
    data.reserve(operands_.size());
    for (Operand& operand : operands_) data.push_back(&operand);
    if (op_ == Op::kWhere) {
      TS_RETURN_IF_ERROR(Adopt(operands_[0], DType::kBool));
      if (TypeOf(0).dtype != DType::kBool)
        return Bad("its condition is ", NameOf(TypeOf(0).dtype),
                   "; make it bool with a comparison");
      data.erase(data.begin());
    } else if (op_ == Op::kGather || op_ == Op::kGatherElements || op_ == Op::kScatterND) {
      TS_RETURN_IF_ERROR(Adopt(operands_[1], DType::kInt64));
      if (!IsInteger(TypeOf(1).dtype))
        return Bad("its indices are ", NameOf(TypeOf(1).dtype), "; Cast them to an integer");
      data.erase(data.begin() + 1);
    } else if (op_ == Op::kGroupedMatMul || op_ == Op::kAttention) {
      data.resize(op_ == Op::kAttention ? 3 : 2);
    }
    const auto typed = std::ranges::find_if(data, [](const Operand* each) {
      return each->id >= 0 && each->untyped_constant == nullptr;
    });
    const bool any_real = std::ranges::any_of(data, [](const Operand* each) {
      return each->untyped_constant != nullptr && each->untyped_constant->has_value();
    });
    dtype_ = typed != data.end() ? graph_[(*typed)->id].type.dtype
             : any_real          ? DType::kFloat32
                                 : DType::kInt64;
    for (Operand* operand : data) {
      if (operand->id < 0) continue;
      TS_RETURN_IF_ERROR(Adopt(*operand, dtype_));
      const DType own = graph_[operand->id].type.dtype;
      if (own != dtype_ && (op_ != Op::kPow || own == DType::kBool)) {
        return Bad("its inputs are ", NameOf(dtype_), " and ", NameOf(own), "; Cast one of them");
      }
    }
    if (InfoOf(op_).meaningful.Has(dtype_)) return absl::OkStatus();
    std::vector<absl::string_view> others;
    for (const DType dtype : kAllDTypes) {
      if (InfoOf(op_).meaningful.Has(dtype) && dtype != DType::kFloat64)
        others.push_back(NameOf(dtype));
    }
    return Bad("is not defined on ", NameOf(dtype_), "; Cast its input to one of ",
               absl::StrJoin(others, ", "));
  }

  absl::Status Adopt(Operand& operand, DType dtype) {
    if (operand.untyped_constant == nullptr || graph_[operand.id].type.dtype == dtype)
      return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(operand.id, AddConstant(*operand.untyped_constant, dtype));
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> AddElementwise(Op op, absl::InlinedVector<ValueId, 3> inputs,
                                         DType dtype) {
    Shape shape;
    for (const ValueId input : inputs) {
      TS_ASSIGN_OR_RETURN(shape, Broadcast(shape, graph_[input].type.shape));
    }
    constexpr double kDefaultAlpha = 0.01;
    return Add({.op = op,
                .type = {dtype, std::move(shape)},
                .inputs = std::move(inputs),
                .alpha = node_.has_alpha() ? node_.alpha() : kDefaultAlpha,
                .approximate = node_.approximate(),
                .fmod = node_.fmod(),
                .shifts_left = node_.direction() == "LEFT"});
  }

  absl::StatusOr<ValueId> ReadElementwise() {
    if (op_ == Op::kBitShift && node_.direction() != "LEFT" && node_.direction() != "RIGHT")
      return Bad("needs `direction`; set it to LEFT or RIGHT");
    if (op_ == Op::kMin || op_ == Op::kMax || op_ == Op::kClip) {
      ValueId result = operands_[0].id;
      for (size_t i = 1; i < operands_.size(); ++i) {
        if (operands_[i].id < 0) continue;
        const Op op = op_ != Op::kClip ? op_ : i == 1 ? Op::kMax : Op::kMin;
        TS_ASSIGN_OR_RETURN(result, AddElementwise(op, {result, operands_[i].id}, dtype_));
      }
      return result;
    }
    DType dtype = InfoOf(op_).kind == OpKind::kPredicate ? DType::kBool
                  : op_ == Op::kPow                      ? TypeOf(0).dtype
                                                         : dtype_;
    if (op_ == Op::kCast) {
      TS_ASSIGN_OR_RETURN(dtype, ParseDType(node_.to(), NodeField(index_) + ".to"));
    }
    absl::InlinedVector<ValueId, 3> inputs;
    for (const Operand& operand : operands_) inputs.push_back(operand.id);
    return AddElementwise(op_, std::move(inputs), dtype);
  }

  absl::StatusOr<ValueId> ReadReduction() {
    if (op_ == Op::kArgMax && node_.axes_size() != 1)
      return Bad("takes exactly one axis in `axes`; give one");
    Shape shape = TypeOf(0).shape;
    TS_ASSIGN_OR_RETURN(auto axes, ReadAxes(node_.axes(), "axes"));
    if (axes.empty()) {
      axes.resize(shape.size());
      std::iota(axes.begin(), axes.end(), 0);
    }
    std::ranges::sort(axes);
    Shape kept;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (std::ranges::count(axes, axis) == 0) kept.push_back(shape[axis]);
    }
    for (const int axis : axes) {
      if ((op_ == Op::kReduceMax || op_ == Op::kReduceMin || op_ == Op::kArgMax) &&
          shape[axis].constant() <= 0) {
        TS_RETURN_IF_ERROR(Require(
            Less(0, shape[axis]),
            Bad("has no value over the empty axis ", axis, "; give it a size of 1 or more")));
      }
      shape[axis] = 1;
    }
    const bool tests = op_ == Op::kReduceAny || op_ == Op::kReduceAll;
    const DType dtype = op_ == Op::kArgMax ? DType::kInt64 : tests ? DType::kBool : dtype_;
    const ValueId id =
        Add({.op = op_, .type = {dtype, shape}, .inputs = {operands_[0].id}, .axes = axes});
    return node_.keep_dims() ? id
                             : Add({.op = Op::kReshape, .type = {dtype, kept}, .inputs = {id}});
  }

  Op op_ = Op::kInput;
  DType dtype_ = DType::kFloat32;  // Of the data operands.
};

}  // namespace

const std::string& NameOf(const v1::Node& node) {
  return node.output().empty() && !node.outputs().empty() ? node.outputs(0) : node.output();
}

std::string NodeField(int index) {
  return index == kLoneNode ? "node" : absl::StrCat("kernel.graph.nodes[", index, "]");
}

absl::Status RefuseNode(v1::Reason reason, const v1::Node& node, int index,
                        absl::string_view message) {
  const bool known = std::ranges::count(GraphOps(), node.op(), &OpInfo::name) > 0;
  v1::ErrorDetail detail;
  detail.set_reason(reason);
  detail.set_field(NodeField(index));
  if (index != kLoneNode) detail.set_node(index);
  return Refuse(detail, message,
                absl::StrCat(known ? node.op() : "node",
                             NameOf(node).empty() ? "" : " " + Quote(NameOf(node))));
}

absl::Status CheckAttributes(const v1::Node& node, int index, absl::string_view allowed) {
  const std::initializer_list<std::pair<absl::string_view, bool>> attributes = {
      {"axes", !node.axes().empty()},
      {"keepDims", node.keep_dims()},
      {"value", node.has_value()},
      {"intValue", node.has_int_value()},
      {"to", !node.to().empty()},
      {"shape", !node.shape().empty()},
      {"dynamicDims", !node.dynamic_dims().empty()},
      {"perm", !node.perm().empty()},
      {"starts", !node.starts().empty()},
      {"ends", !node.ends().empty()},
      {"steps", !node.steps().empty()},
      {"axis", node.has_axis()},
      {"alpha", node.has_alpha()},
      {"approximate", node.approximate()},
      {"outputs", !node.outputs().empty()},
      {"fmod", node.fmod()},
      {"direction", !node.direction().empty()},
      {"exclusive", node.exclusive()},
      {"reverse", node.reverse()},
      {"k", node.has_k()},
      {"smallest", node.smallest()},
      {"isCausal", node.is_causal()},
      {"scale", node.has_scale()},
      {"epsilon", node.has_epsilon()},
      {"beta", node.has_beta()},
      {"group", node.has_group()},
      {"kernelShape", !node.kernel_shape().empty()},
      {"strides", !node.strides().empty()},
      {"dilations", !node.dilations().empty()},
      {"pads", !node.pads().empty()},
      {"ceilMode", node.ceil_mode()},
      {"countIncludePad", node.count_include_pad()},
      {"exprs", !node.exprs().empty()},
      {"results", !node.results().empty()},
      {"reason", !node.reason().empty()}};
  for (const auto& [name, is_set] : attributes) {
    if (!is_set) continue;
    const std::vector<absl::string_view> taken = absl::StrSplit(allowed, ' ');
    if (std::ranges::count(taken, name) > 0) continue;
    return RefuseNode(v1::REASON_MALFORMED, node, index,
                      absl::StrCat("does not take `", name, "`; it takes ",
                                   allowed.empty() ? "no attributes" : allowed));
  }
  return absl::OkStatus();
}

absl::StatusOr<Op> ReadOp(const v1::Node& node, int index) {
  const auto ops = GraphOps();
  const auto* info = std::ranges::find(ops, node.op(), &OpInfo::name);
  if (info == ops.end()) {
    const auto* near = std::ranges::find_if(
        ops, [&](const OpInfo& each) { return absl::EqualsIgnoreCase(each.name, node.op()); });
    return RefuseNode(v1::REASON_MALFORMED, node, index,
                      absl::StrCat(Quote(node.op()), " is not an op; use ",
                                   near == ops.end() ? "one that ListOps gives" : near->name));
  }
  TS_RETURN_IF_ERROR(CheckAttributes(node, index, info->attributes));
  return info->op;
}

absl::StatusOr<Operand> ReadNode(const v1::Node& node, int index, std::vector<Operand> operands,
                                 Graph& graph) {
  return NodeReader(node, index, std::move(operands), graph).Read();
}

}  // namespace tilesmith

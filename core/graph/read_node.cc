#include "core/graph/read_node.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/graph/scalar.h"

namespace tilesmith {
namespace {

// Slices and concats of dynamic dims nest their expressions.
constexpr int64_t kMaxExtentSize = 1024;

constexpr int64_t kBeyondAnyTensor = int64_t{1} << 61;

class NodeReader {
 public:
  NodeReader(const v1::Node& node, int index, std::vector<Operand> operands, Graph& graph)
      : node_(node), index_(index), operands_(std::move(operands)), graph_(graph) {}

  absl::StatusOr<Operand> Read() {
    TS_ASSIGN_OR_RETURN(op_, ReadOp(node_, index_));
    TS_RETURN_IF_ERROR(CheckOperandCount());
    if (op_ == Op::kConstant) return ReadConstant();
    TS_RETURN_IF_ERROR(UnifyDTypes());
    const OpKind kind = InfoOf(op_).kind;
    TS_ASSIGN_OR_RETURN(const ValueId id, kind == OpKind::kReduction  ? ReadReduction()
                                          : kind == OpKind::kMovement ? ReadMovement()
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
  template <typename... Parts>
  absl::Status Bad(const Parts&... message) const {
    return RefuseNode(v1::REASON_MALFORMED, node_, index_, absl::StrCat(message...));
  }

  TensorType TypeOf(size_t operand) const { return graph_[operands_[operand].id].type; }

  ValueId Add(Value value) {
    value.origin = index_;
    return graph_.Add(std::move(value));
  }

  // Now if the sizes are static, and otherwise once the dims are known.
  absl::Status Require(const Expr& holds, const absl::Status& error) {
    if (holds.Is(0)) return error;
    if (!holds.constant()) graph_.checks.push_back({holds, error});
    return absl::OkStatus();
  }

  absl::Status CheckOperandCount() const {
    const OpInfo& info = InfoOf(op_);
    const auto count = std::ssize(operands_);
    if (count < info.min_inputs || count > info.max_inputs) {
      return Bad("takes ", count < info.min_inputs ? "at least " : "at most ",
                 count < info.min_inputs ? info.min_inputs : info.max_inputs, " inputs, not ",
                 count, "; fix `inputs`");
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].id < 0 && (op_ != Op::kClip || i == 0))
        return Bad("input ", i, " has no name; give it one");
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

  // Gives the data operands one dtype, which constants adopt.
  absl::Status UnifyDTypes() {
    auto data = absl::MakeSpan(operands_);
    if (op_ == Op::kWhere) {
      TS_RETURN_IF_ERROR(Adopt(data[0], DType::kBool));
      if (TypeOf(0).dtype != DType::kBool)
        return Bad("its condition is ", NameOf(TypeOf(0).dtype),
                   "; make it bool with a comparison");
      data.remove_prefix(1);
    } else if (op_ == Op::kGather) {
      TS_RETURN_IF_ERROR(Adopt(data[1], DType::kInt64));
      if (!IsInteger(TypeOf(1).dtype))
        return Bad("its indices are ", NameOf(TypeOf(1).dtype), "; Cast them to an integer");
      data.remove_suffix(1);
    }
    const auto* typed = std::ranges::find_if(
        data, [](const Operand& each) { return each.id >= 0 && each.untyped_constant == nullptr; });
    const bool any_real = std::ranges::any_of(data, [](const Operand& each) {
      return each.untyped_constant != nullptr && each.untyped_constant->has_value();
    });
    dtype_ = typed != data.end() ? graph_[typed->id].type.dtype
             : any_real          ? DType::kFloat32
                                 : DType::kInt64;
    for (Operand& operand : data) {
      if (operand.id < 0) continue;
      TS_RETURN_IF_ERROR(Adopt(operand, dtype_));
      const DType own = graph_[operand.id].type.dtype;
      if (own != dtype_ && (op_ != Op::kPow || own == DType::kBool)) {
        return Bad("its inputs are ", NameOf(dtype_), " and ", NameOf(own), "; Cast one of them");
      }
    }
    if (InfoOf(op_).meaningful.Has(dtype_)) return absl::OkStatus();
    return Bad("is not defined on ", NameOf(dtype_),
               "; Cast its input to a dtype that ListOps gives");
  }

  absl::Status Adopt(Operand& operand, DType dtype) {
    if (operand.untyped_constant == nullptr || graph_[operand.id].type.dtype == dtype)
      return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(operand.id, AddConstant(*operand.untyped_constant, dtype));
    return absl::OkStatus();
  }

  // The one extent that two must share.
  absl::StatusOr<Expr> Match(const Expr& a, const Expr& b, const Shape& left, const Shape& right) {
    if (a == b) return a;
    TS_RETURN_IF_ERROR(Require(
        Equal(a, b), Bad("the shapes ", ShapeText(left), " and ", ShapeText(right),
                         " clash: ", ToString(a), " must equal ", ToString(b),
                         ", since only a static 1 broadcasts; fix the shapes or the dims")));
    return b.constant() && !b.Is(1) ? b : a;
  }

  absl::StatusOr<Shape> Broadcast(const Shape& left, const Shape& right) {
    Shape shape = left.size() >= right.size() ? left : right;
    for (size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
      const Expr& a = left[left.size() - back];
      const Expr& b = right[right.size() - back];
      TS_ASSIGN_OR_RETURN(shape[shape.size() - back], a.Is(1)   ? b
                                                      : b.Is(1) ? a
                                                                : Match(a, b, left, right));
    }
    return shape;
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
                .approximate = node_.approximate()});
  }

  absl::StatusOr<ValueId> ReadElementwise() {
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

  // Each once, with negative ones counted from the end.
  absl::StatusOr<absl::InlinedVector<int, 4>> ReadAxes(absl::Span<const int64_t> given,
                                                       absl::string_view attribute) const {
    const auto rank = std::ssize(TypeOf(0).shape);
    absl::InlinedVector<int, 4> axes;
    for (const int64_t axis : given) {
      if (axis < -rank || axis >= rank) {
        return Bad("`", attribute, "` has ", axis, ", but the input has rank ", rank,
                   "; use an axis that it has");
      }
      const auto place = static_cast<int>(axis < 0 ? axis + rank : axis);
      if (std::ranges::count(axes, place) > 0)
        return Bad("`", attribute, "` has axis ", place, " twice; list it once");
      axes.push_back(place);
    }
    return axes;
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

  absl::StatusOr<ValueId> ReadMovement() {
    if (op_ == Op::kSlice) return ReadSlice();
    Value value{.op = op_, .type = TypeOf(0)};
    for (const Operand& operand : operands_) value.inputs.push_back(operand.id);
    TS_RETURN_IF_ERROR(op_ == Op::kTranspose ? ReadTranspose(value)
                       : op_ == Op::kConcat  ? ReadConcat(value)
                       : op_ == Op::kGather  ? ReadGather(value)
                                             : ReadNewShape(value));
    return Add(std::move(value));
  }

  absl::Status ReadNewShape(Value& value) {
    const Shape before = value.type.shape;
    TS_ASSIGN_OR_RETURN(value.type.shape,
                        ReadShape(node_.shape(), node_.dynamic_dims(), NodeField(index_)));
    if (op_ == Op::kExpand) {
      TS_ASSIGN_OR_RETURN(value.type.shape, Broadcast(before, value.type.shape));
      return absl::OkStatus();
    }
    const Expr from = Simplify(Product(before));
    const Expr to = Simplify(Product(value.type.shape));
    if (from == to) return absl::OkStatus();
    return Require(Equal(from, to),
                   Bad(ShapeText(before), " and ", ShapeText(value.type.shape),
                       " hold different numbers of elements; fix `shape` or the dims"));
  }

  absl::Status ReadTranspose(Value& value) const {
    const Shape before = value.type.shape;
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes(node_.perm(), "perm"));
    for (size_t axis = before.size(); node_.perm().empty() && axis-- > 0;)
      value.axes.push_back(static_cast<int>(axis));
    if (value.axes.size() != before.size())
      return Bad("`perm` must list all ", before.size(), " axes; add the others");
    for (size_t i = 0; i < before.size(); ++i) value.type.shape[i] = before[value.axes[i]];
    return absl::OkStatus();
  }

  absl::Status ReadConcat(Value& value) {
    if (!node_.has_axis()) return Bad("needs `axis`; give one");
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes({node_.axis()}, "axis"));
    const Shape first = value.type.shape;
    std::vector<Expr> widths;
    for (const ValueId input : value.inputs) {
      const Shape& shape = graph_[input].type.shape;
      if (shape.size() != first.size()) {
        return Bad("the shapes ", ShapeText(first), " and ", ShapeText(shape),
                   " differ in rank; Reshape one");
      }
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (std::cmp_equal(axis, value.axes[0])) continue;
        TS_ASSIGN_OR_RETURN(value.type.shape[axis],
                            Match(value.type.shape[axis], shape[axis], first, shape));
      }
      widths.push_back(shape[value.axes[0]]);
    }
    value.type.shape[value.axes[0]] = Simplify(Sum(widths));
    return absl::OkStatus();
  }

  absl::Status ReadGather(Value& value) {
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes({node_.axis()}, "axis"));
    const Shape indices = TypeOf(1).shape;
    Shape& shape = value.type.shape;
    const Expr choices = shape[value.axes[0]];
    shape.insert(shape.erase(shape.begin() + value.axes[0]), indices.begin(), indices.end());
    if (choices.constant() > 0) return absl::OkStatus();
    return Require(Or(Less(0, choices), Equal(Product(shape), 0)),
                   Bad("no index is in range of an empty axis; give it a size of 1 or more"));
  }

  // A start or an end, as a place from 0 to `extent`.
  static Expr ClampToAxis(int64_t place, const Expr& extent) {
    if (place >= kBeyondAnyTensor) return extent;
    if (place <= -kBeyondAnyTensor) return 0;
    return Simplify(place < 0 ? Max(extent + place, 0) : Min(extent, place));
  }

  // From `start` to `end`, naming `extent` as few times as it can, since slices of slices nest it.
  static Expr Span(int64_t start, int64_t end, const Expr& extent) {
    if (start >= kBeyondAnyTensor || end <= -kBeyondAnyTensor) return 0;
    if (start <= -kBeyondAnyTensor) start = 0;
    if (start >= 0) return Max((end < 0 ? extent + end : ClampToAxis(end, extent)) - start, 0);
    if (end >= kBeyondAnyTensor) return Min(extent, -start);
    if (end < 0) return Min(Max(extent + end, 0), std::max<int64_t>(end - start, 0));
    return Max(ClampToAxis(end, extent) - ClampToAxis(start, extent), 0);
  }

  absl::StatusOr<ValueId> ReadSlice() {
    const int count = node_.starts_size();
    if (count == 0 || node_.ends_size() != count ||
        (!node_.axes().empty() && node_.axes_size() != count) ||
        (!node_.steps().empty() && node_.steps_size() != count)) {
      return Bad(
          "needs as many `starts` as `ends`, and as many `axes` and `steps` if they are given");
    }
    std::vector<int64_t> given(node_.axes().begin(), node_.axes().end());
    for (int i = 0; node_.axes().empty() && i < count; ++i) given.push_back(i);
    TS_ASSIGN_OR_RETURN(const auto axes, ReadAxes(given, "axes"));
    ValueId result = operands_[0].id;
    for (int i = 0; i < count; ++i) {
      const int64_t step = node_.steps().empty() ? 1 : node_.steps(i);
      if (step <= 0) return Bad("`steps` has ", step, "; use a positive step");
      Value value{
          .op = Op::kSlice, .type = graph_[result].type, .inputs = {result}, .axes = {axes[i]}};
      const Expr extent = value.type.shape[axes[i]];
      value.start = ClampToAxis(node_.starts(i), extent);
      // A step past the axis takes one element, as a step of its length does, but strides could
      // overflow.
      if (step > 1) value.step = Min(step, Max(extent, 1));
      const Expr length = Simplify(CeilDiv(Span(node_.starts(i), node_.ends(i), extent), step));
      value.type.shape[axes[i]] = length;
      if (length != extent) result = Add(std::move(value));
    }
    return result;
  }

  const v1::Node& node_;
  int index_;
  std::vector<Operand> operands_;
  Graph& graph_;
  Op op_ = Op::kInput;
  DType dtype_ = DType::kFloat32;  // Of the data operands.
};

}  // namespace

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
                             node.output().empty() ? "" : " " + Quote(node.output())));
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
      {"smallest", node.smallest()}};
  for (const auto& [name, is_set] : attributes) {
    if (!is_set) continue;
    const std::vector<absl::string_view> taken = absl::StrSplit(info->attributes, ' ');
    if (std::ranges::count(taken, name) > 0) continue;
    return RefuseNode(v1::REASON_MALFORMED, node, index,
                      absl::StrCat("does not take `", name, "`; it takes ",
                                   info->attributes.empty() ? "no attributes" : info->attributes));
  }
  return info->op;
}

absl::StatusOr<Operand> ReadNode(const v1::Node& node, int index, std::vector<Operand> operands,
                                 Graph& graph) {
  return NodeReader(node, index, std::move(operands), graph).Read();
}

}  // namespace tilesmith

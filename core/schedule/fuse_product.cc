#include "core/schedule/fuse_product.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/expr/simplify.h"
#include "core/schedule/fold_operand.h"

namespace tilesmith {
namespace {

using Term = std::pair<AxisId, Expr>;

// A nest has no term for an axis of a static 1.
Affine IndexAlong(AxisId axis, const Expr& extent) {
  return extent.Is(1) ? Affine() : Affine::Of(axis);
}

std::optional<AxisId> UnitAxisOf(const Affine& place) {
  const auto* term = std::ranges::find(place.terms, Expr(1), &Term::second);
  return term == place.terms.end() ? std::nullopt : std::optional(term->first);
}

Expr TakeStride(Affine& address, AxisId axis) {
  const auto* term = std::ranges::find(address.terms, axis, &Term::first);
  if (term == address.terms.end()) return 0;
  Expr stride = term->second;
  address.terms.erase(term);
  return stride;
}

class ProductFuser {
 public:
  ProductFuser(const Graph& graph, const Value& value, const TensorIndex& index, Storage& storage,
               Nest& nest)
      : graph_(graph),
        value_(value),
        index_(index),
        storage_(storage),
        nest_(nest),
        is_grouped_(value.op == Op::kGroupedMatMul) {}

  std::optional<OpId> Fuse(bool is_alone) {
    if (!is_alone && !TilesAreBlocks()) return std::nullopt;
    Contraction product{.value = &value_, .depth = graph_[value_.inputs[0]].type.shape.back()};
    if (value_.is_partial) product.parts = UnitAxisOf(index_.by_axis[0]);
    const bool swaps = !is_grouped_ && IsInnermost(Own(0));
    if (swaps || IsInnermost(Own(1))) product.columns = nest_.order.back();
    if (!is_alone && !product.columns) return std::nullopt;

    // The operand that varies along the innermost axis is the right one, so a transposed result is
    // the product of the transposes.
    NestOp op{.action = Action::kProduct,
              .dtype = value_.type.dtype,
              .value = &value_,
              .axes = nest_.LoopAxes()};
    for (const size_t side : {0, 1}) {
      const size_t operand = swaps ? 1 - side : side;
      Access access = Trace(operand, product.depth);
      product.depth_strides[side] = product.depth.Is(1) ? 1 : access.address.CoefficientOf(Depth());
      TakeStride(access.address, Depth());
      product.group_stride += TakeStride(access.address, Group());
      op.inputs.push_back(AddOperand(graph_[value_.inputs[operand]].type.dtype, std::move(access),
                                     storage_, nest_));
    }
    if (is_grouped_) {
      const ValueId ends = value_.inputs[2];
      product.groups = graph_[ends].type.shape[0];
      op.inputs.push_back(AddOperand(graph_[ends].type.dtype, {ends}, storage_, nest_));
    }
    product.rows = is_grouped_ ? UnitAxisOf(Own(0))
                               : ChooseRows(product, nest_.ops[op.inputs[0]],
                                            nest_.ops[op.inputs[1]], Own(swaps ? 1 : 0));
    nest_.product = std::move(product);
    nest_.ops.push_back(std::move(op));
    return static_cast<OpId>(nest_.ops.size()) - 1;
  }

 private:
  // Two axes beyond the nest's, which only the operands have.
  AxisId Depth() const { return static_cast<AxisId>(nest_.axes.size()); }
  AxisId Group() const { return Depth() + 1; }

  // The index along M for the first operand, and along N for the second.
  const Affine& Own(size_t operand) const {
    return index_.by_axis[index_.by_axis.size() - 2 + operand];
  }

  bool IsInnermost(const Affine& place) const {
    return !nest_.order.empty() && place.CoefficientOf(nest_.order.back()).Is(1);
  }

  // Any other nest would compute some sums twice, or cut across the groups.
  bool TilesAreBlocks() const {
    if (index_.flat || value_.is_partial || nest_.product || nest_.ReducedAxes() != 0 ||
        nest_.axes.size() != nest_.order.size()) {
      return false;
    }
    AxisSet axes = 0;
    for (const Affine& place : index_.by_axis) axes |= place.axes();
    for (const size_t operand : {0, 1}) {
      if (!Own(operand).terms.empty() && !UnitAxisOf(Own(operand))) return false;
    }
    const Expr& rows = value_.type.shape[0];
    const auto row_axis = UnitAxisOf(Own(0));
    const bool has_all_rows =
        row_axis ? Own(0) == Affine::Of(*row_axis) && nest_.axes[*row_axis].extent == rows
                 : rows.Is(1);
    return axes == nest_.LoopAxes() && (!is_grouped_ || has_all_rows);
  }

  // Folds the moves before an operand if they leave its elements adjacent along K or its own axis.
  Access Trace(size_t operand, const Expr& depth) const {
    const ValueId id = value_.inputs[operand];
    const Shape& shape = graph_[id].type.shape;
    std::vector<Axis> axes = nest_.axes;
    axes.push_back({depth, Depth()});
    axes.push_back({shape[0], Group()});

    TensorIndex index;
    for (size_t axis = 0; axis + 2 < shape.size(); ++axis) {
      const size_t own = index_.by_axis.size() - shape.size() + axis;
      index.by_axis.push_back(is_grouped_         ? IndexAlong(Group(), shape[0])
                              : shape[axis].Is(1) ? Affine()
                                                  : index_.by_axis[own]);
    }
    index.by_axis.insert(index.by_axis.end(), {Own(operand), IndexAlong(Depth(), depth)});
    if (operand == 1) std::swap(index.by_axis.back(), index.by_axis[shape.size() - 2]);

    Access traced = TraceOperand(graph_, storage_, id, index, axes, /*through_gathers=*/false);
    const auto own_axis = UnitAxisOf(Own(operand));
    const Expr own_stride = own_axis ? traced.address.CoefficientOf(*own_axis) : 1;
    const Expr depth_stride = depth.Is(1) ? 1 : traced.address.CoefficientOf(Depth());
    const bool folds =
        (depth_stride.Is(1) && IsPitch(own_stride)) || (own_stride.Is(1) && IsPitch(depth_stride));
    return folds ? traced : DenseOperand(graph_, id, index);
  }

  // The innermost axis that only the left operand varies along. A batch axis will do, so that a
  // batch of single rows is one matrix.
  std::optional<AxisId> ChooseRows(const Contraction& product, const NestOp& left,
                                   const NestOp& right, const Affine& own) const {
    for (size_t place = nest_.order.size(); place-- > 0;) {
      const AxisId axis = nest_.order[place];
      if (axis == product.columns || axis == product.parts || Has(right.axes, axis)) continue;
      const Expr stride = left.access.address.CoefficientOf(axis);
      const bool is_loadable = product.depth_strides[0].Is(1)
                                   ? IsPitch(stride) || axis == UnitAxisOf(own)
                                   : stride.Is(1);
      if (is_loadable) return axis;
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const Value& value_;
  const TensorIndex& index_;
  Storage& storage_;
  Nest& nest_;
  bool is_grouped_;
};

class AttentionFuser {
 public:
  AttentionFuser(const Graph& graph, const Value& value, Storage& storage)
      : graph_(graph), value_(value), storage_(storage) {
    const Shape& q = ShapeOf(0);
    const Shape& k = ShapeOf(1);
    const Expr members = q[1] == k[1] ? 1 : q[1] / Max(k[1], 1);
    for (const Expr& extent : {q[0], k[1], members, q[2], Expr(1), k[2], value.type.shape.back(),
                               value.is_partial ? value.type.shape[1] : 1}) {
      nest_.axes.push_back({extent, static_cast<AxisId>(nest_.axes.size())});
    }
    head_.Add(Along(kHeadAxis), members);
    head_.Add(Along(kMemberAxis), 1);
  }

  Nest Fuse(TensorId tensor, const Expr& offset, const Shape& strides) {
    Contraction product{.value = &value_, .depth = ShapeOf(0)[3]};
    NestOp op{.action = Action::kProduct, .dtype = value_.type.dtype, .value = &value_};
    const auto add = [&](size_t operand, Access access) {
      op.inputs.push_back(AddOperand(graph_[value_.inputs[operand]].type.dtype, std::move(access),
                                     storage_, nest_));
    };
    add(0, TraceQueries());
    add(1, TraceCache(1, product.page_sizes[0]));
    add(2, TraceCache(2, product.page_sizes[1]));
    if (value_.inputs.size() > 3) add(3, TraceMask());

    const auto own = absl::MakeConstSpan(strides).last(4);
    Access result{tensor,
                  AddressOf({Along(kBatchAxis), head_, Along(kQueryAxis), Affine::Of(kWidthAxis)},
                            {own.begin(), own.end()})};
    result.address.offset = offset;
    if (value_.is_partial) {
      result.address.Add(Affine::Of(kPartAxis), strides[1]);
      product.plane_stride = strides[0];
    }
    nest_.ops.push_back(std::move(op));
    nest_.ops.push_back({.action = Action::kStore,
                         .dtype = value_.type.dtype,
                         .inputs = {static_cast<OpId>(nest_.ops.size()) - 1},
                         .access = std::move(result)});
    nest_.product = std::move(product);
    return std::move(nest_);
  }

 private:
  const Shape& ShapeOf(size_t operand) const { return graph_[value_.inputs[operand]].type.shape; }
  Affine Along(AxisId axis) const { return IndexAlong(axis, nest_.axes[axis].extent); }

  // The nest's axes as an operand has them: its width is its own.
  std::vector<Axis> AxesOf(size_t operand) const {
    std::vector<Axis> axes = nest_.axes;
    axes[kWidthAxis].extent = ShapeOf(operand)[3];
    return axes;
  }

  bool HasRows(const Access& access, size_t operand, const AxisList& row_axes) const {
    const bool is_adjacent =
        ShapeOf(operand)[3].Is(1) || access.address.CoefficientOf(kWidthAxis).Is(1);
    return is_adjacent && !Has(access.lookup_axes(), kWidthAxis) &&
           std::ranges::all_of(row_axes, [&](AxisId axis) {
             return nest_.axes[axis].extent.Is(1) || IsPitch(access.address.CoefficientOf(axis));
           });
  }

  Access TraceQueries() const {
    const ValueId id = value_.inputs[0];
    const TensorIndex index{
        {Along(kBatchAxis), head_, Along(kQueryAxis), IndexAlong(kWidthAxis, ShapeOf(0)[3])}};
    Access traced = TraceOperand(graph_, storage_, id, index, AxesOf(0), false);
    return HasRows(traced, 0, {kMemberAxis, kQueryAxis}) ? traced : DenseOperand(graph_, id, index);
  }

  // The ways in which a Gather before `id` could cut the keys into pages: how many, and how long.
  std::vector<std::array<Expr, 2>> PagingsOf(ValueId id) const {
    while (graph_[id].op == Op::kReshape || graph_[id].op == Op::kTranspose ||
           graph_[id].op == Op::kSlice) {
      id = graph_[id].inputs[0];
    }
    const Value& gather = graph_[id];
    if (gather.op != Op::kGather) return {};
    const Expr& keys = nest_.axes[kKeyAxis].extent;
    const Shape& table = graph_[gather.inputs[0]].type.shape;
    const Shape& ids = graph_[gather.inputs[1]].type.shape;
    std::vector<std::array<Expr, 2>> pagings;
    for (size_t axis = gather.axes[0] + 1; axis + 1 < table.size(); ++axis) {
      if (table[axis].constant().value_or(2) < 2) continue;
      if (!ids.empty()) pagings.push_back({ids.back(), table[axis]});
      if (table[axis].constant()) pagings.push_back({Simplify(keys / table[axis]), table[axis]});
    }
    pagings.push_back({keys, 1});
    return pagings;
  }

  Access TraceCache(size_t operand, std::optional<Expr>& page_size) const {
    const ValueId id = value_.inputs[operand];
    TensorIndex index{{Along(kBatchAxis), Along(kHeadAxis), Along(kKeyAxis),
                       IndexAlong(kWidthAxis, ShapeOf(operand)[3])}};
    for (const auto& [pages, size] : PagingsOf(id)) {
      std::vector<Axis> axes = AxesOf(operand);
      axes[kPageAxis].extent = pages;
      axes[kKeyAxis].extent = size;
      TensorIndex paged = index;
      paged.by_axis[2] = IndexAlong(kKeyAxis, size);
      paged.by_axis[2].Add(Affine::Of(kPageAxis), size);
      Access traced = TraceOperand(graph_, storage_, id, paged, axes, true);
      const AxisSet looked_up = traced.lookup_axes();
      if (!Has(looked_up, kPageAxis) || Has(looked_up, kKeyAxis) ||
          !HasRows(traced, operand, size.Is(1) ? AxisList() : AxisList{kKeyAxis})) {
        continue;
      }
      page_size = size;
      return traced;
    }
    Access traced = TraceOperand(graph_, storage_, id, index, AxesOf(operand), true);
    return HasRows(traced, operand, {kKeyAxis}) && !Has(traced.lookup_axes(), kKeyAxis)
               ? traced
               : DenseOperand(graph_, id, index);
  }

  // The vector cores load it, and their copies take no rows that overlap.
  Access TraceMask() const {
    const ValueId id = value_.inputs[3];
    TensorIndex index{{Along(kBatchAxis), head_, Along(kQueryAxis), Along(kKeyAxis)}};
    for (size_t axis = 0; axis < index.by_axis.size(); ++axis) {
      if (ShapeOf(3)[axis].Is(1)) index.by_axis[axis] = {};
    }
    Access traced = TraceOperand(graph_, storage_, id, index, nest_.axes, false);
    const Expr& keys = ShapeOf(3)[3];
    const auto is_apart = [&](AxisId axis) {
      return !Has(traced.address.axes(), axis) ||
             IsNonNegative(Simplify(traced.address.CoefficientOf(axis) - keys));
    };
    const bool folds = (keys.Is(1) || traced.address.CoefficientOf(kKeyAxis).Is(1)) &&
                       is_apart(kMemberAxis) && is_apart(kQueryAxis);
    Access mask = folds ? traced : DenseOperand(graph_, id, index);
    if (!Has(mask.address.axes(), kKeyAxis)) mask.address.Add(Affine::Of(kKeyAxis), 1);
    return mask;
  }

  const Graph& graph_;
  const Value& value_;
  Storage& storage_;
  Nest nest_;
  Affine head_;  // Among q's heads.
};

}  // namespace

std::optional<OpId> FuseProduct(const Graph& graph, const Value& value, const TensorIndex& index,
                                bool is_alone, Storage& storage, Nest& nest) {
  return ProductFuser(graph, value, index, storage, nest).Fuse(is_alone);
}

Nest AttentionNest(const Graph& graph, const Value& value, TensorId tensor, const Expr& offset,
                   const Shape& strides, Storage& storage) {
  return AttentionFuser(graph, value, storage).Fuse(tensor, offset, strides);
}

}  // namespace tilesmith

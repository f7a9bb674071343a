#include "core/schedule/split.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/expr/simplify.h"
#include "core/schedule/layout.h"

namespace tilesmith {
namespace {

OpId Append(Nest& nest, NestOp op) {
  nest.ops.push_back(std::move(op));
  return static_cast<OpId>(nest.ops.size()) - 1;
}

void DropStores(Nest& nest) {
  std::erase_if(nest.ops,
                [](const NestOp& op) { return op.action == Action::kStore; });  // They come last.
}

const Value& SumOfParts() {
  static const Value sum{.op = Op::kReduceSum, .origin = kNoOrigin};
  return sum;
}

const Value& TotalsBefore() {
  static const Value scan{.op = Op::kCumSum, .origin = kNoOrigin, .exclusive = true};
  return scan;
}

// The way from a nest that makes partial results to the nest that joins them. In workspace the
// parts come outermost, but those of a TopK follow one another along each row, where it ranks them
// again.
class Parts {
 public:
  Parts(Nest& first, std::vector<ir::Tensor>& tensors) : first_(first), tensors_(tensors) {
    const AxisList kept = first.Ordered(first.LoopAxes() & ~first.ReducedAxes());
    const AxisId joined = first.Ordered(first.ReducedAxes()).front();
    const auto ranking = std::ranges::find_if(first.ops, [](const NestOp& op) {
      return op.action == Action::kReduce && op.value->op == Op::kTopK;
    });
    const bool ranks = ranking != first.ops.end();
    join_ = {
        .axes = first.axes, .order = kept, .transposes = first.transposes, .joins_parts = true};
    join_.order.insert(ranks ? join_.order.end() : join_.order.begin(), joined);
    const Expr part = ranks ? ranking->value->type.shape.back() : 1;
    join_.axes[joined] = {.extent = part, .base = joined, .reduced = true};
    elements_ = part;
    for (size_t place = kept.size(); place-- > 0;) {
      one_part_.Add(Affine::Of(kept[place]), elements_);
      elements_ = Simplify(elements_ * first.axes[kept[place]].extent);
    }
    all_parts_ = one_part_;
    all_parts_.Add(Affine::Of(joined), ranks ? 1 : elements_);
    if (ranks && !ranking->own_axes.empty()) one_part_.Add(Affine::Of(ranking->own_axes[0]), 1);
    part_stride_ = ranks ? part : elements_;
    rows_hold_parts_ = ranks;
  }

  Nest& join() { return join_; }

  // Stores `partial` of the first nest, and returns the joining nest's load of all of them.
  OpId PassOn(OpId partial) {
    const DType dtype = first_.ops[partial].dtype;
    const TensorId tensor = NewTensor(dtype);
    stores_.push_back({.action = Action::kStore,
                       .dtype = dtype,
                       .inputs = {partial},
                       .axes = one_part_.axes(),
                       .access = OnePart(tensor)});
    return Append(join_, {.action = Action::kLoad,
                          .dtype = dtype,
                          .axes = all_parts_.axes(),
                          .access = AllParts(tensor)});
  }

  // Stores `result` of the joining nest, which has one for each part, and returns a load of a
  // part's.
  NestOp PassBack(OpId result) {
    const DType dtype = join_.ops[result].dtype;
    const TensorId tensor = NewTensor(dtype);
    Append(join_, {.action = Action::kStore,
                   .dtype = dtype,
                   .inputs = {result},
                   .axes = all_parts_.axes(),
                   .access = AllParts(tensor)});
    return {.action = Action::kLoad,
            .dtype = dtype,
            .axes = one_part_.axes(),
            .access = OnePart(tensor)};
  }

  // Leaves the first nest with only what the stores of its partial results need.
  Nest Finish() {
    first_.ops.insert(first_.ops.end(), stores_.begin(), stores_.end());
    for (Nest* nest : {&first_, &join_}) {
      DropDeadOps(*nest);
      FindMemoryOrders(*nest);
    }
    return std::move(join_);
  }

 private:
  TensorId NewTensor(DType dtype) {
    tensors_.push_back({.dtype = dtype, .elements = elements_});
    return static_cast<TensorId>(tensors_.size()) - 1;
  }

  Access OnePart(TensorId tensor) const {
    return {.tensor = tensor,
            .address = one_part_,
            .part_stride = part_stride_,
            .rows_hold_parts = rows_hold_parts_};
  }

  Access AllParts(TensorId tensor) const {
    return {.tensor = tensor, .address = all_parts_, .rows_hold_parts = rows_hold_parts_};
  }

  Nest& first_;
  std::vector<ir::Tensor>& tensors_;
  Nest join_;
  std::vector<NestOp> stores_;
  Affine one_part_;
  Affine all_parts_;
  Expr elements_;
  Expr part_stride_;
  bool rows_hold_parts_ = false;
};

// Turns `nest` into the phase that reduces each part, and returns the one that joins the parts and
// does the rest.
Nest SplitReduction(Nest& nest, std::vector<ir::Tensor>& tensors) {
  Parts parts(nest, tensors);
  const std::vector<NestOp> ops = nest.ops;
  DropStores(nest);
  std::vector<OpId> moved;
  for (OpId id = 0; id < std::ssize(ops); ++id) {
    NestOp op = ops[id];
    for (OpId& input : op.inputs) input = moved[input];
    if (op.action == Action::kReduce) {
      op.inputs = {parts.PassOn(id)};
      if (op.value->op == Op::kArgMax || op.value->op == Op::kTopK) {
        const OpId best = Append(nest, {.action = Action::kBestValue,
                                        .dtype = ops[ops[id].inputs[0]].dtype,
                                        .value = op.value,
                                        .inputs = {id},
                                        .axes = op.axes});
        op.inputs.insert(op.inputs.begin(), parts.PassOn(best));
      }
    }
    moved.push_back(Append(parts.join(), std::move(op)));
  }
  return parts.Finish();
}

// One nest sums each part, one adds up the sums before each, and the last scans from those.
void SplitScans(Partition& partition) {
  Nest& sums = partition.nests.back();
  Nest scans = sums;
  scans.resumes = true;
  Parts parts(sums, partition.tensors);
  DropStores(sums);
  const std::vector<NestOp> ops = std::exchange(scans.ops, {});
  std::vector<OpId> moved;
  for (NestOp op : ops) {
    const OpId source = op.inputs.empty() ? 0 : op.inputs[0];
    for (OpId& input : op.inputs) input = moved[input];
    if (op.action == Action::kScan) {
      const OpId sum = Append(sums, {.action = Action::kReduce,
                                     .dtype = op.dtype,
                                     .value = &SumOfParts(),
                                     .inputs = {source},
                                     .axes = op.axes & ~sums.ReducedAxes()});
      const OpId all = parts.PassOn(sum);
      const OpId before = Append(parts.join(), {.action = Action::kScan,
                                                .dtype = op.dtype,
                                                .value = &TotalsBefore(),
                                                .inputs = {all},
                                                .axes = parts.join().ops[all].axes});
      op.inputs.push_back(Append(scans, parts.PassBack(before)));
    }
    moved.push_back(Append(scans, std::move(op)));
  }
  FindMemoryOrders(scans);
  Nest totals = parts.Finish();
  partition.nests.push_back(std::move(totals));
  partition.nests.push_back(std::move(scans));
}

bool HasOnlyPlainReductions(const Nest& nest) {
  return nest.axes.size() == nest.order.size() && nest.Does(Action::kReduce) &&
         !nest.Does(Action::kScan);
}

// Whether `columns` reduces just the axes that `rows` keeps.
bool AreCrossed(const Nest& rows, const Nest& columns) {
  const auto is_crossed = [](const Axis& a, const Axis& b) {
    return a.extent == b.extent && a.reduced != b.reduced;
  };
  const auto cannot_accumulate = [&](const NestOp& op) {
    return (op.action == Action::kReduce && op.value->op == Op::kArgMax) ||
           (op.action == Action::kStore && (op.axes & columns.ReducedAxes()) != 0);
  };
  // Each of the column reductions must be the only one on its way from the inputs.
  std::vector<bool> follows_reduction;
  for (const NestOp& op : columns.ops) {
    const bool follows =
        std::ranges::any_of(op.inputs, [&](OpId id) { return follows_reduction[id]; });
    if (follows && op.action == Action::kReduce) return false;
    follows_reduction.push_back(follows || op.action == Action::kReduce);
  }
  return rows.stage == columns.stage && HasOnlyPlainReductions(rows) &&
         HasOnlyPlainReductions(columns) && rows.axes.back().reduced &&
         std::ranges::equal(rows.axes, columns.axes, is_crossed) &&
         !rows.Does(Action::kReduceOnCore) && std::ranges::none_of(columns.ops, cannot_accumulate);
}

// Adds the ops of `from` to `to`, but for those that it has already.
void MergeOps(const Nest& from, Nest& to) {
  std::vector<OpId> moved;
  for (NestOp op : from.ops) {
    for (OpId& input : op.inputs) input = moved[input];
    if (op.action == Action::kReduce) op.action = Action::kReduceOnCore;
    const auto same = std::ranges::find_if(to.ops, [&](const NestOp& other) {
      return other.action == op.action && other.value == op.value && other.inputs == op.inputs &&
             other.access.tensor == op.access.tensor && other.access.address == op.access.address &&
             other.access.lookups.empty() && op.access.lookups.empty();
    });
    moved.push_back(same != to.ops.end() ? static_cast<OpId>(same - to.ops.begin())
                                         : Append(to, std::move(op)));
  }
}

}  // namespace

void SplitLastNest(Partition& partition) {
  Nest& nest = partition.nests.back();
  const auto is_tiled = [&](AxisId axis) {
    return nest.axes[axis].reduced && !nest.axes[axis].whole;
  };
  if (nest.Does(Action::kScan) && std::ranges::any_of(nest.order, is_tiled)) {
    nest.split = true;
    SplitScans(partition);
  } else if (nest.Does(Action::kReduce)) {
    nest.split = true;
    Nest join = SplitReduction(nest, partition.tensors);
    partition.nests.push_back(std::move(join));
  }
}

bool JoinColumnReductions(Partition& partition) {
  // Looking further would take quadratic time.
  constexpr ptrdiff_t kNestsSearched = 8;
  // An output that takes an input's memory was made safe for the nests as they are.
  if (!partition.in_place.empty()) return false;
  AssignStages(partition);
  std::vector<Nest>& nests = partition.nests;
  std::ranges::stable_sort(nests, {}, &Nest::stage);
  bool found = false;
  for (ptrdiff_t rows = 0; rows < std::ssize(nests); ++rows) {
    const auto first = nests.begin() + std::max<ptrdiff_t>(rows - kNestsSearched, 0);
    const auto last = nests.begin() + std::min(rows + kNestsSearched, std::ssize(nests));
    const auto columns = std::find_if(first, last, [&](const Nest& other) {
      return !other.joins_parts && AreCrossed(nests[rows], other);
    });
    if (columns == last) continue;
    Nest join = SplitReduction(*columns, partition.tensors);
    MergeOps(*columns, nests[rows]);
    rows -= columns - nests.begin() < rows ? 1 : 0;
    nests.erase(columns);
    nests.insert(nests.begin() + ++rows, std::move(join));
    found = true;
  }
  return found;
}

}  // namespace tilesmith

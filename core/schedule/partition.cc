// Works from the outputs back. A *root* is a value that has to reach device memory. The latest root
// starts a nest, roots of the same form join it, and what the nest cannot compute becomes a new
// root. A nest only ever waits for nests built after it, so they run in the reverse order.
#include "core/schedule/partition.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "core/base/error.h"
#include "core/expr/simplify.h"
#include "core/schedule/fuse_product.h"
#include "core/schedule/in_place.h"
#include "core/schedule/survey.h"

namespace tilesmith {
namespace {

constexpr int64_t kWorkPerOp = 16;
constexpr size_t kMaxRootsPerNest = 8;
constexpr int kRootsTriedPerNest = 32;
// An output at the end of a longer chain is read back, not computed again.
constexpr int kMaxRecomputedDepth = 8;
// A value at the end of a longer chain is stored if another nest needs it too. That takes about as
// long as so many ops.
constexpr int kMaxSharedDepth = 32;

// A deep graph is cut into bands of so many ops and reductions, so that all of a band's nests start
// from the same stored values and none computes its way back to the inputs.
constexpr int kOpsPerBand = 256;
constexpr int kReductionsPerBand = 6;

struct Root {
  ValueId value;
  TensorId tensor;
  Expr offset;
  Shape strides;
  bool fills_tensor = true;  // False if the tensor is not just this value, as for a concat's input.
  const Value* scatter = nullptr;  // The ScatterND whose updates it is.
};

class Partitioner final : public Storage {
 public:
  // The products in `stored` are computed by nests that do nothing else.
  Partitioner(const Graph& graph, const Survey& facts, const Policy& policy,
              const std::set<ValueId>& stored)
      : graph_(graph),
        policy_(policy),
        stored_(stored),
        facts_(facts),
        places_(graph.values.size()) {}

  absl::StatusOr<Partition> Run(WorkBudget& budget) {
    TS_RETURN_IF_ERROR(budget.Spend(kWorkPerOp / 2 * std::ssize(graph_.values)));
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (graph_[id].op == Op::kInput)
        places_[id] = {AddTensor(graph_[id].type, TensorRole::kInput, graph_[id].origin), true};
    }
    for (size_t position = 0; position < graph_.outputs.size(); ++position) {
      AddRoot(graph_.outputs[position], TensorRole::kOutput, static_cast<int>(position));
    }
    for (const auto& [output, input] : graph_.in_place) {
      const auto is_input = [&](const ir::Tensor& tensor) {
        return tensor.role == TensorRole::kInput && tensor.position == input;
      };
      const auto found = std::ranges::find_if(partition_.tensors, is_input);
      const auto first_output = std::ssize(partition_.tensors) - std::ssize(graph_.outputs);
      const ValueId result = graph_.outputs[output];
      if (graph_[result].op == Op::kScatterND && facts_[result].uses == 0 &&
          pending_.count(result) == 1) {
        final_scatters_.push_back(result);
      }
      if (found != partition_.tensors.end())
        partition_.in_place.emplace_back(first_output + output, found - partition_.tensors.begin());
    }
    for (const ValueId product : stored_) Require(product);
    while (!pending_.empty()) {
      const Root top = Take(Next());
      if (IsCopiedInParts(top.value)) {
        AddParts(top);
        TS_RETURN_IF_ERROR(budget.Spend(kWorkPerOp * std::ssize(graph_[top.value].inputs)));
      } else if (IsStoredRearranged(top)) {
        AddUnarranged(top);
      } else {
        const int64_t before = computations_;
        if (graph_[top.value].op == Op::kScatterND && !Find(top.value)) {
          BuildScatter(top);
        } else if (graph_[top.value].op == Op::kAttention && !Find(top.value)) {
          partition_.nests.push_back(
              AttentionNest(graph_, graph_[top.value], top.tensor, top.offset, top.strides, *this));
        } else {
          BuildNest(top);
        }
        const int64_t ops = computations_ - before + std::ssize(partition_.nests.back().ops);
        TS_RETURN_IF_ERROR(budget.Spend(kWorkPerOp * ops));
      }
    }
    std::ranges::reverse(partition_.nests);
    WriteInPlace(partition_);
    return std::move(partition_);
  }

  std::optional<TensorId> Find(ValueId value) const override {
    const Place& place = places_[value];
    return place.is_read || facts_[value].ops_deep > kMaxRecomputedDepth ? place.tensor
                                                                         : std::nullopt;
  }

  TensorId Require(ValueId value) override {
    Place& place = places_[BeforeReshapes(value)];
    if (!place.tensor) AddRoot(value, TensorRole::kWorkspace, 0);
    place.is_read = true;
    return *place.tensor;
  }

  bool IsFarBehind(ValueId value) const override {
    if (const Survey::Facts& facts = facts_[value];
        facts.unstored_deep > kMaxSharedDepth && facts.first_output) {
      const ValueId reader = BeforeReshapes(*facts.first_output);
      if (reader > value && pending_.contains(reader)) return true;
    }
    return BandOf(value) < band_ && facts_[value].ops_deep > kMaxRecomputedDepth;
  }

  int CountComputation(ValueId value) override {
    ++computations_;
    return places_[value].computations++;
  }

 private:
  using Pending = std::multimap<ValueId, Root, std::greater<>>;

  struct Place {
    std::optional<TensorId> tensor;  // An input's, or that of a root that no nest has taken yet.
    bool is_read = false;
    int computations = 0;
  };

  int BandOf(ValueId value) const {
    return facts_[value].ops_deep / kOpsPerBand +
           std::max(facts_[value].reductions_deep - 1, 0) / kReductionsPerBand;
  }

  bool IsProduct(ValueId id) const { return InfoOf(graph_[id].op).kind == OpKind::kProduct; }

  ValueId BeforeReshapes(ValueId value) const {
    while (graph_[value].op == Op::kReshape) value = graph_[value].inputs[0];
    return value;
  }

  TensorId AddTensor(const TensorType& type, TensorRole role, int position) {
    partition_.tensors.push_back({role, position, type.dtype, Simplify(Product(type.shape))});
    return static_cast<TensorId>(partition_.tensors.size()) - 1;
  }

  void AddRoot(ValueId value, TensorRole role, int position) {
    value = BeforeReshapes(value);
    const TensorId tensor = AddTensor(graph_[value].type, role, position);
    if (!places_[value].tensor) places_[value].tensor = tensor;
    pending_.emplace(value, Root{value, tensor, 0, StridesOf(graph_[value].type.shape)});
  }

  // A scatter in place goes first if nothing reads it, so that it runs after all that read the old
  // values.
  Pending::iterator Next() {
    while (!final_scatters_.empty()) {
      const auto root = pending_.find(final_scatters_.back());
      final_scatters_.pop_back();
      if (root != pending_.end()) return root;
    }
    return Latest();
  }

  // Of the latest value's roots, the one that the others can copy from goes last, so it runs first.
  Pending::iterator Latest() {
    const auto first = pending_.begin();
    const auto second = std::next(first);
    const bool is_source = first->second.fills_tensor && Find(first->first) == first->second.tensor;
    return is_source && second != pending_.end() && second->first == first->first ? second : first;
  }

  // Nests built from now on run before this root is stored, so they cannot read it.
  Root Take(Pending::iterator entry) {
    Root root = std::move(pending_.extract(entry).mapped());
    Place& place = places_[root.value];
    if (root.fills_tensor && place.tensor == root.tensor) {
      place.tensor.reset();
      place.is_read = false;
    }
    return root;
  }

  bool IsCopiedInParts(ValueId id) const {
    return graph_[id].op == Op::kConcat && !JoinsOnChip(graph_[id], policy_) && !Find(id);
  }

  // Each input of a concat is stored straight into its part of the result.
  void AddParts(const Root& whole) {
    const Value& concat = graph_[whole.value];
    const int axis = concat.axes[0];
    Expr offset = whole.offset;
    for (const ValueId input : concat.inputs) {
      // Concats that share concats would multiply their parts, so a shared one is stored once.
      if (graph_[input].op == Op::kConcat && facts_[input].uses > 1) Require(input);
      pending_.emplace(input, Root{input, whole.tensor, offset, whole.strides, false});
      offset = Simplify(offset + graph_[input].type.shape[axis] * whole.strides[axis]);
    }
  }

  // A reduction fixes its nest's loops, so a transpose or flip after it becomes the store's
  // strides.
  bool IsStoredRearranged(const Root& root) const {
    const Value& value = graph_[root.value];
    // An attention's rows can go anywhere.
    if (value.op == Op::kTranspose && graph_[value.inputs[0]].op == Op::kAttention) {
      return value.axes.back() == 3 && root.strides.back().Is(1) &&
             facts_[value.inputs[0]].uses == 1 && !places_[value.inputs[0]].tensor &&
             !Find(root.value);
    }
    if (value.op == Op::kTranspose || value.op == Op::kReshape) {
      // A scatter writes only its updates, wherever its result is to lie.
      ValueId source = value.inputs[0];
      while (facts_[source].uses == 1 && graph_[source].op == Op::kReshape)
        source = graph_[source].inputs[0];
      const bool keeps_axes =
          value.op == Op::kTranspose ||
          WithoutOnes(value.type.shape) == WithoutOnes(graph_[value.inputs[0]].type.shape);
      if (keeps_axes && graph_[source].op == Op::kScatterND && facts_[source].uses == 1 &&
          !places_[source].tensor && !Find(root.value)) {
        return true;
      }
    }
    const bool flips = value.op == Op::kSlice && value.step.Is(-1) &&
                       value.type.shape == graph_[value.inputs[0]].type.shape;
    return (flips || (policy_.transpose_on_chip && value.op == Op::kTranspose)) &&
           !Find(root.value) && facts_[value.inputs[0]].reduction.has_value();
  }

  void AddUnarranged(const Root& root) {
    const Value& move = graph_[root.value];
    Root before{move.inputs[0], root.tensor, root.offset, root.strides, false};
    if (move.op == Op::kTranspose) {
      for (size_t axis = 0; axis < root.strides.size(); ++axis)
        before.strides[move.axes[axis]] = root.strides[axis];
    } else if (move.op == Op::kReshape) {
      before.strides.clear();
      size_t axis = 0;
      for (const Expr& extent : graph_[before.value].type.shape) {
        while (!extent.Is(1) && move.type.shape[axis].Is(1)) ++axis;
        before.strides.push_back(extent.Is(1) ? 1 : root.strides[axis++]);
      }
    } else {
      Expr& stride = before.strides[move.axes[0]];
      before.offset = Simplify(root.offset + (move.type.shape[move.axes[0]] - 1) * stride);
      stride = Simplify(0 - stride);
    }
    pending_.emplace(before.value, std::move(before));
  }

  // The data is stored first, and so its nest is built later.
  void BuildScatter(const Root& root) {
    const Value& scatter = graph_[root.value];
    // In place, the updates must all be known before the first is written.
    if (facts_[scatter.inputs[2]].follows_in_place_input) Require(scatter.inputs[2]);
    BuildNest({scatter.inputs[2], root.tensor, root.offset, root.strides, false, &scatter});
    pending_.emplace(scatter.inputs[0],
                     Root{scatter.inputs[0], root.tensor, root.offset, root.strides, false});
  }

  Access AccessOf(const Root& root, absl::Span<const Affine> index) {
    Access access{root.tensor, {root.offset}};
    size_t axis = 0;
    if (root.scatter != nullptr) {
      const Shape& indices = graph_[root.scatter->inputs[1]].type.shape;
      Affine entry = Flatten(index.first(indices.size() - 1), indices);
      index.remove_prefix(indices.size() - 1);
      for (; axis + index.size() < root.strides.size(); ++axis, entry.offset += 1) {
        access.lookups.push_back({Require(root.scatter->inputs[1]), entry,
                                  root.scatter->type.shape[axis], root.strides[axis]});
      }
    }
    for (const Affine& place : index) access.address.Add(place, root.strides[axis++]);
    return access;
  }

  LoopForm FormOf(const Root& root) const {
    const bool is_copied = Find(root.value).value_or(root.tensor) != root.tensor;
    return is_copied ? LoopForm{facts_[root.value].loops} : facts_.LoopsFor(root.value, policy_);
  }

  // Takes the roots that can share the loops of `form`, which may gain their reduced axes.
  std::vector<std::pair<Root, bool>> TakeCompanions(const Root& top, LoopForm& form) {
    std::vector<std::pair<Root, bool>> companions;
    const bool split = policy_.Splits(form.keeps_rows_whole);
    int tries = top.scatter == nullptr && !IsProduct(top.value) ? kRootsTriedPerNest : 0;
    for (auto next = pending_.begin();
         next != pending_.end() && tries-- > 0 && companions.size() + 1 < kMaxRootsPerNest;) {
      const auto entry = next++;
      const ValueId id = entry->first;
      const LoopForm other = FormOf(entry->second);
      const bool same_loops =
          other.extents == form.extents && other.ranked == form.ranked &&
          (!split || (other.scans == form.scans && !other.keeps_rows_whole)) &&
          (other.reduced == form.reduced || (!split && (other.reduced == 0 || form.reduced == 0)));
      // Of two roots that other nests read, the deeper one probably reads the other too.
      const bool may_be_needed = (split || places_[id].is_read) &&
                                 facts_[id].reductions_deep != facts_[top.value].reductions_deep;
      // A nest has one product.
      const bool has_other_product =
          IsProduct(id) || facts_[id].product != facts_[top.value].product;
      if (!same_loops || has_other_product || IsFarBehind(id) || may_be_needed ||
          (id == top.value && Find(id)) ||
          (graph_[id].op == Op::kConcat && !JoinsOnChip(graph_[id], policy_)) ||
          graph_[id].op == Op::kScatterND || IsStoredRearranged(entry->second))
        continue;
      form.reduced |= other.reduced;
      companions.emplace_back(Take(entry), other.is_reduced);
    }
    return companions;
  }

  void BuildNest(const Root& top) {
    band_ = BandOf(top.value);
    LoopForm form = FormOf(top);
    std::vector<std::pair<Root, bool>> roots = TakeCompanions(top, form);
    roots.emplace(roots.begin(), top, form.is_reduced);

    Nest nest{.keeps_rows_whole = form.keeps_rows_whole, .scans = form.scans};
    for (AxisId axis = 0; axis < std::ssize(form.extents); ++axis) {
      nest.axes.push_back({form.extents[axis], axis, Has(form.reduced, axis)});
      nest.order.push_back(axis);
    }
    // The reduce calls take the reduced axes all last or all first.
    std::ranges::stable_partition(nest.order, [&](AxisId axis) {
      return nest.axes[axis].reduced != nest.axes.back().reduced;
    });

    const auto results = static_cast<AxisId>(nest.axes.size());
    if (!form.ranked.Is(1)) nest.axes.push_back({form.ranked, results - 1, true, /*whole=*/true});

    Fuser fuser(graph_, policy_, *this, nest);
    std::vector<NestOp> stores;
    for (const auto& [root, is_reduced] : roots) {
      const TensorType& type = graph_[root.value].type;
      TensorIndex index;
      AxisList axes;
      for (AxisId axis = 0; axis < std::ssize(form.extents); ++axis) {
        if (!is_reduced || !nest.axes[axis].reduced) axes.push_back(axis);
      }
      if (is_reduced && !form.ranked.Is(1)) axes.push_back(results);
      for (const Expr& extent : type.shape)
        index.by_axis.push_back(TakeAxes(extent, nest, axes).value());
      NestOp store{
          .action = Action::kStore, .dtype = type.dtype, .access = AccessOf(root, index.by_axis)};
      store.axes = store.access.address.axes() | store.access.lookup_axes();
      const bool is_alone = IsProduct(root.value) && root.scatter == nullptr && !Find(root.value);
      store.inputs = {
          is_alone ? FuseProduct(graph_, graph_[root.value], index, is_alone, *this, nest).value()
                   : fuser.Pull(root.value, index)};
      stores.push_back(std::move(store));
    }
    // Earlier values first, so that their buffers are free for the later ones.
    nest.ops.insert(nest.ops.end(), stores.rbegin(), stores.rend());
    partition_.nests.push_back(std::move(nest));
  }

  const Graph& graph_;
  const Policy& policy_;
  const std::set<ValueId>& stored_;
  const Survey& facts_;
  std::vector<Place> places_;
  Pending pending_;
  std::vector<ValueId> final_scatters_;
  int64_t computations_ = 0;
  int band_ = 0;  // Of the nest in hand.
  Partition partition_;
};

// Adds the products that several nests compute, or whose nest has moves on chip, which cut across
// the cube's blocks. Returns whether it found any.
bool FindProductsToStore(const Graph& graph, const Partition& partition,
                         std::set<ValueId>& stored) {
  const size_t before = stored.size();
  std::set<ValueId> seen;
  for (const Nest& nest : partition.nests) {
    if (!nest.product) continue;
    const auto id = static_cast<ValueId>(nest.product->value - graph.values.data());
    const bool has_stand_ins =
        graph[id].op != Op::kAttention &&
        (nest.axes.size() > nest.order.size() || std::ranges::any_of(nest.axes, &Axis::whole));
    if (!seen.insert(id).second || has_stand_ins) stored.insert(id);
  }
  return stored.size() > before;
}

}  // namespace

absl::StatusOr<Partition> PartitionGraph(const Graph& graph, const Survey& facts,
                                         const Policy& policy, WorkBudget& budget) {
  for (std::set<ValueId> stored;;) {
    TS_ASSIGN_OR_RETURN(Partition partition, Partitioner(graph, facts, policy, stored).Run(budget));
    if (!FindProductsToStore(graph, partition, stored)) return partition;
  }
}

}  // namespace tilesmith

// Works from the outputs back. A *root* is a value that has to reach device memory. The latest root
// starts a nest, roots of the same form join it, and what the nest cannot compute becomes a new
// root. A nest only ever waits for nests built after it, so they run in the reverse order.
#include "core/schedule/partition.h"

#include <algorithm>
#include <functional>
#include <map>

#include "core/expr/simplify.h"

namespace tilesmith {
namespace {

constexpr size_t kMaxRootsPerNest = 8;
constexpr int kRootsTriedPerNest = 32;
// An output at the end of a longer chain is read back, not computed again.
constexpr int kMaxRecomputedDepth = 8;

// A deep graph is cut into bands of so many ops and reductions, so that all of a band's nests start
// from the same stored values and none computes its way back to the inputs.
constexpr int kOpsPerBand = 256;
constexpr int kReductionsPerBand = 6;

struct Root {
  ValueId value;
  TensorId tensor;
  Expr offset;
  Shape strides;
  bool fills_tensor = true;  // False for one part of a concat.
};

// The loops that a root would like: its own axes or, around a reduction, those of what is reduced.
struct Form {
  Shape extents;  // None is a static 1.
  AxisSet reduced = 0;
  bool is_reduced = false;  // The root lacks the reduced axes.
};

Shape WithoutOnes(Shape shape) {
  std::erase(shape, Expr(1));
  return shape;
}

class Partitioner final : public Storage {
 public:
  Partitioner(const Graph& graph, const Policy& policy)
      : graph_(graph), policy_(policy), facts_(graph.values.size()) {}

  Partition Run() {
    Survey();
    for (size_t position = 0; position < graph_.outputs.size(); ++position) {
      AddRoot(graph_.outputs[position], v1::GlobalTensor::ROLE_OUTPUT, static_cast<int>(position));
    }
    while (!pending_.empty()) {
      const Root top = Take(Latest());
      if (IsCopiedInParts(top.value)) {
        AddParts(top);
      } else {
        BuildNest(top);
      }
    }
    std::ranges::reverse(partition_.nests);
    return std::move(partition_);
  }

  std::optional<TensorId> Find(ValueId value) const override {
    const Facts& facts = facts_[value];
    return facts.is_read || facts.ops_deep > kMaxRecomputedDepth ? facts.tensor : std::nullopt;
  }

  TensorId Require(ValueId value) override {
    Facts& facts = facts_[BeforeReshapes(value)];
    if (!facts.tensor) AddRoot(value, v1::GlobalTensor::ROLE_WORKSPACE, 0);
    facts.is_read = true;
    return *facts.tensor;
  }

  bool IsFarBehind(ValueId value) const override {
    return BandOf(value) < band_ && facts_[value].ops_deep > kMaxRecomputedDepth;
  }

  int CountComputation(ValueId value) override { return facts_[value].computations++; }

 private:
  using Pending = std::multimap<ValueId, Root, std::greater<>>;

  struct Facts {
    std::optional<TensorId> tensor;  // An input's, or that of a root that no nest has taken yet.
    bool is_read = false;
    int computations = 0;
    int uses = 0;
    int ops_deep = 0;
    int reductions_deep = 0;
    // Its axes, split as finely as the reshapes before it need in order to be fused. None is 1.
    Shape loops;
    std::optional<ValueId> reduction;  // A nearby one that has this shape before or after it.
  };

  Shape LoopsOf(const Value& value) const {
    Shape loops = WithoutOnes(value.type.shape);
    const OpKind kind = InfoOf(value.op).kind;
    if (kind == OpKind::kReduction || (kind == OpKind::kMovement && value.op != Op::kReshape))
      return loops;
    for (const ValueId input : value.inputs) {
      const bool is_in_memory = graph_[input].op == Op::kInput;
      const bool is_whole =
          value.op == Op::kReshape || graph_[input].type.shape == value.type.shape;
      if (is_in_memory || !is_whole || facts_[input].loops == loops) continue;
      loops = CommonSplit(loops, facts_[input].loops).value_or(loops);
    }
    return loops;
  }

  // Whether `id` has the elements of the reduction's result, or of what it reduces, in their order.
  bool IsAround(ValueId id, const Value& reduction) const {
    const Shape& loops = facts_[id].loops;
    return loops == WithoutOnes(reduction.type.shape) ||
           CommonSplit(loops, WithoutOnes(graph_[reduction.inputs[0]].type.shape)) == loops;
  }

  void Survey() {
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const Value& value = graph_[id];
      Facts& facts = facts_[id];
      facts.loops = LoopsOf(value);
      const OpKind kind = InfoOf(value.op).kind;
      const bool keeps_order =
          kind != OpKind::kMovement || value.op == Op::kReshape || value.op == Op::kExpand;
      for (const ValueId input : value.inputs) {
        ++facts_[input].uses;
        facts.ops_deep = std::max(facts.ops_deep, facts_[input].ops_deep + 1);
        facts.reductions_deep = std::max(facts.reductions_deep, facts_[input].reductions_deep);
        const auto nearby = facts_[input].reduction;
        if (keeps_order && facts.reduction < nearby && IsAround(id, graph_[*nearby]))
          facts.reduction = nearby;
      }
      if (kind == OpKind::kReduction) {
        facts.reduction = id;
        ++facts.reductions_deep;
      } else if (value.op == Op::kInput) {
        facts.tensor = AddTensor(value.type, v1::GlobalTensor::ROLE_INPUT, value.origin);
        facts.is_read = true;
      }
    }
  }

  int BandOf(ValueId value) const {
    return facts_[value].ops_deep / kOpsPerBand +
           std::max(facts_[value].reductions_deep - 1, 0) / kReductionsPerBand;
  }

  ValueId BeforeReshapes(ValueId value) const {
    while (graph_[value].op == Op::kReshape) value = graph_[value].inputs[0];
    return value;
  }

  TensorId AddTensor(const TensorType& type, v1::GlobalTensor::Role role, int position) {
    partition_.tensors.push_back({role, position, type.dtype, Simplify(Product(type.shape))});
    return static_cast<TensorId>(partition_.tensors.size()) - 1;
  }

  void AddRoot(ValueId value, v1::GlobalTensor::Role role, int position) {
    value = BeforeReshapes(value);
    const TensorId tensor = AddTensor(graph_[value].type, role, position);
    if (!facts_[value].tensor) facts_[value].tensor = tensor;
    pending_.emplace(value, Root{value, tensor, 0, StridesOf(graph_[value].type.shape)});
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
    Facts& facts = facts_[root.value];
    if (root.fills_tensor && facts.tensor == root.tensor) {
      facts.tensor.reset();
      facts.is_read = false;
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

  Form FormOf(const Root& root) const {
    const ValueId id = root.value;
    Form own{facts_[id].loops};
    const bool is_copied = Find(id).value_or(root.tensor) != root.tensor;
    if (!facts_[id].reduction || is_copied) return own;
    const Value& reduction = graph_[*facts_[id].reduction];
    const Shape& before = graph_[reduction.inputs[0]].type.shape;
    const bool is_reduced = own.extents == WithoutOnes(reduction.type.shape);
    Form form{.extents = is_reduced ? WithoutOnes(before) : own.extents, .is_reduced = is_reduced};
    AxisId next = 0;
    for (int axis = 0; axis < std::ssize(before); ++axis) {
      for (Expr covered = 1; covered != before[axis]; ++next) {
        covered *= form.extents[next];
        if (std::ranges::count(reduction.axes, axis) > 0) form.reduced |= Only(next);
      }
    }
    return form.is_reduced || policy_.reductions != Policy::Reductions::kSplit ? form : own;
  }

  // Takes the roots that can share the loops of `form`, which may gain their reduced axes.
  std::vector<std::pair<Root, bool>> TakeCompanions(const Root& top, Form& form) {
    std::vector<std::pair<Root, bool>> companions;
    const bool split = policy_.reductions == Policy::Reductions::kSplit;
    int tries = kRootsTriedPerNest;
    for (auto next = pending_.begin();
         next != pending_.end() && tries-- > 0 && companions.size() + 1 < kMaxRootsPerNest;) {
      const auto entry = next++;
      const ValueId id = entry->first;
      const Form other = FormOf(entry->second);
      const bool same_loops =
          other.extents == form.extents &&
          (other.reduced == form.reduced || (!split && (other.reduced == 0 || form.reduced == 0)));
      // Of two roots that other nests read, the deeper one probably reads the other too.
      const bool may_be_needed = (split || facts_[id].is_read) &&
                                 facts_[id].reductions_deep != facts_[top.value].reductions_deep;
      if (!same_loops || IsFarBehind(id) || may_be_needed || (id == top.value && Find(id)) ||
          (graph_[id].op == Op::kConcat && !JoinsOnChip(graph_[id], policy_)))
        continue;
      form.reduced |= other.reduced;
      companions.emplace_back(Take(entry), other.is_reduced);
    }
    return companions;
  }

  void BuildNest(const Root& top) {
    band_ = BandOf(top.value);
    Form form = FormOf(top);
    std::vector<std::pair<Root, bool>> roots = TakeCompanions(top, form);
    roots.emplace(roots.begin(), top, form.is_reduced);

    Nest nest;
    for (AxisId axis = 0; axis < std::ssize(form.extents); ++axis) {
      nest.axes.push_back({form.extents[axis], axis, Has(form.reduced, axis)});
      nest.order.push_back(axis);
    }
    // The reduce calls take the reduced axes all last or all first.
    std::ranges::stable_partition(nest.order, [&](AxisId axis) {
      return nest.axes[axis].reduced != nest.axes.back().reduced;
    });

    Fuser fuser(graph_, policy_, *this, nest);
    std::vector<NestOp> stores;
    for (const auto& [root, is_reduced] : roots) {
      const TensorType& type = graph_[root.value].type;
      NestOp store{
          .action = Action::kStore, .dtype = type.dtype, .access = {root.tensor, {root.offset}}};
      TensorIndex index{.by_axis = std::vector<Affine>(type.shape.size())};
      AxisList axes;
      for (AxisId axis = 0; axis < std::ssize(form.extents); ++axis) {
        if (!is_reduced || !nest.axes[axis].reduced) axes.push_back(axis);
      }
      for (size_t place = 0; place < type.shape.size(); ++place) {
        index.by_axis[place] = TakeAxes(type.shape[place], nest, axes).value();
        store.access.address.Add(index.by_axis[place], root.strides[place]);
      }
      store.axes = store.access.address.axes();
      store.inputs = {fuser.Pull(root.value, index)};
      stores.push_back(std::move(store));
    }
    // Earlier values first, so that their buffers are free for the later ones.
    nest.ops.insert(nest.ops.end(), stores.rbegin(), stores.rend());
    partition_.nests.push_back(std::move(nest));
  }

  const Graph& graph_;
  const Policy& policy_;
  std::vector<Facts> facts_;
  Pending pending_;
  int band_ = 0;  // Of the nest in hand.
  Partition partition_;
};

}  // namespace

Partition PartitionGraph(const Graph& graph, const Policy& policy) {
  return Partitioner(graph, policy).Run();
}

}  // namespace tilesmith

#include "core/schedule/in_place.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tilesmith {
namespace {

bool Stores(const NestOp& op, TensorId tensor) {
  return op.action == Action::kStore && op.access.tensor == tensor;
}

bool Reads(const NestOp& op, TensorId tensor) {
  return (op.reads_tensor() && op.access.tensor == tensor) ||
         std::ranges::count(op.access.lookups, tensor, &Lookup::tensor) > 0;
}

bool HasSameElements(const NestOp& load, const NestOp& store) {
  return load.action == Action::kLoad && load.access.lookups.empty() &&
         store.access.lookups.empty() && load.access.address == store.access.address;
}

class InPlaceOutput {
 public:
  InPlaceOutput(Partition& partition, TensorId output, TensorId input)
      : partition_(partition), output_(output), input_(input) {}

  void Settle() {
    std::vector<std::pair<Nest*, Nest>> changes;
    bool is_written = false;
    for (Nest& nest : partition_.nests) {
      const Nest* form = &nest;
      if (std::ranges::any_of(nest.ops,
                              [&](const NestOp& op) { return ChangesNothing(nest, op); })) {
        Nest& shorter = changes.emplace_back(&nest, nest).second;
        std::erase_if(shorter.ops, [&](const NestOp& op) { return ChangesNothing(nest, op); });
        DropDeadOps(shorter);  // The stores come last, so no other op has moved.
        form = &shorter;
      }
      const bool reads =
          std::ranges::any_of(form->ops, [&](const NestOp& op) { return Reads(op, input_); });
      const bool writes =
          std::ranges::any_of(form->ops, [&](const NestOp& op) { return Stores(op, output_); });
      if (reads && (is_written || (writes && !ReadsBeforeItWrites(*form)))) {
        GoThroughWorkspace();
        return;
      }
      is_written = is_written || writes;
    }
    // A kernel has at least one nest.
    if (partition_.nests.size() == 1 && changes.size() == 1 && changes[0].second.ops.empty())
      return;
    for (auto& [nest, shorter] : changes) *nest = std::move(shorter);
    std::erase_if(partition_.nests, [](const Nest& nest) { return nest.ops.empty(); });
  }

 private:
  bool ChangesNothing(const Nest& nest, const NestOp& op) const {
    if (!Stores(op, output_)) return false;
    const NestOp& source = nest.ops[op.inputs[0]];
    return source.access.tensor == input_ && HasSameElements(source, op);
  }

  // Whether each item reads just the elements that it writes, and needs them in order to write
  // them.
  bool ReadsBeforeItWrites(const Nest& nest) const {
    const auto reads = [&](const NestOp& op) { return Reads(op, input_); };
    const auto stores = [&](const NestOp& op) { return Stores(op, output_); };
    const bool has_passes = nest.Does(Action::kReduce) || nest.Does(Action::kScan);
    if (std::ranges::count_if(nest.ops, reads) != 1 ||
        std::ranges::count_if(nest.ops, stores) != 1 ||
        (has_passes && std::ranges::count(nest.ops, Action::kStore, &NestOp::action) > 1)) {
      return false;
    }
    std::vector<bool> needs_load;
    needs_load.reserve(nest.ops.size());
    for (const NestOp& op : nest.ops) {
      needs_load.push_back(reads(op) ||
                           std::ranges::any_of(op.inputs, [&](OpId id) { return needs_load[id]; }));
    }
    const auto store = std::ranges::find_if(nest.ops, stores);
    return needs_load[store - nest.ops.begin()] &&
           HasSameElements(*std::ranges::find_if(nest.ops, reads), *store);
  }

  void GoThroughWorkspace() {
    const DType dtype = partition_.tensors[output_].dtype;
    const Expr elements = partition_.tensors[output_].elements;
    const auto workspace = static_cast<TensorId>(partition_.tensors.size());
    partition_.tensors.push_back({.dtype = dtype, .elements = elements});
    for (Nest& nest : partition_.nests) {
      for (NestOp& op : nest.ops) {
        if (op.has_tensor() && op.access.tensor == output_) op.access.tensor = workspace;
        for (Lookup& lookup : op.access.lookups) {
          if (lookup.tensor == output_) lookup.tensor = workspace;
        }
      }
    }
    Nest& copy = partition_.nests.emplace_back();
    Affine address;
    if (!elements.Is(1)) {
      copy.axes = {{.extent = elements}};
      copy.order = {0};
      address = Affine::Of(0);
    }
    const AxisSet axes = address.axes();
    copy.ops = {
        {.action = Action::kLoad, .dtype = dtype, .axes = axes, .access = {workspace, address}},
        {.action = Action::kStore,
         .dtype = dtype,
         .inputs = {0},
         .axes = axes,
         .access = {output_, address}}};
  }

  Partition& partition_;
  TensorId output_;
  TensorId input_;
};

}  // namespace

void WriteInPlace(Partition& partition) {
  for (const auto& [output, input] : partition.in_place)
    InPlaceOutput(partition, output, input).Settle();
}

}  // namespace tilesmith

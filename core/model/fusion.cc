#include "core/model/fusion.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <queue>
#include <tuple>
#include <utility>

#include "core/model/group_order.h"

namespace tilesmith::model {
namespace {

// Beyond these, a launch is a small part of a kernel's time, and compiles grow dear.
constexpr size_t kMaxTreeSteps = 32;
constexpr size_t kMaxKernelSteps = 64;
// Of a kernel's producers and of its consumers, the nearest so many are tried.
constexpr size_t kNeighboursTried = 6;

// A group has the number of one of its steps among the dataflow's.
struct Group {
  std::vector<StepId> steps;  // In order. Empty once it has joined another.
  int64_t cycles = 0;
  int merges = 0;
};

struct Merge {
  int64_t gain = 0;
  int producer = 0;
  int consumer = 0;
  int merges = 0;  // Of both groups, when it was priced.

  // Of equal gains the earlier goes first, which is the same one in every layer.
  bool operator<(const Merge& other) const {
    return std::tie(gain, other.producer, other.consumer) <
           std::tie(other.gain, producer, consumer);
  }
};

class Fuser {
 public:
  Fuser(const Model& model, const Dataflow& dataflow, const std::vector<int64_t>& cycles,
        Pricer& pricer)
      : model_(model),
        dataflow_(dataflow),
        pricer_(pricer),
        order_(static_cast<int>(cycles.size())),
        numbers_(model.step_count()) {
    for (int i = 0; i < std::ssize(cycles); ++i) {
      groups_.push_back({{dataflow.steps()[i]}, cycles[i]});
      numbers_[dataflow.steps()[i]] = i;
    }
    int last_left_out = -1;
    for (int i = 0; i < std::ssize(cycles); ++i) {
      const Step& step = model.step(dataflow.steps()[i]);
      for (const ValueId result : step.results) {
        for (const StepId reader : dataflow.ReadersOf(result)) order_.AddEdge(i, numbers_[reader]);
      }
      // They may have side effects, so they keep their order.
      if (step.role != Role::kLeftOut) continue;
      if (last_left_out >= 0) order_.AddEdge(last_left_out, i);
      last_left_out = i;
    }
  }

  absl::StatusOr<std::vector<std::vector<StepId>>> Run() && {
    TS_RETURN_IF_ERROR(MergeTrees());
    TS_RETURN_IF_ERROR(MergePairs());
    std::vector<int> order(groups_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int group) { return groups_[group].steps.empty(); });
    std::ranges::sort(order, {}, [&](int group) { return order_.PlaceOf(group); });
    TS_RETURN_IF_ERROR(MergeUnrelated(order));
    std::vector<std::vector<StepId>> kernels;
    for (const int group : order) {
      if (!groups_[group].steps.empty()) kernels.push_back(std::move(groups_[group].steps));
    }
    return kernels;
  }

 private:
  OpKind KindOf(StepId step) const { return InfoOf(model_.step(step).op).kind; }
  bool IsProduct(StepId step) const { return KindOf(step) == OpKind::kProduct; }
  bool IsPointwise(StepId step) const {
    const OpKind kind = KindOf(step);
    return kind == OpKind::kArithmetic || kind == OpKind::kElementwise ||
           kind == OpKind::kPredicate;
  }

  // Whether `step` joins the tree of `reader`, which alone reads it. A product takes only the rest
  // of its own node, such as a bias, which the cube may do by itself.
  bool Joins(StepId step, StepId reader, bool follows_product) const {
    if (dataflow_.StandsAlone(step) || dataflow_.StandsAlone(reader)) return false;
    const Step& next = model_.step(reader);
    const ValueId result = model_.step(step).results[0];
    if (std::ranges::count(next.inputs, result) == 0) return false;
    const bool shares_loops =
        IsPointwise(reader) && model_[result].type.shape == model_[next.results[0]].type.shape;
    if (follows_product) return shares_loops && next.origins[0] == model_.step(step).origins[0];
    return IsPointwise(step) && (shares_loops || KindOf(reader) == OpKind::kReduction);
  }

  absl::Status MergeTrees() {
    // The members of each group's tree so far, each before its reader.
    std::vector<std::vector<int>> trees(groups_.size());
    for (int i = 0; i < std::ssize(groups_); ++i) {
      std::vector<int> tree = std::move(trees[i]);
      tree.push_back(i);
      const StepId step = dataflow_.steps()[i];
      const auto is_product = [&](int member) { return IsProduct(dataflow_.steps()[member]); };
      if (order_.Consumers(i).size() == 1 && !dataflow_.StandsAlone(step)) {
        const int reader = *order_.Consumers(i).begin();
        if (Joins(step, dataflow_.steps()[reader], std::ranges::any_of(tree, is_product)) &&
            trees[reader].size() + tree.size() < kMaxTreeSteps) {
          trees[reader].insert(trees[reader].end(), tree.begin(), tree.end());
          continue;
        }
      }
      if (tree.size() > 1) TS_RETURN_IF_ERROR(TryTree(std::move(tree)));
    }
    return absl::OkStatus();
  }

  absl::Status TryTree(std::vector<int> tree) {
    std::ranges::sort(tree);
    std::vector<StepId> steps;
    int64_t apart = 0;
    for (const int member : tree) {
      steps.push_back(dataflow_.steps()[member]);
      apart += groups_[member].cycles;
    }
    TS_ASSIGN_OR_RETURN(const auto cycles, pricer_.TryCycles(model_, dataflow_.KernelOf(steps)));
    if (!cycles || *cycles >= apart) return absl::OkStatus();
    const int root = tree.back();
    for (size_t i = tree.size() - 1; i-- > 0;) Absorb(tree[i], root);
    groups_[root].cycles = *cycles;
    return absl::OkStatus();
  }

  std::vector<StepId> StepsOfBoth(int a, int b) const {
    std::vector<StepId> steps;
    std::ranges::merge(groups_[a].steps, groups_[b].steps, std::back_inserter(steps),
                       [&](StepId x, StepId y) { return numbers_[x] < numbers_[y]; });
    return steps;
  }

  void Absorb(int producer, int consumer) {
    groups_[consumer].steps = StepsOfBoth(producer, consumer);
    groups_[producer].steps = {};
    ++groups_[producer].merges;
    ++groups_[consumer].merges;
    order_.Contract(producer, consumer);
  }

  // A kernel has one product at most. The cube reads its operands from memory, so of what comes
  // before it, only moves can be saved.
  bool IsWorthTrying(const Group& producer, const Group& consumer) const {
    if (dataflow_.StandsAlone(producer.steps[0]) || dataflow_.StandsAlone(consumer.steps[0]) ||
        producer.steps.size() + consumer.steps.size() > kMaxKernelSteps)
      return false;
    const auto is_product = [&](StepId step) { return IsProduct(step); };
    const auto product = std::ranges::find_if(consumer.steps, is_product);
    if (product == consumer.steps.end()) return true;
    if (std::ranges::any_of(producer.steps, is_product)) return false;
    const bool feeds_it = std::ranges::any_of(model_.step(*product).inputs, [&](ValueId input) {
      const ValueId base = input == kNoValue ? kNoValue : model_[input].layout.base;
      return base != kNoValue && std::ranges::count(producer.steps, model_[base].step) > 0;
    });
    return !feeds_it || std::ranges::all_of(producer.steps, [&](StepId step) {
      return KindOf(step) == OpKind::kMovement;
    });
  }

  absl::Status Offer(int producer, int consumer) {
    if (pricer_.is_exhausted() || !IsWorthTrying(groups_[producer], groups_[consumer]))
      return absl::OkStatus();
    const bool is_acyclic = order_.CanContract(producer, consumer);
    TS_RETURN_IF_ERROR(pricer_.Spend(order_.TakeWork()));
    if (!is_acyclic) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(
        const auto cycles,
        pricer_.TryCycles(model_, dataflow_.KernelOf(StepsOfBoth(producer, consumer))));
    const int64_t apart = groups_[producer].cycles + groups_[consumer].cycles;
    if (cycles && *cycles < apart)
      offers_.push({apart - *cycles, producer, consumer,
                    groups_[producer].merges + groups_[consumer].merges});
    return absl::OkStatus();
  }

  std::vector<int> Nearest(int group, const std::set<int>& neighbours) const {
    std::vector<int> nearest(neighbours.begin(), neighbours.end());
    const auto end = nearest.begin() + static_cast<int>(std::min(nearest.size(), kNeighboursTried));
    std::ranges::partial_sort(nearest, end, {}, [&](int other) {
      return std::abs(order_.PlaceOf(other) - order_.PlaceOf(group));
    });
    nearest.erase(end, nearest.end());
    return nearest;
  }

  absl::Status OfferProducers(int group) {
    for (const int producer : Nearest(group, order_.Producers(group)))
      TS_RETURN_IF_ERROR(Offer(producer, group));
    return absl::OkStatus();
  }

  absl::Status MergePairs() {
    for (int group = 0; group < std::ssize(groups_); ++group)
      TS_RETURN_IF_ERROR(OfferProducers(group));
    while (!offers_.empty() && !pricer_.is_exhausted()) {
      const Merge merge = offers_.top();
      offers_.pop();
      Group& merged = groups_[merge.consumer];
      if (groups_[merge.producer].merges + merged.merges != merge.merges ||
          !order_.CanContract(merge.producer, merge.consumer))
        continue;
      merged.cycles += groups_[merge.producer].cycles - merge.gain;
      Absorb(merge.producer, merge.consumer);
      TS_RETURN_IF_ERROR(pricer_.Spend(order_.TakeWork()));
      TS_RETURN_IF_ERROR(OfferProducers(merge.consumer));
      for (const int consumer : Nearest(merge.consumer, order_.Consumers(merge.consumer)))
        TS_RETURN_IF_ERROR(Offer(merge.consumer, consumer));
    }
    return absl::OkStatus();
  }

  // What waits for no kernel, such as the cast of a bias, can join the last vector kernel before
  // it.
  absl::Status MergeUnrelated(const std::vector<int>& order) {
    int earlier = -1;
    for (const int number : order) {
      Group& group = groups_[number];
      if (dataflow_.StandsAlone(group.steps[0]) ||
          std::ranges::any_of(group.steps, [&](StepId step) { return IsProduct(step); }))
        continue;
      if (earlier >= 0 && order_.Producers(number).empty() &&
          groups_[earlier].steps.size() + group.steps.size() <= kMaxKernelSteps) {
        std::vector<StepId> steps = StepsOfBoth(earlier, number);
        TS_ASSIGN_OR_RETURN(const auto cycles,
                            pricer_.TryCycles(model_, dataflow_.KernelOf(steps)));
        if (cycles && *cycles < groups_[earlier].cycles + group.cycles) {
          groups_[earlier] = {std::move(steps), *cycles};
          group.steps = {};
          continue;
        }
      }
      earlier = number;
    }
    return absl::OkStatus();
  }

  const Model& model_;
  const Dataflow& dataflow_;
  Pricer& pricer_;
  GroupOrder order_;
  std::vector<int> numbers_;  // By step: its place among the dataflow's.
  std::vector<Group> groups_;
  std::priority_queue<Merge> offers_;
};

}  // namespace

absl::StatusOr<std::vector<std::vector<StepId>>> Fuse(const Model& model, const Dataflow& dataflow,
                                                      const std::vector<int64_t>& cycles,
                                                      Pricer& pricer) {
  return Fuser(model, dataflow, cycles, pricer).Run();
}

}  // namespace tilesmith::model

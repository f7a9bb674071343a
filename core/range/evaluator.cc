#include "core/range/evaluator.h"

#include <algorithm>

#include "core/range/bound_code.h"
#include "core/range/bounded_search.h"

namespace tilesmith::range {

// Gives bounded_search.h what a tiling function's generated code does.
class Evaluator::Searcher {
 public:
  Searcher(Evaluator& evaluator, const Table& table, const Sizes& sizes)
      : evaluator_(evaluator), table_(table), sizes_(sizes) {}

  PricedRecipe Improve(PricedRecipe start) {
    tsm_search search = {.context = this, .price = Price, .cost = start.cost, .best_variant = -1};
    for (const size_t variant : table_.searched) {
      code_ = &evaluator_.kernel_.BoundsOf(variant);
      Run(code_->root_code(), sizes_);
      if (const int64_t guard = registers_[code_->guard()]; guard == 0 || guard == kFault) continue;
      for (const BoundCode::Range& range : code_->ranges()) {
        tsm_range(&search, registers_[range.low], registers_[range.high], range.steps, range.unit,
                  range.stage, range.weight);
      }
      tsm_run(&search, static_cast<int64_t>(variant), Bound);
    }
    if (search.best_variant < 0) return start;
    const size_t count = evaluator_.kernel_.CodeOf(search.best_variant).variables().size();
    return *evaluator_.Price(table_, FixedRecipe(search.best_variant, {search.best, count}),
                             sizes_);
  }

 private:
  static int64_t Bound(const tsm_search* search) {
    Searcher& self = *static_cast<Searcher*>(search->context);
    self.inputs_ = self.sizes_;
    for (const tsm_variable& variable : absl::MakeSpan(search->of, search->count)) {
      self.inputs_.insert(self.inputs_.end(), {variable.low, variable.high});
    }
    self.Run(self.code_->bound_code(), self.inputs_);
    return self.registers_[self.code_->bound()];
  }

  static int64_t Price(const tsm_search* search) {
    Searcher& self = *static_cast<Searcher*>(search->context);
    std::vector<int64_t> values(search->count);
    std::ranges::transform(search->of, search->of + search->count, values.begin(),
                           &tsm_variable::low);
    const auto priced =
        self.evaluator_.Price(self.table_, FixedRecipe(search->variant, values), self.sizes_);
    return priced ? priced->cost : kFault;
  }

  [[gnu::flatten]] void Run(const FlatCode& code, absl::Span<const int64_t> inputs) {
    evaluator_.CountRun(code);
    registers_.resize(code.registers());
    std::ranges::transform(code.initial(), registers_.begin(), &Interval::low);
    std::ranges::copy(inputs, registers_.begin());
    for (const Instruction& step : code.prelude()) {
      registers_[step.result] =
          RunStep(step.op, registers_[step.a], registers_[step.b], registers_[step.c]);
    }
  }

  Evaluator& evaluator_;
  const Table& table_;
  const Sizes& sizes_;
  const BoundCode* code_ = nullptr;  // Of the variant in hand.
  std::vector<int64_t> inputs_;
  std::vector<int64_t> registers_;
};

void Evaluator::CountRun(const FlatCode& code) {
  constexpr size_t kInstructionsPerUnit = 32;
  units_ += 1 + static_cast<int64_t>(code.prelude().size() / kInstructionsPerUnit);
}

std::optional<int64_t> Evaluator::Cost(const Recipe& recipe, const Sizes& sizes) {
  const VariantCode& code = kernel_.CodeOf(recipe.variant);
  CountRun(code.code());
  return code.Run(sizes, recipe, registers_);
}

std::optional<PricedRecipe> Evaluator::Price(const Table& table, const Recipe& recipe,
                                             const Sizes& sizes) {
  const std::optional<int64_t> cost = Cost(recipe, sizes);
  const int64_t workspace = registers_[kernel_.CodeOf(recipe.variant).workspace_bytes()];
  if (!cost || workspace > table.max_workspace_bytes) return std::nullopt;
  return PricedRecipe{recipe, *cost, workspace};
}

bool Evaluator::Reaches(absl::Span<const Recipe> recipes, const Sizes& sizes, int64_t enough) {
  return std::ranges::any_of(recipes, [&](const Recipe& recipe) {
    const std::optional<int64_t> cost = Cost(recipe, sizes);
    return cost && *cost <= enough;
  });
}

std::optional<PricedRecipe> Evaluator::Choose(const Table& table, const Sizes& sizes) {
  const Leaf& leaf = LeafFor(table, sizes);
  std::optional<PricedRecipe> best;
  for (const Recipe& recipe : leaf.candidates) {
    std::optional<PricedRecipe> priced = Price(table, recipe, sizes);
    if (priced && (!best || priced->cost < best->cost)) best = std::move(priced);
  }
  for (size_t i = 0; i < leaf.fallbacks.size() && !best; ++i) {
    best = Price(table, leaf.fallbacks[i], sizes);
  }
  if (!best || table.searched.empty()) return best;
  return Searcher(*this, table, sizes).Improve(*std::move(best));
}

}  // namespace tilesmith::range

#include "core/range/table.h"

#include <set>
#include <utility>

namespace tilesmith::range {

std::vector<const Recipe*> Row::All() const {
  std::vector<const Recipe*> all;
  all.reserve(choices.size() + reserves.size());
  for (const Recipe& recipe : choices) all.push_back(&recipe);
  for (const Recipe& recipe : reserves) all.push_back(&recipe);
  return all;
}

std::optional<std::vector<RowInBox>> RowsOf(const Table& table, const Box& box) {
  std::vector<RowInBox> rows;
  std::vector<std::pair<size_t, Box>> pending = {{0, box}};
  while (!pending.empty()) {
    auto [index, part] = std::move(pending.back());
    pending.pop_back();
    if (index >= table.size()) return std::nullopt;
    const std::optional<Branch>& branch = table[index].branch;
    if (!branch) {
      rows.push_back({&table[index].row, std::move(part)});
      continue;
    }
    if (branch->low <= index || branch->dim >= part.size()) return std::nullopt;
    const Interval whole = part[branch->dim];
    if (branch->last_low < whole.low || branch->last_low >= whole.high) return std::nullopt;
    pending.emplace_back(branch->low + 1, part).second[branch->dim].low = branch->last_low + 1;
    pending.emplace_back(branch->low, part).second[branch->dim].high = branch->last_low;
  }
  return rows;
}

const Row& RowFor(const Table& table, const Sizes& sizes) {
  const TableNode* node = table.data();
  while (const auto& branch = node->branch) {
    node = &table[branch->low + (sizes[branch->dim] > branch->last_low ? 1 : 0)];
  }
  return node->row;
}

const Recipe* Choose(const Model& model, const Row& row, const Sizes& sizes,
                     std::vector<int64_t>& registers) {
  const auto run = [&](const Recipe& recipe) {
    return model.CodeOf(recipe.variant).Run(sizes, recipe, registers);
  };
  const Recipe* best = nullptr;
  int64_t least = 0;
  for (const Recipe& recipe : row.choices) {
    const auto cost = run(recipe);
    if (!cost || (best != nullptr && *cost >= least)) continue;
    best = &recipe;
    least = *cost;
  }
  if (best != nullptr) {
    run(*best);
    return best;
  }
  for (const Recipe& recipe : row.reserves) {
    if (run(recipe)) return &recipe;
  }
  return nullptr;
}

std::vector<size_t> VariantsIn(const Table& table) {
  std::set<size_t> variants;
  for (const TableNode& node : table) {
    for (const Recipe* recipe : node.row.All()) variants.insert(recipe->variant);
  }
  return {variants.begin(), variants.end()};
}

}  // namespace tilesmith::range

#include "core/range/table.h"

#include <set>
#include <utility>

namespace tilesmith::range {

std::vector<const Recipe*> Leaf::All() const {
  std::vector<const Recipe*> all;
  all.reserve(candidates.size() + fallbacks.size());
  for (const Recipe& recipe : candidates) all.push_back(&recipe);
  for (const Recipe& recipe : fallbacks) all.push_back(&recipe);
  return all;
}

std::optional<std::vector<LeafInBox>> LeavesOf(const Table& table, const Box& box) {
  std::vector<LeafInBox> leaves;
  std::vector<std::pair<size_t, Box>> pending = {{0, box}};
  while (!pending.empty()) {
    auto [index, part] = std::move(pending.back());
    pending.pop_back();
    if (index >= table.nodes.size()) return std::nullopt;
    const std::optional<Branch>& branch = table.nodes[index].branch;
    if (!branch) {
      leaves.push_back({&table.nodes[index].leaf, std::move(part)});
      continue;
    }
    if (branch->low <= index || branch->dim >= part.size()) return std::nullopt;
    const Interval whole = part[branch->dim];
    if (branch->last_low < whole.low || branch->last_low >= whole.high) return std::nullopt;
    pending.emplace_back(branch->low + 1, part).second[branch->dim].low = branch->last_low + 1;
    pending.emplace_back(branch->low, part).second[branch->dim].high = branch->last_low;
  }
  return leaves;
}

const Leaf& LeafFor(const Table& table, const Sizes& sizes) {
  const TableNode* node = table.nodes.data();
  while (const auto& branch = node->branch) {
    node = &table.nodes[branch->low + (sizes[branch->dim] > branch->last_low ? 1 : 0)];
  }
  return node->leaf;
}

std::vector<size_t> VariantsIn(const Table& table) {
  std::set<size_t> variants;
  for (const TableNode& node : table.nodes) {
    for (const Recipe* recipe : node.leaf.All()) variants.insert(recipe->variant);
  }
  return {variants.begin(), variants.end()};
}

}  // namespace tilesmith::range

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/range/model.h"
#include "core/range/recipe.h"

namespace tilesmith::range {

// The recipes for one box of shapes. A row with a single recipe needs no checks when it runs.
struct Row {
  // Of those whose conditions hold, the cheapest is taken, or the first of several.
  std::vector<Recipe> choices;
  // If there is none, the first of these whose conditions hold. They are there for the proof.
  std::vector<Recipe> reserves;

  // The choices, then the reserves.
  std::vector<const Recipe*> All() const;
};

struct Branch {
  size_t dim = 0;
  int64_t last_low = 0;  // Sizes up to here go to the node `low`, and others to the one after it.
  size_t low = 0;
};

struct TableNode {
  std::optional<Branch> branch;
  Row row;  // If there is no branch.
};

// A decision tree over the dims. The root comes first, and a node before those that it leads to.
using Table = std::vector<TableNode>;

struct RowInBox {
  const Row* row;
  Box box;
};

// Every row, with the shapes of `box` that reach it. Nothing if `table` is no such tree.
std::optional<std::vector<RowInBox>> RowsOf(const Table& table, const Box& box);

const Row& RowFor(const Table& table, const Sizes& sizes);

// The recipe that a tiling function takes, or null. It leaves that recipe's run in `registers`.
const Recipe* Choose(const Model& model, const Row& row, const Sizes& sizes,
                     std::vector<int64_t>& registers);

// The variants that the table uses, in the kernel's order.
std::vector<size_t> VariantsIn(const Table& table);

}  // namespace tilesmith::range

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <vector>

#include "core/range/box.h"
#include "core/range/recipe.h"

namespace tilesmith::range {

// The recipes for one box of shapes. A leaf with a single recipe needs no checks when it runs.
struct Leaf {
  // Of those whose conditions hold, the cheapest is taken, or the first of several.
  std::vector<Recipe> candidates;
  // If there is none, the first of these whose conditions hold. They are there for the proof.
  std::vector<Recipe> fallbacks;

  // The candidates, then the fallbacks.
  std::vector<const Recipe*> All() const;
};

struct Branch {
  size_t dim = 0;
  int64_t last_low = 0;  // Sizes up to here go to the node `low`, and others to the one after it.
  size_t low = 0;
};

struct TableNode {
  std::optional<Branch> branch;
  Leaf leaf;  // If there is no branch.
};

inline constexpr int64_t kAnyWorkspace = std::numeric_limits<int64_t>::max();

struct Table {
  // A decision tree over the dims. The root comes first, and a node before those that it leads to.
  std::vector<TableNode> nodes;
  // The variants in which a bounded search tries to beat a leaf's plan. It checks each plan that it
  // takes, so a proof need not know of it.
  std::set<size_t> searched;
  // A plan that needs more counts as not valid, whether a recipe or the search gives it.
  int64_t max_workspace_bytes = kAnyWorkspace;
};

// A kernel that has needed no more recipes than this is regular, and needs no search unless a shape
// shows that it does.
inline constexpr size_t kFewRecipes = 16;

struct LeafInBox {
  const Leaf* leaf;
  Box box;
};

// Every leaf, with the shapes of `box` that reach it. Nothing if `table` is no such tree.
std::optional<std::vector<LeafInBox>> LeavesOf(const Table& table, const Box& box);

const Leaf& LeafFor(const Table& table, const Sizes& sizes);

// The variants that the table uses, in the kernel's order.
std::vector<size_t> VariantsIn(const Table& table);

}  // namespace tilesmith::range

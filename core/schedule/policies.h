// The choices that a graph leaves open, and the key and name of each way to make them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// What in a graph leaves a choice.
struct Choices {
  int reductions = 0;
  bool joins = false;
  bool picks = false;
  bool transposes = false;
  bool may_cut_at_moves = false;
  bool has_dynamic_gaps = false;  // Some load may skip a number of elements that the dims give.
  bool uses_cube = false;
  // For a graph that is one transpose, the vendor's score for doing it on chip.
  std::optional<Expr> transpose_score;
};

Choices ChoicesIn(const Graph& graph);

// The policies that partition a graph differently. The first suits any sizes, and the rest follow
// from the plainest on.
std::vector<Policy> PartitionPolicies(const Choices& choices);

// The policies that differ from `policy` only in layout. It is the first.
std::vector<Policy> LayoutPolicies(Policy policy, const Choices& choices);

// One decimal digit for each choice, so that a key keeps its meaning when other variants come or
// go.
int64_t KeyOf(const Policy& policy);

// `has_several_passes` says that some nest reads its tiles more than once.
std::string NameOf(const Policy& policy, const Choices& choices, const Partition& partition,
                   bool has_several_passes);

}  // namespace tilesmith

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/search/ranking.h"

namespace tilesmith {

// Numbered boxes, by their bounds. In a tie the later one goes first, since it is smaller.
//
// It is a tournament tree. An update takes no branch that depends on the keys, and the boxes of
// one run of the lanes go in together. With a heap, long searches take a tenth longer.
class BoxQueue {
 public:
  static constexpr uint32_t kCapacity = 1U << 16;

  bool empty() const { return tree_.empty() || tree_[1] == kNone; }
  uint32_t front() const { return ~static_cast<uint32_t>(tree_[1]) % kCapacity; }
  // No open box ranks better.
  Rank FrontRank(size_t source) const {
    const auto tiebreak = static_cast<int64_t>(static_cast<uint64_t>(tree_[1]) / kCapacity) - 1;
    return {static_cast<int64_t>(tree_[1] >> 64),
            tiebreak < 0 ? std::numeric_limits<int64_t>::min() : tiebreak, source};
  }

  // Adds `kCount` boxes from `first`, which is a multiple of that. Those without a
  // bound are left out.
  template <size_t kCount, typename BoundOf>
  void Push(uint32_t first, const BoundOf& bound_of) {
    while (first >= tree_.size() / 2) Grow();
    Key* const tree = tree_.data();
    size_t node = tree_.size() / 2 + first;
    for (uint32_t i = 0; i < kCount; ++i) {
      const Rank* bound = bound_of(i);
      tree[node + i] = bound == nullptr ? kNone : KeyOf(first + i, *bound);
    }
#pragma GCC unroll 4
    for (size_t count = kCount / 2; count > 0; count /= 2) {
      node /= 2;
#pragma GCC unroll 4
      for (size_t i = node; i < node + count; ++i) tree[i] = Lesser(tree[2 * i], tree[2 * i + 1]);
    }
    Set(node, tree[node]);
  }
  void Pop() { Set(tree_.size() / 2 + front(), kNone); }
  void Clear() { tree_.clear(); }

 private:
  // The objective, the tiebreak and the box, from the highest bits down.
  __extension__ using Key = __int128;
  static constexpr Key kNone = (Key{std::numeric_limits<int64_t>::max()} << 64) + UINT64_MAX;

  static Key Lesser(Key a, Key b) { return a < b ? a : b; }
  static Key KeyOf(uint32_t box, const Rank& bound) {
    // A tiebreak is a number of bytes. One that is negative or huge only leaves a weaker bound.
    const uint64_t tiebreak = std::clamp<int64_t>(bound.tiebreak, -1, int64_t{1} << 47) + 1;
    return Key{bound.objective} << 64 | (tiebreak * kCapacity + ~box % kCapacity);
  }

  void Set(size_t node, Key key) {
    for (Key* const tree = tree_.data(); node > 0; node /= 2) {
      tree[node] = key;
      key = Lesser(key, tree[node ^ 1]);
    }
  }

  // The old tree becomes the left half of the new one.
  void Grow() {
    constexpr size_t kUsualBoxes = 128;
    std::vector<Key> grown(2 * std::max(tree_.size(), kUsualBoxes), kNone);
    for (size_t level = 1; level < tree_.size(); level *= 2)
      std::copy_n(&tree_[level], level, &grown[2 * level]);
    grown[1] = grown[2];
    tree_.swap(grown);
  }

  // Node i has the lesser of nodes 2i and 2i + 1. The leaves are the boxes.
  std::vector<Key> tree_;
};

}  // namespace tilesmith

#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

namespace tilesmith::model {

// Keeps a directed acyclic graph in topological order while its edges are contracted. Only the
// nodes between an edge's two ends are looked at or moved, as in Pearce and Kelly's dynamic sort.
class GroupOrder {
 public:
  // The nodes start in the order of their numbers.
  explicit GroupOrder(int count);

  // `from` comes before `to`.
  void AddEdge(int from, int to);
  const std::set<int>& Producers(int node) const { return nodes_[node].producers; }
  const std::set<int>& Consumers(int node) const { return nodes_[node].consumers; }
  int PlaceOf(int node) const { return nodes_[node].place; }

  // Whether the edge is the only path from `from` to `to`.
  bool CanContract(int from, int to);
  // If that holds, `to` takes over all edges of `from`.
  void Contract(int from, int to);

  // The edges followed since the last call.
  int64_t TakeWork() { return std::exchange(work_, 0); }

 private:
  struct Node {
    std::set<int> producers;
    std::set<int> consumers;
    int place = 0;
    int64_t last_search = 0;
  };

  // What `start` leads to along `edges`, before the place of `end`. It stops, and ends its answer
  // with `end`, if there is a path to that beside the direct one.
  std::vector<int> Reach(int start, int end, std::set<int> Node::* edges);

  std::vector<Node> nodes_;
  int64_t searches_ = 0;
  int64_t work_ = 0;
};

}  // namespace tilesmith::model

#include "core/model/group_order.h"

#include <algorithm>

namespace tilesmith::model {

GroupOrder::GroupOrder(int count) : nodes_(count) {
  for (int i = 0; i < count; ++i) nodes_[i].place = i;
}

void GroupOrder::AddEdge(int from, int to) {
  if (from == to) return;
  nodes_[from].consumers.insert(to);
  nodes_[to].producers.insert(from);
}

std::vector<int> GroupOrder::Reach(int start, int end, std::set<int> Node::* edges) {
  const int low = std::min(PlaceOf(start), PlaceOf(end));
  const int high = std::max(PlaceOf(start), PlaceOf(end));
  ++searches_;
  std::vector<int> reached;
  for (std::vector<int> pending = {start}; !pending.empty();) {
    const int node = pending.back();
    pending.pop_back();
    for (const int next : nodes_[node].*edges) {
      ++work_;
      if (next == end && node != start) {
        reached.push_back(end);
        return reached;
      }
      if (PlaceOf(next) <= low || PlaceOf(next) >= high ||
          std::exchange(nodes_[next].last_search, searches_) == searches_)
        continue;
      reached.push_back(next);
      pending.push_back(next);
    }
  }
  return reached;
}

bool GroupOrder::CanContract(int from, int to) {
  if (Consumers(from).size() == 1 || Producers(to).size() == 1) return true;
  const std::vector<int> reached = Reach(from, to, &Node::consumers);
  return reached.empty() || reached.back() != to;
}

void GroupOrder::Contract(int from, int to) {
  // What `to` waits for takes the first of their places, and what waits for `from` the last.
  std::vector<int> after = Reach(from, to, &Node::consumers);
  std::vector<int> before = after.empty() ? std::vector<int>() : Reach(to, from, &Node::producers);
  if (!after.empty()) {
    const auto by_place = [&](int node) { return PlaceOf(node); };
    std::ranges::sort(before, {}, by_place);
    std::ranges::sort(after, {}, by_place);
    before.insert(before.end(), {from, to});
    before.insert(before.end(), after.begin(), after.end());
    std::vector<int> places(before.size());
    std::ranges::transform(before, places.begin(), by_place);
    std::ranges::sort(places);
    for (size_t i = 0; i < before.size(); ++i) nodes_[before[i]].place = places[i];
  }
  work_ += std::ssize(Producers(from)) + std::ssize(Consumers(from));
  for (const int producer : std::exchange(nodes_[from].producers, {})) {
    nodes_[producer].consumers.erase(from);
    AddEdge(producer, to);
  }
  for (const int consumer : std::exchange(nodes_[from].consumers, {})) {
    nodes_[consumer].producers.erase(from);
    AddEdge(to, consumer);
  }
}

}  // namespace tilesmith::model

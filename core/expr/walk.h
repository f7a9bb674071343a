#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/expr/expr.h"

namespace tilesmith {

// Computes a T for an expression from those of its arguments. An expression is a graph that may be
// exponentially smaller than its text, and deeper than the call stack allows. So this visits each
// shared node once, over all calls, and does not recurse.
template <typename T>
class BottomUp {
 public:
  // `combine(node, results of node.args())` gives a node's result, and must be the same function in
  // every call. It sees arguments from left to right, and a constant at each of its uses.
  template <typename Combine>
  T operator()(const Expr& root, const Combine& combine) {
    absl::InlinedVector<std::pair<const Expr*, size_t>, 16> path;
    absl::InlinedVector<T, 16> results;
    const auto enter = [&](const Expr& expr) {
      if (expr.constant()) {
        results.push_back(combine(expr, absl::Span<const T>()));
      } else if (const auto found = done_.find(expr.identity()); found != done_.end()) {
        results.push_back(found->second);
      } else {
        path.emplace_back(&expr, 0);
      }
    };
    enter(root);
    if (!path.empty()) roots_.push_back(root);
    while (!path.empty()) {
      const Expr& node = *path.back().first;
      const absl::Span<const Expr> args = node.args();
      if (path.back().second < args.size()) {
        enter(args[path.back().second++]);
        continue;
      }
      path.pop_back();
      T result = combine(node, absl::MakeConstSpan(results).last(args.size()));
      results.erase(results.end() - args.size(), results.end());
      done_.emplace(node.identity(), result);
      results.push_back(std::move(result));
    }
    return std::move(results.back());
  }

  // The nodes visited so far, without constants.
  size_t visited() const { return done_.size(); }
  void Reserve(size_t nodes) { done_.reserve(nodes); }

 private:
  absl::flat_hash_map<const void*, T> done_;
  std::vector<Expr> roots_;  // Keeps the keys of `done_` from being reused.
};

}  // namespace tilesmith

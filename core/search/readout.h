#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/expr/expr.h"
#include "core/expr/flat.h"

namespace tilesmith {

// Evaluates many expressions at once. Each result is then looked up by its expression. Immutable.
class Readout {
 public:
  // The results for one set of inputs. The Readout must outlive it.
  class Values {
   public:
    // `expr` is a constant, or a copy of one that the Readout was given. Nothing if it faults.
    std::optional<int64_t> operator[](const Expr& expr) const {
      return expr.constant() ? expr.constant() : results_[readout_->places_.at(expr.identity())];
    }

   private:
    friend class Readout;
    Values(const Readout& readout, std::vector<std::optional<int64_t>> results)
        : readout_(&readout), results_(std::move(results)) {}

    const Readout* readout_;
    std::vector<std::optional<int64_t>> results_;
  };

  Readout() = default;
  // Every symbol in `exprs` must be among `inputs`.
  Readout(absl::Span<const std::string> inputs, absl::Span<const Expr> exprs) {
    for (const Expr& expr : exprs) {
      if (!expr.constant() && places_.emplace(expr.identity(), exprs_.size()).second) {
        exprs_.push_back(expr);
      }
    }
    code_ = FlatCode(inputs, {}, exprs_);
  }

  Values Evaluate(absl::Span<const int64_t> inputs) const {
    return {*this, code_.Evaluate(inputs)};
  }
  size_t code_size() const { return code_.registers(); }

 private:
  std::vector<Expr> exprs_;  // Keeps the keys of `places_` alive.
  absl::flat_hash_map<const void*, size_t> places_;
  FlatCode code_;
};

}  // namespace tilesmith

// Naming, replacing and estimating a program's symbols.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "core/expr/expr.h"

namespace tilesmith::ir {

// Names for a program's own symbols that keep clear of the caller's dims.
class Namer {
 public:
  Namer() = default;
  explicit Namer(absl::Span<const std::string> dims) : dims_(dims.begin(), dims.end()) {}

  bool IsDim(const std::string& name) const { return dims_.contains(name); }
  std::string Name(std::string wanted) const;
  Expr Symbol(std::string wanted) const;
  // A definition of the program, which may use only the tiling struct's fields.
  Expr Named(std::string wanted, const Expr& body) const;

 private:
  absl::flat_hash_set<std::string> dims_;
};

// Replaces symbols that loops define. It leaves definitions alone, since they hold none.
class SymbolMap {
 public:
  // Before any expression with `symbol` is mapped.
  void Bind(const Expr& symbol, const Expr& value) { known_[symbol] = value; }
  Expr operator()(const Expr& expr);

 private:
  absl::flat_hash_map<Expr, Expr> known_;
};

// Whether `symbol`, which a loop defines, is in `expr`.
bool Mentions(const Expr& expr, const Expr& symbol);

// Whether the two can be shown to have one value.
bool SameValue(const Expr& a, const Expr& b);

// Rough numbers for ordering sizes before the dims and tiles are known.
class SizeEstimator {
 public:
  // Any other symbol is taken as 1024.
  void Assume(const Expr& symbol, double value) { known_[symbol] = value; }
  double operator()(const Expr& size);

 private:
  double Estimate(const Expr& size);

  absl::flat_hash_map<Expr, double> known_;
};

}  // namespace tilesmith::ir

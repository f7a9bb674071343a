#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace tilesmith {

enum class ExprOp : uint8_t {
  kConstant,
  kSymbol,
  kNamed,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kCeilDiv,
  kAlign,
  kMin,
  kMax,
  kLess,
  kLessEqual,
  kEqual,
  kNotEqual,
  kAnd,
  kOr,
  kSelect,
};

// An immutable symbolic 64-bit integer; cheap to copy and safe to share between threads.
//
// Division floors, and % takes the divisor's sign. Overflow and division by zero are *faults*,
// which spread to the result unless &&, || or ?: skips them. Building an expression folds only what
// keeps every fault; Simplify goes further.
class Expr {
 public:
  Expr() = default;
  Expr(int64_t value) : value_(value) {}  // NOLINT(google-explicit-constructor): as in `2 * rows`.

  static Expr Symbol(absl::string_view name);
  // Evaluates as `body` but prints as `name`, so that a program defines it once.
  static Expr Named(absl::string_view name, const Expr& body);
  static Expr Binary(ExprOp op, const Expr& left, const Expr& right);
  static Expr Select(const Expr& condition, const Expr& then, const Expr& otherwise);

  ExprOp op() const;
  std::optional<int64_t> constant() const {
    return node_ ? std::nullopt : std::optional<int64_t>(value_);
  }
  bool Is(int64_t value) const { return !node_ && value_ == value; }
  // Of a symbol or a named expression.
  const std::string& name() const;
  absl::Span<const Expr> args() const;
  // Nodes that printing would visit, saturating.
  int64_t size() const;
  // The same for all copies of one non-constant expression: a key for walking shared subtrees once.
  const void* identity() const { return node_.get(); }
  // Of the structure; the same in every process.
  uint64_t hash() const { return static_cast<uint64_t>(value_); }

  // Whether the two have the same structure. Equal() builds the comparison of their values.
  friend bool operator==(const Expr& left, const Expr& right);
  template <typename H>
  friend H AbslHashValue(H state, const Expr& expr) {
    return H::combine(std::move(state), expr.value_);
  }

 private:
  struct Node;
  static Expr Make(ExprOp op, absl::string_view name, std::initializer_list<const Expr*> args);

  std::shared_ptr<const Node> node_;
  int64_t value_ = 0;  // The constant, or else the node's hash.
};

inline Expr operator+(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kSub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kMul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kDiv, a, b); }
inline Expr operator%(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kMod, a, b); }
inline Expr& operator+=(Expr& a, const Expr& b) { return a = a + b; }
inline Expr& operator*=(Expr& a, const Expr& b) { return a = a * b; }
inline Expr CeilDiv(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kCeilDiv, a, b); }
// ceildiv(a, b) * b.
inline Expr Align(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kAlign, a, b); }
inline Expr Min(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kMin, a, b); }
inline Expr Max(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kMax, a, b); }
inline Expr Less(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kLess, a, b); }
inline Expr LessEqual(const Expr& a, const Expr& b) {
  return Expr::Binary(ExprOp::kLessEqual, a, b);
}
inline Expr Equal(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kEqual, a, b); }
inline Expr NotEqual(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kNotEqual, a, b); }
inline Expr And(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kAnd, a, b); }
inline Expr Or(const Expr& a, const Expr& b) { return Expr::Binary(ExprOp::kOr, a, b); }
inline Expr Not(const Expr& a) { return Equal(a, 0); }
inline Expr Select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return Expr::Select(condition, then, otherwise);
}

// Joins `terms` with an associative `op` in a balanced tree, so that a long list stays shallow.
Expr Fold(ExprOp op, absl::Span<const Expr> terms, const Expr& if_empty);
inline Expr Sum(absl::Span<const Expr> terms) { return Fold(ExprOp::kAdd, terms, 0); }
inline Expr Product(absl::Span<const Expr> terms) { return Fold(ExprOp::kMul, terms, 1); }

// A binary op on numbers; nothing on a fault.
std::optional<int64_t> Apply(ExprOp op, int64_t left, int64_t right);

using Bindings = absl::flat_hash_map<std::string, Expr>;

// Replaces the bound symbols, and named expressions by their bodies.
Expr Substitute(const Expr& expr, const Bindings& bindings);
std::vector<Expr> Substitute(absl::Span<const Expr> exprs, const Bindings& bindings);

// The symbols in `exprs`, each once, in the order met.
std::vector<std::string> SymbolsOf(absl::Span<const Expr> exprs);

}  // namespace tilesmith

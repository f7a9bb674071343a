#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/expr/expr.h"

namespace tilesmith::replay {

// For `value` >= 0 and `step` > 0.
constexpr int64_t StepsIn(int64_t value, int64_t step) {
  return value / step + (value % step == 0 ? 0 : 1);
}
constexpr int64_t RoundUp(int64_t value, int64_t step) { return StepsIn(value, step) * step; }

// Holds any product of two 64-bit numbers, so that bounds can be compared without wrapping.
__extension__ using Wide = __int128;

// The replayer's own evaluator for the API's expressions: it borrows only the parser.
class Formulas {
 public:
  using Id = int32_t;
  using Names = absl::flat_hash_map<std::string, Id>;

  Id Constant(int64_t value);
  // A value that `Set` changes.
  Id Variable();
  // Folds what is constant. Fails on bad text or a name that `names` lacks.
  absl::StatusOr<Id> Compile(const std::string& text, const Names& names);
  // The same for an expr. One that is named has its value in `names`, or else its body's.
  absl::StatusOr<Id> Lower(const Expr& expr, const Names& names);
  // Compiles and evaluates; overflow and division by zero fail too.
  absl::StatusOr<int64_t> ValueOf(const std::string& text, const Names& names);

  bool IsConstant(Id id) const { return terms_[id].op == ExprOp::kConstant; }
  // Appends the variables under `id` that `variables` lacks.
  void CollectVariables(Id id, std::vector<Id>& variables) const;

  void Set(Id variable, int64_t value) { terms_[variable].value = value; }
  // After an overflow or a division by zero the result means nothing, and `faulted` stays true.
  int64_t Evaluate(Id id) {
    const Term& term = terms_[id];
    return term.op <= ExprOp::kSymbol ? term.value : EvaluateOperator(term);
  }
  bool faulted() const { return faulted_; }
  int64_t operators_evaluated() const { return operators_evaluated_; }

 private:
  struct Term {
    ExprOp op = ExprOp::kConstant;
    Id first = 0;
    Id second = 0;
    Id third = 0;
    int64_t value = 0;
  };

  Id Append(const Term& term);
  int64_t EvaluateOperator(const Term& term);
  int64_t Divide(ExprOp op, int64_t left, int64_t right);

  std::vector<Term> terms_;
  bool faulted_ = false;
  int64_t operators_evaluated_ = 0;
};

}  // namespace tilesmith::replay

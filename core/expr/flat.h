#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/expr.h"
#include "core/expr/interval.h"

namespace tilesmith {

using Register = uint32_t;

struct Instruction {
  ExprOp op = ExprOp::kAdd;
  // Bit i is set if the result depends on variable i.
  uint32_t variables = 0;
  Register result = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
};

// Expressions as straight-line code over intervals, with common subexpressions shared. Its inputs
// are parameters, which are bound once, and up to 32 variables, which a search changes. Immutable.
class FlatCode {
 public:
  FlatCode() = default;
  // Every symbol in `outputs` must be an input.
  FlatCode(absl::Span<const std::string> parameters, absl::Span<const std::string> variables,
           absl::Span<const Expr> outputs);

  // Registers with all that the parameters decide filled in. Variable i is register i.
  std::vector<Interval> Bind(absl::Span<const int64_t> parameters) const;

  // The outputs of code without variables; nothing for one that faults.
  std::vector<std::optional<int64_t>> Evaluate(absl::Span<const int64_t> parameters) const;

  // The registers as expressions of the parameters. Those that depend on variables mean nothing.
  std::vector<Expr> Formulas(absl::Span<const Expr> parameters) const;

  Register output(size_t index) const { return outputs_[index]; }
  // The registers before any instruction has run. Only those of constants mean anything.
  absl::Span<const Interval> initial() const { return initial_; }
  // The instructions that depend on no variable, in the order of their results' registers.
  absl::Span<const Instruction> prelude() const { return prelude_; }
  // The instructions that depend on variables, in order.
  absl::Span<const Instruction> body() const { return body_; }
  // How many of them the first `outputs` outputs need.
  size_t BodySizeFor(size_t outputs) const { return outputs == 0 ? 0 : body_ends_[outputs - 1]; }
  size_t parameters() const { return parameter_count_; }
  size_t registers() const { return initial_.size(); }

 private:
  class Builder;

  size_t variable_count_ = 0;
  size_t parameter_count_ = 0;
  std::vector<Interval> initial_;
  std::vector<Instruction> prelude_;
  std::vector<Instruction> body_;
  std::vector<Register> outputs_;
  std::vector<uint32_t> body_ends_;
};

// Several codes without variables as one, in which what they have in common is computed once. Each
// takes the first so many of the same parameters.
class MergedCode {
 public:
  explicit MergedCode(absl::Span<const FlatCode* const> codes);

  const FlatCode& code() const { return code_; }
  // Where a register of one of the codes has gone.
  Register Of(size_t code, Register index) const { return code_.output(starts_[code] + index); }

 private:
  FlatCode code_;
  std::vector<size_t> starts_;
};

void Run(absl::Span<const Instruction> code, Interval* registers);

}  // namespace tilesmith

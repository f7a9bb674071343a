#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"
#include "core/space/variable.h"

namespace tilesmith {

class LaneCode;

// For each variable, its fixed value if it has one. May be empty.
using Pins = std::vector<std::optional<int64_t>>;

// Minimise an objective, then a tiebreak, over the candidates that meet every constraint and make
// none of the three fault. Immutable.
class Problem {
 public:
  // The registers of what limits a variable.
  struct Limits {
    Register min;
    Register max;
    Register feasible_max;
    std::vector<Register> tile_of;
  };

  Problem(absl::Span<const std::string> parameters, std::vector<Variable> variables,
          absl::Span<const Expr> constraints, const Expr& objective, const Expr& tiebreak);

  const std::vector<Variable>& variables() const { return variables_; }
  size_t code_size() const { return code_.registers(); }

  const FlatCode& code() const { return code_; }
  const LaneCode& lane_code() const { return *lane_code_; }
  const Limits& limits(size_t variable) const { return limits_[variable]; }
  // The start of the code's body, which computes the limits that depend on variables.
  absl::Span<const Instruction> limits_code() const { return code_.body().first(limits_size_); }
  // With those that keep each variable in its range.
  const std::vector<Register>& constraints() const { return constraints_; }
  Register objective() const { return objective_; }
  Register tiebreak() const { return tiebreak_; }

  // Bit i is set if the constraint, or the rank, depends on variable i.
  uint32_t VariablesOf(size_t constraint) const { return constraint_variables_[constraint]; }
  uint32_t rank_variables() const { return rank_variables_; }

 private:
  std::vector<Variable> variables_;
  FlatCode code_;
  std::shared_ptr<const LaneCode> lane_code_;
  std::vector<Limits> limits_;
  size_t limits_size_ = 0;
  std::vector<Register> constraints_;
  Register objective_ = 0;
  Register tiebreak_ = 0;
  std::vector<uint32_t> constraint_variables_;
  uint32_t rank_variables_ = 0;
};

}  // namespace tilesmith

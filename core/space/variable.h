#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/expr/expr.h"

namespace tilesmith {

enum class Steps : uint8_t {
  kMultiples,
  kPowersOfTwo,  // That are multiples too.
  kLadder,       // The multiples, the powers of two below the first, and the maximum.
};

// When two values of a variable make plans that are no real alternatives to each other.
enum class Alike : uint8_t { kIfEqual, kWithinOctave, kAlways };

struct Variable {
  std::string name;
  // Of the dims and, unless the steps are a ladder, of other variables.
  Expr min = 1;
  Expr max = 1;
  int64_t multiple_of = 1;
  Steps steps = Steps::kMultiples;
  Alike alike = Alike::kIfEqual;

  // Two promises by the front end, in terms of the dims. They let the search skip values, which a
  // pin may still take. Nothing above `feasible_max` is feasible; and of the values up to `tile_of`
  // that give one ceildiv(tile_of, value), the smallest is always the best.
  std::optional<Expr> feasible_max;
  std::optional<Expr> tile_of;

  // The search settles the variables of a lower stage first, and within a stage narrows one of
  // twice the weight twice as far. They change the effort, not the answer.
  int stage = 0;
  double weight = 1;
};

}  // namespace tilesmith

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
  // pin may still take. Nothing above `feasible_max` is feasible. And the value is a tile over
  // the extents in `tile_of`, which it fills in turn: of the values that cut each into the same
  // number of tiles, the smallest is as good as any, and wins a tie.
  std::optional<Expr> feasible_max;
  std::vector<Expr> tile_of;

  // The search settles the variables of a lower stage first, and within a stage narrows one of
  // twice the weight twice as far. They change the effort, not the answer.
  int stage = 0;
  int weight = 1;
};

}  // namespace tilesmith

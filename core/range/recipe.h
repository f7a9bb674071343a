// A recipe gives each variable of a variant as a formula of the dims, so that one recipe suits many
// shapes. All recipes of a variant share the formulas, and differ only in a few numbers.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/expr.h"
#include "core/space/tuning_space.h"

namespace tilesmith::range {

// Which tiles a setting's `group` counts. The formulas are worked out one variable after another,
// so those of later variables are not yet known.
enum class Counts : uint8_t {
  kOwn,
  kAllIfSmallest,  // Of all variables together, if the later ones were 1.
  kAllAtLimits,    // The same, if the later ones were their limits.
};

// The variable is `limit`, cut down to its range and rounded to one of its values. The other
// members adapt it to the shape.
struct Setting {
  int64_t limit = 0;
  // If not 0, the tiles are evened out, and their number is rounded up to a multiple of this.
  int64_t group = 0;
  // Whether `limit` is a number of bytes, to be divided by the variable's footprint.
  bool in_bytes = false;
  Counts counts = Counts::kOwn;

  static constexpr size_t kNumbers = 4;
  std::array<int64_t, kNumbers> Numbers() const {
    return {limit, group, in_bytes ? 1 : 0, static_cast<int64_t>(counts)};
  }
  friend auto operator<=>(const Setting&, const Setting&) = default;
};

struct Recipe {
  size_t variant = 0;             // In the kernel's order.
  std::vector<Setting> settings;  // One for each variable.

  friend auto operator<=>(const Recipe&, const Recipe&) = default;
};

// The recipe that gives these values wherever they are in range.
Recipe FixedRecipe(size_t variant, absl::Span<const int64_t> values);

// Of the dims and the settings' numbers.
struct VariableFormula {
  Expr value;
  // If this holds, `value` is one that the variable may take.
  Expr is_valid;
  // The bytes that a buffer takes for each unit of the variable; a constant if `in_bytes` is
  // unused.
  Expr footprint = 1;
  // How many tiles `limit` makes; a constant if `group` is unused.
  Expr tiles = 1;
  // Whether it cuts an extent into tiles, which cores may then share.
  bool is_tile = false;
};

// The symbols that stand for the settings' numbers, variable by variable.
std::vector<std::string> SettingNames(size_t variables);

// One for each variable of `space`, with its options bound. No variable passes its `largest`.
std::vector<VariableFormula> FormulasFor(const TuningSpace& space, const Bindings& options,
                                         const std::vector<int64_t>& largest);

}  // namespace tilesmith::range

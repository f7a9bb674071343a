#include "core/range/recipe.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/expr/simplify.h"
#include "core/expr/walk.h"

namespace tilesmith::range {
namespace {

constexpr std::array<const char*, Setting::kNumbers> kNumberNames = {"$limit", "$group",
                                                                     "$in_bytes", "$counts"};
constexpr int64_t kLargestPowerOfTwo = int64_t{1} << 62;

Expr NumberSymbol(size_t number, size_t variable) {
  return Expr::Symbol(absl::StrCat(kNumberNames[number], variable));
}

// The least power of two from `first` on that is at least `value`, or else `last`.
Expr PowerOfTwoFrom(const Expr& value, int64_t first, int64_t last) {
  Expr result = first;
  for (int64_t power = first; power < last && power < kLargestPowerOfTwo; power *= 2) {
    result = Select(Less(power, value), std::min(2 * power, last), result);
  }
  return result;
}

// The nearest step at or above `value`. Above `largest` it may be anything that is no less.
Expr StepFrom(const Variable& variable, const Expr& value, int64_t largest) {
  const int64_t unit = variable.multiple_of;
  const int64_t top = *PowerOfTwoFrom(largest, 1, kLargestPowerOfTwo).constant();
  switch (variable.steps) {
    case Steps::kMultiples:
      break;
    case Steps::kPowersOfTwo:
      return PowerOfTwoFrom(value, unit, top);
    case Steps::kLadder:
      return Select(Less(value, unit), PowerOfTwoFrom(value, 1, std::min(unit, top)),
                    Align(value, unit));
  }
  return Align(value, unit);
}

// The variable's last value, if its range ends at `max`.
Expr LastStep(const Variable& variable, const Expr& max, int64_t largest) {
  switch (variable.steps) {
    case Steps::kMultiples:
      break;
    case Steps::kPowersOfTwo:
      return StepFrom(variable, max / 2 + 1, largest);
    case Steps::kLadder:
      return max;
  }
  return max / variable.multiple_of * variable.multiple_of;
}

// A tile of `size` elements fills `extents` in turn.
Expr TileCount(const std::vector<Expr>& extents, const Expr& size) {
  Expr count = 1;
  Expr left = size;
  for (const Expr& extent : extents) {
    count *= CeilDiv(extent, Max(left, 1));
    left = left / extent;
  }
  return count;
}

// The smallest size that makes at most `count` tiles.
Expr SizeForCount(absl::Span<const Expr> extents, const Expr& count) {
  const absl::Span<const Expr> inner = extents.first(extents.size() - 1);
  Expr cuts_outermost = Product(inner) * CeilDiv(extents.back(), count);
  if (inner.empty()) return cuts_outermost;
  return Select(LessEqual(count, extents.back()), cuts_outermost,
                SizeForCount(inner, Max(count / extents.back(), 1)));
}

void AddFactors(const Expr& product, std::vector<Expr>& factors) {
  if (product.op() != ExprOp::kMul) {
    factors.push_back(product);
    return;
  }
  for (const Expr& factor : product.args()) AddFactors(factor, factors);
}

class FormulaBuilder {
 public:
  FormulaBuilder(const TuningSpace& space, Bindings options, const std::vector<int64_t>& largest)
      : space_(space),
        largest_(largest),
        known_(std::move(options)),
        formulas_(space.variables.size()) {
    for (const Variable& variable : space.variables) open_.insert(variable.name);
    for (const Variable& variable : space.variables) {
      std::vector<Expr>& extents = extents_.emplace_back();
      for (const Expr& extent : TiledExtents(variable)) extents.push_back(Max(Known(extent), 1));
    }
  }

  std::vector<VariableFormula> Build() && {
    while (!open_.empty()) {
      const size_t next = NextVariable();
      formulas_[next] = FormulaOf(next);
      known_[space_.variables[next].name] = formulas_[next].value;
      open_.erase(space_.variables[next].name);
    }
    return std::move(formulas_);
  }

 private:
  // Whether `expr` uses a variable that has no formula yet, other than `except`.
  bool IsOpen(const Expr& expr, const std::string& except = "") const {
    return std::ranges::any_of(SymbolsOf({expr}), [&](const std::string& name) {
      return name != except && open_.contains(name);
    });
  }

  // `expr` with the formulas so far. The open variables are 1, unless `given` says otherwise.
  Expr Known(const Expr& expr, Bindings given = {}) const {
    given.insert(known_.begin(), known_.end());
    for (const std::string& name : open_) given.emplace(name, 1);
    return Substitute(expr, given);
  }

  // Tiles come first, since what else there is depends on their number.
  size_t NextVariable() const {
    std::optional<std::pair<int, size_t>> best;
    for (size_t i = 0; i < space_.variables.size(); ++i) {
      const Variable& variable = space_.variables[i];
      if (!open_.contains(variable.name)) continue;
      const bool waits = IsOpen(variable.min) || IsOpen(variable.max);
      const std::pair<int, size_t> rank(waits ? 2 : extents_[i].empty() ? 1 : 0, i);
      best = std::min(best.value_or(rank), rank);
    }
    return best->second;
  }

  // What the variable is a tile of, in terms of the dims.
  std::vector<Expr> TiledExtents(const Variable& variable) const {
    if (!variable.tile_of.empty()) return variable.tile_of;
    return space_.author == Author::kCaller ? DividedExtent(variable) : GridExtents(variable);
  }

  // A range with a cap holds a few choices, and is no extent.
  bool EndsAtExtent(const Variable& variable) const {
    const ExprOp top = variable.max.op();
    return top != ExprOp::kConstant && top != ExprOp::kMin && top != ExprOp::kSelect &&
           !IsOpen(variable.max);
  }

  // A caller does not say what a variable is a tile of, but divides by it.
  std::vector<Expr> DividedExtent(const Variable& variable) const {
    const Expr symbol = Expr::Symbol(variable.name);
    std::optional<Expr> divided;
    const auto look = [&](const Expr& node, auto /*args*/) {
      const bool divides = node.op() == ExprOp::kDiv || node.op() == ExprOp::kCeilDiv;
      if (divided || !divides || node.args()[1] != symbol) return std::monostate();
      const Expr& dividend = node.args()[0];
      const Expr extent = node.op() == ExprOp::kDiv ? Simplify(dividend - symbol + 1) : dividend;
      if (!IsOpen(extent)) divided = extent;
      return std::monostate();
    };
    BottomUp<std::monostate>()(space_.block_dim + space_.minimize, look);
    if (divided) return {*divided};
    return EndsAtExtent(variable) ? std::vector{variable.max} : std::vector<Expr>();
  }

  // A vector tile fills the factors of its range in turn, even where `tile_of` promises nothing. A
  // product's block has a cap, and is a tile if it cuts a single axis.
  std::vector<Expr> GridExtents(const Variable& variable) const {
    std::vector<Expr> extents;
    for (const Grid& grid : space_.grids) {
      for (const GridAxis& axis : grid.axes) {
        if (std::ranges::count(SymbolsOf({axis.tile}), variable.name) == 0) continue;
        if (!grid.on_cube && EndsAtExtent(variable)) {
          std::vector<Expr> factors;
          AddFactors(variable.max, factors);
          return factors;
        }
        if (grid.on_cube && variable.steps == Steps::kMultiples &&
            !IsOpen(axis.tile, variable.name) && !IsOpen(axis.extent)) {
          extents.push_back(axis.extent);
        }
      }
    }
    return extents.size() == 1 ? extents : std::vector<Expr>();
  }

  Expr FootprintOf(const Variable& variable) const {
    constexpr int kTensorsTried = 32;
    constexpr size_t kTensorsKept = 3;
    int tried = 0;
    std::vector<Expr> sizes;
    for (const Container& container : space_.containers) {
      for (const Expr& bytes : container.tensor_bytes) {
        if (container.scope == v1::SCOPE_GM || sizes.size() == kTensorsKept ||
            ++tried > kTensorsTried || std::ranges::count(SymbolsOf({bytes}), variable.name) == 0) {
          continue;
        }
        if (const Expr size = Known(bytes); std::ranges::count(sizes, size) == 0) {
          sizes.push_back(size);
        }
      }
    }
    return Max(Fold(ExprOp::kMax, sizes, 1), 1);
  }

  // From the constraints that read `variable <= something`, such as that every core has a tile. If
  // the something depends on the variable too, that is taken as `wanted`. A later variable is taken
  // at its largest, which only the built-in front ends are known to allow.
  std::optional<Expr> CeilingOf(const Variable& variable, const Expr& wanted) const {
    // A longer one, as of a graph with hundreds of loop nests, is left to the table's branches.
    constexpr int64_t kLongestCeiling = 256;
    Bindings given = {{variable.name, wanted}};
    for (size_t i = 0; i < largest_.size(); ++i) {
      const std::string& name = space_.variables[i].name;
      if (open_.contains(name)) given.emplace(name, largest_[i]);
    }
    std::optional<Expr> ceiling;
    for (const Constraint& constraint : space_.constraints) {
      const Expr& holds = constraint.holds;
      if (holds.op() != ExprOp::kLessEqual || constraint.only_prunes ||
          holds.args()[0] != Expr::Symbol(variable.name) || holds.size() > kLongestCeiling ||
          (space_.author == Author::kCaller && IsOpen(holds.args()[1], variable.name))) {
        continue;
      }
      const Expr bound = Known(holds.args()[1], given);
      ceiling = ceiling ? Min(*ceiling, bound) : bound;
    }
    return ceiling;
  }

  // The tiles of the other variables, as a setting's `counts` asks.
  Expr OtherTiles(size_t index, const Expr& counts) const {
    const Expr at_limits = Equal(counts, static_cast<int64_t>(Counts::kAllAtLimits));
    Expr tiles = 1;
    for (size_t i = 0; i < extents_.size(); ++i) {
      if (i == index) continue;
      const bool is_open = open_.contains(space_.variables[i].name);
      tiles *= TileCount(extents_[i],
                         is_open ? Select(at_limits, NumberSymbol(0, i), 1) : formulas_[i].value);
    }
    return Select(counts, tiles, 1);
  }

  VariableFormula FormulaOf(size_t index) const {
    const Variable& variable = space_.variables[index];
    const Expr limit = NumberSymbol(0, index);
    const Expr group = NumberSymbol(1, index);
    const Expr in_bytes = NumberSymbol(2, index);
    const Expr counts = NumberSymbol(3, index);
    const Expr min = Known(variable.min);
    Expr max = Known(variable.max);
    VariableFormula formula{.is_tile = !extents_[index].empty()};

    Expr wanted = limit;
    if (formula.is_tile && variable.steps != Steps::kPowersOfTwo) {
      formula.footprint = FootprintOf(variable);
    }
    if (!formula.footprint.constant()) {
      const Expr fitting = limit / formula.footprint;
      const int64_t unit = variable.multiple_of;
      wanted = Select(in_bytes, Select(Less(fitting, unit), fitting, fitting / unit * unit), limit);
    }
    wanted = Min(wanted, max);

    std::vector<Expr> extents = extents_[index];
    const auto ceiling =
        variable.steps == Steps::kLadder ? std::nullopt : CeilingOf(variable, Max(wanted, min));
    if (ceiling) max = Min(max, *ceiling);
    if (ceiling && extents.empty()) extents = {Max(*ceiling, 1)};
    if (!extents.empty()) {
      formula.tiles = TileCount(extents, wanted);
      Expr count = formula.tiles;
      if (formula.is_tile) {
        const Expr others = OtherTiles(index, counts);
        count = Max(Align(count * others, Max(group, 1)) / others, count);
      }
      wanted = Select(group, Min(SizeForCount(extents, count), wanted), wanted);
    }

    const Expr last = LastStep(variable, max, largest_[index]);
    formula.value = Min(StepFrom(variable, Max(wanted, min), largest_[index]), last);
    formula.is_valid = LessEqual(min, last);
    if (variable.steps == Steps::kPowersOfTwo) {
      formula.is_valid = And(formula.is_valid, LessEqual(variable.multiple_of, max));
    }
    return formula;
  }

  const TuningSpace& space_;
  const std::vector<int64_t>& largest_;
  Bindings known_;
  absl::flat_hash_set<std::string> open_;
  std::vector<std::vector<Expr>> extents_;  // Of each variable that is a tile.
  std::vector<VariableFormula> formulas_;
};

}  // namespace

Recipe FixedRecipe(size_t variant, absl::Span<const int64_t> values) {
  Recipe recipe{.variant = variant};
  for (const int64_t value : values) recipe.settings.push_back({.limit = value});
  return recipe;
}

std::vector<std::string> SettingNames(size_t variables) {
  std::vector<std::string> names;
  for (size_t i = 0; i < variables; ++i) {
    for (const char* name : kNumberNames) names.push_back(absl::StrCat(name, i));
  }
  return names;
}

std::vector<VariableFormula> FormulasFor(const TuningSpace& space, const Bindings& options,
                                         const std::vector<int64_t>& largest) {
  return FormulaBuilder(space, options, largest).Build();
}

}  // namespace tilesmith::range

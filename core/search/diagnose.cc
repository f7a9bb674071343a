// Each question is the variant's problem again with some of its constraints left out: first the
// fields' ranges, then the capacities, then the rules. What has to go for a candidate to appear is
// the cause.
#include "core/search/diagnose.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/search/search.h"
#include "core/space/fault.h"
#include "core/space/shortfall.h"

namespace tilesmith {
namespace {

constexpr int64_t kStepsToCompileRegister = 100;

std::vector<Expr> Conditions(absl::Span<const Constraint> constraints,
                             std::vector<Expr> others = {}) {
  for (const Constraint& constraint : constraints) others.push_back(constraint.holds);
  return others;
}

class Diagnosis {
 public:
  Diagnosis(const CompiledVariant& variant, absl::Span<const int64_t> parameters, const Pins& pins,
            Effort& effort)
      : variant_(variant),
        space_(variant.variant().space),
        parameters_(parameters),
        pins_(pins),
        effort_(effort),
        variables_(space_.variables),
        overflow_(Sum(variant.Overflows())) {
    // The hints hold only under all of the constraints, and for the true objective.
    for (Variable& variable : variables_) {
      variable.feasible_max.reset();
      variable.tile_of.clear();
    }
  }

  absl::Status Run() {
    TS_RETURN_IF_ERROR(CheckRanges());
    const std::vector<Constraint> rules = Rules();
    const std::vector<Constraint> fields = variant_.FieldRanges();
    const std::vector<Expr> sound = NoFaults(rules, fields);

    auto closest = Best(Conditions(rules, sound), overflow_, pins_);
    if (closest && closest->rank.objective > 0) return DoesNotFit(*closest);
    if (closest) {
      return Refuse(v1::REASON_OVERFLOW, "kernel", "no plan meets the rule that ",
                    FirstBroken(fields, Conditions(rules, Fits())).rule,
                    "; use a wider type or smaller sizes");
    }
    closest = Best(sound, overflow_, pins_);
    if (effort_.gave_up) {
      return Refuse(
          v1::REASON_UNSATISFIABLE, "kernel",
          "no plan both fits and meets the constraints; loosen them or use smaller sizes");
    }
    if (!closest) return Fault(rules, fields);
    if (closest->rank.objective > 0) return DoesNotFit(*closest);

    // The caller did not write a built-in kernel's rules, so a pin that breaks one is a bad pin.
    const Constraint broken = FirstBroken(rules, sound);
    const std::string& rule = broken.rule;
    if (HasPins() && space_.author == Author::kTilesmith && Best(Conditions(rules, sound), 0, {})) {
      return Malformed("options.pin", PinsText(), " breaks the rule that ", rule,
                       "; change or drop a pin");
    }
    if (broken.is_missing_feature) {
      return Refuse(v1::REASON_UNSUPPORTED, "kernel", "no tile meets the rule that ", rule,
                    "; use a newer chip");
    }
    const auto smallest =
        broken.field == kMaxTileElementsField
            ? Best(Conditions(space_.constraints, sound), *space_.tile_elements, pins_)
            : std::nullopt;
    if (smallest) {
      return Refuse(v1::REASON_UNSATISFIABLE, broken.field, "the smallest tile has ",
                    smallest->rank.objective, " elements; allow that many");
    }
    return Refuse(v1::REASON_UNSATISFIABLE, "kernel", "no plan meets the rule that ", rule,
                  "; loosen it, the options or the pins");
  }

 private:
  std::vector<Constraint> Rules() const { return variant_.Rules(Bind({}).at(kMaxCoresParameter)); }

  std::string PinsText() const {
    std::vector<std::string> pins;
    for (size_t i = 0; i < pins_.size(); ++i) {
      if (pins_[i]) pins.push_back(absl::StrCat(variables_[i].name, "=", *pins_[i]));
    }
    return absl::StrJoin(pins, " with ");
  }

  bool HasPins() const {
    return std::ranges::any_of(pins_, [](const auto& pin) { return pin.has_value(); });
  }

  // One for each scope, so that the search can tell which variables a failure involves.
  std::vector<Expr> Fits() const {
    std::vector<Expr> fits = variant_.Overflows();
    for (Expr& overflow : fits) overflow = Equal(overflow, 0);
    return fits;
  }

  std::optional<Candidate> Best(absl::Span<const Expr> constraints, const Expr& objective,
                                const Pins& pins) {
    return Best(variables_, constraints, objective, pins);
  }

  std::optional<Candidate> Best(const std::vector<Variable>& variables,
                                absl::Span<const Expr> constraints, const Expr& objective,
                                const Pins& pins) {
    if (effort_.gave_up) return std::nullopt;
    const Problem problem(variant_.parameters(), variables, constraints, objective, 0);
    if (!effort_.Spend(0, kStepsToCompileRegister * static_cast<int64_t>(problem.code_size())))
      return std::nullopt;
    Ranking ranking(1);
    Search search(problem, parameters_, pins, 0, effort_);
    search.IgnoreTies();
    search.Run(ranking);
    return ranking.best().empty() ? std::nullopt : std::optional(ranking.best()[0]);
  }

  Bindings Bind(absl::Span<const int64_t> values) const {
    Bindings bindings;
    for (size_t i = 0; i < parameters_.size(); ++i)
      bindings[variant_.parameters()[i]] = parameters_[i];
    for (size_t i = 0; i < values.size(); ++i) bindings[variables_[i].name] = values[i];
    return bindings;
  }

  // Also notes the lowest candidate, for Fault.
  absl::Status CheckRanges() {
    for (const Variable& variable : variables_) {
      TS_RETURN_IF_ERROR(CheckNoFault(Substitute(Min(variable.min, variable.max), Bind({})),
                                      absl::StrCat("the range of ", variable.name)));
    }
    const Search search(variant_.problem(), parameters_, {}, 0, effort_);
    for (size_t i = 0; i < variables_.size(); ++i) {
      const Domain& domain = search.domain(i);
      const std::string values = DescribeValues(variables_[i], domain.range());
      const auto first = domain.AtLeast(domain.range().low);
      if (!first) {
        return Refuse(v1::REASON_UNSATISFIABLE, "kernel", variables_[i].name,
                      " has no value: it takes ", values, "; widen its range");
      }
      const auto pin = pins_.empty() ? std::nullopt : pins_[i];
      lowest_.push_back(pin.value_or(*first));
      if (!pin || domain.AtLeast(*pin) == pin) continue;
      const int64_t below = domain.AtMost(*pin).value_or(*first);
      const int64_t above = domain.AtLeast(*pin).value_or(below);
      const auto middle = std::midpoint(below, above);
      return Malformed("options.pin", variables_[i].name, " cannot be ", *pin, ": it takes ",
                       values, "; try ", *pin > middle ? above : below);
    }
    return absl::OkStatus();
  }

  static std::string DescribeValues(const Variable& variable, Interval range) {
    std::string kind = variable.steps == Steps::kPowersOfTwo ? "powers of two" : "integers";
    if (variable.multiple_of > 1) {
      absl::StrAppend(
          &kind, " that are multiples of ", variable.multiple_of,
          variable.steps == Steps::kLadder ? ", smaller powers of two or the maximum," : "");
    }
    return absl::StrCat(kind, " from ", range.low, " to ", range.high);
  }

  // Constraints that fail only where something faults.
  std::vector<Expr> NoFaults(absl::Span<const Constraint> rules,
                             absl::Span<const Constraint> fields) const {
    std::vector<Expr> all =
        Conditions(fields, Conditions(rules, {variant_.TotalBytes(), space_.minimize}));
    for (Expr& expr : all) expr = LessEqual(std::numeric_limits<int64_t>::min(), expr);
    return all;
  }

  absl::Status Fault(absl::Span<const Constraint> rules,
                     absl::Span<const Constraint> fields) const {
    const Bindings lowest = Bind(lowest_);
    const auto check = [&](const Expr& expr, absl::string_view field) {
      return CheckNoFault(Substitute(expr, lowest), field);
    };
    const bool is_callers = space_.author == Author::kCaller;
    for (const Variable& variable : variables_) {
      TS_RETURN_IF_ERROR(
          check(Min(variable.min, variable.max), absl::StrCat("the range of ", variable.name)));
    }
    for (const Constraint& rule : rules) TS_RETURN_IF_ERROR(check(rule.holds, rule.field));
    TS_RETURN_IF_ERROR(
        check(variant_.TotalBytes(), is_callers ? "kernel.space.containers" : "dims"));
    for (const Constraint& range : fields)
      TS_RETURN_IF_ERROR(check(range.holds, is_callers ? "kernel.space.fields" : "dims"));
    TS_RETURN_IF_ERROR(check(space_.minimize, is_callers ? "kernel.space.minimize" : "dims"));
    return Refuse(HasPins() ? v1::REASON_MALFORMED : v1::REASON_UNSATISFIABLE,
                  HasPins() ? "options.pin" : "kernel",
                  "no values lie within all of the variables' ranges; widen a range or drop a pin");
  }

  // The first of `constraints` that cannot hold beside the earlier ones and `given`.
  Constraint FirstBroken(absl::Span<const Constraint> constraints, const std::vector<Expr>& given) {
    size_t holding = 0;
    for (size_t failing = constraints.size(); failing - holding > 1;) {
      const size_t middle = (holding + failing) / 2;
      (Best(Conditions(constraints.first(middle), given), 0, pins_) ? holding : failing) = middle;
    }
    return constraints.empty() || effort_.gave_up
               ? Constraint{.rule = "all of the constraints hold"}
               : constraints[holding];
  }

  // Frees the pins, and finds the feasible values that are nearest to them by ratio.
  std::map<std::string, int64_t> NearestFit() {
    constexpr int64_t kResolution = 1 << 16;
    std::vector<Variable> variables = space_.variables;
    std::vector<Expr> distances;
    for (size_t i = 0; i < pins_.size(); ++i) {
      if (!pins_[i]) continue;
      variables[i].tile_of.clear();
      const Expr value = Expr::Symbol(variables[i].name);
      const Expr gap = Max(value - *pins_[i], *pins_[i] - value);
      const int64_t size = std::max<int64_t>(*pins_[i], 1);
      distances.push_back(size < kResolution ? CeilDiv(gap * kResolution, size) : gap);
    }
    std::map<std::string, int64_t> nearest;
    if (distances.empty()) return nearest;
    const auto constraints = Conditions(variant_.FieldRanges(), Conditions(Rules(), Fits()));
    const auto best = Best(variables, constraints, Sum(distances), {});
    for (size_t i = 0; best && i < pins_.size(); ++i) {
      if (pins_[i]) nearest[variables[i].name] = best->values[i];
    }
    return nearest;
  }

  absl::Status DoesNotFit(const Candidate& closest) {
    // The rest of a plan that does not fit may overflow. Its scopes' sizes are known not to.
    v1::Plan plan;
    variant_.writer().MakePlan(InputsOf(parameters_, closest), /*brief=*/false, plan).IgnoreError();
    return RefuseOverflowing(plan, NearestFit());
  }

  const CompiledVariant& variant_;
  const TuningSpace& space_;
  absl::Span<const int64_t> parameters_;
  const Pins& pins_;
  Effort& effort_;
  std::vector<Variable> variables_;
  Expr overflow_;
  std::vector<int64_t> lowest_;
};

}  // namespace

absl::Status Diagnose(const CompiledVariant& variant, absl::Span<const int64_t> parameters,
                      const Pins& pins, Effort& effort) {
  return Diagnosis(variant, parameters, pins, effort).Run();
}

bool IsMoreHelpful(const absl::Status& error, const absl::Status& other) {
  const auto order = [](const absl::Status& status) {
    const v1::ErrorDetail detail = DetailOf(status);
    const v1::Shortfall& shortfall = detail.shortfall();
    return std::tuple(!detail.has_shortfall(), shortfall.nearest_fit().empty(),
                      ExcessBytes(shortfall));
  };
  return order(error) < order(other);
}

}  // namespace tilesmith

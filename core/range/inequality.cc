// The goal is always that a sum of multiples of registers is never negative. A step replaces the
// register that was computed last by a bound on it in terms of its operands, which makes the sum no
// larger. It ends when the intervals of what is left settle the goal.
#include "core/range/inequality.h"

#include <algorithm>
#include <initializer_list>

#include "absl/container/inlined_vector.h"

namespace tilesmith::range {
namespace {

__extension__ using Int128 = __int128;

// These keep every product and sum below within 128 bits.
constexpr Int128 kMaxCoefficient = Int128{1} << 56U;
constexpr Int128 kMaxConstant = Int128{1} << 120U;
constexpr size_t kMaxTerms = 12;

struct Multiple {
  Register index;
  Int128 times;
};

struct LinearSum {
  absl::InlinedVector<Multiple, 4> terms;  // By rising register.
  Int128 constant = 0;
};

class InequalityProver {
 public:
  explicit InequalityProver(absl::Span<const Fact> facts) : facts_(facts) {}

  // Short proofs are tried first, so that one deep failure does not use up the steps.
  bool Prove(Register small, Register large, int64_t gap, int64_t& work) {
    constexpr int kStepsPerDepth = 12;
    return std::ranges::any_of(std::initializer_list<int>{3, 8, 24}, [&](int depth) {
      steps_left_ = depth * kStepsPerDepth;
      const bool proven = With({}, {{large, 1}, {small, -1}}, -gap, depth);
      work += 2 * (depth * kStepsPerDepth - steps_left_);
      return proven;
    });
  }

 private:
  const Fact& FactAt(Register index) const { return facts_[index]; }

  // Whether `sum` plus `more` plus `constant` is never negative.
  bool With(LinearSum sum, std::initializer_list<Multiple> more, Int128 constant, int depth) {
    if (--steps_left_ < 0) return false;
    sum.constant += constant;
    for (const auto& [index, times] : more) {
      if (times > kMaxCoefficient || times < -kMaxCoefficient) return false;
      const Fact& fact = FactAt(index);
      if (fact.is_constant()) {
        sum.constant += times * fact.range.low;
        continue;
      }
      auto* term = std::ranges::lower_bound(sum.terms, fact.same_as, {}, &Multiple::index);
      if (term == sum.terms.end() || term->index != fact.same_as) {
        term = sum.terms.insert(term, {fact.same_as, 0});
      }
      term->times += times;
      if (term->times == 0) sum.terms.erase(term);
    }
    if (!IsSmall(sum, 1)) return false;
    Int128 least = sum.constant;
    Int128 most = sum.constant;
    for (const auto& [index, times] : sum.terms) {
      const Interval range = FactAt(index).range;
      least += times * (times > 0 ? range.low : range.high);
      most += times * (times > 0 ? range.high : range.low);
    }
    if (least >= 0 || most < 0 || depth == 0) return least >= 0;

    const Multiple last = sum.terms.back();
    sum.terms.pop_back();
    const Interval range = FactAt(last.index).range;
    return Replace(sum, last, depth - 1) ||
           With(sum, {}, last.times * (last.times > 0 ? range.low : range.high), depth - 1);
  }

  static bool IsSmall(const LinearSum& sum, Int128 scale) {
    const auto within = [&](Int128 value, Int128 most) {
      return scale == 1 ? value <= most && value >= -most
                        : value <= most / scale && value >= -most / scale;
    };
    return sum.terms.size() <= kMaxTerms && within(sum.constant, kMaxConstant) &&
           std::ranges::all_of(sum.terms, [&](const Multiple& term) {
             return within(term.times, kMaxCoefficient);
           });
  }

  // Whether `rest` plus `term` is never negative, by what computes the term.
  bool Replace(const LinearSum& rest, Multiple term, int depth) {
    const Instruction& step = FactAt(term.index).step;
    const Int128 k = term.times;
    const auto by = [&](Register operand) { return With(rest, {{operand, k}}, 0, depth); };
    const bool positive_divisor = FactAt(step.b).range.low > 0;
    switch (step.op) {
      case ExprOp::kAdd:
        return With(rest, {{step.a, k}, {step.b, k}}, 0, depth);
      case ExprOp::kSub:
        return With(rest, {{step.a, k}, {step.b, -k}}, 0, depth);
      case ExprOp::kMul:
        return ReplaceProduct(rest, k, step.a, step.b, depth) ||
               ReplaceProduct(rest, k, step.b, step.a, depth);
      case ExprOp::kMin:
      case ExprOp::kMax:
        if ((step.op == ExprOp::kMin) == (k > 0)) return by(step.b) && by(step.a);
        return by(step.b) || by(step.a);
      case ExprOp::kSelect:
        return by(step.b) && by(step.c);
      case ExprOp::kDiv:
      case ExprOp::kCeilDiv:
        return positive_divisor && ReplaceQuotient(rest, k, FactAt(term.index), depth);
      case ExprOp::kAlign:  // From a to a + b - 1.
        return positive_divisor &&
               (k > 0 ? by(step.a) : With(rest, {{step.a, k}, {step.b, k}}, -k, depth));
      case ExprOp::kMod:  // At most b - 1, and at most a.
        return positive_divisor && k < 0 &&
               (With(rest, {{step.b, k}}, -k, depth) ||
                (FactAt(step.a).range.low >= 0 && by(step.a)));
      default:
        return false;
    }
  }

  // The term is k * x * y.
  bool ReplaceProduct(const LinearSum& rest, Int128 k, Register x, Register y, int depth) {
    const Fact& left = FactAt(x);
    const Interval right = FactAt(y).range;
    if (right.is_point()) return With(rest, {{x, k * right.low}}, 0, depth);
    if (left.range.is_point()) return With(rest, {{y, k * left.range.low}}, 0, depth);
    if (right.low < 0 || --steps_left_ < 0) return false;

    if (k < 0 && left.at_most && ReplaceProduct(rest, k, *left.at_most, y, depth)) return true;

    // x may be a quotient by y, plus a constant. Then the product is within y - 1 of the dividend.
    Instruction quotient = left.step;
    Int128 offset = 0;
    if ((quotient.op == ExprOp::kAdd || quotient.op == ExprOp::kSub) &&
        FactAt(quotient.b).is_constant()) {
      offset = Int128{FactAt(quotient.b).range.low} * (quotient.op == ExprOp::kAdd ? 1 : -1);
      quotient = FactAt(quotient.a).step;
    }
    if ((quotient.op == ExprOp::kDiv || quotient.op == ExprOp::kCeilDiv) && quotient.b == y) {
      const Int128 slack = Slack(quotient.op, k);
      if (With(rest, {{quotient.a, k}, {y, k * (offset + slack)}}, -k * slack, depth)) return true;
    }
    return With(rest, {{y, k * (k > 0 ? left.range.low : left.range.high)}}, 0, depth);
  }

  // k * quotient * divisor is at least k * (dividend + slack * (divisor - 1)).
  static Int128 Slack(ExprOp op, Int128 k) {
    if (op == ExprOp::kDiv) return k > 0 ? -1 : 0;
    return k > 0 ? 0 : 1;
  }

  bool ReplaceQuotient(const LinearSum& rest, Int128 k, const Fact& quotient, int depth) {
    const Instruction& step = quotient.step;
    const Interval divisor = FactAt(step.b).range;
    const Int128 slack = Slack(step.op, k);
    if (divisor.is_point()) {
      if (!IsSmall(rest, divisor.low)) return false;
      LinearSum scaled = rest;
      scaled.constant *= divisor.low;
      for (Multiple& term : scaled.terms) term.times *= divisor.low;
      // The sum is an integer, so it need only be above -1.
      return With(scaled, {{step.a, k}}, (k * slack + 1) * (divisor.low - 1), depth);
    }
    if (k > 0 || FactAt(step.a).range.low < 0) return false;
    if (quotient.at_most && With(rest, {{*quotient.at_most, k}}, 0, depth)) return true;
    if (rest.terms.empty() && rest.constant >= 0) {
      // ceildiv(a, b) <= most where a <= most * b, and a / b <= most where a < (most + 1) * b.
      const Int128 most = rest.constant / -k;
      const Int128 floors = step.op == ExprOp::kDiv ? 1 : 0;
      if (With({}, {{step.b, most + floors}, {step.a, -1}}, -floors, depth)) return true;
    }
    return With(rest, {{step.a, k}}, 0, depth);
  }

  absl::Span<const Fact> facts_;
  int steps_left_ = 0;
};

}  // namespace

bool ProveAtMost(absl::Span<const Fact> facts, Register small, Register large, int64_t gap,
                 int64_t& work) {
  return InequalityProver(facts).Prove(small, large, gap, work);
}

}  // namespace tilesmith::range

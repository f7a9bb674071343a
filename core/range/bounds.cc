#include "core/range/bounds.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/range/inequality.h"

namespace tilesmith::range {
namespace {

bool Is(const Fact& fact, int64_t value) { return fact.is_constant() && fact.range.low == value; }
bool SurelyTrue(const Fact& fact) { return !fact.may_fault && !fact.range.may_be_false(); }

// The operand that is the result everywhere in the box, if there is one.
const Fact* DecidingOperand(ExprOp op, const Fact& a, const Fact& b, const Fact& c) {
  const auto at_most = [](const Fact& x, const Fact& y) {
    return x.same_as == y.same_as || (!x.may_fault && !y.may_fault && x.range.high <= y.range.low);
  };
  switch (op) {
    case ExprOp::kAdd:
      return Is(a, 0) ? &b : Is(b, 0) ? &a : nullptr;
    case ExprOp::kSub:
      return Is(b, 0) ? &a : nullptr;
    case ExprOp::kMul:
      return Is(a, 1) ? &b : Is(b, 1) ? &a : nullptr;
    case ExprOp::kDiv:
    case ExprOp::kCeilDiv:
      return Is(b, 1) ? &a : nullptr;
    case ExprOp::kAlign:
      return b.is_constant() && b.range.low > 0 && a.divisor % b.range.low == 0 ? &a : nullptr;
    case ExprOp::kMin:
      return at_most(a, b) ? &a : at_most(b, a) ? &b : nullptr;
    case ExprOp::kMax:
      return at_most(b, a) ? &a : at_most(a, b) ? &b : nullptr;
    case ExprOp::kAnd:
      return Is(a, 0) ? &a : nullptr;
    case ExprOp::kSelect:
      if (Is(a, 0)) return &c;
      return SurelyTrue(a) || (!a.may_fault && b.same_as == c.same_as) ? &b : nullptr;
    default:
      return nullptr;
  }
}

Interval RangeOf(ExprOp op, const Fact& a, const Fact& b, const Fact& c) {
  const bool same = a.same_as == b.same_as;
  if (op == ExprOp::kMod &&
      (same || (b.range.is_point() && b.range.low > 0 && a.divisor % b.range.low == 0))) {
    return Interval::Point(0);
  }
  if (same && op != ExprOp::kAdd && op != ExprOp::kMul && op != ExprOp::kAlign &&
      op < ExprOp::kAnd) {
    return Interval::Point(*Apply(op, 1, 1));
  }
  return Bound(op, a.range, b.range, c.range);
}

bool MayFault(ExprOp op, const Fact& a, const Fact& b, const Fact& c, Interval result) {
  if (op == ExprOp::kOr && SurelyTrue(a)) return false;
  if (a.may_fault || b.may_fault || c.may_fault || result.empty()) return true;
  if (op >= ExprOp::kDiv && op <= ExprOp::kAlign && b.range.may_be_false()) return true;
  // Bound cuts a result off where it would overflow.
  constexpr Interval kAll = Interval::Everything();
  return op <= ExprOp::kAlign && (result.low == kAll.low || result.high == kAll.high);
}

int64_t DivisorOf(ExprOp op, const Fact& a, const Fact& b, const Fact& c) {
  switch (op) {
    case ExprOp::kAdd:
    case ExprOp::kSub:
    case ExprOp::kMin:
    case ExprOp::kMax:
      return a.divisor == 1 || b.divisor == 1 ? 1 : std::gcd(a.divisor, b.divisor);
    case ExprOp::kMul:
      return Apply(ExprOp::kMul, a.divisor, b.divisor).value_or(a.divisor);
    case ExprOp::kAlign:
      return b.divisor;
    case ExprOp::kSelect:
      return std::gcd(b.divisor, c.divisor);
    default:
      return 1;
  }
}

}  // namespace

void BoxBounds::Reset(const FlatCode& code, absl::Span<const Interval> inputs) {
  pending_ = code.prelude();
  facts_.resize(code.registers());
  uint32_t next_bit = 1;
  const Instruction* computed = pending_.begin();
  for (Register i = 0; i < facts_.size(); ++i) {
    if (computed != pending_.end() && computed->result == i) {
      ++computed;
      continue;
    }
    Fact& fact = facts_[i];
    fact = {.range = i < inputs.size() ? inputs[i] : code.initial()[i], .same_as = i};
    fact.may_fault = fact.range.low == Interval::Everything().low;
    if (fact.is_constant()) fact.divisor = std::abs(fact.range.low);
    if (!fact.range.is_point()) fact.inputs = std::exchange(next_bit, next_bit << 1U);
  }
  work_ += std::ssize(facts_) / 8;
}

// Whether the form of `size` shows that it is at least ceildiv(whole, parts). It sets `parts` if
// that is unset and more than one is needed.
bool BoxBounds::CoversInParts(const Fact& size, Register whole, std::optional<Register>& parts,
                              int depth) const {
  if (size.same_as == whole) return true;
  if (depth == 0) return false;
  const Instruction& step = size.step;
  const auto covers = [&](Register operand) {
    return CoversInParts(facts_[operand], whole, parts, depth - 1);
  };
  const bool positive_divisor = facts_[step.b].range.low > 0;
  switch (step.op) {
    case ExprOp::kCeilDiv:
      if (step.a != whole || !positive_divisor || parts.value_or(step.b) != step.b) return false;
      parts = step.b;
      return true;
    case ExprOp::kAlign:
      return positive_divisor && covers(step.a);
    case ExprOp::kMax:
      return covers(step.a) || covers(step.b);
    case ExprOp::kMin:
      return covers(step.a) && covers(step.b);
    case ExprOp::kSelect:
      return covers(step.b) && covers(step.c);
    default:
      return false;
  }
}

Fact BoxBounds::Derive(const Instruction& step) const {
  const Fact& a = facts_[step.a];
  const Fact& b = facts_[step.b];
  const Fact& c = facts_[step.c];
  if (const Fact* operand = DecidingOperand(step.op, a, b, c)) return *operand;
  Fact fact{.range = RangeOf(step.op, a, b, c),
            .same_as = step.result,
            .step = {.op = step.op, .a = a.same_as, .b = b.same_as, .c = c.same_as}};
  fact.may_fault = MayFault(step.op, a, b, c, fact.range);
  constexpr int kMaxDepth = 6;
  if (std::optional<Register> parts; step.op == ExprOp::kCeilDiv && !fact.may_fault &&
                                     a.range.low >= 0 && b.range.low > 0 &&
                                     CoversInParts(b, a.same_as, parts, kMaxDepth)) {
    fact.at_most = parts;
    fact.range.high = std::min(fact.range.high, parts ? facts_[*parts].range.high : 1);
  }
  fact.divisor = fact.is_constant() ? std::abs(fact.range.low) : DivisorOf(step.op, a, b, c);
  fact.inputs = fact.is_constant() ? 0 : a.inputs | b.inputs | c.inputs;
  return fact;
}

const Fact& BoxBounds::FactOf(Register index) {
  for (; !pending_.empty() && pending_.front().result <= index; pending_.remove_prefix(1)) {
    facts_[pending_.front().result] = Derive(pending_.front());
    ++work_;
  }
  return facts_[index];
}

bool BoxBounds::Holds(Register condition) {
  constexpr int kMaxDepth = 12;
  return IsTrue(FactOf(condition), kMaxDepth);
}

bool BoxBounds::IsTrue(const Fact& fact, int depth) {
  ++work_;
  if (SurelyTrue(fact)) return true;
  if (fact.may_fault || !fact.range.may_be_true() || depth == 0) return false;
  const Instruction& step = fact.step;
  const auto at_most = [&](Register small, Register large, int64_t gap) {
    return ProveAtMost(facts_, small, large, gap, work_);
  };
  switch (step.op) {
    case ExprOp::kAnd:
      return IsTrue(facts_[step.a], depth - 1) && IsTrue(facts_[step.b], depth - 1);
    case ExprOp::kOr:
      return IsTrue(facts_[step.a], depth - 1) || IsTrue(facts_[step.b], depth - 1);
    case ExprOp::kSelect:
      return IsTrue(facts_[step.b], depth - 1) && IsTrue(facts_[step.c], depth - 1);
    case ExprOp::kLess:
      return at_most(step.a, step.b, 1);
    case ExprOp::kLessEqual:
      return at_most(step.a, step.b, 0);
    case ExprOp::kEqual:
      return at_most(step.a, step.b, 0) && at_most(step.b, step.a, 0);
    case ExprOp::kNotEqual:
      return at_most(step.a, step.b, 1) || at_most(step.b, step.a, 1);
    default:
      return false;
  }
}

}  // namespace tilesmith::range

// Makes a LaneCode. Each instruction of the problem's body first becomes steps for both of its
// ends. Those that no output needs are then dropped, and the rest are put in order and given slots.
//
// The rules for the ends are simplest for operands that are not negative. Each step has a range
// that shows this, on the assumption, which Bind checks, that no parameter is negative.
#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "core/search/lane_code.h"

namespace tilesmith {

class LaneCode::Builder {
 public:
  Builder(const Problem& problem, size_t parameters)
      : problem_(problem), sources_(problem.code_size()) {
    nodes_.reserve(3 * problem.code_size());
    ExpectInputs(parameters);
  }

  void Build(LaneCode& code) && {
    for (const Instruction& step : problem_.code().body()) {
      sources_[step.result] = {.ends = Lower(step)};
    }
    Id broken = Literal(std::ssize(problem_.constraints()));
    for (size_t i = problem_.constraints().size(); i-- > 0;) {
      const Id may_hold = Truth(Read(problem_.constraints()[i])).high;
      broken = Emit(Op::kSelectLow, may_hold, broken, Literal(static_cast<int64_t>(i)), may_hold);
    }
    const std::array outputs = {broken, Read(problem_.objective()).low,
                                Read(problem_.tiebreak()).low};
    for (const Id output : outputs) ++nodes_[output].uses;
    AssignSlots(LiveSteps(), code);
    for (size_t i = 0; i < outputs.size(); ++i) code.outputs_[i] = nodes_[outputs[i]].step.result;
  }

 private:
  using Id = uint32_t;  // Of a node.
  static constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

  struct Node {
    Step step;  // Its operands are ids, and its result is a slot.
    Interval range;
    uint32_t turn = 0;
    uint32_t uses = 0;
    std::optional<Register> input;  // An input with no register is a literal.
  };

  struct Ends {
    Id low;
    Id high;
  };

  struct Source {
    Interval expected;  // If it is an input.
    std::optional<Ends> ends;
    bool is_constant = false;
    bool only_compared = true;  // Then its sign does not matter, and it may be rounded.
  };

  void ExpectInputs(size_t parameters) {
    const FlatCode& code = problem_.code();
    const size_t count = problem_.variables().size();
    std::vector<Interval> ranges(code.initial().begin(), code.initial().end());
    std::fill_n(ranges.data() + count, parameters, Interval{0, kHighest});
    for (size_t i = count; i < ranges.size(); ++i) {
      sources_[i] = {.expected = ranges[i], .is_constant = i >= count + parameters};
    }
    for (const Instruction& step : code.prelude()) {
      const Interval range = Bound(step.op, ranges[step.a], ranges[step.b], ranges[step.c]);
      ranges[step.result] = range.empty() ? Interval::Everything() : range;
      const bool is_truth = step.op >= ExprOp::kLess && step.op <= ExprOp::kOr;
      sources_[step.result] = {.expected = is_truth ? Interval{0, 1} : ranges[step.result]};
    }
    for (Register i = 0; i < count; ++i) {
      const Variable& variable = problem_.variables()[i];
      sources_[i] = {.expected = {variable.min.constant().value_or(0), kHighest},
                     .ends = Ends{2 * i, 2 * i + 1},
                     .only_compared = false};
      nodes_.insert(nodes_.end(), 2, {.range = sources_[i].expected, .uses = 1, .input = i});
    }
    zero_ = Literal(0);
    one_ = Literal(1);
  }

  Id Add(const Node& node) {
    nodes_.push_back(node);
    return nodes_.size() - 1;
  }
  Id Literal(int64_t value) { return Add({.range = Interval::Point(value)}); }
  const Interval& RangeOf(Id id) const { return nodes_[id].range; }

  Ends Read(Register index, bool only_compared = false) {
    Source& source = sources_[index];
    source.only_compared = source.only_compared && only_compared;
    if (!source.ends) {
      const Id id = Add({.range = source.expected, .input = index});
      source.ends = {id, id};
    }
    return *source.ends;
  }

  static Interval ResultRange(Op op, const Interval& a, const Interval& b, const Interval& c) {
    const auto bound = [&](ExprOp as) {
      const Interval range = Bound(as, a, b, b);
      return range.empty() ? Interval::Everything() : range;
    };
    switch (op) {
      case Op::kAdd:
        return bound(ExprOp::kAdd);
      case Op::kSub:
        return bound(ExprOp::kSub);
      case Op::kMul:
        return bound(ExprOp::kMul);
      case Op::kDiv:
        return bound(ExprOp::kDiv);
      case Op::kCeilDiv:
        return bound(ExprOp::kCeilDiv);
      case Op::kMin:
        return bound(ExprOp::kMin);
      case Op::kMax:
        return bound(ExprOp::kMax);
      case Op::kLess:
      case Op::kLessEqual:
        return {0, 1};
      case Op::kSelectLow:
      case Op::kSelectHigh:
        return {std::min(b.low, c.low), std::max(b.high, c.high)};
      case Op::kInput:
      case Op::kMulAdd:
      case Op::kRequire:
        break;
    }
    return Interval::Everything();
  }

  Id Emit(Op op, Id a, Id b, Id c, Id d) {
    return Add({.step = {op, a, b, c, d},
                .range = ResultRange(op, RangeOf(a), RangeOf(b), RangeOf(c)),
                .uses = op == Op::kRequire ? 1U : 0U});
  }
  Id Emit(Op op, Id a, Id b) { return Emit(op, a, b, zero_, zero_); }

  // For a result that rises with both operands. One that falls with an operand takes it reversed.
  Ends Rising(Op op, Ends a, Ends b) {
    const Id low = Emit(op, a.low, b.low);
    return {low, a.low == a.high && b.low == b.high ? low : Emit(op, a.high, b.high)};
  }
  static Ends Reversed(Ends a) { return {a.high, a.low}; }
  static Ends Point(Id id) { return {id, id}; }
  bool Is(Register index, int64_t value) const {
    return sources_[index].is_constant && sources_[index].expected.low == value;
  }
  bool MayBeNegative(Ends a) const { return RangeOf(a.low).low < 0; }

  Ends AtCorners(Op op, Ends a, Ends b) {
    const Ends first = Rising(op, a, b);
    const Ends second = Rising(op, a, Reversed(b));
    const auto extreme = [&](Op pick) {
      const Id of_first = Emit(pick, first.low, first.high);
      return Emit(pick, of_first, Emit(pick, second.low, second.high));
    };
    const Id low = extreme(Op::kMin);
    return {low, extreme(Op::kMax)};
  }

  Ends Product(Ends a, Ends b) {
    return MayBeNegative(a) || MayBeNegative(b) ? AtCorners(Op::kMul, a, b)
                                                : Rising(Op::kMul, a, b);
  }

  // The part of `b` that does not fault. The lane fails unless there is one, and it is positive.
  Ends Divisor(Ends b) {
    if (RangeOf(b.low).low >= 1) return b;
    if (MayBeNegative(b)) Emit(Op::kRequire, b.low, zero_);
    Emit(Op::kRequire, b.high, one_);
    return Rising(Op::kMax, b, Point(one_));
  }

  Ends Quotient(Op op, Ends a, Ends divisor) {
    const bool is_simple = !MayBeNegative(a) || divisor.low == divisor.high;
    return is_simple ? Rising(op, a, Reversed(divisor)) : AtCorners(op, a, divisor);
  }

  Ends Remainder(Ends a, Ends divisor) {
    const Ends rest =
        Rising(Op::kSub, a, Reversed(Product(Quotient(Op::kDiv, a, divisor), divisor)));
    const Id low = Emit(Op::kMax, rest.low, zero_);
    return {low, Emit(Op::kMin, rest.high, Emit(Op::kSub, divisor.high, one_))};
  }

  Ends Aligned(Ends a, Ends unit) {
    const Ends product = Product(Quotient(Op::kCeilDiv, a, unit), unit);
    if (unit.low == unit.high) return product;
    const Id most = Emit(Op::kSub, Emit(Op::kAdd, a.high, unit.high), one_);
    const Id low = Emit(Op::kMax, product.low, a.low);
    return {low, Emit(Op::kMin, product.high, most)};
  }

  Ends Compare(Op op, Ends a, Ends b) { return Rising(op, Reversed(a), b); }
  // Joins the comparisons of a with b and of b with a.
  Ends BothWays(Op join, Op op, Ends a, Ends b) {
    const Ends forward = Compare(op, a, b);
    return Rising(join, forward, Compare(op, b, a));
  }

  // Positive where `a` is not 0.
  Ends Truth(Ends a) {
    return MayBeNegative(a) ? BothWays(Op::kMax, Op::kLess, a, Point(zero_)) : a;
  }

  Ends Logic(Op join, Ends a, Ends b) {
    a = Truth(a);
    const Ends joined = Rising(join, a, Truth(b));
    return RangeOf(joined.high).high <= 1 ? joined : Rising(Op::kMin, joined, Point(one_));
  }

  Ends Selected(Ends condition, Ends b, Ends c) {
    const Id low = Emit(Op::kSelectLow, condition.low, b.low, c.low, condition.high);
    return {low, Emit(Op::kSelectHigh, condition.low, b.high, c.high, condition.high)};
  }

  // Either end of the result needs an end of each operand, so on a single candidate no fault is
  // missed.
  Ends Lower(const Instruction& step) {
    const bool compares = step.op >= ExprOp::kLess && step.op <= ExprOp::kNotEqual;
    const Ends a = Read(step.a, compares);
    const Ends b = Read(step.b, compares);
    switch (step.op) {
      case ExprOp::kAdd:
        return Rising(Op::kAdd, a, b);
      case ExprOp::kSub:
        return Rising(Op::kSub, a, Reversed(b));
      case ExprOp::kMul:
        return Product(a, b);
      case ExprOp::kDiv:
        return Quotient(Op::kDiv, a, Divisor(b));
      case ExprOp::kCeilDiv:
        return Quotient(Op::kCeilDiv, a, Divisor(b));
      case ExprOp::kMod:
        return Remainder(a, Divisor(b));
      case ExprOp::kAlign:
        return Aligned(a, Divisor(b));
      case ExprOp::kMin:
        return Rising(Op::kMin, a, b);
      case ExprOp::kMax:
        return Is(step.b, 1) && RangeOf(a.low).low >= 1 ? a : Rising(Op::kMax, a, b);
      case ExprOp::kLess:
        return Compare(Op::kLess, a, b);
      case ExprOp::kLessEqual:
        return Compare(Op::kLessEqual, a, b);
      case ExprOp::kEqual:
        if (Is(step.b, 0) && !MayBeNegative(a)) return Compare(Op::kLessEqual, a, b);
        return BothWays(Op::kMin, Op::kLessEqual, a, b);
      case ExprOp::kNotEqual:
        return BothWays(Op::kMax, Op::kLess, a, b);
      case ExprOp::kAnd:
        return Logic(Op::kMin, a, b);
      case ExprOp::kOr:
        return Logic(Op::kMax, a, b);
      case ExprOp::kSelect: {
        const Ends truth = Truth(a);
        if (Is(step.b, 1) && Is(step.c, 0) && RangeOf(truth.high).high <= 1) return truth;
        return Selected(truth, b, Read(step.c));
      }
      case ExprOp::kConstant:
      case ExprOp::kSymbol:
      case ExprOp::kNamed:
        break;  // They are no instructions.
    }
    return a;
  }

  // In an order that can run. Within a stretch, steps of one op are together, since the
  // processor mispredicts most changes of op.
  std::vector<Id> LiveSteps() {
    constexpr uint64_t kStretch = 2048;
    for (Id id = nodes_.size(); id-- > 0;) {
      const Step& step = nodes_[id].step;
      if (nodes_[id].uses == 0 || step.op == Op::kInput) continue;
      for (const Id operand : {step.a, step.b, step.c, step.d}) ++nodes_[operand].uses;
    }
    for (Node& node : nodes_) {
      if (node.uses > 0 && node.step.op == Op::kAdd) FuseProduct(node.step);
    }
    std::vector<uint64_t> keys;
    std::vector<Id> live;
    for (uint64_t start = 0; start < nodes_.size(); start += kStretch) {
      keys.clear();
      for (uint64_t id = start; id < std::min<uint64_t>(start + kStretch, nodes_.size()); ++id) {
        Node& node = nodes_[id];
        if (node.uses == 0 || node.step.op == Op::kInput) continue;
        node.turn = TurnOf(node.step);
        keys.push_back(node.turn * kStretch + id - start);
      }
      std::ranges::sort(keys);
      for (const uint64_t key : keys) live.push_back(start + key % kStretch);
    }
    return live;
  }

  // The ops take turns in a cycle, and a step runs in the first turn of its op after its operands'.
  uint32_t TurnOf(const Step& step) const {
    constexpr uint32_t kCycle = 16;
    const uint32_t ready = 1 + std::max({nodes_[step.a].turn, nodes_[step.b].turn,
                                         nodes_[step.c].turn, nodes_[step.d].turn});
    return ready + (static_cast<uint32_t>(step.op) - ready) % kCycle;
  }

  void FuseProduct(Step& sum) {
    const auto is_own_product = [&](Id id) {
      return nodes_[id].step.op == Op::kMul && nodes_[id].uses == 1;
    };
    if (!is_own_product(sum.b)) std::swap(sum.a, sum.b);
    if (!is_own_product(sum.b)) return;
    Node& product = nodes_[sum.b];
    product.uses = 0;
    sum = {Op::kMulAdd, sum.a, product.step.a, product.step.b, zero_};
  }

  // A step's slot is used again after its last use.
  void AssignSlots(const std::vector<Id>& live, LaneCode& code) {
    constexpr Interval kExact = {-kLargestInLane, kLargestInLane};
    for (Node& node : nodes_) {
      if (node.uses == 0 || node.step.op != Op::kInput) continue;
      node.step.result = code.slots_++;
      if (!node.input) {
        code.literals_.emplace_back(node.step.result, static_cast<double>(node.range.low));
        continue;
      }
      const Interval exact = {std::max(node.range.low, kExact.low),
                              std::min(node.range.high, kExact.high)};
      code.inputs_.push_back(
          {node.step.result, *node.input,
           sources_[*node.input].only_compared ? Interval::Everything() : exact});
    }
    std::vector<Slot> unused;
    code.steps_.reserve(live.size() + 1);
    for (const Id id : live) {
      Step step = nodes_[id].step;
      for (Slot* operand : {&step.a, &step.b, &step.c, &step.d}) {
        Node& node = nodes_[*operand];
        *operand = node.step.result;
        if (node.step.op != Op::kInput && --node.uses == 0) unused.push_back(*operand);
      }
      if (unused.empty()) unused.push_back(code.slots_++);
      nodes_[id].step.result = step.result = unused.back();
      unused.pop_back();
      for (Slot* slot : {&step.a, &step.b, &step.c, &step.d, &step.result}) *slot *= sizeof(Lanes);
      code.steps_.push_back(step);
    }
    code.steps_.emplace_back();
  }

  const Problem& problem_;
  std::vector<Source> sources_;  // By register.
  std::vector<Node> nodes_;
  Id zero_ = 0;
  Id one_ = 0;
};

LaneCode::LaneCode(const Problem& problem, size_t parameters) {
  Builder(problem, parameters).Build(*this);
}

}  // namespace tilesmith

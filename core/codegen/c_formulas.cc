#include "core/codegen/c_formulas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace tilesmith {
namespace {

struct Spelling {
  ExprOp op;
  absl::string_view checked;
  absl::string_view unchecked;  // A function's name, or an operator.
};

constexpr std::array<Spelling, 15> kSpellings = {{{ExprOp::kAdd, "tsm_add", "+"},
                                                  {ExprOp::kSub, "tsm_sub", "-"},
                                                  {ExprOp::kMul, "tsm_mul", "*"},
                                                  {ExprOp::kDiv, "tsm_div", "/"},
                                                  {ExprOp::kMod, "tsm_mod", "%"},
                                                  {ExprOp::kCeilDiv, "tsm_ceildiv", "tsm_up"},
                                                  {ExprOp::kAlign, "tsm_align", "tsm_pad"},
                                                  {ExprOp::kMin, "tsm_min", "tsm_min"},
                                                  {ExprOp::kMax, "tsm_most", "tsm_max"},
                                                  {ExprOp::kLess, "tsm_lt", "<"},
                                                  {ExprOp::kLessEqual, "tsm_le", "<="},
                                                  {ExprOp::kEqual, "tsm_eq", "=="},
                                                  {ExprOp::kNotEqual, "tsm_ne", "!="},
                                                  {ExprOp::kAnd, "tsm_and", "&&"},
                                                  {ExprOp::kOr, "tsm_or", "||"}}};

// Past these, a part of an expression gets a name. C99 promises only 63 levels of brackets, and
// lines of 4,095 characters.
constexpr int kMaxInlineDepth = 8;
constexpr size_t kMaxInlineBytes = 160;
constexpr size_t kMaxTerms = 16;

bool IsComputed(const range::Fact& fact) {
  return !fact.is_constant() && fact.step.op != ExprOp::kSymbol;
}

bool IsTruth(const range::Fact& fact) {
  return IsComputed(fact) && fact.step.op >= ExprOp::kLess && fact.step.op <= ExprOp::kOr;
}

std::string Literal(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "TSM_FAULT";
  return value < 0 ? absl::StrCat("(", value, ")") : absl::StrCat(value);
}

}  // namespace

std::string CFormulas::Text::Within(Binding loosest) const {
  return binding <= loosest ? text : absl::StrCat("(", text, ")");
}

CFormulas::CFormulas(const FlatCode& code, std::vector<std::string> inputs,
                     absl::Span<const Interval> box)
    : inputs_(std::move(inputs)), nodes_(code.registers()) {
  bounds_.Reset(code, box);
  // Steps that differed may have become the same, now that the box has decided some operands.
  absl::flat_hash_map<int64_t, Register> constants;
  absl::flat_hash_map<std::tuple<ExprOp, Register, Register, Register>, Register> steps;
  facts_.reserve(code.registers());
  for (Register i = 0; i < code.registers(); ++i) {
    range::Fact& fact = facts_.emplace_back(bounds_.FactOf(i));
    Instruction& step = fact.step;
    if (fact.same_as != i) {
      fact = facts_[fact.same_as];
      continue;
    }
    if (IsComputed(fact)) {
      for (Register* operand : {&step.a, &step.b, &step.c}) *operand = facts_[*operand].same_as;
      // Compilers warn of a comparison with itself.
      const bool compares = step.op >= ExprOp::kLess && step.op <= ExprOp::kNotEqual;
      if (compares && step.a == step.b && !fact.may_fault)
        fact.range = Interval::Point(*Apply(step.op, 1, 1));
    }
    if (fact.is_constant()) {
      fact.same_as = constants.try_emplace(fact.range.low, i).first->second;
    } else if (IsComputed(fact)) {
      fact.same_as = steps.try_emplace({step.op, step.a, step.b, step.c}, i).first->second;
    }
  }
}

void CFormulas::Use(Register index, End end) {
  Node& node = nodes_[FactOf(index).same_as];
  ++node.uses;
  node.ends |= end;
}

// Terms that are not negative may be added in any order: a part overflows only if the whole does.
std::vector<CFormulas::Term> CFormulas::TermsOf(Register sum,
                                                const std::vector<Node>& counted) const {
  std::vector<Term> terms;
  for (std::vector<Term> pending = {{sum, 1}}; !pending.empty();) {
    const auto [index, times] = pending.back();
    pending.pop_back();
    const Instruction& step = FactOf(index).step;
    const bool opens = IsComputed(FactOf(index)) && (index == sum || counted[index].uses == 1) &&
                       FactOf(step.a).range.low >= 0 && FactOf(step.b).range.low >= 0;
    if (opens && step.op == ExprOp::kAdd && times == 1 &&
        terms.size() + pending.size() < kMaxTerms) {
      pending.insert(pending.end(), {{step.b, 1}, {step.a, 1}});
      continue;
    }
    if (opens && step.op == ExprOp::kMul) {
      const bool is_first = FactOf(step.a).is_constant();
      const range::Fact& factor = FactOf(is_first ? step.a : step.b);
      const int64_t product = Apply(ExprOp::kMul, times, factor.range.low).value_or(0);
      if (factor.is_constant() && product > 0) {
        pending.emplace_back(is_first ? step.b : step.a, product);
        continue;
      }
    }
    if (index == sum) return {};
    const auto like = std::ranges::find(terms, index, &Term::first);
    if (like != terms.end() && Apply(ExprOp::kAdd, like->second, times)) {
      like->second += times;
    } else {
      terms.emplace_back(index, times);
    }
  }
  return terms;
}

void CFormulas::PassOnUses(const std::vector<Node>& counted) {
  for (Register i = nodes_.size(); i-- > 0;) {
    if (nodes_[i].uses == 0 || !IsComputed(facts_[i])) continue;
    const auto ends = static_cast<End>(nodes_[i].ends);
    if (!counted.empty()) nodes_[i].terms = TermsOf(i, counted);
    for (const Term& term : nodes_[i].terms) Use(term.first, ends);
    if (!nodes_[i].terms.empty()) continue;
    const Instruction& step = facts_[i].step;
    Use(step.a, ends);
    Use(step.b, ends);
    if (step.op == ExprOp::kSelect) Use(step.c, ends);
  }
}

void CFormulas::Define() {
  std::vector<Node> wanted = nodes_;
  PassOnUses({});
  PassOnUses(std::exchange(nodes_, std::move(wanted)));
  int variables = 0;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.uses == 0) continue;
    if (!IsComputed(facts_[i])) {
      const bool is_input = !facts_[i].range.is_point();
      node.text = {.text = is_input ? inputs_[i] : Literal(facts_[i].range.low),
                   .is_int64 = is_input};
      continue;
    }
    node.text = node.terms.empty() ? WriteStep(facts_[i]) : WriteSum(node.terms);
    if (node.uses == 1 && node.text.depth < kMaxInlineDepth &&
        node.text.text.size() < kMaxInlineBytes)
      continue;
    node.definition = std::exchange(node.text, {absl::StrCat("t", variables++)}).text;
  }
}

// The terms that cannot overflow together are added without checks.
CFormulas::Text CFormulas::WriteSum(const std::vector<Term>& terms) const {
  Text sum;
  int64_t most = 0;
  std::vector<std::string> doubtful;
  for (const auto& [index, times] : terms) {
    const Text& term = TextOf(index);
    sum.depth = std::max(sum.depth, term.depth + 1);
    const auto high = Apply(ExprOp::kMul, FactOf(index).range.high, times);
    const bool may_fault = FactOf(index).may_fault || !high;
    std::string text = term.is_int64 || (times == 1 && !sum.text.empty())
                           ? term.Within(Binding::kProduct)
                           : "(int64_t)" + term.Within(Binding::kAtom);
    if (times != 1) {
      text = may_fault ? absl::StrCat("tsm_mul(", term.text, ",", times, ")")
                       : absl::StrCat(text, "*", times);
    }
    if (may_fault || !Apply(ExprOp::kAdd, most, *high)) {
      doubtful.push_back(std::move(text));
      continue;
    }
    most += *high;
    sum.binding = sum.text.empty() ? Binding::kProduct : Binding::kSum;
    absl::StrAppend(&sum.text, sum.text.empty() ? "" : "+", text);
  }
  for (const std::string& term : doubtful) {
    sum.binding = sum.text.empty() ? Binding::kProduct : Binding::kAtom;
    sum.text = sum.text.empty() ? term : absl::StrCat("tsm_add(", sum.text, ",", term, ")");
    ++sum.depth;
  }
  return sum;
}

CFormulas::Text CFormulas::WriteStep(const range::Fact& fact) const {
  const Instruction& step = fact.step;
  const Text& a = TextOf(step.a);
  const Text& b = TextOf(step.b);
  const Text& c = TextOf(step.c);
  const int depth = 1 + std::max({a.depth, b.depth, c.depth});
  if (step.op == ExprOp::kSelect) {
    if (FactOf(step.a).may_fault) {
      return {.text = absl::StrCat("tsm_if(", a.text, ",", b.text, ",", c.text, ")"),
              .depth = depth};
    }
    const bool is_truth = IsTruth(FactOf(step.a));
    if (is_truth && b.text == "1" && c.text == "0") return a;
    return {absl::StrCat(is_truth ? a.text : Condition(step.a), "?", b.Within(Binding::kSum), ":",
                         c.text),
            Binding::kLoose, b.is_int64 || c.is_int64, depth};
  }
  const bool divides = step.op >= ExprOp::kDiv && step.op <= ExprOp::kAlign;
  const bool checked =
      fact.may_fault || (divides && (FactOf(step.a).range.low < 0 || FactOf(step.b).range.low < 0));
  const Spelling& spellings = *std::ranges::find(kSpellings, step.op, &Spelling::op);
  const absl::string_view spelling = checked ? spellings.checked : spellings.unchecked;
  if (absl::StartsWith(spelling, "tsm_")) {
    return {.text = absl::StrCat(spelling, "(", a.text, ",", b.text, ")"), .depth = depth};
  }
  if (step.op >= ExprOp::kAnd) {
    return {absl::StrCat(Condition(step.a), spelling, Condition(step.b)), Binding::kLoose, false,
            depth};
  }
  const bool compares = step.op >= ExprOp::kLess;
  const Binding own = compares                  ? Binding::kLoose
                      : step.op <= ExprOp::kSub ? Binding::kSum
                                                : Binding::kProduct;
  const std::string left = a.is_int64 || b.is_int64 || compares
                               ? a.Within(std::min(own, Binding::kSum))
                               : "(int64_t)" + a.Within(Binding::kAtom);
  const auto tighter = static_cast<Binding>(static_cast<int>(own) - 1);
  return {absl::StrCat(left, spelling, b.Within(tighter)), own, !compares, depth};
}

std::string CFormulas::Condition(Register index) const {
  const range::Fact& fact = FactOf(index);
  const Text& text = TextOf(index);
  if (fact.may_fault) return absl::StrCat("tsm_holds(", text.text, ")");
  if (IsTruth(fact) || (text.binding == Binding::kAtom && !fact.is_constant()))
    return text.Within(Binding::kAtom);
  return absl::StrCat("(", text.Within(Binding::kSum), "!=0)");
}

std::string CFormulas::Declarations(End end, absl::string_view indent) const {
  constexpr size_t kColumns = 100;
  std::string declarators;
  for (const Node& node : nodes_) {
    if (node.ends != end || node.definition.empty()) continue;
    absl::StrAppend(&declarators, declarators.empty() ? "const int64_t " : ",", node.text.text, "=",
                    node.definition);
  }
  if (declarators.empty()) return "";
  std::string out;
  for (absl::string_view rest = declarators; !rest.empty();) {
    const size_t last = std::min(rest.find_first_of(",+", kColumns), rest.size() - 1);
    absl::StrAppend(&out, out.empty() ? "" : "\n", indent, rest.substr(0, last + 1));
    rest.remove_prefix(last + 1);
  }
  return out + ";\n";
}

}  // namespace tilesmith

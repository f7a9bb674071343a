#include "core/codegen/c_formulas.h"

#include <algorithm>
#include <array>
#include <functional>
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

constexpr std::array<Spelling, 15> kSpellings = {{{ExprOp::kAdd, "a_", "+"},
                                                  {ExprOp::kSub, "sub_", "-"},
                                                  {ExprOp::kMul, "m_", "*"},
                                                  {ExprOp::kDiv, "d_", "/"},
                                                  {ExprOp::kMod, "mod_", "%"},
                                                  {ExprOp::kCeilDiv, "ceildiv_", "u_"},
                                                  {ExprOp::kAlign, "align_", "p_"},
                                                  {ExprOp::kMin, "l_", "l_"},
                                                  {ExprOp::kMax, "h_", "g_"},
                                                  {ExprOp::kLess, "lt_", "<"},
                                                  {ExprOp::kLessEqual, "le_", "<="},
                                                  {ExprOp::kEqual, "eq_", "=="},
                                                  {ExprOp::kNotEqual, "ne_", "!="},
                                                  {ExprOp::kAnd, "and_", "&&"},
                                                  {ExprOp::kOr, "or_", "||"}}};

// Past these, a part of an expression gets a name. C99 promises only 63 levels of brackets, and
// lines of 4,095 characters.
constexpr int kMaxInlineDepth = 12;
constexpr size_t kMaxInlineBytes = 400;
constexpr size_t kMaxTerms = 16;

bool IsComputed(const range::Fact& fact) {
  return !fact.is_constant() && fact.step.op != ExprOp::kSymbol;
}

bool IsTruth(const range::Fact& fact) {
  return IsComputed(fact) && fact.step.op >= ExprOp::kLess && fact.step.op <= ExprOp::kOr;
}

bool IsNumber(const range::Fact& fact, int64_t value) {
  return fact.is_constant() && fact.range.low == value;
}

// The comparison that a step only passes on, as in `x ? 1 : 0`, `1 && x` or `x || x`.
const range::Fact* TruthPassedOn(const range::Fact& fact, absl::Span<const range::Fact> facts) {
  if (!IsComputed(fact)) return nullptr;
  const Instruction& step = fact.step;
  const range::Fact& a = facts[step.a];
  const range::Fact& b = facts[step.b];
  if (step.op == ExprOp::kSelect)
    return IsTruth(a) && IsNumber(b, 1) && IsNumber(facts[step.c], 0) ? &a : nullptr;
  if (step.op != ExprOp::kAnd && step.op != ExprOp::kOr) return nullptr;
  const int64_t neutral = step.op == ExprOp::kAnd ? 1 : 0;
  if (IsTruth(a) && (step.a == step.b || IsNumber(b, neutral))) return &a;
  return IsTruth(b) && IsNumber(a, neutral) ? &b : nullptr;
}

std::string Literal(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "TSM_FAULT";
  return value < 0 ? absl::StrCat("(", value, ")") : absl::StrCat(value);
}

// a to z, then a0 to z9, and so on.
std::string VariableName(size_t rank) {
  constexpr size_t kLetters = 26;
  const std::string letter(1, static_cast<char>('a' + rank % kLetters));
  return rank < kLetters ? letter : absl::StrCat(letter, rank / kLetters - 1);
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
    if (const range::Fact* truth = TruthPassedOn(fact, facts_)) {
      fact = *truth;
    } else if (fact.is_constant()) {
      fact.same_as = constants.try_emplace(fact.range.low, i).first->second;
    } else if (IsComputed(fact)) {
      fact.same_as = steps.try_emplace({step.op, step.a, step.b, step.c}, i).first->second;
    }
  }
}

CFormulas::Scope CFormulas::AddScope(Scope outer) {
  outer_scopes_.push_back(outer);
  return outer_scopes_.size() - 1;
}

void CFormulas::Use(Register index, Scope scope) {
  Node& node = nodes_[FactOf(index).same_as];
  if (node.uses++ == 0) node.scope = scope;
  // A scope comes after those around it.
  while (node.scope != scope) {
    Scope& later = node.scope > scope ? node.scope : scope;
    later = outer_scopes_[later];
  }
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
    const Scope scope = nodes_[i].scope;
    if (!counted.empty()) nodes_[i].terms = TermsOf(i, counted);
    for (const Term& term : nodes_[i].terms) Use(term.first, scope);
    if (!nodes_[i].terms.empty()) continue;
    const Instruction& step = facts_[i].step;
    Use(step.a, scope);
    Use(step.b, scope);
    if (step.op == ExprOp::kSelect) Use(step.c, scope);
  }
}

// Names what has several uses, and each number whose name saves text. The most used get the
// shortest names. Returns how many it gave.
size_t CFormulas::NameShared() {
  std::vector<std::pair<int64_t, std::string*>> shared;  // With their uses.
  std::map<int64_t, int64_t> numbers;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (facts_[i].is_constant()) {
      numbers[facts_[i].range.low] += nodes_[i].uses;
    } else if (nodes_[i].uses > 1) {
      shared.emplace_back(nodes_[i].uses, &nodes_[i].name);
    }
    for (const Term& term : nodes_[i].terms) ++numbers[term.second];
  }
  for (const auto& [number, uses] : numbers) {
    const int64_t digits = std::ssize(Literal(number));
    if (number > 0 && uses * (digits - 2) > digits + 4)
      shared.emplace_back(uses, &number_names_[number]);
  }
  std::ranges::stable_sort(shared, std::greater(), [](const auto& use) { return use.first; });
  for (size_t i = 0; i < shared.size(); ++i) *shared[i].second = VariableName(i);
  return shared.size();
}

std::string CFormulas::Number(int64_t value) const {
  const auto named = number_names_.find(value);
  return named == number_names_.end() ? Literal(value) : named->second;
}

void CFormulas::Define() {
  std::vector<Node> wanted = nodes_;
  PassOnUses({});
  PassOnUses(std::exchange(nodes_, std::move(wanted)));
  size_t named = NameShared();
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.uses == 0) continue;
    if (IsComputed(facts_[i])) {
      node.text = node.terms.empty() ? WriteStep(facts_[i]) : WriteSum(node.terms);
    } else {
      const bool is_input = !facts_[i].range.is_point();
      node.text = {.text = is_input ? inputs_[i] : Number(facts_[i].range.low),
                   .is_int64 = is_input};
    }
    if (node.name.empty()) {
      if (node.text.depth < kMaxInlineDepth && node.text.text.size() < kMaxInlineBytes) continue;
      node.name = VariableName(named++);
    }
    node.definition = std::exchange(node.text, {node.name}).text;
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
      text = may_fault ? absl::StrCat("m_(", term.text, ",", Number(times), ")")
                       : absl::StrCat(text, "*", Number(times));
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
    sum.text = sum.text.empty() ? term : absl::StrCat("a_(", sum.text, ",", term, ")");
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
      return {.text = absl::StrCat("if_(", a.text, ",", b.text, ",", c.text, ")"), .depth = depth};
    }
    const bool is_truth = IsTruth(FactOf(step.a));
    return {absl::StrCat(is_truth ? a.text : Condition(step.a), "?", b.Within(Binding::kSum), ":",
                         c.text),
            Binding::kLoose, b.is_int64 || c.is_int64, depth};
  }
  const bool divides = step.op >= ExprOp::kDiv && step.op <= ExprOp::kAlign;
  const bool checked =
      fact.may_fault || (divides && (FactOf(step.a).range.low < 0 || FactOf(step.b).range.low < 0));
  const Spelling& spellings = *std::ranges::find(kSpellings, step.op, &Spelling::op);
  const absl::string_view spelling = checked ? spellings.checked : spellings.unchecked;
  if (absl::EndsWith(spelling, "_")) {
    return {.text = absl::StrCat(spelling, "(", a.text, ",", b.text, ")"), .depth = depth};
  }
  if (step.op >= ExprOp::kAnd) {
    // Compilers only ask for brackets where && meets ||.
    const auto operand = [&](Register index) {
      const range::Fact& inner = FactOf(index);
      const bool is_plain = IsTruth(inner) && !inner.may_fault &&
                            (inner.step.op < ExprOp::kAnd || inner.step.op == step.op);
      return is_plain ? Value(index) : Condition(index);
    };
    return {absl::StrCat(operand(step.a), spelling, operand(step.b)), Binding::kLoose, false,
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
  if (fact.may_fault) return absl::StrCat("holds_(", text.text, ")");
  if (IsTruth(fact) || (text.binding == Binding::kAtom && !fact.is_constant()))
    return text.Within(Binding::kAtom);
  return absl::StrCat("(", text.Within(Binding::kSum), "!=0)");
}

std::string CFormulas::Declarations(Scope scope) const {
  constexpr size_t kColumns = 200;
  std::string declarators;
  const auto declare = [&](const std::string& name, const std::string& definition) {
    absl::StrAppend(&declarators, declarators.empty() ? "const int64_t " : ",", name, "=",
                    definition);
  };
  for (const auto& [number, name] : number_names_) {
    if (scope == kOutermost) declare(name, Literal(number));
  }
  for (const Node& node : nodes_) {
    if (node.scope == scope && !node.definition.empty()) declare(node.name, node.definition);
  }
  if (declarators.empty()) return "";
  std::string out;
  for (absl::string_view rest = declarators; !rest.empty();) {
    const size_t last = std::min(rest.find_first_of(",+", kColumns), rest.size() - 1);
    absl::StrAppend(&out, out.empty() ? "" : "\n", "  ", rest.substr(0, last + 1));
    rest.remove_prefix(last + 1);
  }
  return out + ";\n";
}

}  // namespace tilesmith

#include "core/codegen/c_formulas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kHelpers = R"(#ifndef TILESMITH_TILING_HELPERS_1
#define TILESMITH_TILING_HELPERS_1
/* An overflow or a division by zero gives TSM_FAULT, which spreads. Division rounds down. */
#define TSM_FAULT INT64_MIN
static inline int tsm_bad(int64_t a, int64_t b) { return a == TSM_FAULT || b == TSM_FAULT; }
static inline int tsm_holds(int64_t a) { return a != 0 && a != TSM_FAULT; }
static inline int64_t tsm_add(int64_t a, int64_t b) {
  return tsm_bad(a, b) || (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) ? TSM_FAULT : a + b;
}
static inline int64_t tsm_sub(int64_t a, int64_t b) { return b == TSM_FAULT ? b : tsm_add(a, -b); }
static inline int64_t tsm_mul(int64_t a, int64_t b) {
  if (((uint64_t)a | (uint64_t)b) >> 31 == 0) return a * b;
  if (tsm_bad(a, b)) return TSM_FAULT;
  return b != 0 && (a < 0 ? -a : a) > INT64_MAX / (b < 0 ? -b : b) ? TSM_FAULT : a * b;
}
static inline int64_t tsm_div(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a / b - ((a < 0) != (b < 0) && a % b != 0);
}
static inline int64_t tsm_mod(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a % b + ((a < 0) != (b < 0) && a % b != 0 ? b : 0);
}
static inline int64_t tsm_ceildiv(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a / b + ((a < 0) == (b < 0) && a % b != 0);
}
static inline int64_t tsm_align(int64_t a, int64_t b) { return tsm_mul(tsm_ceildiv(a, b), b); }
static inline int64_t tsm_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tsm_most(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a < b ? b : a; }
static inline int64_t tsm_lt(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a < b; }
static inline int64_t tsm_le(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a <= b; }
static inline int64_t tsm_eq(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a == b; }
static inline int64_t tsm_ne(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a != b; }
static inline int64_t tsm_if(int64_t a, int64_t b, int64_t c) { return a == TSM_FAULT ? a : a ? b : c; }
static inline int64_t tsm_and(int64_t a, int64_t b) { return tsm_if(a, tsm_ne(b, 0), 0); }
static inline int64_t tsm_or(int64_t a, int64_t b) { return tsm_if(a, 1, tsm_ne(b, 0)); }
/* For operands that cannot fault. The last two need a >= 0 and b > 0. */
static inline int64_t tsm_max(int64_t a, int64_t b) { return a < b ? b : a; }
static inline int64_t tsm_up(int64_t a, int64_t b) {
  return (int64_t)(((uint64_t)a + (uint64_t)b - 1) / (uint64_t)b);
}
static inline int64_t tsm_pad(int64_t a, int64_t b) { return tsm_up(a, b) * b; }
/* The struct is little-endian on any host. */
static inline void tsm_put1(unsigned char* p, int64_t a) { *p = (unsigned char)a; }
static inline void tsm_put2(unsigned char* p, int64_t a) {
  tsm_put1(p, a);
  tsm_put1(p + 1, (int64_t)((uint64_t)a >> 8));
}
static inline void tsm_put4(unsigned char* p, int64_t a) {
  tsm_put2(p, a);
  tsm_put2(p + 2, (int64_t)((uint64_t)a >> 16));
}
static inline void tsm_put8(unsigned char* p, int64_t a) {
  tsm_put4(p, a);
  tsm_put4(p + 4, (int64_t)((uint64_t)a >> 32));
}
#endif
)";

struct Spelling {
  ExprOp op;
  absl::string_view checked;
  absl::string_view unchecked;  // A function's name, or an operator between spaces.
};

constexpr std::array<Spelling, 15> kSpellings = {{{ExprOp::kAdd, "tsm_add", " + "},
                                                  {ExprOp::kSub, "tsm_sub", " - "},
                                                  {ExprOp::kMul, "tsm_mul", " * "},
                                                  {ExprOp::kDiv, "tsm_div", " / "},
                                                  {ExprOp::kMod, "tsm_mod", " % "},
                                                  {ExprOp::kCeilDiv, "tsm_ceildiv", "tsm_up"},
                                                  {ExprOp::kAlign, "tsm_align", "tsm_pad"},
                                                  {ExprOp::kMin, "tsm_min", "tsm_min"},
                                                  {ExprOp::kMax, "tsm_most", "tsm_max"},
                                                  {ExprOp::kLess, "tsm_lt", " < "},
                                                  {ExprOp::kLessEqual, "tsm_le", " <= "},
                                                  {ExprOp::kEqual, "tsm_eq", " == "},
                                                  {ExprOp::kNotEqual, "tsm_ne", " != "},
                                                  {ExprOp::kAnd, "tsm_and", " && "},
                                                  {ExprOp::kOr, "tsm_or", " || "}}};

// Past this, a part of an expression gets a line of its own.
constexpr int kMaxInlineDepth = 4;

bool IsComputed(const range::Fact& fact) {
  return !fact.is_constant() && fact.step.op != ExprOp::kSymbol;
}

}  // namespace

absl::string_view CFormulaHelpers() { return kHelpers; }

std::string CLiteral(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min()) return "TSM_FAULT";
  return value < 0 ? absl::StrCat("(", value, ")") : absl::StrCat(value);
}

CFormulas::CFormulas(const FlatCode& code, std::vector<std::string> inputs,
                     absl::Span<const Interval> box)
    : inputs_(std::move(inputs)), texts_(code.registers()) {
  bounds_.Reset(code, box);
  facts_.reserve(code.registers());
  for (Register i = 0; i < code.registers(); ++i) facts_.push_back(bounds_.FactOf(i));
}

void CFormulas::Use(Register index, End end) {
  Text& text = texts_[FactOf(index).same_as];
  ++text.uses;
  text.ends |= end;
}

void CFormulas::Define() {
  for (size_t i = texts_.size(); i-- > 0;) {
    if (texts_[i].uses == 0 || !IsComputed(facts_[i])) continue;
    const Instruction& step = facts_[i].step;
    const auto ends = static_cast<End>(texts_[i].ends);
    Use(step.a, ends);
    Use(step.b, ends);
    if (step.op == ExprOp::kSelect) Use(step.c, ends);
  }
  int variables = 0;
  for (size_t i = 0; i < texts_.size(); ++i) {
    Text& text = texts_[i];
    if (text.uses == 0) continue;
    if (!IsComputed(facts_[i])) {
      text.is_int64 = !facts_[i].range.is_point();
      text.text = text.is_int64 ? inputs_[i] : CLiteral(facts_[i].range.low);
      continue;
    }
    Write(facts_[i], text);
    if (text.uses == 1 && text.depth < kMaxInlineDepth) continue;
    text.definition = std::exchange(text.text, absl::StrCat("t", variables++));
    text.is_int64 = true;
    text.depth = 0;
  }
}

void CFormulas::Write(const range::Fact& fact, Text& result) const {
  const Instruction& step = fact.step;
  const Text& a = texts_[step.a];
  const Text& b = texts_[step.b];
  const Text& c = texts_[step.c];
  result.depth = 1 + std::max({a.depth, b.depth, c.depth});
  result.is_int64 = true;
  if (step.op == ExprOp::kSelect) {
    const bool checked = FactOf(step.a).may_fault;
    result.is_int64 = checked || b.is_int64 || c.is_int64;
    result.text = checked ? absl::StrCat("tsm_if(", a.text, ", ", b.text, ", ", c.text, ")")
                          : absl::StrCat("(", Condition(step.a), " ? ", b.text, " : ", c.text, ")");
    return;
  }
  const bool divides = step.op >= ExprOp::kDiv && step.op <= ExprOp::kAlign;
  const bool checked =
      fact.may_fault || (divides && (FactOf(step.a).range.low < 0 || FactOf(step.b).range.low < 0));
  const Spelling& spellings = *std::ranges::find(kSpellings, step.op, &Spelling::op);
  const absl::string_view spelling = checked ? spellings.checked : spellings.unchecked;
  if (spelling.front() != ' ') {
    result.text = absl::StrCat(spelling, "(", a.text, ", ", b.text, ")");
  } else if (step.op >= ExprOp::kAnd) {
    result.is_int64 = false;
    result.text = absl::StrCat("(", Condition(step.a), spelling, Condition(step.b), ")");
  } else {
    result.is_int64 = step.op < ExprOp::kLess;
    const absl::string_view cast = a.is_int64 || b.is_int64 ? "" : "(int64_t)";
    result.text = absl::StrCat("(", cast, a.text, spelling, b.text, ")");
  }
}

std::string CFormulas::Condition(Register index) const {
  const range::Fact& fact = FactOf(index);
  if (fact.may_fault) return absl::StrCat("tsm_holds(", Value(index), ")");
  const bool is_truth = fact.step.op >= ExprOp::kLess && fact.step.op <= ExprOp::kOr;
  return is_truth ? Value(index) : absl::StrCat("(", Value(index), " != 0)");
}

std::string CFormulas::Declarations(End end, absl::string_view indent) const {
  std::string out;
  for (const Text& text : texts_) {
    if (text.ends != end || text.definition.empty()) continue;
    absl::StrAppend(&out, indent, "const int64_t ", text.text, " = ", text.definition, ";\n");
  }
  return out;
}

}  // namespace tilesmith

#include "core/expr/text.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"

namespace tilesmith {
namespace {

struct Infix {
  absl::string_view token;
  ExprOp op;
  int precedence;
  bool swapped = false;
};

// A token comes before any token that is its prefix.
constexpr std::array<Infix, 13> kInfixes = {{
    {"||", ExprOp::kOr, 1},
    {"&&", ExprOp::kAnd, 2},
    {"==", ExprOp::kEqual, 3},
    {"!=", ExprOp::kNotEqual, 3},
    {"<=", ExprOp::kLessEqual, 4},
    {"<", ExprOp::kLess, 4},
    {">=", ExprOp::kLessEqual, 4, true},
    {">", ExprOp::kLess, 4, true},
    {"+", ExprOp::kAdd, 5},
    {"-", ExprOp::kSub, 5},
    {"*", ExprOp::kMul, 6},
    {"/", ExprOp::kDiv, 6},
    {"%", ExprOp::kMod, 6},
}};
constexpr int kOrderingPrecedence = 4;

struct Function {
  absl::string_view name;
  ExprOp op;
};

constexpr std::array<Function, 4> kFunctions = {{{"min", ExprOp::kMin},
                                                 {"max", ExprOp::kMax},
                                                 {"ceildiv", ExprOp::kCeilDiv},
                                                 {"align", ExprOp::kAlign}}};

// Precedence climbing. After the first error the input reads as ended, so every rule unwinds.
class Parser {
 public:
  Parser(absl::string_view text, absl::string_view field)
      : text_(text), rest_(text), field_(field) {}

  absl::StatusOr<Expr> ParseAll() {
    Expr expr = Conditional();
    SkipSpace();
    if (!rest_.empty()) Fail("expected an operator");
    if (!status_.ok()) return status_;
    return expr;
  }

 private:
  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Take(absl::string_view token) {
    SkipSpace();
    return absl::ConsumePrefix(&rest_, token);
  }

  void Expect(absl::string_view token) {
    if (!Take(token)) Fail(absl::StrCat("expected '", token, "'"));
  }

  Expr Fail(absl::string_view problem, v1::Reason reason = v1::REASON_MALFORMED) {
    if (status_.ok()) {
      status_ = Refuse(reason, field_, problem, " at column ", text_.size() - rest_.size() + 1,
                       " of ", Quote(text_));
    }
    rest_ = {};
    return 0;
  }

  Expr Nested(Expr (Parser::*rule)()) {
    if (depth_ == kMaxExpressionDepth) {
      return Fail(absl::StrCat("nesting passes the depth limit of ", kMaxExpressionDepth),
                  v1::REASON_LIMIT);
    }
    ++depth_;
    Expr expr = (this->*rule)();
    --depth_;
    return expr;
  }

  Expr Conditional() {
    Expr condition = Operators(1);
    if (!Take("?")) return condition;
    const Expr then = Nested(&Parser::Conditional);
    Expect(":");
    return Select(condition, then, Nested(&Parser::Conditional));
  }

  Expr Operators(int lowest) {
    Expr left = Unary();
    for (int previous = 0;;) {
      SkipSpace();
      const auto* infix = std::ranges::find_if(
          kInfixes, [&](const Infix& each) { return absl::StartsWith(rest_, each.token); });
      if (infix == kInfixes.end() || infix->precedence < lowest) return left;
      if (infix->precedence == kOrderingPrecedence && previous == kOrderingPrecedence) {
        return Fail("C and Python read a chained comparison differently; join two with &&");
      }
      previous = infix->precedence;
      rest_.remove_prefix(infix->token.size());
      Expr right = Operators(infix->precedence + 1);
      if (infix->swapped) std::swap(left, right);
      left = Expr::Binary(infix->op, left, right);
    }
  }

  Expr Unary() {
    if (Take("-")) return 0 - Nested(&Parser::Unary);
    if (Take("!")) return Not(Nested(&Parser::Unary));
    if (Take("(")) {
      Expr inner = Nested(&Parser::Conditional);
      Expect(")");
      return inner;
    }
    size_t length = 0;
    while (length < rest_.size() && (absl::ascii_isalnum(rest_[length]) || rest_[length] == '_')) {
      ++length;
    }
    const absl::string_view word = rest_.substr(0, length);
    if (word.empty()) return Fail("expected a number, a name or '('");
    if (absl::ascii_isdigit(word[0])) return Number(word);
    rest_.remove_prefix(length);
    return Take("(") ? Call(word) : Expr::Symbol(word);
  }

  Expr Number(absl::string_view word) {
    if (!std::ranges::all_of(word, absl::ascii_isdigit)) return Fail("expected a decimal integer");
    int64_t value = 0;
    if (!absl::SimpleAtoi(word, &value)) return Fail("a number passes 64 bits");
    rest_.remove_prefix(word.size());
    return value;
  }

  Expr Call(absl::string_view name) {
    const auto* function = std::ranges::find(kFunctions, name, &Function::name);
    if (function == kFunctions.end()) {
      return Fail(absl::StrCat(Quote(name), " is not min, max, ceildiv or align"));
    }
    const bool variadic = function->op == ExprOp::kMin || function->op == ExprOp::kMax;
    Expr result = Nested(&Parser::Conditional);
    Expect(",");
    do {
      result = Expr::Binary(function->op, result, Nested(&Parser::Conditional));
    } while (variadic && Take(","));
    Expect(")");
    return result;
  }

  absl::string_view text_;
  absl::string_view rest_;
  absl::string_view field_;
  size_t depth_ = 0;
  absl::Status status_;
};

void Print(const Expr& expr, int lowest, std::string& out);

void PrintArguments(const Expr& call, std::string& out) {
  const Expr& first = call.args()[0];
  if (first.op() == call.op() && (call.op() == ExprOp::kMin || call.op() == ExprOp::kMax)) {
    PrintArguments(first, out);
  } else {
    Print(first, 0, out);
  }
  out += ", ";
  Print(call.args()[1], 0, out);
}

// Brackets `expr` if it binds less tightly than `lowest`.
void Print(const Expr& expr, int lowest, std::string& out) {
  if (const auto value = expr.constant()) {
    const bool has_literal = *value != std::numeric_limits<int64_t>::min();
    absl::StrAppend(&out, has_literal ? absl::StrCat(*value) : "(-9223372036854775807 - 1)");
    return;
  }
  if (expr.op() <= ExprOp::kNamed) {
    out += expr.name();
    return;
  }
  if (const auto* function = std::ranges::find(kFunctions, expr.op(), &Function::op);
      function != kFunctions.end()) {
    absl::StrAppend(&out, function->name, "(");
    PrintArguments(expr, out);
    out += ')';
    return;
  }
  const auto args = expr.args();
  const auto* infix = std::ranges::find(kInfixes, expr.op(), &Infix::op);
  const int precedence = infix == kInfixes.end() ? 0 : infix->precedence;
  if (precedence < lowest) out += '(';
  if (expr.op() == ExprOp::kSelect) {
    Print(args[0], 1, out);
    out += " ? ";
    Print(args[1], 1, out);
    out += " : ";
    Print(args[2], 0, out);
  } else {
    const bool compares = expr.op() >= ExprOp::kLess && expr.op() <= ExprOp::kNotEqual;
    Print(args[0], compares ? kOrderingPrecedence + 1 : precedence, out);
    absl::StrAppend(&out, " ", infix->token, " ");
    Print(args[1], (compares ? kOrderingPrecedence : precedence) + 1, out);
  }
  if (precedence < lowest) out += ')';
}

}  // namespace

absl::StatusOr<Expr> ParseExpr(absl::string_view text, absl::string_view field) {
  TS_RETURN_IF_ERROR(CheckLimit(text.size(), kMaxExpressionBytes, "bytes of expression", field));
  return Parser(text, field).ParseAll();
}

std::string ToString(const Expr& expr) {
  std::string out;
  Print(expr, 0, out);
  return out;
}

}  // namespace tilesmith

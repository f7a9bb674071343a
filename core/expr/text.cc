#include "core/expr/text.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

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

// Writes from a stack of what is still to come, since an expression may be very deep.
class Printer {
 public:
  enum class Names { kAsGiven, kCpp };

  explicit Printer(Names names) : names_(names) {}

  // Stops soon after `max_bytes`.
  std::string Print(const Expr& expr, size_t max_bytes) && {
    pending_.push_back({.expr = &expr});
    while (!pending_.empty() && out_.size() <= max_bytes) {
      const Piece piece = pending_.back();
      pending_.pop_back();
      if (piece.expr == nullptr) {
        out_.append(piece.text.data(), piece.text.size());
      } else {
        Expand(*piece.expr, piece.lowest);
      }
    }
    return std::move(out_);
  }

 private:
  // Text, or an expression that needs brackets if it binds less tightly than `lowest`.
  struct Piece {
    absl::string_view text;
    const Expr* expr = nullptr;
    int lowest = 0;
  };

  static Piece Operand(const Expr& expr, int lowest) { return {{}, &expr, lowest}; }

  void Next(std::initializer_list<Piece> pieces) {
    pending_.insert(pending_.end(), std::rbegin(pieces), std::rend(pieces));
  }

  void Expand(const Expr& expr, int lowest) {
    const auto* function = std::ranges::find(kFunctions, expr.op(), &Function::op);
    if (const auto value = expr.constant()) {
      const bool has_literal = *value != std::numeric_limits<int64_t>::min();
      out_ += has_literal ? absl::StrCat(*value) : "(-9223372036854775807 - 1)";
    } else if (expr.op() <= ExprOp::kNamed) {
      out_ += names_ == Names::kCpp ? CppName(expr.name()) : expr.name();
    } else if (function != kFunctions.end()) {
      absl::StrAppend(&out_, function->name, "(");
      ExpandArguments(expr);
    } else {
      ExpandOperator(expr, lowest);
    }
  }

  // A min of a min is one call, and so is a max of a max.
  void ExpandArguments(const Expr& call) {
    const bool variadic = call.op() == ExprOp::kMin || call.op() == ExprOp::kMax;
    Next({{")"}});
    const Expr* first = &call;
    do {
      Next({{", "}, Operand(first->args()[1], 0)});
      first = first->args().data();
    } while (variadic && first->op() == call.op());
    Next({Operand(*first, 0)});
  }

  void ExpandOperator(const Expr& expr, int lowest) {
    const auto args = expr.args();
    const auto* infix = std::ranges::find(kInfixes, expr.op(), &Infix::op);
    const int precedence = infix == kInfixes.end() ? 0 : infix->precedence;
    if (precedence < lowest) {
      out_ += '(';
      Next({{")"}});
    }
    if (expr.op() == ExprOp::kSelect) {
      Next({Operand(args[0], 1), {" ? "}, Operand(args[1], 1), {" : "}, Operand(args[2], 0)});
      return;
    }
    const bool compares = expr.op() >= ExprOp::kLess && expr.op() <= ExprOp::kNotEqual;
    const int left = compares ? kOrderingPrecedence + 1 : precedence;
    const int right = compares ? left : precedence + 1;
    Next({Operand(args[0], left), {" "}, {infix->token}, {" "}, Operand(args[1], right)});
  }

  Names names_;
  std::vector<Piece> pending_;
  std::string out_;
};

}  // namespace

absl::StatusOr<Expr> ParseExpr(absl::string_view text, absl::string_view field) {
  TS_RETURN_IF_ERROR(CheckLimit(text.size(), kMaxExpressionBytes, "bytes of expression", field));
  return Parser(text, field).ParseAll();
}

std::string ToString(const Expr& expr) {
  return Shorten(Printer(Printer::Names::kAsGiven).Print(expr, kMaxFormulaBytes), kMaxFormulaBytes);
}

absl::StatusOr<std::string> FormulaWriter::Write(const Expr& expr) {
  std::string text = Printer(Printer::Names::kCpp).Print(expr, room_bytes_);
  if (text.size() > room_bytes_) {
    return Refuse(v1::REASON_LIMIT, field_, "its formulas pass the limit of ", kMaxFormulaBytes,
                  " bytes; split it, or use fewer dynamic dims");
  }
  room_bytes_ -= text.size();
  return text;
}

}  // namespace tilesmith

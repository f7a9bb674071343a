#include "core/expr/expr.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "core/base/work_meter.h"
#include "core/expr/walk.h"

namespace tilesmith {

namespace {

// Below this depth, recursion is safe on any thread's stack.
constexpr int kShallow = 64;

}  // namespace

// Nodes are most of a compile's memory, so each kind has only the members that it needs.
struct Expr::Node {
  template <size_t kArity>
  struct With;
  struct Named;

  absl::Span<const Expr> args() const;
  void FreeChain(absl::Span<Expr> own) const;

  ExprOp op = ExprOp::kSymbol;
  uint8_t depth = 1;  // Saturates at kShallow.
  int32_t size = 1;
};

template <size_t kArity>
struct Expr::Node::With : Node {
  ~With() { FreeChain(absl::MakeSpan(operands)); }

  std::array<Expr, kArity> operands;
};

// Also a symbol, whose operand is unused.
struct Expr::Node::Named : With<1> {
  std::string name;
};

absl::Span<const Expr> Expr::Node::args() const {
  if (op > ExprOp::kNamed) {
    if (op == ExprOp::kSelect) return static_cast<const With<3>*>(this)->operands;
    return static_cast<const With<2>*>(this)->operands;
  }
  return {static_cast<const Named*>(this)->operands.data(), op == ExprOp::kNamed ? 1U : 0U};
}

// Frees a deep chain in a loop. A node dies only while `held` has its arguments, so it dies alone.
void Expr::Node::FreeChain(absl::Span<Expr> own) const {
  if (depth < kShallow) return;
  absl::InlinedVector<std::shared_ptr<const Node>, 8> held;
  for (Expr& arg : own) held.push_back(std::move(arg.node_));
  while (!held.empty()) {
    const std::shared_ptr<const Node> last = std::move(held.back());
    held.pop_back();
    if (last.use_count() != 1) continue;
    for (const Expr& arg : last->args()) held.push_back(arg.node_);
  }
}

namespace {

uint64_t MixHash(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9E3779B97F4A7C15U;
  return state ^ (state >> 29U);
}

bool GivesTruthValue(const Expr& expr) {
  return expr.op() >= ExprOp::kLess && expr.op() <= ExprOp::kOr;
}

Expr TruthOf(const Expr& expr) { return GivesTruthValue(expr) ? expr : NotEqual(expr, 0); }

// Whether `expr` was aligned to a constant multiple of `unit`.
bool IsAlignedTo(const Expr& expr, int64_t unit) {
  const Expr& body = expr.op() == ExprOp::kNamed ? expr.args()[0] : expr;
  if (body.op() != ExprOp::kAlign) return false;
  const auto own_unit = body.args()[1].constant();
  return own_unit && *own_unit % unit == 0;
}

// The result of `left op right` where it is plainly one of the two, or a short circuit.
std::optional<Expr> FoldIdentity(ExprOp op, const Expr& left, const Expr& right) {
  switch (op) {
    case ExprOp::kAdd:
      if (left.Is(0)) return right;
      [[fallthrough]];
    case ExprOp::kSub:
      if (right.Is(0)) return left;
      break;
    case ExprOp::kMul:
      if (left.Is(1)) return right;
      [[fallthrough]];
    case ExprOp::kDiv:
    case ExprOp::kCeilDiv:
      if (right.Is(1)) return left;
      break;
    case ExprOp::kAlign:
      if (right.Is(1)) return left;
      if (right.constant() > 0 && IsAlignedTo(left, *right.constant())) return left;
      break;
    case ExprOp::kMin:
    case ExprOp::kMax:
      if (left == right) return left;
      break;
    case ExprOp::kAnd:
      if (left.constant()) return left.Is(0) ? Expr(0) : TruthOf(right);
      if (right.Is(1)) return TruthOf(left);
      break;
    case ExprOp::kOr:
      if (left.constant()) return left.Is(0) ? TruthOf(right) : Expr(1);
      if (right.Is(0)) return TruthOf(left);
      break;
    default:
      break;
  }
  return std::nullopt;
}

bool SameTop(const Expr& left, const Expr& right) {
  return left.hash() == right.hash() && left.op() == right.op() &&
         (left.constant() || left.op() > ExprOp::kNamed || left.name() == right.name());
}

// Compares node by node, and merges the nodes that it has paired, so that each is compared once.
bool SameGraph(const Expr& left, const Expr& right) {
  // Most expressions are done before the merging would pay.
  constexpr int kUnmergedPairs = 32;
  absl::flat_hash_map<const void*, const void*> merged_into;
  const auto representative = [&](const void* node) {
    for (auto link = merged_into.find(node); link != merged_into.end();
         link = merged_into.find(node)) {
      if (const auto next = merged_into.find(link->second); next != merged_into.end()) {
        link->second = next->second;
      }
      node = link->second;
    }
    return node;
  };
  absl::InlinedVector<std::pair<const Expr*, const Expr*>, 16> pending = {{&left, &right}};
  for (int64_t pairs = 0; !pending.empty(); ++pairs) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (!SameTop(*a, *b)) return false;
    const void* first = representative(a->identity());
    const void* second = representative(b->identity());
    if (first == second) continue;
    if (pairs >= kUnmergedPairs) merged_into[first] = second;
    for (size_t i = 0; i < a->args().size(); ++i)
      pending.emplace_back(&a->args()[i], &b->args()[i]);
  }
  return true;
}

Expr SubstituteNode(const Expr& node, absl::Span<const Expr> args, const Bindings& bindings) {
  if (node.op() == ExprOp::kSymbol) {
    const auto bound = bindings.find(node.name());
    return bound == bindings.end() ? node : bound->second;
  }
  if (node.op() == ExprOp::kNamed) return args[0];
  const auto same_node = [](const Expr& a, const Expr& b) {
    return a.identity() == b.identity() && a.hash() == b.hash();
  };
  if (std::ranges::equal(args, node.args(), same_node)) return node;
  return node.op() == ExprOp::kSelect ? Select(args[0], args[1], args[2])
                                      : Expr::Binary(node.op(), args[0], args[1]);
}

}  // namespace

Expr Expr::Make(ExprOp op, absl::string_view name, std::initializer_list<const Expr*> args) {
  constexpr int32_t kSizeCap = 1 << 28;
  constexpr int64_t kWorkPerNode = 3;
  CountWork(kWorkPerNode);
  Expr* operand = nullptr;
  const auto start = [&](auto made) -> std::shared_ptr<Node> {
    if constexpr (requires { made->name; }) made->name = std::string(name);
    operand = made->operands.data();
    return made;
  };
  std::shared_ptr<Node> node = op <= ExprOp::kNamed    ? start(std::make_shared<Node::Named>())
                               : op == ExprOp::kSelect ? start(std::make_shared<Node::With<3>>())
                                                       : start(std::make_shared<Node::With<2>>());
  node->op = op;
  uint64_t hash = MixHash(0x5851F42D4C957F2DU, static_cast<uint64_t>(op));
  for (const char c : name) hash = MixHash(hash, static_cast<unsigned char>(c));
  for (const Expr* arg : args) {
    hash = MixHash(hash, arg->hash());
    if (op != ExprOp::kNamed) node->size = std::min<int64_t>(kSizeCap, node->size + arg->size());
    if (arg->node_) node->depth = std::clamp<int>(arg->node_->depth + 1, node->depth, kShallow);
    *operand++ = *arg;
  }
  Expr expr(static_cast<int64_t>(hash));
  expr.node_ = std::move(node);
  return expr;
}

Expr Expr::Symbol(absl::string_view name) { return Make(ExprOp::kSymbol, name, {}); }

Expr Expr::Named(absl::string_view name, const Expr& body) {
  return body.op() <= ExprOp::kNamed ? body : Make(ExprOp::kNamed, name, {&body});
}

Expr Expr::Binary(ExprOp op, const Expr& left, const Expr& right) {
  if (!left.node_ && !right.node_) {
    if (const auto value = Apply(op, left.value_, right.value_)) return *value;
  } else if (auto folded = FoldIdentity(op, left, right)) {
    return *std::move(folded);
  }
  return Make(op, {}, {&left, &right});
}

Expr Expr::Select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (condition.constant()) return condition.Is(0) ? otherwise : then;
  return Make(ExprOp::kSelect, {}, {&condition, &then, &otherwise});
}

ExprOp Expr::op() const { return node_ ? node_->op : ExprOp::kConstant; }

const std::string& Expr::name() const { return static_cast<const Node::Named&>(*node_).name; }

absl::Span<const Expr> Expr::args() const {
  return node_ ? node_->args() : absl::Span<const Expr>();
}

int64_t Expr::size() const { return node_ ? node_->size : 1; }

bool operator==(const Expr& left, const Expr& right) {
  if (left.value_ != right.value_) return false;
  return left.node_ == right.node_ || SameGraph(left, right);
}

Expr Fold(ExprOp op, absl::Span<const Expr> terms, const Expr& if_empty) {
  if (terms.size() <= 1) return terms.empty() ? if_empty : terms[0];
  const size_t half = (terms.size() + 1) / 2;
  return Expr::Binary(op, Fold(op, terms.first(half), if_empty),
                      Fold(op, terms.subspan(half), if_empty));
}

std::optional<int64_t> Apply(ExprOp op, int64_t left, int64_t right) {
  int64_t result = 0;
  const auto unless = [&result](bool overflow) {
    return overflow ? std::nullopt : std::optional<int64_t>(result);
  };
  switch (op) {
    case ExprOp::kAdd:
      return unless(__builtin_add_overflow(left, right, &result));
    case ExprOp::kSub:
      return unless(__builtin_sub_overflow(left, right, &result));
    case ExprOp::kMul:
      return unless(__builtin_mul_overflow(left, right, &result));
    case ExprOp::kMin:
      return std::min(left, right);
    case ExprOp::kMax:
      return std::max(left, right);
    case ExprOp::kLess:
      return left < right;
    case ExprOp::kLessEqual:
      return left <= right;
    case ExprOp::kEqual:
      return left == right;
    case ExprOp::kNotEqual:
      return left != right;
    case ExprOp::kAnd:
      return left != 0 && right != 0;
    case ExprOp::kOr:
      return left != 0 || right != 0;
    default:
      break;
  }
  if (right == 0) return std::nullopt;
  if (right == -1) {  // The one divisor whose quotient can overflow.
    if (op == ExprOp::kMod) return 0;
    return op == ExprOp::kAlign ? left : Apply(ExprOp::kSub, 0, left);
  }
  const int64_t remainder = left % right;
  const bool rounded_up = remainder != 0 && (remainder < 0) != (right < 0);
  const int64_t floor = left / right - (rounded_up ? 1 : 0);
  if (op == ExprOp::kDiv) return floor;
  if (op == ExprOp::kMod) return remainder + (rounded_up ? right : 0);
  const int64_t ceiling = floor + (remainder != 0 ? 1 : 0);
  return op == ExprOp::kCeilDiv ? ceiling : Apply(ExprOp::kMul, ceiling, right);
}

Expr Substitute(const Expr& expr, const Bindings& bindings) {
  return Substitute(absl::MakeConstSpan(&expr, 1), bindings).front();
}

std::vector<Expr> Substitute(absl::Span<const Expr> exprs, const Bindings& bindings) {
  BottomUp<Expr> walk;
  std::vector<Expr> results;
  results.reserve(exprs.size());
  for (const Expr& expr : exprs) {
    results.push_back(walk(expr, [&](const Expr& node, absl::Span<const Expr> args) {
      return SubstituteNode(node, args, bindings);
    }));
  }
  return results;
}

std::vector<std::string> SymbolsOf(absl::Span<const Expr> exprs) {
  std::vector<std::string> names;
  absl::flat_hash_set<absl::string_view> listed;
  BottomUp<std::monostate> walk;
  for (const Expr& expr : exprs) {
    walk(expr, [&](const Expr& node, auto /*args*/) {
      if (node.op() == ExprOp::kSymbol && listed.insert(node.name()).second) {
        names.push_back(node.name());
      }
      return std::monostate();
    });
  }
  return names;
}

}  // namespace tilesmith

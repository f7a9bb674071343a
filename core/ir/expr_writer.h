#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/expr/expr.h"
#include "core/expr/walk.h"
#include "core/ir/program.h"

namespace tilesmith::ir {

// Writes a program's expressions, and collects the definitions that they need. A long formula of
// the struct's fields becomes a definition too, so that shared parts are written once and every
// expression stays within the API's own limits on length and depth.
class ExprWriter {
 public:
  struct Definition {
    std::string name;
    std::string value;
  };
  using Spelling = std::function<std::string(const std::string&)>;

  // How long formulas are named. The order in which they are met may depend on the compiler that
  // built Tilesmith, so a fingerprint needs the hashes.
  enum class Terms : uint8_t { kNumbered, kHashed };

  // `spell` gives the text of each of the struct's fields. `program` must outlive it.
  ExprWriter(const Program& program, Spelling spell, Terms terms = Terms::kNumbered);

  // In symbols that are spelt as they are to be written.
  Expr Shorten(const Expr& expr) { return Rewrite(expr).expr; }
  std::string Text(const Expr& expr);

  // Each after those that it uses.
  const std::vector<Definition>& definitions() const { return definitions_; }

 private:
  struct Rewritten {
    Expr expr;
    bool is_local = false;  // It depends on the core or on a loop.
  };

  const Expr& WithoutIdleAlign(const Expr& expr);
  Rewritten Rewrite(const Expr& given);
  Rewritten RewriteOperator(const Expr& expr);
  Expr Define(const std::string& name, const Expr& value);

  const Namer& names_;
  Spelling spell_;
  Terms terms_;
  int term_count_ = 0;
  BottomUp<int> twos_;
  absl::flat_hash_map<Expr, Rewritten> known_;
  std::vector<Definition> definitions_;
};

}  // namespace tilesmith::ir

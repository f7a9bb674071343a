// Flat code as C99 statements that have no undefined behaviour for any input in a box. They call
// the functions in c_helpers.h, and a fault is TSM_FAULT.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"
#include "core/range/bounds.h"

namespace tilesmith {

// Writes a function of nested scopes, each of which computes what only it needs. What the box
// decides is left out, and only an operation that may fault in it is checked. A header holds
// several cost models, so the text is kept short: nothing is computed twice, like terms are
// collected, and variables are named by a letter and perhaps a number, which the code around them
// must leave free.
class CFormulas {
 public:
  using Scope = uint32_t;
  static constexpr Scope kOutermost = 0;

  // `inputs` is the C text of each parameter of `code`, and `box` bounds them.
  CFormulas(const FlatCode& code, std::vector<std::string> inputs, absl::Span<const Interval> box);

  bool AlwaysHolds(Register condition) { return bounds_.Holds(condition); }
  bool IsZero(Register index) const {
    return FactOf(index).is_constant() && FactOf(index).range.low == 0;
  }

  // First note every use, then call Define once, and then ask for text.
  Scope AddScope(Scope outer);
  void Use(Register index, Scope scope);
  void Define();

  // Of what the scope, or several of those inside it, need.
  std::string Declarations(Scope scope) const;
  const std::string& Value(Register index) const { return TextOf(index).text; }
  // True if the register is neither 0 nor a fault. It needs no brackets around it.
  std::string Condition(Register index) const;

 private:
  enum class Binding : uint8_t { kAtom, kProduct, kSum, kLoose };

  struct Text {
    std::string text;
    Binding binding = Binding::kAtom;
    bool is_int64 = true;  // Otherwise it may be an int.
    int depth = 0;

    // In brackets, unless it binds at least as tightly as `loosest`.
    std::string Within(Binding loosest) const;
  };

  // A register times a positive number.
  using Term = std::pair<Register, int64_t>;

  struct Node {
    int uses = 0;
    Scope scope = kOutermost;  // The innermost that holds all of its uses.
    std::vector<Term> terms;   // If it is written as their sum.
    Text text;
    // Of the variable that holds it, if there is one.
    std::string name;
    std::string definition;
  };

  const range::Fact& FactOf(Register index) const { return facts_[index]; }
  const Text& TextOf(Register index) const { return nodes_[FactOf(index).same_as].text; }
  // Passes each node's uses on to its terms or operands. Those that `counted` shows to have one use
  // are taken into the sum that uses them.
  void PassOnUses(const std::vector<Node>& counted);
  std::vector<Term> TermsOf(Register sum, const std::vector<Node>& counted) const;
  size_t NameShared();
  std::string Number(int64_t value) const;
  Text WriteSum(const std::vector<Term>& terms) const;
  Text WriteStep(const range::Fact& fact) const;

  range::BoxBounds bounds_;
  std::vector<range::Fact> facts_;
  std::vector<std::string> inputs_;
  std::vector<Node> nodes_;
  std::vector<Scope> outer_scopes_ = {kOutermost};
  std::map<int64_t, std::string> number_names_;
};

}  // namespace tilesmith

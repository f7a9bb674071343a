// Flat code as C99 statements that have no undefined behaviour for any input in a box.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/expr/flat.h"
#include "core/range/bounds.h"

namespace tilesmith {

// The functions that the statements call, behind an include guard. A fault is TSM_FAULT.
absl::string_view CFormulaHelpers();

std::string CLiteral(int64_t value);

// Writes a function with two ends, which share what both need. What the box decides is left out,
// and only an operation that may fault in it is checked.
class CFormulas {
 public:
  enum End : uint8_t { kFirst = 1, kSecond = 2, kBoth = 3 };

  // `inputs` is the C text of each parameter of `code`, and `box` bounds them.
  CFormulas(const FlatCode& code, std::vector<std::string> inputs, absl::Span<const Interval> box);

  bool AlwaysHolds(Register condition) { return bounds_.Holds(condition); }
  bool IsZero(Register index) const {
    return FactOf(index).is_constant() && FactOf(index).range.low == 0;
  }

  // First note every use, then call Define once, and then ask for text.
  void Use(Register index, End end);
  void Define();

  // The declarations that only `end` needs, or that both do.
  std::string Declarations(End end, absl::string_view indent) const;
  const std::string& Value(Register index) const { return texts_[FactOf(index).same_as].text; }
  // True if the register is neither 0 nor a fault.
  std::string Condition(Register index) const;

 private:
  struct Text {
    std::string text;
    bool is_int64 = false;  // Otherwise it may be an int.
    int depth = 0;
    int uses = 0;
    uint8_t ends = 0;
    std::string definition;  // If `text` is a variable that holds it.
  };

  const range::Fact& FactOf(Register index) const { return facts_[index]; }
  void Write(const range::Fact& fact, Text& result) const;

  range::BoxBounds bounds_;
  std::vector<range::Fact> facts_;
  std::vector<std::string> inputs_;
  std::vector<Text> texts_;
};

}  // namespace tilesmith

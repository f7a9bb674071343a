// Adds up what a device function's instructions cost, with counts that may be symbolic.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/instructions.h"
#include "core/target/target.h"

namespace tilesmith {

// Conditions that fold to 0 or 1 wherever their form settles them.
Expr Both(const Expr& a, const Expr& b);
Expr Either(const Expr& a, const Expr& b);
Expr IsMultipleOf(const Expr& value, int64_t unit);

bool AreEqual(const Expr& a, const Expr& b);

inline int64_t ElementsPerBlock(DType dtype) { return kBlockBytes / BytesOf(dtype); }
inline Expr RepeatsFor(const Expr& elements, DType dtype) {
  return CeilDiv(elements, kRepeatBytes / BytesOf(dtype));
}

struct CallPrice {
  absl::InlinedVector<CostTerm, 2> terms;
  bool lacks_instruction = false;
  bool uses_library_ub = false;
};

// Nothing if the target lacks one of the function's instructions. A function that takes scratch is
// given a block at least.
std::optional<Implementation> Priced(std::string function, std::vector<Argument> arguments,
                                     const Expr& scratch_bytes, CallPrice price);

// A handle that adds to a CallPrice.
class Tally {
 public:
  Tally(const Target& target, CallPrice& price)
      : instructions_(target.instructions), price_(&price) {}

  // Handles for work that is done only if `condition` holds, or `factor` times over.
  Tally When(const Expr& condition) const;
  Tally Times(const Expr& factor) const;
  Tally Scaled(double factor) const;

  // `issues` instructions that run `repeats` repeats between them.
  void Add(const std::optional<Rate>& rate, const Expr& issues, const Expr& repeats) const;
  void Add(Instruction instruction, DType dtype, const Expr& issues, const Expr& repeats) const;
  // One of each instruction, on `elements`.
  void AddEach(std::initializer_list<Instruction> instructions, DType dtype,
               const Expr& elements) const;
  void AddCast(DType from, DType to, const Expr& issues, const Expr& repeats) const;
  // WriteRamp of `count` elements, which is at most `most`.
  void AddRamp(DType dtype, const Expr& count, int64_t most) const;

  const InstructionSet& instructions() const { return *instructions_; }

 private:
  void AddTerm(const Expr& count, double cycles) const;

  const InstructionSet* instructions_;
  CallPrice* price_;
  Expr when_ = 1;
  Expr times_ = 1;
  double scale_ = 1;
};

}  // namespace tilesmith

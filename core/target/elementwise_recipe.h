// What the elementwise calls share. Each is described as a recipe: the instructions that its device
// function runs and the arrays that it takes, in the terms of core/codegen/device/chunks.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "core/base/dtype.h"
#include "core/target/call.h"
#include "core/target/elementwise.h"
#include "core/target/instructions.h"
#include "core/target/target.h"

namespace tilesmith::elementwise {

using MaybeImplementation = std::optional<Implementation>;
using Instructions = std::initializer_list<Instruction>;

// A call over one extent with dense operands. It gives nothing if the target lacks an instruction.
class Recipe {
 public:
  Recipe(const Target& target, Call call);

  const InstructionSet& instructions() const { return instructions_; }
  const Call& call() const { return call_; }
  // Changes to it change the function's arguments.
  Call& call() { return call_; }

  // Each instruction runs `times` times over all of the elements. The bitwise ones and Select take
  // any dtype, as the device functions reinterpret it.
  Recipe& Run(DType dtype, Instructions instructions, int times = 1);
  Recipe& Cast(DType from, DType to, RoundMode mode, int times = 1);
  // It runs over the elements of `whole`, each seen as several of `part`.
  Recipe& RunOnParts(Instruction instruction, DType whole, DType part, int times = 1);
  // Each runs on a block or on a mask of bits, which takes about one repeat.
  Recipe& RunShort(Instructions instructions);

  Recipe& TakeArrays(DType dtype, int arrays = 1);
  Recipe& TakeBits(int arrays = 1);
  // Fills a block with a scalar.
  Recipe& TakeBlock();
  // Fills an array for each literal among the inputs.
  Recipe& FillLiterals();

  Recipe& InChunks(int64_t most_elements);
  Recipe& NotInPlace();
  // It reads whole repeats of an operand of `dtype`.
  Recipe& ReadsWholeRepeats(DType dtype);
  Recipe& Require(bool holds);

  // Its arguments are the output, the inputs, any scratch and the count.
  MaybeImplementation Calls(std::string function) const;

 private:
  void Charge(std::optional<Rate> rate, int64_t element_bytes, int times);

  const InstructionSet& instructions_;
  Call call_;
  bool is_possible_ = true;
  double issue_cycles_ = 0;
  double element_cycles_ = 0;
  int64_t widest_bytes_ = 1;
  int64_t scratch_bits_per_element_ = 0;
  int64_t scratch_blocks_ = 0;
  std::optional<int64_t> chunk_elements_;
  Implementation traits_ = {.works_in_place = true};
};

DType DTypeOf(const CallInput& input);
// Null for a view.
const Literal* LiteralAt(const Call& call, size_t input);
// The literal's value, unless it depends on the dims.
std::optional<double> ValueOf(const Literal& literal);
// The call with all of its operands seen as `dtype`, which is as wide as they are.
Call Reinterpreted(Call call, DType dtype);
// "Operation::kAdd" and the like.
std::string OperationText(Instruction instruction);

// The families of calls, each in a file of its own.

// Add, Sub, Mul, Div, Min or Max, where an input is broadcast or rows are padded.
MaybeImplementation Strided(const Target& target, const Call& call, Instruction instruction);

MaybeImplementation Convert(Recipe recipe);

// `recipe` holds the steps of `function`, which computes in float32.
MaybeImplementation MapFloats(Recipe recipe, const std::string& function);
MaybeImplementation Elementary(Recipe recipe, Instruction instruction);
MaybeImplementation Reciprocal(Recipe recipe);
MaybeImplementation ReciprocalRoot(Recipe recipe);
MaybeImplementation Sigmoid(Recipe recipe);
MaybeImplementation Tanh(Recipe recipe);
MaybeImplementation Erf(Recipe recipe);
MaybeImplementation Gelu(Recipe recipe);
MaybeImplementation Sine(Recipe recipe, int quarter_turns);
MaybeImplementation Rounded(Recipe recipe, RoundMode mode);
MaybeImplementation RealPower(Recipe recipe);
MaybeImplementation Remainder(Recipe recipe);

// `instruction` is kAdd, kSub, kMul, kMin or kMax.
MaybeImplementation Int64Arithmetic(Recipe recipe, Instruction instruction);
MaybeImplementation Bitwise(Recipe recipe, Instruction instruction);
MaybeImplementation Shift(Recipe recipe);
MaybeImplementation IntegerPower(Recipe recipe);

// Every comparison is one of these, perhaps negated or with its operands swapped.
enum class Relation : uint8_t { kEqual, kNotEqual, kLess, kLessOrEqual };
MaybeImplementation Compare(Recipe recipe, Relation relation, bool swaps);
MaybeImplementation Where(Recipe recipe);

// The steps of int64.h and compare.h that several functions share.
void SplitInt64s(Recipe& recipe, size_t first_input);
void JoinInt64s(Recipe& recipe);
void Int64sAtMost(Recipe& recipe);

}  // namespace tilesmith::elementwise

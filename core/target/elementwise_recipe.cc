#include "core/target/elementwise_recipe.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"

namespace tilesmith::elementwise {
namespace {

// Arena::Take rounds an array up to so many elements.
constexpr int64_t kArrayMultiple = 128;

DType LaneTypeOf(Instruction instruction, DType dtype) {
  using enum Instruction;
  if (instruction == kAnd || instruction == kOr || instruction == kNot) return DType::kUint16;
  if (instruction == kSelect) return BytesOf(dtype) == 2 ? DType::kFloat16 : DType::kFloat32;
  return dtype;
}

}  // namespace

Recipe::Recipe(const Target& target, Call call)
    : instructions_(*target.instructions), call_(std::move(call)) {}

void Recipe::Charge(std::optional<Rate> rate, int64_t element_bytes, int times) {
  if (times == 0) return;
  Require(rate.has_value());
  if (!rate) return;
  issue_cycles_ += times * rate->issue_cycles;
  element_cycles_ +=
      static_cast<double>(times * element_bytes) * rate->repeat_cycles / kRepeatBytes;
  widest_bytes_ = std::max(widest_bytes_, element_bytes);
}

Recipe& Recipe::Run(DType dtype, Instructions instructions, int times) {
  for (const Instruction instruction : instructions) {
    Charge(instructions_.RateOf(instruction, LaneTypeOf(instruction, dtype)), BytesOf(dtype),
           times);
    traits_.uses_library_ub = traits_.uses_library_ub || instruction == Instruction::kSelect;
  }
  return *this;
}

Recipe& Recipe::Cast(DType from, DType to, RoundMode mode, int times) {
  Charge(instructions_.RateOfCast(from, to, mode), std::max(BytesOf(from), BytesOf(to)), times);
  return *this;
}

Recipe& Recipe::RunOnParts(Instruction instruction, DType whole, DType part, int times) {
  Charge(instructions_.RateOf(instruction, part), BytesOf(whole), times);
  return *this;
}

Recipe& Recipe::RunShort(Instructions instructions) {
  for (const Instruction instruction : instructions) {
    const auto rate = instructions_.RateOf(instruction, DType::kUint16);
    Require(rate.has_value());
    if (rate) issue_cycles_ += rate->issue_cycles + rate->repeat_cycles;
  }
  return *this;
}

Recipe& Recipe::TakeArrays(DType dtype, int arrays) {
  scratch_bits_per_element_ += 8 * BytesOf(dtype) * arrays;
  return *this;
}

Recipe& Recipe::TakeBits(int arrays) {
  scratch_bits_per_element_ += 8 * kBlockBytes / kArrayMultiple * arrays;
  return *this;
}

Recipe& Recipe::TakeBlock() {
  ++scratch_blocks_;
  return RunShort({Instruction::kDuplicate});
}

Recipe& Recipe::FillLiterals() {
  for (const CallInput& input : call_.inputs) {
    if (const auto* literal = std::get_if<Literal>(&input))
      TakeArrays(literal->dtype).Run(literal->dtype, {Instruction::kDuplicate});
  }
  return *this;
}

Recipe& Recipe::InChunks(int64_t most_elements) {
  chunk_elements_ = most_elements;
  return *this;
}

Recipe& Recipe::NotInPlace() {
  traits_.works_in_place = false;
  return *this;
}

Recipe& Recipe::ReadsWholeRepeats(DType dtype) {
  traits_.element_multiple = kRepeatBytes / BytesOf(dtype);
  return *this;
}

Recipe& Recipe::Require(bool holds) {
  is_possible_ = is_possible_ && holds;
  return *this;
}

MaybeImplementation Recipe::Calls(std::string function) const {
  if (!is_possible_) return std::nullopt;
  const Expr& count = call_.extents[0];
  Implementation result = traits_;
  result.function = std::move(function);
  result.arguments.emplace_back(call_.outputs[0]);
  for (const CallInput& input : call_.inputs)
    std::visit([&](const auto& operand) { result.arguments.emplace_back(operand); }, input);

  result.scratch_bytes = scratch_blocks_ * kBlockBytes;
  if (scratch_bits_per_element_ != 0) {
    result.scratch_bytes +=
        CeilDiv(chunk_elements_ ? Min(count, *chunk_elements_) : count, kArrayMultiple) *
        (scratch_bits_per_element_ * kArrayMultiple / 8);
  }
  if (!result.scratch_bytes.Is(0)) result.arguments.emplace_back(ScratchArgument{});
  result.arguments.emplace_back(count);

  const int64_t lanes = kRepeatBytes / widest_bytes_;
  result.cost = {{chunk_elements_ ? CeilDiv(count, *chunk_elements_) : 1, issue_cycles_},
                 {CeilDiv(count, lanes), element_cycles_ * static_cast<double>(lanes)}};
  return result;
}

DType DTypeOf(const CallInput& input) {
  return std::visit([](const auto& operand) { return operand.dtype; }, input);
}

const Literal* LiteralAt(const Call& call, size_t input) {
  return std::get_if<Literal>(&call.inputs[input]);
}

std::optional<double> ValueOf(const Literal& literal) {
  if (!literal.value.integer) return literal.value.real;
  const auto integer = literal.value.integer->constant();
  return integer ? std::optional(static_cast<double>(*integer)) : std::nullopt;
}

Call Reinterpreted(Call call, DType dtype) {
  call.outputs[0].dtype = dtype;
  for (CallInput& input : call.inputs)
    std::visit([&](auto& operand) { operand.dtype = dtype; }, input);
  return call;
}

std::string OperationText(Instruction instruction) {
  return absl::StrCat("Operation::k", NameOf(instruction));
}

}  // namespace tilesmith::elementwise

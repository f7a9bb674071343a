#include "core/target/tally.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/expr/simplify.h"

namespace tilesmith {

Expr Both(const Expr& a, const Expr& b) {
  if (a.constant()) return a.Is(0) ? 0 : b;
  if (b.constant()) return b.Is(0) ? 0 : a;
  return a == b ? a : And(a, b);
}

Expr Either(const Expr& a, const Expr& b) {
  if (a.constant()) return a.Is(0) ? b : 1;
  if (b.constant()) return b.Is(0) ? a : 1;
  return a == b ? a : Or(a, b);
}

Expr IsMultipleOf(const Expr& value, int64_t unit) {
  const Expr rest = Simplify(value % unit);
  return Equal(rest.constant() ? rest : value % unit, 0);
}

bool AreEqual(const Expr& a, const Expr& b) { return a == b || Simplify(a - b).Is(0); }

std::optional<Implementation> Priced(std::string function, std::vector<Argument> arguments,
                                     const Expr& scratch_bytes, CallPrice price) {
  if (price.lacks_instruction) return std::nullopt;
  const bool takes_scratch = std::holds_alternative<ScratchArgument>(arguments.back());
  return Implementation{.function = std::move(function),
                        .arguments = std::move(arguments),
                        .scratch_bytes = takes_scratch ? Max(scratch_bytes, kBlockBytes) : 0,
                        .cost = std::move(price.terms),
                        .uses_library_ub = price.uses_library_ub};
}

Tally Tally::When(const Expr& condition) const {
  Tally tally = *this;
  tally.when_ = Both(when_, condition);
  return tally;
}

Tally Tally::Times(const Expr& factor) const {
  if (const auto value = factor.constant()) return Scaled(static_cast<double>(*value));
  Tally tally = *this;
  tally.times_ *= factor;
  return tally;
}

Tally Tally::Scaled(double factor) const {
  Tally tally = *this;
  tally.scale_ *= factor;
  return tally;
}

void Tally::Add(const std::optional<Rate>& rate, const Expr& issues, const Expr& repeats) const {
  if (when_.Is(0)) return;
  if (!rate) {
    price_->lacks_instruction = true;
    return;
  }
  AddTerm(issues, rate->issue_cycles);
  AddTerm(repeats, rate->repeat_cycles);
}

void Tally::Add(Instruction instruction, DType dtype, const Expr& issues,
                const Expr& repeats) const {
  // Where the API has no Copy, Or of a value with itself moves blocks in the same way.
  if (instruction == Instruction::kCopy && !instructions_->RateOf(instruction, dtype)) {
    instruction = Instruction::kOr;
    dtype = DType::kUint16;
  }
  if (!when_.Is(0)) {
    price_->uses_library_ub |=
        instruction == Instruction::kSelect ||
        (instruction == Instruction::kBrcb && instructions_->brcb_uses_library_ub);
  }
  Add(instructions_->RateOf(instruction, dtype), issues, repeats);
}

void Tally::AddEach(std::initializer_list<Instruction> instructions, DType dtype,
                    const Expr& elements) const {
  const Expr repeats = RepeatsFor(elements, dtype);
  for (const Instruction instruction : instructions) Add(instruction, dtype, 1, repeats);
}

void Tally::AddCast(DType from, DType to, const Expr& issues, const Expr& repeats) const {
  const auto rate = instructions_->RateOfCast(from, to, RoundMode::kRint);
  Add(rate ? rate : instructions_->RateOfCast(from, to, RoundMode::kNone), issues, repeats);
}

// It issues log2(count) Adds, here as a sum of minima that is within one of that.
void Tally::AddRamp(DType dtype, const Expr& count, int64_t most) const {
  constexpr int64_t kParts = 1 << 13;
  Expr logarithm;
  for (int64_t power = 4; power <= std::min(most, 2 * kParts); power *= 4)
    logarithm += Min(count, power) * (2 * kParts / power);
  Add(Instruction::kDuplicate, dtype, 1, 0);
  Add(Instruction::kAdds, dtype, 0, RepeatsFor(count, dtype));
  Scaled(1.0 / kParts).Add(Instruction::kAdds, dtype, logarithm, 0);
}

void Tally::AddTerm(const Expr& count, double cycles) const {
  if (count.Is(0) || cycles * scale_ == 0) return;
  const auto value = count.constant();
  const CostTerm term = {.count = value ? times_ : count * times_,
                         .cycles = cycles * scale_ * static_cast<double>(value.value_or(1)),
                         .when = when_};
  auto* like = std::ranges::find_if(price_->terms, [&](const CostTerm& other) {
    return other.count == term.count && other.when == term.when;
  });
  if (like == price_->terms.end()) {
    price_->terms.push_back(term);
  } else {
    like->cycles += term.cycles;
  }
}

}  // namespace tilesmith

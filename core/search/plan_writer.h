#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/readout.h"
#include "core/space/layout.h"
#include "core/space/occupancy.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// Writes one variant's plans and its description, for every kind of kernel. Thread-safe.
class PlanWriter {
 public:
  // `inputs` names the symbols of the variant's space. `chip` must outlive it.
  PlanWriter(Variant variant, std::vector<std::string> inputs, const Chip& chip);

  const Variant& variant() const { return variant_; }
  const Chip& chip() const { return chip_; }
  const std::vector<ScopeUse>& scopes() const { return scopes_; }
  // All that a launch must allocate.
  const Expr& workspace_bytes() const { return workspace_bytes_; }
  const std::string& fingerprint() const;

  // Sets all of the plan but `optimal`, from the values of the inputs. If a number in it overflows,
  // that one is 0 and the call fails.
  absl::Status MakePlan(absl::Span<const int64_t> inputs, bool brief, v1::Plan& plan) const;
  absl::StatusOr<v1::Variant> Describe(WorkBudget& budget) const;

 private:
  using ValueOf = absl::FunctionRef<int64_t(const Expr&)>;

  // What every plan has, and what a brief one leaves out.
  void WriteSummary(ValueOf value_of, v1::Plan& plan) const;
  void WriteDetail(ValueOf value_of, v1::Plan& plan) const;
  std::vector<int64_t> FieldValues(ValueOf value_of) const;
  Readout ReadoutFor(bool brief) const;

  Variant variant_;
  std::vector<std::string> inputs_;
  const Chip& chip_;
  std::vector<ScopeUse> scopes_;
  Expr workspace_bytes_;
  StructLayout layout_;

  // Most variants are never chosen, so these wait for their first use.
  mutable std::once_flag fingerprint_once_;
  mutable std::once_flag brief_once_;
  mutable std::once_flag full_once_;
  mutable std::string fingerprint_;
  mutable Readout brief_;
  mutable Readout full_;
  mutable std::vector<std::vector<Expr>> offsets_;  // Of each buffer of each scope.
};

}  // namespace tilesmith

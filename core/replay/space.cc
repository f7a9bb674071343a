// A caller's space has no kernel to run. Its expressions are evaluated again, as far as the plan
// tells the variables: through a pin, or a field that holds just that variable.
#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/kernels.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kLeastScratchBytes = 8192;

// Unset where it depends on a variable that the plan does not tell.
using Maybe = std::optional<int64_t>;

class SpaceChecker {
 public:
  explicit SpaceChecker(const Launch& launch)
      : launch_(launch),
        space_(launch.request.kernel().space()),
        names_(BindDims(launch.request, formulas_)) {}

  absl::StatusOr<Report> Run() {
    TS_RETURN_IF_ERROR(BindVariables());
    for (const v1::Variable& variable : space_.variables()) {
      TS_RETURN_IF_ERROR(Within(CheckRange(variable), "variable ", variable.name()));
    }
    for (const std::string& constraint : space_.constraints()) {
      TS_ASSIGN_OR_RETURN(const Maybe holds, Evaluate(constraint, 1));
      if (holds == 0) return Fault("the constraint ", constraint, " does not hold");
    }
    TS_RETURN_IF_ERROR(CheckFields());
    TS_RETURN_IF_ERROR(CheckScopes());
    const v1::Plan& plan = launch_.plan;
    TS_RETURN_IF_ERROR(Expect("blockDim", space_.block_dim(), 1, plan.block_dim()));
    TS_RETURN_IF_ERROR(Expect("tilingKey", space_.tiling_key(), 0, plan.tiling_key()));
    const int64_t cycles = plan.cost().cycles();
    TS_RETURN_IF_ERROR(Expect("cost.cycles", space_.minimize(), cycles, cycles));
    TS_ASSIGN_OR_RETURN(const Maybe workspace, Size(space_.workspace_bytes()));
    if (workspace && plan.block_dim() > 0) {
      TS_RETURN_IF_ERROR(CheckWorkspace(launch_, *workspace + UsedBytes(plan, v1::SCOPE_GM)));
    }
    std::string summary = absl::StrCat(
        "a space has no kernel to run: checked its ranges, "
        "constraints, occupancy, fields and launch, by ",
        evaluated_, " expressions");
    if (skipped_ > 0) {
      absl::StrAppend(&summary, "; ", skipped_, " more were not checked, as no field holds ",
                      absl::StrJoin(hidden_, ", "));
    }
    return Report{false, summary};
  }

 private:
  Maybe FieldValue(const std::string& name) const {
    const auto found = launch_.fields.find(name);
    return found == launch_.fields.end() ? Maybe() : found->second;
  }

  absl::Status BindVariables() {
    const auto& pins = launch_.request.options().pin();
    for (const v1::Variable& variable : space_.variables()) {
      const std::string& name = variable.name();
      Maybe value = space_.fields().empty() ? FieldValue(name) : Maybe();
      for (const v1::FieldValue& field : space_.fields()) {
        if (absl::StripAsciiWhitespace(field.value()) == name) value = FieldValue(field.name());
      }
      if (const auto pin = pins.find(name); pin != pins.end()) {
        if (value && *value != pin->second) {
          return Fault("variable ", name, " is ", *value, ", but is pinned to ", pin->second);
        }
        value = pin->second;
      }
      names_[name] = value ? formulas_.Constant(*value) : formulas_.Variable();
      if (!value) hidden_.push_back(name);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Maybe> Evaluate(const std::string& text, int64_t if_blank) {
    if (absl::StripAsciiWhitespace(text).empty()) return Maybe(if_blank);
    TS_ASSIGN_OR_RETURN(const Formulas::Id id, formulas_.Compile(text, names_));
    std::vector<Formulas::Id> unknown;
    formulas_.CollectVariables(id, unknown);
    ++(unknown.empty() ? evaluated_ : skipped_);
    if (!unknown.empty()) return Maybe();
    TS_ASSIGN_OR_RETURN(const int64_t value, formulas_.ValueOf(text, names_));
    return Maybe(value);
  }

  absl::StatusOr<Maybe> Size(const std::string& text) {
    TS_ASSIGN_OR_RETURN(const Maybe size, Evaluate(text, 0));
    if (size && *size < 0) return Fault("the size ", text, " is ", *size);
    return size;
  }

  absl::Status Expect(const std::string& what, const std::string& text, int64_t if_blank,
                      int64_t given) {
    TS_ASSIGN_OR_RETURN(const Maybe wanted, Evaluate(text, if_blank));
    if (wanted && *wanted != given) return Fault(what, " is ", given, ", but should be ", *wanted);
    return absl::OkStatus();
  }

  absl::Status CheckRange(const v1::Variable& variable) {
    TS_ASSIGN_OR_RETURN(const Maybe value, Evaluate(variable.name(), 0));
    if (!value) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(const Maybe least, Evaluate(variable.min(), 1));
    TS_ASSIGN_OR_RETURN(const Maybe most, Evaluate(variable.max(), *value));
    if (*value < least.value_or(*value) || *value > most.value_or(*value)) {
      return Fault(*value, " is out of its range");
    }
    const int64_t step = std::max<int64_t>(variable.multiple_of(), 1);
    const bool power = *value > 0 && std::has_single_bit(static_cast<uint64_t>(*value));
    const bool on_ladder =
        variable.ladder() && (*value == most.value_or(*value) || (power && *value < step));
    if ((*value % step != 0 && !on_ladder) || (variable.power_of_two() && !power)) {
      return Fault(*value, " is not a multiple or a power that it allows");
    }
    return absl::OkStatus();
  }

  absl::Status CheckFields() {
    const bool own = !space_.fields().empty();
    const int count = own ? space_.fields_size() : space_.variables_size();
    if (launch_.variant.fields_size() != count) return Fault("the struct is not the caller's");
    for (int i = 0; i < count; ++i) {
      const v1::Field& field = launch_.variant.fields(i);
      const std::string& name = own ? space_.fields(i).name() : space_.variables(i).name();
      TS_ASSIGN_OR_RETURN(const DType wanted,
                          ParseDType(own ? space_.fields(i).type() : "int64", "type"));
      TS_ASSIGN_OR_RETURN(const DType given, ParseDType(field.type(), "type"));
      if (field.name() != name || given != wanted || field.count() > 1) {
        return Fault("field ", i, " of the struct is not the caller's ", name);
      }
      if (own)
        TS_RETURN_IF_ERROR(Expect("field " + name, space_.fields(i).value(), 0, *FieldValue(name)));
    }
    return absl::OkStatus();
  }

  // `text` rounded up to `step`, or 0 with the scope's total marked as unknown.
  absl::StatusOr<Wide> Bytes(const std::string& text, int64_t step, v1::Scope scope) {
    TS_ASSIGN_OR_RETURN(const Maybe size, Size(text));
    if (!size) unknown_scopes_.insert(scope);
    return Wide{StepsIn(size.value_or(0), step)} * step;
  }

  absl::StatusOr<Wide> SlotBytes(const v1::Container& container) {
    const v1::Scope scope = container.scope();
    const int64_t unit = AlignmentBytes(scope);
    const int64_t step = container.align_bytes() > 0 ? container.align_bytes() : unit;
    std::map<std::string, Wide> sizes;
    Wide slot = 0;
    for (const v1::SizedName& tensor : container.tensors()) {
      TS_ASSIGN_OR_RETURN(sizes[tensor.name()], Bytes(tensor.bytes(), step, scope));
      slot = std::max(slot, sizes[tensor.name()]);
    }
    for (const v1::Coexisting& group : container.coexisting()) {
      Wide together = 0;
      for (const std::string& name : group.tensors()) together += sizes[name];
      slot = std::max(slot, together);
    }
    if (!container.scratch_bytes().empty()) {
      TS_ASSIGN_OR_RETURN(const Wide scratch, Bytes(container.scratch_bytes(), 1, scope));
      slot = std::max({slot, scratch, Wide{kLeastScratchBytes}});
    }
    return std::min<Wide>((slot + unit - 1) / unit * unit, Wide{1} << 63);
  }

  absl::Status CheckScopes() {
    std::map<v1::Scope, Wide> totals = {{v1::SCOPE_UB, 0}};
    for (const v1::Container& container : space_.containers()) {
      TS_ASSIGN_OR_RETURN(const Wide slot, SlotBytes(container));
      totals[container.scope()] +=
          std::min<Wide>(slot * std::max<int64_t>(container.copies(), 1), Wide{1} << 63);
    }
    for (const v1::SizedName& scratch : space_.scratch()) {
      TS_ASSIGN_OR_RETURN(const Wide bytes, Bytes(scratch.bytes(), kBlockBytes, v1::SCOPE_UB));
      totals[v1::SCOPE_UB] += std::max(bytes, Wide{kLeastScratchBytes});
    }
    for (const std::string& fixed : {space_.builtin_bytes(), space_.reserved_bytes()}) {
      TS_ASSIGN_OR_RETURN(const Wide bytes, Bytes(fixed, 1, v1::SCOPE_UB));
      totals[v1::SCOPE_UB] += bytes;
    }
    for (const auto& [scope, total] : totals) {
      if (!unknown_scopes_.contains(scope) && total != UsedBytes(launch_.plan, scope)) {
        return Fault("the space takes ", static_cast<int64_t>(total), " B of ", ScopeName(scope),
                     ", but the occupancy says ", UsedBytes(launch_.plan, scope));
      }
    }
    return absl::OkStatus();
  }

  const Launch& launch_;
  const v1::Space& space_;
  Formulas formulas_;
  Formulas::Names names_;
  std::vector<std::string> hidden_;
  std::set<v1::Scope> unknown_scopes_;
  int64_t evaluated_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace

absl::StatusOr<Report> VerifySpace(const Launch& launch) { return SpaceChecker(launch).Run(); }

}  // namespace tilesmith::replay

#include "core/replay/poison.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace tilesmith::replay {

Poison Causes::Blame(const Core& core, Harm harm, int64_t byte, int32_t tile, int32_t other) {
  const Key key = {core.step, core.id, harm, tile, other};
  if (key == causes_[~latest_].key) return latest_;
  const auto [entry, added] = known_.emplace(key, ~static_cast<Poison>(causes_.size()));
  if (added) causes_.push_back({key, byte});
  return latest_ = entry->second;
}

std::string Causes::Explain(Poison poison) const {
  const Cause& cause = causes_[~poison];
  const auto& [step, core, harm, tile, other] = cause.key;
  const std::string who = absl::StrCat(step->label, " on ", program_.NameOf(core));
  const bool in_ub = core < program_.IdOf(0, kCubeCore);
  const std::string where =
      absl::StrCat(" (first at ", in_ub ? "UB " : "", "byte ", cause.byte, ")");
  switch (harm) {
    case Harm::kUnwritten:
      return absl::StrCat(who, " read ", program_.tiles[tile].name,
                          " where this stage had written nothing", where);
    case Harm::kOverwritten:
      return absl::StrCat(who, " read ", program_.tiles[tile].name, " where ",
                          program_.tiles[other].name, " wrote last", where);
    case Harm::kPadding:
      return absl::StrCat("it comes from the row padding left by ", who, where);
    case Harm::kScratch:
      return absl::StrCat("it comes from bytes used as scratch by ", who, where);
    case Harm::kAdvanced:
      return absl::StrCat("it comes from a queue's copy given up by ", who, where);
    case Harm::kWorkspace:
      return absl::StrCat(who, " read device memory that nothing had written (first at byte ",
                          cause.byte, ")");
  }
  std::abort();
}

}  // namespace tilesmith::replay

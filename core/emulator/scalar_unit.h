// GetValue and SetValue. In GM they go through a cache that nothing keeps coherent, so a line must
// be cleaned before a read of what this launch wrote, and after a write.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

class ScalarUnit {
 public:
  explicit ScalarUnit(Core& core) : core_(core) {}

  uint64_t GetValue(const Tensor& element);
  void SetValue(const Tensor& element, uint64_t bits);
  void Clean(const Tensor& line, bool all_lines);

  // For when a copy, other cores or the host are about to look at the allocation that holds
  // `tensor`, or at any.
  void CheckNotDirty(const std::optional<Tensor>& tensor = std::nullopt) const;

 private:
  struct Dirty {
    Site site;
    Tensor element;
  };

  void TouchLine(const Tensor& element);

  Core& core_;
  // What was known to have ended when each line, and the whole cache, was last cleaned.
  absl::flat_hash_map<int64_t, Clock> cleaned_;
  Clock all_cleaned_;
  std::map<int64_t, Dirty> dirty_;
};

}  // namespace tilesmith::emulator

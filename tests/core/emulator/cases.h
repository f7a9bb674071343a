// Tests that are a few statements of a kernel each. A list of them is compiled as one module.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/emulator/emulator.h"

namespace tilesmith::emulator {

inline constexpr Arch k910B = Arch::k2201;
inline constexpr Arch k950 = Arch::k3510;

using Values = std::vector<double>;

struct ExpectedFault {
  FaultKind kind;
  std::string message_part;
  int core = 0;
  bool on_cube = false;
};

// The body may use what kPrelude in cases.cc defines. It must give `Show` the expected values, or
// else fault on its line that ends in "//!", or on its last line if none does.
struct Case {
  std::string body;
  std::variant<Values, ExpectedFault> expected;
  // Unset for both.
  std::optional<Arch> arch;
  int blocks = 1;
  std::string kernel_type = "__vector__";
};

// On a chip of 4 vector cores and 2 cube cores.
void CheckCases(const std::vector<Case>& cases, const std::string& more_prelude = "");

}  // namespace tilesmith::emulator

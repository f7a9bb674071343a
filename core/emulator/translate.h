#pragma once

#include <string>
#include <string_view>

namespace tilesmith::emulator {

// Rewrites what the host's compiler cannot parse: `kernel<<<...>>>(...)` and a kernel's `__mix__`
// or `__cube__`. Lines keep their numbers. What is malformed stays as it is, for the compiler to
// report.
std::string Translate(std::string_view source);

}  // namespace tilesmith::emulator

#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace tilesmith::test {

// An environment variable that makes a seeded test longer, or `otherwise` if it is not set.
inline int64_t Setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

}  // namespace tilesmith::test

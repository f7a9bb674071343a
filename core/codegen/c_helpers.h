#pragma once

#include <array>
#include <utility>

#include "absl/strings/string_view.h"

namespace tilesmith {

// Much of a header is calls of its helpers, so CFormulas's statements spell tsm_sub as sub_, and so
// on. The most common are shorter still.
inline constexpr auto kHelperInitials =
    std::to_array<std::pair<absl::string_view, char>>({{"add", 'a'},
                                                       {"div", 'd'},
                                                       {"max", 'g'},
                                                       {"most", 'h'},
                                                       {"min", 'l'},
                                                       {"mul", 'm'},
                                                       {"pad", 'p'},
                                                       {"up", 'u'}});

// The C functions that those statements call, behind an include guard.
inline constexpr absl::string_view kCFormulaHelpers = R"(#ifndef TILESMITH_TILING_HELPERS_1
#define TILESMITH_TILING_HELPERS_1
/* An overflow or a division by zero gives TSM_FAULT, which spreads. Division rounds down. */
#define TSM_FAULT INT64_MIN
typedef struct { int64_t limit, group, in_bytes, counts; } tsm_setting;
static inline int tsm_bad(int64_t a, int64_t b) { return a == TSM_FAULT || b == TSM_FAULT; }
static inline int tsm_holds(int64_t a) { return a != 0 && a != TSM_FAULT; }
static inline int64_t tsm_add(int64_t a, int64_t b) {
  return tsm_bad(a, b) || (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) ? TSM_FAULT : a + b;
}
static inline int64_t tsm_sub(int64_t a, int64_t b) { return b == TSM_FAULT ? b : tsm_add(a, -b); }
static inline int64_t tsm_mul(int64_t a, int64_t b) {
  if (((uint64_t)a | (uint64_t)b) >> 31 == 0) return a * b;
  if (tsm_bad(a, b)) return TSM_FAULT;
  return b != 0 && (a < 0 ? -a : a) > INT64_MAX / (b < 0 ? -b : b) ? TSM_FAULT : a * b;
}
static inline int64_t tsm_div(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a / b - ((a < 0) != (b < 0) && a % b != 0);
}
static inline int64_t tsm_mod(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a % b + ((a < 0) != (b < 0) && a % b != 0 ? b : 0);
}
static inline int64_t tsm_ceildiv(int64_t a, int64_t b) {
  return tsm_bad(a, b) || b == 0 ? TSM_FAULT : a / b + ((a < 0) == (b < 0) && a % b != 0);
}
static inline int64_t tsm_align(int64_t a, int64_t b) { return tsm_mul(tsm_ceildiv(a, b), b); }
static inline int64_t tsm_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tsm_most(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a < b ? b : a; }
static inline int64_t tsm_lt(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a < b; }
static inline int64_t tsm_le(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a <= b; }
static inline int64_t tsm_eq(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a == b; }
static inline int64_t tsm_ne(int64_t a, int64_t b) { return tsm_bad(a, b) ? TSM_FAULT : a != b; }
static inline int64_t tsm_if(int64_t a, int64_t b, int64_t c) { return a == TSM_FAULT ? a : a ? b : c; }
static inline int64_t tsm_and(int64_t a, int64_t b) { return tsm_if(a, tsm_ne(b, 0), 0); }
static inline int64_t tsm_or(int64_t a, int64_t b) { return tsm_if(a, 1, tsm_ne(b, 0)); }
/* For operands that cannot fault. The last two need a >= 0 and b > 0. */
static inline int64_t tsm_max(int64_t a, int64_t b) { return a < b ? b : a; }
static inline int64_t tsm_up(int64_t a, int64_t b) {
  return (int64_t)(((uint64_t)a + (uint64_t)b - 1) / (uint64_t)b);
}
static inline int64_t tsm_pad(int64_t a, int64_t b) { return tsm_up(a, b) * b; }
/* The struct is little-endian on any host. */
static inline void tsm_put1(unsigned char* p, int64_t a) { *p = (unsigned char)a; }
static inline void tsm_put2(unsigned char* p, int64_t a) {
  tsm_put1(p, a);
  tsm_put1(p + 1, (int64_t)((uint64_t)a >> 8));
}
static inline void tsm_put4(unsigned char* p, int64_t a) {
  tsm_put2(p, a);
  tsm_put2(p + 2, (int64_t)((uint64_t)a >> 16));
}
static inline void tsm_put8(unsigned char* p, int64_t a) {
  tsm_put4(p, a);
  tsm_put4(p + 4, (int64_t)((uint64_t)a >> 32));
}
#endif
)";

}  // namespace tilesmith

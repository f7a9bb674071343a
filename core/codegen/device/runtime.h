// What every kernel may need, whatever its calls.

__aicore__ inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
template <typename... Rest>
__aicore__ inline int64_t min(int64_t a, int64_t b, int64_t c, Rest... rest) {
  return min(min(a, b), c, rest...);
}

__aicore__ inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
template <typename... Rest>
__aicore__ inline int64_t max(int64_t a, int64_t b, int64_t c, Rest... rest) {
  return max(max(a, b), c, rest...);
}

// For a >= 0 and b > 0.
__aicore__ inline int64_t ceildiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

__aicore__ inline int64_t align(int64_t a, int64_t b) { return ceildiv(a, b) * b; }

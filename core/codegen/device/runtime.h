// What every kernel may need, whatever its calls.

__aicore__ inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

__aicore__ inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

// For a >= 0 and b > 0.
__aicore__ inline int64_t ceildiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

__aicore__ inline int64_t align(int64_t a, int64_t b) { return ceildiv(a, b) * b; }

// Comparisons and Where. A bool is a byte of 0 or 1, while Compare and Select work with bits.

// Compare drops a partial repeat, so these read their operands up to the end of one.
template <typename T>
__aicore__ inline void CompareAll(const BitMask& bits, const LocalTensor<T>& a,
                                  const LocalTensor<T>& b, CMPMODE mode, int32_t n) {
  Compare(bits, a, b, mode, align(n, 256 / sizeof(T)));
}
template <typename T>
__aicore__ inline void CompareAll(const BitMask& bits, const LocalTensor<T>& a, T b, CMPMODE mode,
                                  int32_t n) {
  CompareScalar(bits, a, b, mode, align(n, 256 / sizeof(T)));
}

template <bool kNegates>
__aicore__ inline void BitsToBools(const LocalTensor<uint8_t>& dst, const BitMask& bits,
                                   Arena scratch, int32_t n) {
  const Halves flags = scratch.Take<half>(n);
  Duplicate(flags, static_cast<half>(kNegates ? 0.0f : 1.0f), n);
  PipeBarrier<PIPE_V>();
  Select(flags, bits, flags, static_cast<half>(kNegates ? 1.0f : 0.0f),
         SELMODE::VSEL_TENSOR_SCALAR_MODE, n);
  PipeBarrier<PIPE_V>();
  Cast(dst, flags, RoundMode::CAST_TRUNC, n);
}

// Sets the bits of the bools that equal kValue.
template <bool kValue>
__aicore__ inline void BoolsToBits(const BitMask& bits, const LocalTensor<uint8_t>& bools,
                                   Arena scratch, int32_t n) {
  const Halves flags = scratch.Take<half>(n);
  Cast(flags, bools, RoundMode::CAST_NONE, n);
  PipeBarrier<PIPE_V>();
  CompareAll(bits, flags, static_cast<half>(0.0f), kValue ? CMPMODE::GT : CMPMODE::EQ, n);
}

// For floats, and for equality of int32. `b` may be a scalar. The chip's NE is false for NaN, so
// EQ is negated instead.
template <CMPMODE kMode, typename T, typename B>
__aicore__ inline void CompareToBools(const LocalTensor<uint8_t>& dst, const LocalTensor<T>& a,
                                      const B& b, const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 8192); chunk.Next();) {
    Arena arena = scratch;
    const BitMask bits = arena.TakeBits(chunk.size);
    CompareAll(bits, chunk.Of(a), chunk.Of(b), kMode == CMPMODE::NE ? CMPMODE::EQ : kMode,
               chunk.size);
    BitsToBools<kMode == CMPMODE::NE>(chunk.Of(dst), bits, arena, chunk.size);
  }
}

// a <= b. The chip tests int32 only for equality, and the sign of a - b is wrong if that overflows.
__aicore__ inline void WordsAtMost(const BitMask& bits, const Words& a, const Words& b,
                                   const Words& spare, int32_t n) {
  Min(spare, a, b, n);
  PipeBarrier<PIPE_V>();
  CompareAll(bits, spare, a, CMPMODE::EQ, n);
}

// a <= b or, negated, a > b. Either may be a scalar.
template <bool kNegates, typename A, typename B>
__aicore__ inline void OrderWords(const LocalTensor<uint8_t>& dst, const A& a, const B& b,
                                  const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 4096); chunk.Next();) {
    const int32_t n = chunk.size;
    Arena arena = scratch;
    const BitMask bits = arena.TakeBits(n);
    const Words left = Filled(chunk.Of(a), arena, n);
    const Words right = Filled(chunk.Of(b), arena, n);
    WordsAtMost(bits, left, right, Arena(arena).Take<int32_t>(n), n);
    PipeBarrier<PIPE_V>();
    BitsToBools<kNegates>(chunk.Of(dst), bits, arena, n);
  }
}

// Select takes only floats, but copies their bits, so it is exact for any dtype of their width.
template <typename T, typename B>
__aicore__ inline void SelectBits(const LocalTensor<T>& dst, const BitMask& bits,
                                  const LocalTensor<T>& a, const B& b, Arena scratch, int32_t n) {
  constexpr SELMODE kMode = SELMODE::VSEL_TENSOR_TENSOR_MODE;
  const LocalTensor<T> other = Filled(b, scratch, n);
  if constexpr (sizeof(T) == sizeof(half)) {
    Select(ViewAs<half>(dst), bits, ViewAs<half>(a), ViewAs<half>(other), kMode, n);
  } else {
    Select(ViewAs<float>(dst), bits, ViewAs<float>(a), ViewAs<float>(other), kMode, n);
  }
}
__aicore__ inline void SelectBits(const Floats& dst, const BitMask& bits, const Floats& a, float b,
                                  const Arena&, int32_t n) {
  Select(dst, bits, a, b, SELMODE::VSEL_TENSOR_SCALAR_MODE, n);
}
__aicore__ inline void SelectBits(const Halves& dst, const BitMask& bits, const Halves& a, half b,
                                  const Arena&, int32_t n) {
  Select(dst, bits, a, b, SELMODE::VSEL_TENSOR_SCALAR_MODE, n);
}

// dst = condition == kValue ? a : b. Either may be a scalar.
template <bool kValue, typename T, typename A, typename B>
__aicore__ inline void Choose(const LocalTensor<T>& dst, const LocalTensor<uint8_t>& condition,
                              const A& a, const B& b, const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 8192); chunk.Next();) {
    Arena arena = scratch;
    const BitMask bits = arena.TakeBits(chunk.size);
    BoolsToBits<kValue>(bits, chunk.Of(condition), arena, chunk.size);
    PipeBarrier<PIPE_V>();
    const LocalTensor<T> first = Filled(chunk.Of(a), arena, chunk.size);
    SelectBits(chunk.Of(dst), bits, first, chunk.Of(b), arena, chunk.size);
  }
}

// 64-bit integers, which the 910B can only cast. They are split into an array of low words and one
// of high words, computed on as those, and joined again.

struct Int64s {
  Words low;
  Words high;
};

__aicore__ inline Int64s TakeInt64s(Arena& scratch, int32_t n) {
  return {scratch.Take<int32_t>(n), scratch.Take<int32_t>(n)};
}

template <typename T>
__aicore__ inline Int64s SplitInt64s(const LocalTensor<T>& src, Arena& scratch, int32_t n) {
  constexpr uint8_t kEven = 1;
  constexpr uint8_t kOdd = 2;
  const Int64s words = TakeInt64s(scratch, n);
  uint64_t kept = 0;
  GatherMask(words.low, ViewAs<int32_t>(src), kEven, true, 2 * n, GatherMaskParams(1, 1, 8, 0),
             kept);
  GatherMask(words.high, ViewAs<int32_t>(src), kOdd, true, 2 * n, GatherMaskParams(1, 1, 8, 0),
             kept);
  return words;
}
template <typename T>
__aicore__ inline Int64s SplitInt64s(T scalar, Arena& scratch, int32_t n) {
  const Int64s words = TakeInt64s(scratch, n);
  Duplicate(words.low, static_cast<int32_t>(scalar), n);
  Duplicate(words.high, static_cast<int32_t>(scalar >> 32), n);
  return words;
}

// Adds part * scale to the high words of `dst`. A float holds it exactly, and its cast to int64
// is what moves it to the odd lanes. It spoils `part`.
__aicore__ inline void AddToHighWords(const Words& dst, const Words& part, float scale,
                                      const LocalTensor<int64_t>& spare, int32_t n) {
  const Floats real = ViewAs<float>(part);
  Cast(real, part, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Muls(real, real, scale, n);
  PipeBarrier<PIPE_V>();
  Cast(spare, real, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Add(dst, dst, ViewAs<int32_t>(spare), 2 * n);
}

// It spoils `words`.
template <typename T>
__aicore__ inline void JoinInt64s(const LocalTensor<T>& dst, const Int64s& words, Arena scratch,
                                  int32_t n) {
  const LocalTensor<int64_t> spare = scratch.Take<int64_t>(n);
  // The cast extends the low word's sign into the high word, which must make up for that.
  Cast(ViewAs<int64_t>(dst), words.low, RoundMode::CAST_NONE, n);
  ShiftWords<Shift::kRight>(spare, words.low, 31, n);
  PipeBarrier<PIPE_V>();
  Add(words.high, words.high, ViewAs<int32_t>(spare), n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kLeft>(words.low, words.high, 16, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(words.low, words.low, 16, n);
  ShiftWords<Shift::kRightSigned>(words.high, words.high, 16, n);
  PipeBarrier<PIPE_V>();
  AddToHighWords(ViewAs<int32_t>(dst), words.low, 0x1p32f, spare, n);
  AddToHighWords(ViewAs<int32_t>(dst), words.high, 0x1p48f, spare, n);
}

// Applies a function that leaves its result in its first operand, and may spoil its second. Either
// operand may be a scalar.
template <auto kFunction, typename T, typename A, typename B>
__aicore__ inline void MapInt64s(const LocalTensor<T>& dst, const A& a, const B& b,
                                 const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    Arena arena = scratch;
    const Int64s left = SplitInt64s(chunk.Of(a), arena, chunk.size);
    const Int64s right = SplitInt64s(chunk.Of(b), arena, chunk.size);
    PipeBarrier<PIPE_V>();
    kFunction(left, right, arena, chunk.size);
    PipeBarrier<PIPE_V>();
    JoinInt64s(chunk.Of(dst), left, arena, chunk.size);
  }
}

// The low words carry if both have their top bit, or if one has it and their sum does not.
__aicore__ inline void AddInt64s(const Int64s& a, const Int64s& b, Arena scratch, int32_t n) {
  const Words carry = scratch.Take<int32_t>(n);
  const Words either = scratch.Take<int32_t>(n);
  AndBits(carry, a.low, b.low, n);
  OrBits(either, a.low, b.low, n);
  Add(a.high, a.high, b.high, n);
  PipeBarrier<PIPE_V>();
  Add(a.low, a.low, b.low, n);
  PipeBarrier<PIPE_V>();
  NotBits(b.low, a.low, n);
  PipeBarrier<PIPE_V>();
  AndBits(either, either, b.low, n);
  PipeBarrier<PIPE_V>();
  OrBits(carry, carry, either, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(carry, carry, 31, n);
  PipeBarrier<PIPE_V>();
  Add(a.high, a.high, carry, n);
}

// a - b is ~(~a + b).
__aicore__ inline void SubtractInt64s(const Int64s& a, const Int64s& b, Arena scratch, int32_t n) {
  NotBits(a.low, a.low, n);
  NotBits(a.high, a.high, n);
  PipeBarrier<PIPE_V>();
  AddInt64s(a, b, scratch, n);
  PipeBarrier<PIPE_V>();
  NotBits(a.low, a.low, n);
  NotBits(a.high, a.high, n);
}

// The upper half of the low words' product comes from their 16-bit halves.
__aicore__ inline void MultiplyInt64s(const Int64s& a, const Int64s& b, Arena scratch, int32_t n) {
  const auto [a0, a1] = TakeInt64s(scratch, n);
  const auto [b0, b1] = TakeInt64s(scratch, n);
  Mul(a.high, a.high, b.low, n);
  Mul(b.high, b.high, a.low, n);
  ShiftWords<Shift::kLeft>(a0, a.low, 16, n);
  ShiftWords<Shift::kLeft>(b0, b.low, 16, n);
  ShiftWords<Shift::kRight>(a1, a.low, 16, n);
  ShiftWords<Shift::kRight>(b1, b.low, 16, n);
  PipeBarrier<PIPE_V>();
  Add(a.high, a.high, b.high, n);
  Mul(a.low, a.low, b.low, n);
  ShiftWords<Shift::kRight>(a0, a0, 16, n);
  ShiftWords<Shift::kRight>(b0, b0, 16, n);
  PipeBarrier<PIPE_V>();

  const Words& middle = b.low;
  const Words& term = b.high;
  Mul(middle, a0, b0, n);
  Mul(term, a1, b0, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(middle, middle, 16, n);
  Mul(a0, a0, b1, n);
  Mul(a1, a1, b1, n);
  PipeBarrier<PIPE_V>();
  Add(middle, middle, term, n);
  Add(a.high, a.high, a1, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(term, middle, 16, n);
  ShiftWords<Shift::kLeft>(b0, middle, 16, n);
  PipeBarrier<PIPE_V>();
  Add(a.high, a.high, term, n);
  ShiftWords<Shift::kRight>(b0, b0, 16, n);
  PipeBarrier<PIPE_V>();
  Add(middle, a0, b0, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(middle, middle, 16, n);
  PipeBarrier<PIPE_V>();
  Add(a.high, a.high, middle, n);
}

// a <= b, as signed numbers.
__aicore__ inline void Int64sAtMost(const BitMask& bits, const Int64s& a, const Int64s& b,
                                    Arena scratch, int32_t n) {
  const auto [left, right] = TakeInt64s(scratch, n);
  const BitMask low_is_at_most = scratch.TakeBits(n);
  const BitMask high_differs = scratch.TakeBits(n);
  const int32_t bytes = ceildiv(n, 8);
  // Flipping the top bit turns the low words' unsigned order into a signed one.
  constexpr int32_t kTopBit = -2147483647 - 1;
  Adds(left, a.low, kTopBit, n);
  Adds(right, b.low, kTopBit, n);
  CompareAll(high_differs, a.high, b.high, CMPMODE::EQ, n);
  PipeBarrier<PIPE_V>();
  NotBits(high_differs, high_differs, bytes);
  WordsAtMost(low_is_at_most, left, right, right, n);
  PipeBarrier<PIPE_V>();
  OrBits(low_is_at_most, low_is_at_most, high_differs, bytes);
  WordsAtMost(bits, a.high, b.high, left, n);
  PipeBarrier<PIPE_V>();
  AndBits(bits, bits, low_is_at_most, bytes);
}

__aicore__ inline void Int64sEqual(const BitMask& bits, const Int64s& a, const Int64s& b,
                                   Arena scratch, int32_t n) {
  const BitMask high = scratch.TakeBits(n);
  CompareAll(bits, a.low, b.low, CMPMODE::EQ, n);
  CompareAll(high, a.high, b.high, CMPMODE::EQ, n);
  PipeBarrier<PIPE_V>();
  AndBits(bits, bits, high, ceildiv(n, 8));
}

// kTest is Int64sEqual or Int64sAtMost. Either operand may be a scalar.
template <auto kTest, bool kNegates, typename A, typename B>
__aicore__ inline void CompareInt64s(const LocalTensor<uint8_t>& dst, const A& a, const B& b,
                                     const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    Arena arena = scratch;
    const BitMask bits = arena.TakeBits(chunk.size);
    const Int64s left = SplitInt64s(chunk.Of(a), arena, chunk.size);
    const Int64s right = SplitInt64s(chunk.Of(b), arena, chunk.size);
    PipeBarrier<PIPE_V>();
    kTest(bits, left, right, arena, chunk.size);
    PipeBarrier<PIPE_V>();
    BitsToBools<kNegates>(chunk.Of(dst), bits, arena, chunk.size);
  }
}

// Keeps `a` where a bit is set, and else takes `b`. The two Selects share the library's UB.
__aicore__ inline void SelectInt64s(const BitMask& bits, const Int64s& a, const Int64s& b,
                                    const Arena& scratch, int32_t n) {
  SelectBits(a.low, bits, a.low, b.low, scratch, n);
  PipeBarrier<PIPE_V>();
  SelectBits(a.high, bits, a.high, b.high, scratch, n);
}

__aicore__ inline void MinOfInt64s(const Int64s& a, const Int64s& b, Arena scratch, int32_t n) {
  const BitMask keeps = scratch.TakeBits(n);
  Int64sAtMost(keeps, a, b, scratch, n);
  PipeBarrier<PIPE_V>();
  SelectInt64s(keeps, a, b, scratch, n);
}

__aicore__ inline void MaxOfInt64s(const Int64s& a, const Int64s& b, Arena scratch, int32_t n) {
  const BitMask keeps = scratch.TakeBits(n);
  Int64sAtMost(keeps, b, a, scratch, n);
  PipeBarrier<PIPE_V>();
  SelectInt64s(keeps, a, b, scratch, n);
}

// dst = condition ? a : b. Either may be a scalar.
template <typename T, typename A, typename B>
__aicore__ inline void ChooseInt64s(const LocalTensor<T>& dst,
                                    const LocalTensor<uint8_t>& condition, const A& a, const B& b,
                                    const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    Arena arena = scratch;
    const BitMask bits = arena.TakeBits(chunk.size);
    const Int64s left = SplitInt64s(chunk.Of(a), arena, chunk.size);
    const Arena after_left = arena;
    const Int64s right = SplitInt64s(chunk.Of(b), arena, chunk.size);
    BoolsToBits<true>(bits, chunk.Of(condition), arena, chunk.size);
    PipeBarrier<PIPE_V>();
    SelectInt64s(bits, left, right, arena, chunk.size);
    PipeBarrier<PIPE_V>();
    JoinInt64s(chunk.Of(dst), left, after_left, chunk.size);
  }
}

// By 0 to 64 bits. `dst` is apart from `src`.
template <Shift kShift>
__aicore__ inline void ShiftInt64s(const Int64s& dst, const Int64s& src, uint32_t bits, int32_t n) {
  // Bits move from the word that gives to the word that takes.
  constexpr bool kLeft = kShift == Shift::kLeft;
  constexpr Shift kForth = kLeft ? Shift::kLeft : Shift::kRight;
  constexpr Shift kBack = kLeft ? Shift::kRight : Shift::kLeft;
  const Words& giver = kLeft ? src.low : src.high;
  const Words& new_giver = kLeft ? dst.low : dst.high;
  const Words& new_taker = kLeft ? dst.high : dst.low;
  if (bits < 32) {
    ShiftWords<kForth>(new_taker, kLeft ? src.high : src.low, bits, n);
    ShiftWords<kBack>(new_giver, giver, 32 - bits, n);
    PipeBarrier<PIPE_V>();
    OrBits(new_taker, new_taker, new_giver, n);
    PipeBarrier<PIPE_V>();
  } else {
    ShiftWords<kShift>(new_taker, giver, bits - 32, n);
  }
  ShiftWords<kShift>(new_giver, giver, min(bits, 32), n);
}

template <Shift kShift, typename T>
__aicore__ inline void ShiftAllInt64s(const LocalTensor<T>& dst, const LocalTensor<T>& src, T bits,
                                      const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    Arena arena = scratch;
    const Int64s shifted = TakeInt64s(arena, chunk.size);
    const Arena after_shifted = arena;
    const Int64s words = SplitInt64s(chunk.Of(src), arena, chunk.size);
    PipeBarrier<PIPE_V>();
    ShiftInt64s<kShift>(shifted, words, static_cast<uint32_t>(bits), chunk.size);
    PipeBarrier<PIPE_V>();
    JoinInt64s(chunk.Of(dst), shifted, after_shifted, chunk.size);
  }
}

// A barrel shifter.
template <Shift kShift>
__aicore__ inline void ShiftEachInt64(const Int64s& a, const Int64s& counts, Arena scratch,
                                      int32_t n) {
  const Int64s shifted = TakeInt64s(scratch, n);
  const Words& flags = counts.high;
  // A count with any high bit shifts everything out, as 64 does.
  ClampTo(flags, counts.high, -1, 1, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kLeft>(flags, flags, 6, n);
  PipeBarrier<PIPE_V>();
  OrBits(counts.low, counts.low, flags, n);
  for (uint32_t place = 0; place <= 6; ++place) {
    PipeBarrier<PIPE_V>();
    ShiftInt64s<kShift>(shifted, a, 1U << place, n);
    CountBit(flags, counts.low, place, place == 6, n);
    BlendWords(a.low, shifted.low, flags, n);
    BlendWords(a.high, shifted.high, flags, n);
  }
}

// Arithmetic on 16 and 32-bit integers that no instruction does. Everything wraps.

template <typename T>
__aicore__ inline void IntegerAbs(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                  const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 4096); chunk.Next();) {
    const LocalTensor<T> negated = Arena(scratch).Take<T>(chunk.size);
    Muls(negated, chunk.Of(src), static_cast<T>(-1), chunk.size);
    PipeBarrier<PIPE_V>();
    Max(chunk.Of(dst), chunk.Of(src), negated, chunk.size);
  }
}

// Squares and multiplies, from the exponent's top bit down.
template <typename A, typename B>
__aicore__ inline void IntegerPower(const Words& dst, const A& a, const B& b, const Arena& scratch,
                                    int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    const int32_t n = chunk.size;
    Arena arena = scratch;
    const Words base = Filled(chunk.Of(a), arena, n);
    const Words exponent = Filled(chunk.Of(b), arena, n);
    const Words base_less_one = arena.Take<int32_t>(n);
    const Words bits = arena.Take<int32_t>(n);
    const Words factor = arena.Take<int32_t>(n);
    const Words result = chunk.Of(dst);

    // A negative power of anything but 1 and -1 truncates to 0, so such a base becomes 0.
    ShiftWords<Shift::kRightSigned>(base_less_one, exponent, 31, n);
    Adds(bits, exponent, 0, n);
    ClampTo(factor, base, -2, 2, n);
    PipeBarrier<PIPE_V>();
    Mul(factor, factor, factor, n);
    AndBits(base_less_one, base_less_one, base, n);
    PipeBarrier<PIPE_V>();
    ShiftWords<Shift::kRight>(factor, factor, 2, n);
    PipeBarrier<PIPE_V>();
    Mul(factor, factor, base_less_one, n);
    PipeBarrier<PIPE_V>();
    Sub(base_less_one, base, factor, n);
    PipeBarrier<PIPE_V>();
    Adds(base_less_one, base_less_one, -1, n);
    Duplicate(result, 1, n);

    for (int i = 0; i < 32; ++i) {
      PipeBarrier<PIPE_V>();
      ShiftWords<Shift::kRight>(factor, bits, 31, n);
      Mul(result, result, result, n);
      PipeBarrier<PIPE_V>();
      Mul(factor, factor, base_less_one, n);
      ShiftWords<Shift::kLeft>(bits, bits, 1, n);
      PipeBarrier<PIPE_V>();
      Adds(factor, factor, 1, n);
      PipeBarrier<PIPE_V>();
      Mul(result, result, factor, n);
    }
  }
}

// first, first + 1 and so on. CreateVecIndex would need the scalar pipe, and an instruction for
// each repeat. This adds each bit of the index in turn.
__aicore__ inline void CountFrom(const Words& dst, int32_t first, int32_t count) {
  const uint64_t lanes = count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
  Duplicate(dst, first, min(count, 64));
  for (int32_t bit = 1; bit < count; bit *= 2) {
    PipeBarrier<PIPE_V>();
    if (bit < 64) {
      // 0xAAAA..., 0xCCCC..., 0xF0F0... and so on.
      uint64_t with_bit[2] = {lanes & ~(~uint64_t{0} / ((uint64_t{1} << bit) + 1)), 0};
      Adds(dst, dst, bit, with_bit, 1, UnaryRepeatParams(1, 1, 8, 8));
    } else {
      Adds(dst[bit], dst, bit, min(bit, count - bit));
    }
  }
}

// Bitwise ops and shifts. The 910B's And, Or and Not take only 16-bit lanes, so they see every
// dtype as those.

template <typename T>
__aicore__ inline void AndBits(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                               const LocalTensor<T>& b, int32_t count) {
  And(ViewAs<uint16_t>(dst), ViewAs<uint16_t>(a), ViewAs<uint16_t>(b),
      ceildiv(count * sizeof(T), 2));
}

template <typename T>
__aicore__ inline void OrBits(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                              const LocalTensor<T>& b, int32_t count) {
  Or(ViewAs<uint16_t>(dst), ViewAs<uint16_t>(a), ViewAs<uint16_t>(b),
     ceildiv(count * sizeof(T), 2));
}

template <typename T>
__aicore__ inline void NotBits(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                               int32_t count) {
  Not(ViewAs<uint16_t>(dst), ViewAs<uint16_t>(src), ceildiv(count * sizeof(T), 2));
}

template <typename T>
__aicore__ inline void XorBits(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                               const LocalTensor<T>& b, const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 4096); chunk.Next();) {
    const LocalTensor<T> both = Arena(scratch).Take<T>(chunk.size);
    AndBits(both, chunk.Of(a), chunk.Of(b), chunk.size);
    PipeBarrier<PIPE_V>();
    OrBits(chunk.Of(dst), chunk.Of(a), chunk.Of(b), chunk.size);
    NotBits(both, both, chunk.size);
    PipeBarrier<PIPE_V>();
    AndBits(chunk.Of(dst), chunk.Of(dst), both, chunk.size);
  }
}

// And or Or with a scalar, on integers of any width.
template <Operation kOp, typename T>
__aicore__ inline void BitsWithScalar(const LocalTensor<T>& dst, const LocalTensor<T>& a, T b,
                                      const Arena& scratch, int32_t count) {
  uint32_t word = static_cast<uint32_t>(b);
  if constexpr (sizeof(T) == 1) word = (word & 0xFF) * 0x01010101U;
  if constexpr (sizeof(T) == 2) word = (word & 0xFFFF) * 0x00010001U;
  const LocalTensor<uint32_t> block = BlockOf(word, scratch);
  if constexpr (sizeof(T) == 8) {
    uint64_t high_words[2] = {0xAA, 0};
    Duplicate(block, static_cast<uint32_t>(b >> 32), high_words, 1, 1, 8);
    PipeBarrier<PIPE_V>();
  }
  IssueBlocks<kOp>(ViewAs<uint16_t>(dst), 1, ViewAs<uint16_t>(a), 1, ViewAs<uint16_t>(block), 0,
                   ceildiv(count * sizeof(T), 2));
}

__aicore__ inline void NotBools(const LocalTensor<uint8_t>& dst, const LocalTensor<uint8_t>& src,
                                const Arena& scratch, int32_t count) {
  NotBits(dst, src, count);
  BitsWithScalar<Operation::kAnd, uint8_t>(dst, dst, 1, scratch, count);
}

enum class Shift { kLeft, kRight, kRightSigned };

// By 0 to 32 bits.
template <Shift kShift, typename T, typename U>
__aicore__ inline void ShiftWords(const LocalTensor<T>& dst, const LocalTensor<U>& src,
                                  uint32_t bits, int32_t n) {
  if constexpr (kShift == Shift::kLeft) {
    ShiftLeft(ViewAs<uint32_t>(dst), ViewAs<uint32_t>(src), bits, n);
  } else if constexpr (kShift == Shift::kRight) {
    ShiftRight(ViewAs<uint32_t>(dst), ViewAs<uint32_t>(src), bits, n);
  } else {
    ShiftRight(ViewAs<int32_t>(dst), ViewAs<int32_t>(src), static_cast<int32_t>(min(bits, 31)), n);
  }
}

// Bit `place` of each count, as 0 or 1. The last place stands for all higher ones too.
__aicore__ inline void CountBit(const Words& dst, const Words& counts, uint32_t place, bool is_last,
                                int32_t n) {
  if (is_last) {
    ShiftWords<Shift::kRight>(dst, counts, place, n);
    PipeBarrier<PIPE_V>();
    Mins(dst, dst, 1, n);
  } else {
    ShiftWords<Shift::kLeft>(dst, counts, 31 - place, n);
    PipeBarrier<PIPE_V>();
    ShiftWords<Shift::kRight>(dst, dst, 31, n);
  }
}

// Takes `other` where `flags` are 1, and keeps `dst` where they are 0. It spoils `other`.
__aicore__ inline void BlendWords(const Words& dst, const Words& other, const Words& flags,
                                  int32_t n) {
  Sub(other, other, dst, n);
  PipeBarrier<PIPE_V>();
  Mul(other, other, flags, n);
  PipeBarrier<PIPE_V>();
  Add(dst, dst, other, n);
}

// A barrel shifter, since the instruction takes one count for all lanes. `dst` is apart from
// `counts`.
template <Shift kShift, typename T>
__aicore__ inline void ShiftEachWord(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                     const LocalTensor<T>& counts, const Arena& scratch,
                                     int64_t count) {
  for (Chunk chunk(count, 4096); chunk.Next();) {
    const int32_t n = chunk.size;
    Arena arena = scratch;
    const Words shifted = arena.Take<int32_t>(n);
    const Words flags = arena.Take<int32_t>(n);
    const Words result = ViewAs<int32_t>(chunk.Of(dst));
    Adds(result, ViewAs<int32_t>(chunk.Of(src)), 0, n);
    for (uint32_t place = 0; place <= 5; ++place) {
      PipeBarrier<PIPE_V>();
      ShiftWords<kShift>(shifted, result, 1U << place, n);
      CountBit(flags, ViewAs<int32_t>(chunk.Of(counts)), place, place == 5, n);
      BlendWords(result, shifted, flags, n);
    }
  }
}

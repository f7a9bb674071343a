// Casts that are not one Cast instruction.

template <typename Middle, RoundMode kFirst, RoundMode kSecond, typename To, typename From>
__aicore__ inline void CastThrough(const LocalTensor<To>& dst, const LocalTensor<From>& src,
                                   const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 8192); chunk.Next();) {
    const LocalTensor<Middle> middle = Arena(scratch).Take<Middle>(chunk.size);
    Cast(middle, chunk.Of(src), kFirst, chunk.size);
    PipeBarrier<PIPE_V>();
    Cast(chunk.Of(dst), middle, kSecond, chunk.size);
  }
}

// Narrows integers to 16 or 32 bits and wraps, where Cast would saturate.
template <typename To, typename From>
__aicore__ inline void KeepLowBits(const LocalTensor<To>& dst, const LocalTensor<From>& src,
                                   int32_t count) {
  constexpr uint32_t kParts = sizeof(From) / sizeof(To);
  constexpr uint8_t kFirstOfEach = kParts == 2 ? 1 : 3;
  uint64_t kept = 0;
  GatherMask(dst, ViewAs<To>(src), kFirstOfEach, true, count * kParts, GatherMaskParams(1, 1, 8, 0),
             kept);
}

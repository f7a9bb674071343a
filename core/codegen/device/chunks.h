// What the elementwise functions share: their scratch, and their walk over a tile in chunks.
// core/target/elementwise_recipe.h prices them and sizes their scratch by the same rules.

using Floats = LocalTensor<float>;

using Halves = LocalTensor<half>;

using Words = LocalTensor<int32_t>;

// One bit for each element, as Compare writes and Select reads them.
using BitMask = LocalTensor<uint8_t>;

template <typename To, typename From>
__aicore__ inline LocalTensor<To> ViewAs(const LocalTensor<From>& tensor) {
  return tensor.template ReinterpretCast<To>();
}

// Hands out arrays from a call's scratch. What is taken from a copy is free again afterwards.
struct Arena {
  __aicore__ inline Arena(const LocalTensor<uint8_t>& scratch) : bytes(scratch) {}

  // Every array holds whole repeats, which Compare needs.
  template <typename T>
  __aicore__ inline LocalTensor<T> Take(int64_t count) {
    return ViewAs<T>(TakeBytes(align(count, 128) * sizeof(T)));
  }
  __aicore__ inline BitMask TakeBits(int64_t count) { return TakeBytes(ceildiv(count, 128) * 32); }
  __aicore__ inline LocalTensor<uint8_t> TakeBytes(uint32_t size) {
    used += size;
    return bytes[used - size];
  }

  LocalTensor<uint8_t> bytes;
  uint32_t used = 0;
};

// Walks over `count` elements, at most `most` at a time, so that scratch stays bounded.
struct Chunk {
  __aicore__ inline Chunk(int64_t count, int32_t most) : total(count), size(most), start(-most) {}

  __aicore__ inline bool Next() {
    start += size;
    if (start >= total) return false;
    // The chunk before used the same scratch.
    if (start > 0) PipeBarrier<PIPE_V>();
    size = min(size, total - start);
    return true;
  }
  template <typename T>
  __aicore__ inline LocalTensor<T> Of(const LocalTensor<T>& operand) const {
    return operand[start];
  }
  template <typename T>
  __aicore__ inline T Of(T scalar) const {
    return scalar;
  }

  int32_t total;
  int32_t size;
  int32_t start;
};

// An operand as a tensor, whether it is one or is a scalar.
template <typename T>
__aicore__ inline LocalTensor<T> Filled(const LocalTensor<T>& operand, Arena&, int32_t) {
  return operand;
}
template <typename T>
__aicore__ inline LocalTensor<T> Filled(T scalar, Arena& scratch, int32_t n) {
  const LocalTensor<T> copies = scratch.Take<T>(n);
  Duplicate(copies, scalar, n);
  PipeBarrier<PIPE_V>();
  return copies;
}

// An operand as a tensor of floats.
__aicore__ inline Floats Widened(const Halves& operand, Arena& scratch, int32_t n) {
  const Floats wide = scratch.Take<float>(n);
  Cast(wide, operand, RoundMode::CAST_NONE, n);
  PipeBarrier<PIPE_V>();
  return wide;
}
__aicore__ inline Floats Widened(half scalar, Arena& scratch, int32_t n) {
  return Filled(static_cast<float>(scalar), scratch, n);
}

// Applies a function of floats, which must work in place. Halves are widened, and rounded back.
template <auto kFunction, typename T>
__aicore__ inline void MapFloats(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                 const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 4096); chunk.Next();) {
    Arena arena = scratch;
    if constexpr (sizeof(T) == sizeof(float)) {
      kFunction(chunk.Of(dst), chunk.Of(src), arena, chunk.size);
    } else {
      const Floats x = Widened(chunk.Of(src), arena, chunk.size);
      kFunction(x, x, arena, chunk.size);
      PipeBarrier<PIPE_V>();
      Cast(chunk.Of(dst), x, RoundMode::CAST_NONE, chunk.size);
    }
  }
}

// As MapFloats, for two operands, of which either may be a scalar.
template <auto kFunction, typename T, typename A, typename B>
__aicore__ inline void MapFloatPairs(const LocalTensor<T>& dst, const A& a, const B& b,
                                     const Arena& scratch, int64_t count) {
  for (Chunk chunk(count, 2048); chunk.Next();) {
    Arena arena = scratch;
    if constexpr (sizeof(T) == sizeof(float)) {
      const Floats x = Filled(chunk.Of(a), arena, chunk.size);
      const Floats y = Filled(chunk.Of(b), arena, chunk.size);
      kFunction(chunk.Of(dst), x, y, arena, chunk.size);
    } else {
      const Floats x = Widened(chunk.Of(a), arena, chunk.size);
      const Floats y = Widened(chunk.Of(b), arena, chunk.size);
      kFunction(x, x, y, arena, chunk.size);
      PipeBarrier<PIPE_V>();
      Cast(chunk.Of(dst), x, RoundMode::CAST_NONE, chunk.size);
    }
  }
}

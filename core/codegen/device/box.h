// Arithmetic on boxes, which are lists of extents, and what else the moves and reductions share.

template <typename T>
constexpr int64_t kPerBlock = 32 / sizeof(T);

template <typename T>
constexpr int64_t kPerRepeat = 256 / sizeof(T);

constexpr int64_t kMostRepeats = 255;

// The vector unit moves lanes of 2 or 4 bytes.
template <int kElementBytes>
struct LaneFor {
  using Type = uint32_t;
};
template <>
struct LaneFor<2> {
  using Type = uint16_t;
};

template <int kRank>
__aicore__ inline int64_t VolumeOf(const int64_t (&extents)[kRank]) {
  int64_t volume = 1;
  for (int axis = 0; axis < kRank; ++axis) volume *= extents[axis];
  return volume;
}

// From a box's first element to the end of its last.
template <int kRank>
__aicore__ inline int64_t SpanOf(const int64_t (&extents)[kRank], const int64_t (&strides)[kRank]) {
  int64_t span = 1;
  for (int axis = 0; axis < kRank; ++axis) span += (extents[axis] - 1) * strides[axis];
  return span;
}

// The offset of a box's element number `place`, counted with the last axis fastest.
template <int kRank>
__aicore__ inline int64_t OffsetInBox(int64_t place, const int64_t (&extents)[kRank],
                                      const int64_t (&strides)[kRank]) {
  int64_t offset = 0;
  for (int axis = kRank - 1; axis >= 0; --axis) {
    offset += place % extents[axis] * strides[axis];
    place /= extents[axis];
  }
  return offset;
}

template <int kRank>
__aicore__ inline void CopyList(int64_t (&to)[kRank], const int64_t (&from)[kRank]) {
  for (int axis = 0; axis < kRank; ++axis) to[axis] = from[axis];
}

// dst[i] = i. CreateVecIndex would write through the scalar unit, which has to wait for the vector
// pipe and meanwhile issues no loads. So the first block is summed from the bits of each lane's
// number, and then doubled.
template <typename T>
__aicore__ inline void WriteRamp(const LocalTensor<T>& dst, int64_t count) {
  Duplicate(dst, static_cast<T>(0.0f), kPerBlock<T>);
  for (int64_t done = 1; done < count; done *= 2) {
    const auto step = static_cast<T>(static_cast<float>(done));
    PipeBarrier<PIPE_V>();
    if (done < kPerBlock<T>) {
      const uint64_t with_bit = done == 1   ? 0xAAAA
                                : done == 2 ? 0xCCCC
                                : done == 4 ? 0xF0F0
                                            : 0xFF00;
      uint64_t lanes[2] = {with_bit >> (16 - kPerBlock<T>), 0};
      Adds(dst, dst, step, lanes, 1, UnaryRepeatParams());
    } else {
      Adds(dst[done], dst, step, min(done, count - done));
    }
  }
}

template <typename T>
constexpr bool kIsFloat = false;
template <>
constexpr bool kIsFloat<float> = true;

// Instructions of two operands, where one is a scalar or is broadcast by its strides.

enum class Operation { kAdd, kSub, kMul, kDiv, kMin, kMax, kAnd, kOr, kFusedMulAdd };

template <Operation kOp, bool kSetsMask, typename T>
__aicore__ inline void IssueRepeats(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                                    const LocalTensor<T>& b, uint64_t mask, uint8_t repeats,
                                    const BinaryRepeatParams& strides) {
  if constexpr (kOp == Operation::kAdd) Add<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kSub) Sub<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kMul) Mul<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kDiv) Div<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kMin) Min<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kMax) Max<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kAnd) And<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kOr) Or<T, kSetsMask>(dst, a, b, mask, repeats, strides);
  if constexpr (kOp == Operation::kFusedMulAdd)
    FusedMulAdd<T, kSetsMask>(dst, a, b, mask, repeats, strides);
}

// One instruction over `count` lanes. Each operand's blocks are its step apart, which is below 32.
template <Operation kOp, typename T>
__aicore__ inline void IssueBlocks(const LocalTensor<T>& dst, uint8_t dst_step,
                                   const LocalTensor<T>& a, uint8_t a_step, const LocalTensor<T>& b,
                                   uint8_t b_step, int32_t count) {
  SetMaskCount();
  SetVectorMask<T, MaskMode::COUNTER>(count);
  IssueRepeats<kOp, false>(
      dst, a, b, MASK_PLACEHOLDER, 1,
      BinaryRepeatParams(dst_step, a_step, b_step, 8 * dst_step, 8 * a_step, 8 * b_step));
  SetMaskNorm();
  ResetMask();
}

template <typename T>
__aicore__ inline LocalTensor<T> BlockOf(T scalar, Arena scratch) {
  const LocalTensor<T> block = ViewAs<T>(scratch.TakeBytes(32));
  Duplicate(block, scalar, 32 / sizeof(T));
  PipeBarrier<PIPE_V>();
  return block;
}

// For the ops that have no instruction with a scalar on that side.
template <Operation kOp, typename T>
__aicore__ inline void WithScalar(const LocalTensor<T>& dst, const LocalTensor<T>& a, T b,
                                  const Arena& scratch, int32_t count) {
  IssueBlocks<kOp>(dst, 1, a, 1, BlockOf(b, scratch), 0, count);
}
template <Operation kOp, typename T>
__aicore__ inline void WithScalar(const LocalTensor<T>& dst, T a, const LocalTensor<T>& b,
                                  const Arena& scratch, int32_t count) {
  IssueBlocks<kOp>(dst, 1, BlockOf(a, scratch), 0, b, 1, count);
}

template <typename T>
__aicore__ inline void ClampTo(const LocalTensor<T>& dst, const LocalTensor<T>& src, T low, T high,
                               int32_t count) {
  Maxs(dst, src, low, count);
  PipeBarrier<PIPE_V>();
  Mins(dst, dst, high, count);
}

template <typename T>
__aicore__ inline void ClampToTensors(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                      const LocalTensor<T>& low, const LocalTensor<T>& high,
                                      int32_t count) {
  Max(dst, src, low, count);
  PipeBarrier<PIPE_V>();
  Min(dst, dst, high, count);
}

// For an exponent of 2 or more. `dst` is apart from `src`.
template <int kExponent, typename T>
__aicore__ inline void SmallPower(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                  int32_t count) {
  Mul(dst, src, src, count);
  for (int i = 2; i < kExponent; ++i) {
    PipeBarrier<PIPE_V>();
    Mul(dst, dst, src, count);
  }
}

// The entry of `list` that is `back` places before its last, if there is one.
template <size_t kRank>
__aicore__ inline int64_t FromLast(const int64_t (&list)[kRank], size_t back, int64_t otherwise) {
  return back < kRank ? list[kRank - 1 - back] : otherwise;
}

// An operand as a box of blocks. Its strides count blocks, and are 0 where it is broadcast.
template <typename T>
struct BlockBox {
  __aicore__ inline LocalTensor<T> At(int32_t plane, int32_t row, int32_t block) const {
    return data[(plane * plane_stride + row * row_stride + block * block_stride) *
                (32 / sizeof(T))];
  }
  __aicore__ inline BlockBox Transposed() const {
    return {data, row_stride, plane_stride, block_stride};
  }

  LocalTensor<T> data;
  int32_t plane_stride;
  int32_t row_stride;
  int32_t block_stride;
};

template <typename T, size_t kRank>
__aicore__ inline BlockBox<T> BoxOfRows(const LocalTensor<T>& data,
                                        const int64_t (&strides)[kRank]) {
  constexpr int64_t kLanes = 32 / sizeof(T);
  return {data, static_cast<int32_t>(FromLast(strides, 2, 0) / kLanes),
          static_cast<int32_t>(FromLast(strides, 1, 0) / kLanes), 1};
}

// For an operand with one value for each row: every value becomes a block.
template <typename T, size_t kRank>
__aicore__ inline BlockBox<T> BoxOfValues(const LocalTensor<T>& data,
                                          const int64_t (&strides)[kRank],
                                          const int64_t (&extents)[kRank], Arena scratch) {
  int64_t values = 1;
  for (size_t i = 0; i < kRank; ++i) values += (extents[i] - 1) * strides[i];
  const LocalTensor<T> blocks = ViewAs<T>(scratch.TakeBytes(align(values, 8) * 32));
  // The most that fits 255 repeats and ends on a block of `data`.
  constexpr int64_t kMostValues = 254 * 8;
  for (int64_t first = 0; first < values; first += kMostValues) {
    Brcb(blocks[first * 32 / sizeof(T)], data[first], ceildiv(min(kMostValues, values - first), 8),
         BrcbRepeatParams(1, 8));
  }
  PipeBarrier<PIPE_V>();
  return {blocks, static_cast<int32_t>(FromLast(strides, 2, 0)),
          static_cast<int32_t>(FromLast(strides, 1, 0)), 0};
}

// Covers each plane with the fewest instructions whose strides can reach.
template <Operation kOp, typename T>
__aicore__ inline void OverPlanes(const BlockBox<T>& dst, const BlockBox<T>& a,
                                  const BlockBox<T>& b, int32_t planes, int32_t rows,
                                  int32_t columns) {
  constexpr int32_t kLanes = 32 / sizeof(T);
  const int32_t blocks = ceildiv(columns, kLanes);
  const int64_t pitch = max(dst.row_stride, max(a.row_stride, b.row_stride));
  for (int32_t plane = 0; plane < planes; ++plane) {
    if (blocks <= 4 && pitch < 32) {
      // Short rows would leave most of a repeat idle, so it takes a block from each of eight.
      for (int32_t block = 0; block < blocks; ++block) {
        IssueBlocks<kOp>(dst.At(plane, 0, block), dst.row_stride, a.At(plane, 0, block),
                         a.row_stride, b.At(plane, 0, block), b.row_stride, rows * kLanes);
      }
    } else if (pitch <= 255 && ceildiv(blocks, 8) < rows) {
      // A repeat for each row.
      const BinaryRepeatParams strides(1, a.block_stride, b.block_stride, dst.row_stride,
                                       a.row_stride, b.row_stride);
      for (int32_t row = 0; row < rows; row += 255) {
        for (int32_t block = 0; block < blocks; block += 8) {
          IssueRepeats<kOp, true>(
              dst.At(plane, row, block), a.At(plane, row, block), b.At(plane, row, block),
              min(8 * kLanes, columns - block * kLanes), min(255, rows - row), strides);
        }
      }
    } else {
      for (int32_t row = 0; row < rows; ++row) {
        IssueBlocks<kOp>(dst.At(plane, row, 0), 1, a.At(plane, row, 0), a.block_stride,
                         b.At(plane, row, 0), b.block_stride, columns);
      }
    }
  }
}

// Loops over the shorter of the two leading axes, and leaves the longer one to the instructions.
template <Operation kOp, typename T, size_t kRank>
__aicore__ inline void OverBoxes(const BlockBox<T>& dst, const BlockBox<T>& a, const BlockBox<T>& b,
                                 const int64_t (&extents)[kRank]) {
  const int32_t planes = FromLast(extents, 2, 1);
  const int32_t rows = FromLast(extents, 1, 1);
  const int32_t columns = FromLast(extents, 0, 1);
  if (planes > rows) {
    OverPlanes<kOp>(dst.Transposed(), a.Transposed(), b.Transposed(), rows, planes, columns);
  } else if (rows > 1) {
    OverPlanes<kOp>(dst, a, b, planes, rows, columns);
  } else {
    IssueBlocks<kOp>(dst.data, 1, a.data, a.block_stride, b.data, b.block_stride, columns);
  }
}

// dst = a op b, where rows start on blocks, and an input's leading strides may be 0.
template <Operation kOp, typename T, size_t kRank>
__aicore__ inline void WithRows(const LocalTensor<T>& dst, const int64_t (&dst_strides)[kRank],
                                const LocalTensor<T>& a, const int64_t (&a_strides)[kRank],
                                const LocalTensor<T>& b, const int64_t (&b_strides)[kRank],
                                const int64_t (&extents)[kRank]) {
  OverBoxes<kOp>(BoxOfRows(dst, dst_strides), BoxOfRows(a, a_strides), BoxOfRows(b, b_strides),
                 extents);
}

// As WithRows, but one input has a last stride of 0.
template <Operation kOp, typename T, size_t kRank>
__aicore__ inline void WithRowValues(const LocalTensor<T>& dst, const int64_t (&dst_strides)[kRank],
                                     const LocalTensor<T>& a, const int64_t (&a_strides)[kRank],
                                     const LocalTensor<T>& b, const int64_t (&b_strides)[kRank],
                                     const Arena& scratch, const int64_t (&extents)[kRank]) {
  const bool a_has_values = a_strides[kRank - 1] == 0;
  OverBoxes<kOp>(
      BoxOfRows(dst, dst_strides),
      a_has_values ? BoxOfValues(a, a_strides, extents, scratch) : BoxOfRows(a, a_strides),
      a_has_values ? BoxOfRows(b, b_strides) : BoxOfValues(b, b_strides, extents, scratch),
      extents);
}

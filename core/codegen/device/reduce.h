// Sum, product, greatest and least, along rows or across them. They leave their input intact, and
// its padding never reaches a result. With `accumulate` they fold into what `dst` holds.

enum class Fold { kSum, kProduct, kMax, kMin };

// A fold that is one instruction. `rest` is a count, or a mask, repeats and strides.
template <Fold kFold>
struct VectorFold {
  template <typename T, typename... Rest>
  static __aicore__ inline void Issue(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                                      const LocalTensor<T>& b, const Rest&... rest) {
    if constexpr (kFold == Fold::kSum) Add(dst, a, b, rest...);
    if constexpr (kFold == Fold::kProduct) Mul(dst, a, b, rest...);
    if constexpr (kFold == Fold::kMax) Max(dst, a, b, rest...);
    if constexpr (kFold == Fold::kMin) Min(dst, a, b, rest...);
  }

  // What every fold offers. `dst` may be `a`.
  template <typename T>
  static __aicore__ inline void Apply(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                                      const LocalTensor<T>& b, int32_t count,
                                      const LocalTensor<uint8_t>& /*scratch*/) {
    Issue(dst, a, b, count);
  }
};

// A fold of 64-bit integers, on a chip that has no instruction for it.
template <auto kFunction>
struct Int64Fold {
  template <typename T>
  static __aicore__ inline void Apply(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                                      const LocalTensor<T>& b, int32_t count,
                                      const LocalTensor<uint8_t>& scratch) {
    MapInt64s<kFunction>(dst, a, b, scratch, count);
  }
};

// The room for partial results.
constexpr int64_t kPartialBytes = 8192;

// Reduces across rows. Short rows are folded many at a time, as one long one, and then halved.
// Scratch: half of the rows, up to 8 KiB, and then the fold's own.
template <typename Folder, typename T>
__aicore__ inline void ReduceColumns(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                     int64_t rows, int64_t columns, int64_t pitch, bool accumulate,
                                     const LocalTensor<uint8_t>& scratch) {
  constexpr int64_t kRoom = kPartialBytes / sizeof(T);
  int64_t group = pitch < columns ? 1 : min(kRoom / pitch, rows / 2);
  if (group <= 1) {
    if (rows == 1 && !accumulate) DataCopy(dst, src, align(columns, kPerBlock<T>));
    for (int64_t row = accumulate ? 0 : 1, done = 0; row < rows; ++row, ++done) {
      if (done > 0) PipeBarrier<PIPE_V>();
      Folder::Apply(dst, accumulate || done > 0 ? dst : src, src[row * pitch], columns, scratch);
    }
    return;
  }
  const LocalTensor<T> partial = ViewAs<T>(scratch);
  const LocalTensor<uint8_t> spare = ViewAs<uint8_t>(partial[group * pitch]);
  for (int64_t row = group; row < rows; row += group) {
    const int64_t count = (min(group, rows - row) - 1) * pitch + columns;
    Folder::Apply(partial, row == group ? src : partial, src[row * pitch], count, spare);
    PipeBarrier<PIPE_V>();
  }
  for (; group > 2; group = ceildiv(group, 2)) {
    Folder::Apply(partial, partial, partial[ceildiv(group, 2) * pitch],
                  (group / 2 - 1) * pitch + columns, spare);
    PipeBarrier<PIPE_V>();
  }
  Folder::Apply(accumulate ? partial : dst, partial, partial[pitch], columns, spare);
  if (!accumulate) return;
  PipeBarrier<PIPE_V>();
  Folder::Apply(dst, dst, partial, columns, spare);
}

// Folds strips of `lanes` elements into one repeat for each row. The box is [rows, layers, strips].
template <Fold kFold, typename T>
__aicore__ inline void FoldStrips(const LocalTensor<T>& partial, const LocalTensor<T>& src,
                                  const int64_t (&box)[3], const int64_t (&strides)[3],
                                  uint64_t lanes) {
  // An instruction's repeats take the longest axis whose stride it can hold.
  int repeated = 2;
  for (int axis = 1; axis >= 0; --axis) {
    if (box[axis] >= box[repeated] && strides[axis] <= 255 * kPerBlock<T>) repeated = axis;
  }
  int64_t loops[3] = {box[0], box[1], box[2]};
  loops[repeated] = 1;
  const uint8_t partial_stride = repeated == 0 ? 8 : 0;
  const BinaryRepeatParams params(1, 1, 1, partial_stride, strides[repeated] / kPerBlock<T>,
                                  partial_stride);
  for (int64_t strip = 0; strip < loops[1] * loops[2]; ++strip) {
    const int64_t from = strip / loops[2] * strides[1] + strip % loops[2] * strides[2];
    for (int64_t done = 0; done < box[repeated]; done += kMostRepeats) {
      const uint8_t repeats = min(box[repeated] - done, kMostRepeats);
      for (int64_t row = 0; row < loops[0]; ++row) {
        // Only the second source may be what an earlier repeat wrote.
        const LocalTensor<T> into = partial[row * kPerRepeat<T>];
        VectorFold<kFold>::Issue(into, src[from + row * strides[0] + done * strides[repeated]],
                                 into, lanes, repeats, params);
      }
      PipeBarrier<PIPE_V>();
    }
  }
}

// One result for each block, of the lanes that `mask` chooses.
template <Fold kFold, typename T, typename Mask>
__aicore__ inline void ReduceBlocks(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                    int32_t repeats, const Mask& mask, int32_t dst_stride,
                                    int32_t block_stride, int32_t repeat_stride) {
  if constexpr (kFold == Fold::kSum)
    BlockReduceSum(dst, src, repeats, mask, dst_stride, block_stride, repeat_stride);
  if constexpr (kFold == Fold::kMax)
    BlockReduceMax(dst, src, repeats, mask, dst_stride, block_stride, repeat_stride);
  if constexpr (kFold == Fold::kMin)
    BlockReduceMin(dst, src, repeats, mask, dst_stride, block_stride, repeat_stride);
}

// Reduces rows of at most a block, eight to a repeat.
template <Fold kFold, typename T>
__aicore__ inline void ReduceShortRows(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                       int64_t rows, int64_t columns, int64_t pitch) {
  const int32_t blocks = rows > 1 ? pitch / kPerBlock<T> : 1;
  for (int64_t row = 0; row < rows;) {
    const int64_t at_once = min(rows - row, 8);
    const int64_t repeats = (rows - row) / at_once;
    uint64_t mask[2] = {0, 0};
    for (int64_t lane = 0; lane < at_once * kPerBlock<T>; lane += kPerBlock<T>)
      mask[lane / 64] |= ((uint64_t{1} << columns) - 1) << lane % 64;
    ReduceBlocks<kFold>(dst[row], src[row * pitch], repeats, mask, 1, blocks, 8 * blocks);
    row += repeats * at_once;
  }
}

// Reduces a box of [rows, layers, columns] to one half or float for each row: first to a repeat,
// by a lanewise fold, and then by BlockReduce, which is several times as fast as WholeReduce.
// Scratch: 64 B for each of up to 224 rows; if it folds, 320 B for each of up to 32.
template <Fold kFold, typename T>
__aicore__ inline void ReduceRows(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                  const int64_t (&box)[3], const int64_t (&strides)[3], T identity,
                                  bool accumulate, const LocalTensor<uint8_t>& scratch) {
  constexpr int64_t kLanes = kPerRepeat<T>;
  const bool folds = box[1] > 1 || box[2] > kLanes;
  const int64_t at_once = min(box[0], folds ? 32 : 224);
  const LocalTensor<T> results = ViewAs<T>(scratch);
  const LocalTensor<T> blocks = results[at_once * kPerBlock<T>];
  const LocalTensor<T> partial = blocks[at_once * kPerBlock<T>];
  for (int64_t row = 0; row < box[0]; row += at_once) {
    const int64_t rows = min(at_once, box[0] - row);
    LocalTensor<T> from = src[row * strides[0]];
    int64_t columns = min(box[2], kLanes);
    int64_t pitch = rows > 1 ? strides[0] : 0;
    if (row > 0) PipeBarrier<PIPE_V>();
    if (folds) {
      Duplicate(partial, identity, rows * kLanes);
      PipeBarrier<PIPE_V>();
      const int64_t strips = box[2] / kLanes;
      const int64_t steps[3] = {pitch, box[1] > 1 ? strides[1] : 0, kLanes};
      if (strips > 0) FoldStrips<kFold>(partial, from, {rows, box[1], strips}, steps, kLanes);
      if (const int64_t tail = box[2] % kLanes; tail > 0)
        FoldStrips<kFold>(partial, from[strips * kLanes], {rows, box[1], 1}, steps, tail);
      from = partial;
      pitch = kLanes;
    }
    if (columns > kPerBlock<T>) {
      ReduceBlocks<kFold>(blocks, from, rows, static_cast<int32_t>(columns), kPerBlock<T> / 8, 1,
                          pitch / kPerBlock<T>);
      PipeBarrier<PIPE_V>();
      from = blocks;
      columns = ceildiv(columns, kPerBlock<T>);
      pitch = kPerBlock<T>;
    }
    ReduceShortRows<kFold>(accumulate ? results : dst[row], from, rows, columns, pitch);
    if (accumulate) {
      PipeBarrier<PIPE_V>();
      VectorFold<kFold>::Issue(dst[row], dst[row], results, static_cast<int32_t>(rows));
    }
  }
}

// ReduceRows for the folds and the 4- and 8-byte types that no instruction reduces. Rows are folded
// to 1, 8 or 64 blocks, and then neighbours are folded until one element is left of each.
// Scratch: 64 B, twice the folded rows up to 8 KiB each, and then the fold's own.
template <typename Folder, typename T>
__aicore__ inline void ReduceRowsInPairs(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                         const int64_t (&box)[3], const int64_t (&strides)[3],
                                         T identity, bool accumulate,
                                         const LocalTensor<uint8_t>& scratch) {
  constexpr int64_t kRoom = kPartialBytes / sizeof(T);
  int64_t width = kPerBlock<T>;
  while (2 * width < box[2] && box[0] * width * 8 <= kRoom) width *= 8;
  const int64_t at_once = min(box[0], kRoom / width);
  const int64_t room = align(at_once * width, kPerRepeat<T>);
  const LocalTensor<uint32_t> evens = ViewAs<uint32_t>(scratch);
  const LocalTensor<uint32_t> odds = evens[8];
  const LocalTensor<T> partial = ViewAs<T>(scratch[64]);
  const LocalTensor<T> piece = partial[room];
  const LocalTensor<uint8_t> spare = ViewAs<uint8_t>(piece[room]);
  const uint32_t even_words = sizeof(T) == 4 ? 0x55555555 : 0x33333333;
  Duplicate(evens, even_words, 8);
  Duplicate(odds, ~even_words, 8);
  for (int64_t row = 0; row < box[0]; row += at_once) {
    const int64_t rows = min(at_once, box[0] - row);
    const int64_t strips = ceildiv(box[2], width);
    if (row > 0) PipeBarrier<PIPE_V>();
    for (int64_t strip = 0; strip < box[1] * strips; ++strip) {
      const int64_t column = strip % strips * width;
      const LocalTensor<T> into = strip == 0 ? partial : piece;
      if (box[2] - column < width) {
        FillWith(into, identity, rows * width);
        PipeBarrier<PIPE_V>();
      }
      CopyBlocks(into, 0, src, row * strides[0] + strip / strips * strides[1] + column,
                 {rows, min(width, box[2] - column)}, {width, 1}, {strides[0], 1});
      PipeBarrier<PIPE_V>();
      if (strip == 0) continue;
      Folder::Apply(partial, partial, piece, rows * width, spare);
      PipeBarrier<PIPE_V>();
    }
    for (int64_t count = rows * width; count > rows; count /= 2) {
      const GatherMaskParams params(1, ceildiv(count, kPerRepeat<T>), 8, 0);
      const LocalTensor<uint32_t> pairs = ViewAs<uint32_t>(partial);
      uint64_t packed = 0;
      GatherMask(ViewAs<uint32_t>(piece), pairs, evens, false, 0, params, packed);
      GatherMask(ViewAs<uint32_t>(piece[room / 2]), pairs, odds, false, 0, params, packed);
      PipeBarrier<PIPE_V>();
      const bool is_last = count == 2 * rows && !accumulate;
      Folder::Apply(is_last ? dst[row] : partial, piece, piece[room / 2], count / 2, spare);
      if (!is_last) PipeBarrier<PIPE_V>();
    }
    if (accumulate) Folder::Apply(dst[row], dst[row], partial, rows, spare);
  }
}

// Copies of a box whose rows start on blocks. Each takes the two tiles with the offsets of the
// box's first element, then the box's extents and both sides' strides, all in elements.

// Copies rows, and nothing past their ends but the odd byte that fills a 2-byte lane. If the
// source's last stride is 0, each row repeats its first block.
template <typename T, int kRank>
__aicore__ inline void CopyBlocks(const LocalTensor<T>& dst, int64_t dst_offset,
                                  const LocalTensor<T>& src, int64_t src_offset,
                                  const int64_t (&extents)[kRank],
                                  const int64_t (&dst_strides)[kRank],
                                  const int64_t (&src_strides)[kRank]) {
  constexpr int kLast = kRank - 1;
  // An instruction's repeats take the longest axis that runs forwards.
  int repeated = kLast;
  int64_t rows = 1;
  for (int axis = 0; axis < kLast; ++axis) {
    if (extents[axis] > rows && src_strides[axis] >= 0) rows = extents[repeated = axis];
  }
  int64_t loops[kRank];
  CopyList(loops, extents);
  loops[repeated] = loops[kLast] = 1;
  const int64_t dst_pitch = rows > 1 ? dst_strides[repeated] : 0;
  const int64_t src_pitch = rows > 1 ? src_strides[repeated] : 0;
  const CopyRepeatParams params(1, src_strides[kLast] == 0 ? 0 : 1, dst_pitch / kPerBlock<T>,
                                src_pitch / kPerBlock<T>);
  // In counter mode, one of Copy's repeats has any length.
  SetMaskCount();
  SetVectorMask<uint16_t, MaskMode::COUNTER>(ceildiv(extents[kLast] * sizeof(T), 2));
  for (int64_t place = 0; place < VolumeOf(loops); ++place) {
    const int64_t to = dst_offset + OffsetInBox(place, loops, dst_strides);
    const int64_t from = src_offset + OffsetInBox(place, loops, src_strides);
    for (int64_t row = 0; row < rows; row += kMostRepeats) {
      Copy<uint16_t, false>(ViewAs<uint16_t>(dst[to + row * dst_pitch]),
                            ViewAs<uint16_t>(src[from + row * src_pitch]), MASK_PLACEHOLDER,
                            min(rows - row, kMostRepeats), params);
    }
  }
  SetMaskNorm();
  ResetMask();
}

// Fills each row with one element, of 2 bytes or more. Those of consecutive rows are adjacent.
// Scratch: a block for each of up to 128 lanes of the source, rounded up to 8.
template <typename T, int kRank>
__aicore__ inline void BroadcastRows(const LocalTensor<T>& dst, int64_t dst_offset,
                                     const LocalTensor<T>& src, int64_t src_offset,
                                     const int64_t (&extents)[kRank],
                                     const int64_t (&dst_strides)[kRank],
                                     const int64_t (&src_strides)[kRank],
                                     const LocalTensor<uint8_t>& scratch) {
  using Lane = typename LaneFor<sizeof(T)>::Type;
  constexpr int64_t kLanes = sizeof(T) / sizeof(Lane);
  constexpr int64_t kRowsAtOnce = 128 / kLanes;
  const LocalTensor<Lane> blocks = ViewAs<Lane>(scratch);
  const int64_t rows = extents[kRank - 2];
  const int64_t pitch = dst_strides[kRank - 2];
  int64_t loops[kRank];
  CopyList(loops, extents);
  loops[kRank - 2] = loops[kRank - 1] = 1;
  for (int64_t place = 0; place < VolumeOf(loops); ++place) {
    const int64_t to = dst_offset + OffsetInBox(place, loops, dst_strides);
    const int64_t from = src_offset + OffsetInBox(place, loops, src_strides);
    for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
      const int64_t count = min(rows - row, kRowsAtOnce);
      if (place + row > 0) PipeBarrier<PIPE_V>();
      // Brcb always writes eight blocks, so it cannot write the last rows in place.
      Brcb(blocks, ViewAs<Lane>(src[from + row]), ceildiv(count * kLanes, 8),
           BrcbRepeatParams(1, 8));
      PipeBarrier<PIPE_V>();
      if constexpr (kLanes == 2) {
        uint64_t high_words[2] = {0xAA, 0};
        Copy(blocks, blocks[8], high_words, count, CopyRepeatParams(1, 1, 2, 2));
        PipeBarrier<PIPE_V>();
      }
      CopyBlocks(dst, to + row * pitch, ViewAs<T>(scratch), 0, {count, extents[kRank - 1]},
                 {pitch, 1}, {kLanes * kPerBlock<T>, 0});
    }
  }
}

// Packs rows end to end. From each it takes every element or, of 2- and 4-byte ones, every second
// or fourth; the source's offset may then be as far into a block as the step allows.
template <typename T, int kRank>
__aicore__ inline void PackRows(const LocalTensor<T>& dst, int64_t dst_offset,
                                const LocalTensor<T>& src, int64_t src_offset,
                                const int64_t (&extents)[kRank],
                                const int64_t (&dst_strides)[kRank],
                                const int64_t (&src_strides)[kRank]) {
  using Lane = typename LaneFor<sizeof(T)>::Type;
  const int64_t step = src_strides[kRank - 1];
  const int64_t first = src_offset % kPerBlock<T>;
  const uint8_t pattern = step == 1 ? 7 : step - 1 + first;
  const int64_t lanes = (first + (extents[kRank - 1] - 1) * step + 1) * sizeof(T) / sizeof(Lane);
  const int64_t rows = extents[kRank - 2];
  const GatherMaskParams params(1, rows, rows > 1 ? src_strides[kRank - 2] / kPerBlock<T> : 0, 0);
  int64_t loops[kRank];
  CopyList(loops, extents);
  loops[kRank - 2] = loops[kRank - 1] = 1;
  for (int64_t place = 0; place < VolumeOf(loops); ++place) {
    const int64_t to = dst_offset + OffsetInBox(place, loops, dst_strides);
    const int64_t from = src_offset - first + OffsetInBox(place, loops, src_strides);
    uint64_t packed = 0;
    GatherMask(ViewAs<Lane>(dst[to]), ViewAs<Lane>(src[from]), pattern, true, lanes, params,
               packed);
  }
}

// Transposes patches of 16 source rows by `kWidth` columns into the start of the `dst_rows` rows
// at `to`. The source has `src_rows` rows left at `from`. Each repeat moves on by `kStep` of them.
// A patch is always written whole, so blocks that lie outside the box go to `spill`.
template <typename T>
struct PatchTransposer {
  static constexpr int64_t kWidth = sizeof(T) == 4 ? 8 : 16;
  // Of 1-byte elements, a patch is half a block wide on both sides.
  static constexpr int64_t kStep = sizeof(T) == 1 ? 32 : 16;
  static constexpr int64_t kBlocksPerStep = kStep / kPerBlock<T>;

  __aicore__ inline void Run(int64_t to, int64_t from, int64_t dst_rows, int64_t src_rows,
                             int64_t repeats) const {
    constexpr int64_t kBytes = sizeof(T);
    uint64_t dst_blocks[16];
    uint64_t src_blocks[16];
    for (int64_t i = 0; i < 16; ++i) {
      const int64_t row = i / kBlocksPerStep;
      const int64_t block = i % kBlocksPerStep;
      dst_blocks[i] = row < dst_rows && block * kPerBlock<T> < src_rows
                          ? dst + (to + row * dst_pitch) * kBytes / 32 * 32 + block * 32
                          : spill + (row * repeats * kBlocksPerStep + block) * 32;
      src_blocks[i] = src + (from + min(i, src_rows - 1) * src_pitch) * kBytes / 32 * 32;
    }
    // A single repeat would apply its strides before it starts.
    const TransDataTo5HDParams params(to % kPerBlock<T> != 0, from % kPerBlock<T> != 0, repeats,
                                      repeats > 1 ? kBlocksPerStep : 0,
                                      repeats > 1 ? kStep * src_pitch / kPerBlock<T> : 0);
    if constexpr (sizeof(T) == 1) {
      TransDataTo5HD<uint8_t>(dst_blocks, src_blocks, params);
    } else {
      TransDataTo5HD<typename LaneFor<sizeof(T)>::Type>(dst_blocks, src_blocks, params);
    }
  }

  uint64_t dst;
  uint64_t src;
  uint64_t spill;
  int64_t dst_pitch;
  int64_t src_pitch;
};

// Transposes elements of up to 4 bytes. The source's rows run along `kAxis`.
// Scratch: none if the box is whole patches; else 512 B for each of up to 8 steps along a row.
template <int kAxis, typename T, int kRank>
__aicore__ inline void TransposeBlocks(const LocalTensor<T>& dst, int64_t dst_offset,
                                       const LocalTensor<T>& src, int64_t src_offset,
                                       const int64_t (&extents)[kRank],
                                       const int64_t (&dst_strides)[kRank],
                                       const int64_t (&src_strides)[kRank],
                                       const LocalTensor<uint8_t>& scratch) {
  using Patches = PatchTransposer<T>;
  const Patches patches = {(uint64_t)dst.GetPhyAddr(), (uint64_t)src.GetPhyAddr(),
                           (uint64_t)scratch.GetPhyAddr(), dst_strides[kAxis],
                           src_strides[kRank - 1]};
  const int64_t length = extents[kRank - 1];
  int64_t loops[kRank];
  CopyList(loops, extents);
  loops[kAxis] = loops[kRank - 1] = 1;
  bool has_spilled = false;
  for (int64_t place = 0; place < VolumeOf(loops); ++place) {
    for (int64_t row = 0; row < extents[kAxis]; row += Patches::kWidth) {
      const int64_t to =
          dst_offset + OffsetInBox(place, loops, dst_strides) + row * patches.dst_pitch;
      const int64_t from = src_offset + OffsetInBox(place, loops, src_strides) + row;
      const int64_t rows = extents[kAxis] - row;
      const int64_t most_repeats = rows < Patches::kWidth ? 8 : kMostRepeats;
      for (int64_t done = 0; done < length;) {
        const int64_t repeats = max(min((length - done) / Patches::kStep, most_repeats), 1);
        if (rows < Patches::kWidth || (sizeof(T) == 4 && length - done <= 8)) {
          if (has_spilled) PipeBarrier<PIPE_V>();
          has_spilled = true;
        }
        for (int64_t at = done; at < min(done + Patches::kStep, length); at += 16)
          patches.Run(to + at, from + at * patches.src_pitch, rows, length - at, repeats);
        done += repeats * Patches::kStep;
      }
    }
  }
}

// Duplicate for every type. It may fill the rest of the last block.
template <typename T>
__aicore__ inline void FillWith(const LocalTensor<T>& dst, T value, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    const auto pair = static_cast<uint16_t>(static_cast<uint8_t>(value) * 0x101);
    Duplicate(ViewAs<uint16_t>(dst), pair, ceildiv(count, 2));
  } else if constexpr (sizeof(T) == 8) {
    uint64_t low_words[2] = {0x55, 0};
    uint64_t high_words[2] = {0xAA, 0};
    Duplicate(ViewAs<uint32_t>(dst), static_cast<uint32_t>(value), low_words, 1, 1, 0);
    Duplicate(ViewAs<uint32_t>(dst), static_cast<uint32_t>(value >> 32), high_words, 1, 1, 0);
    if (count <= kPerBlock<T>) return;
    PipeBarrier<PIPE_V>();
    CopyBlocks(dst, kPerBlock<T>, dst, 0, {count - kPerBlock<T>}, {1}, {0});
  } else {
    Duplicate(dst, value, count);
  }
}

// The scalar unit of the 910B class cannot convert to bfloat16, so this rounds the bits itself.
__aicore__ inline void FillWithBfloat16(const LocalTensor<bfloat16_t>& dst, float value,
                                        int64_t count) {
  union {
    float real;
    uint32_t bits;
  } number = {value};
  const uint32_t rounded = number.bits + 0x7FFF + (number.bits >> 16 & 1);
  Duplicate(ViewAs<uint16_t>(dst), static_cast<uint16_t>(rounded >> 16), count);
}

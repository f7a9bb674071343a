// TopK of float, int32 and int64. The chip sorts stably, but only by float keys that are not NaN.
// Other values are sorted by 16 bits at a time, lowest first.

// Merges each row's sorted lists of `span` records by fours, and reads `keep` of each at most.
__aicore__ inline void MergeByFours(const LocalTensor<float>& dst, const LocalTensor<float>& src,
                                    int64_t rows, int64_t pitch, int64_t span, int64_t keep) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < pitch; first += 4 * span) {
      const int64_t at = 2 * (row * pitch + first);
      const int64_t lists = min(4, ceildiv(pitch - first, span));
      uint16_t lengths[4] = {0, 0, 0, 0};
      LocalTensor<float> from[4];
      for (int64_t i = 0; i < 4; ++i) {
        from[i] = src[at + (i < lists ? 2 * i * span : 0)];
        if (i < lists) lengths[i] = min(min(span, keep), pitch - first - i * span);
      }
      if (lists == 1) {
        DataCopy(dst[at], from[0], align(2 * lengths[0], 8));
      } else {
        MrgSort(dst[at], MrgSortSrcList<float>(from[0], from[1], from[2], from[3]),
                MrgSort4Info(lengths, false, (1 << lists) - 1, 1));
      }
    }
  }
}

// Turns the bits of floats into integers in the same order, with one zero and NaN greatest.
// `spare` holds twice `count`.
__aicore__ inline void OrderFloatBits(const LocalTensor<int32_t>& bits,
                                      const LocalTensor<int32_t>& spare, int32_t count) {
  constexpr int32_t kLeastNan = 0x7F800001;
  const LocalTensor<int32_t> sign = spare;
  const LocalTensor<int32_t> is_number = spare[count];
  ShiftRight(sign, bits, 31, count);
  PipeBarrier<PIPE_V>();
  ShiftLeft(bits, bits, 1, count);
  PipeBarrier<PIPE_V>();
  ShiftRight(ViewAs<uint32_t>(bits), ViewAs<uint32_t>(bits), 1u, count);
  PipeBarrier<PIPE_V>();
  Mins(bits, bits, kLeastNan, count);
  PipeBarrier<PIPE_V>();
  Adds(is_number, bits, -kLeastNan, count);
  PipeBarrier<PIPE_V>();
  // Both are -1 for a negative number, whose factor is then -1; any other's is 1.
  Maxs(is_number, is_number, -1, count);
  PipeBarrier<PIPE_V>();
  Mul(sign, sign, is_number, count);
  PipeBarrier<PIPE_V>();
  Muls(sign, sign, -2, count);
  PipeBarrier<PIPE_V>();
  Adds(sign, sign, 1, count);
  PipeBarrier<PIPE_V>();
  Mul(bits, bits, sign, count);
}

// The steps of TopK on rows of `length` candidates, and their arrays in scratch.
template <bool kSmallest, typename T>
struct TopKSteps {
  __aicore__ inline TopKSteps(int64_t row_count, int64_t candidates, int64_t wanted,
                              const LocalTensor<uint8_t>& scratch)
      : rows(row_count), length(candidates), k(wanted), pitch(align(length, 32)) {
    lanes = rows * pitch;
    const uint64_t past_repeat = (uint64_t)scratch.GetPhyAddr() % 256;
    records = ViewAs<float>(scratch[256 - past_repeat]);
    keys = records[2 * lanes];
    values = ViewAs<T>(keys[2 * lanes]);
    work = ViewAs<uint8_t>(values[lanes]);
  }

  // The lanes of `values` in sorted order. They follow the keys.
  __aicore__ inline LocalTensor<int32_t> Order() const { return ViewAs<int32_t>(keys[lanes]); }
  // Room for an index for each lane, once the sort is over.
  __aicore__ inline LocalTensor<int64_t> Indices() const { return ViewAs<int64_t>(records); }

  // Gives padding the least key. It stays last, since the sort is stable.
  __aicore__ inline void PadKeys() const {
    if (length == pitch) return;
    uint64_t padding[2] = {uint64_t{0xFFFFFFFF} >> length % 32 << length % 32, 0};
    const int64_t at_once = pitch / 8 <= 255 ? kMostRepeats : 1;
    for (int64_t row = 0; row < rows; row += at_once) {
      Duplicate(keys[(row + 1) * pitch - 32], -__builtin_inff(), padding, min(at_once, rows - row),
                1, at_once > 1 ? pitch / 8 : 0);
    }
    PipeBarrier<PIPE_V>();
  }

  // Sorts each row of Order() by its keys, greatest first, as far as `keep` places.
  __aicore__ inline void SortByKeys(int64_t keep) {
    for (int64_t done = 0; done < lanes; done += 32 * kMostRepeats) {
      Sort32(records[2 * done], keys[done], ViewAs<uint32_t>(Order()[done]),
             min((lanes - done) / 32, kMostRepeats));
    }
    PipeBarrier<PIPE_V>();
    for (int64_t span = 32; span < pitch; span *= 4) {
      const LocalTensor<float> merged = keys;
      MergeByFours(merged, records, rows, pitch, span, keep);
      PipeBarrier<PIPE_V>();
      keys = records;
      records = merged;
    }
    uint64_t packed = 0;
    GatherMask(Order(), ViewAs<int32_t>(records), uint8_t{2}, false, 0,
               GatherMaskParams(1, lanes / 32, 8, 0), packed);
    PipeBarrier<PIPE_V>();
  }

  // Makes the values the keys, and returns whether none is NaN.
  __aicore__ inline bool TakeFloatKeys() const {
    Muls(keys, values, kSmallest ? -1.0f : 1.0f, lanes);
    PipeBarrier<PIPE_V>();
    Adds(keys, keys, 0.0f, lanes);  // Minus zero becomes zero.
    PipeBarrier<PIPE_V>();
    PadKeys();
    ReduceRows<Fold::kMax>(records, keys, {1, 1, lanes}, {0, 0, 1}, 0.0f, false, work);
    const auto event = GetTPipePtr()->FetchEventID(HardEvent::V_S);
    SetFlag<HardEvent::V_S>(event);
    WaitFlag<HardEvent::V_S>(event);
    return (ViewAs<uint32_t>(records).GetValue(0) & 0x7FFFFFFF) <= 0x7F800000;
  }

  // Makes 16 bits of each value, in the present order, the keys.
  __aicore__ inline void TakeDigitKeys(int digit) const {
    const LocalTensor<int32_t> bits = ViewAs<int32_t>(keys);
    const LocalTensor<int32_t> spare = ViewAs<int32_t>(records);
    Muls(spare, Order(), static_cast<int32_t>(sizeof(T)), lanes);
    PipeBarrier<PIPE_V>();
    Gather(bits, ViewAs<int32_t>(values), ViewAs<uint32_t>(spare), digit / 2 * 4, lanes);
    PipeBarrier<PIPE_V>();
    if constexpr (kIsFloat<T>) {
      OrderFloatBits(bits, spare, lanes);
      PipeBarrier<PIPE_V>();
    }
    if (digit % 2 == 0) {
      ShiftLeft(bits, bits, 16, lanes);
      PipeBarrier<PIPE_V>();
    }
    if (digit == sizeof(T) / 2 - 1) {
      ShiftRight(bits, bits, 16, lanes);
    } else {
      ShiftRight(ViewAs<uint32_t>(bits), ViewAs<uint32_t>(bits), 16u, lanes);
    }
    PipeBarrier<PIPE_V>();
    Cast(keys, bits, RoundMode::CAST_RINT, lanes);
    PipeBarrier<PIPE_V>();
    if constexpr (kSmallest) {
      Muls(keys, keys, -1.0f, lanes);
      PipeBarrier<PIPE_V>();
    }
    PadKeys();
  }

  // Writes the first `k` of each row of `array`, in sorted order.
  template <typename U>
  __aicore__ inline void WriteBest(const LocalTensor<U>& dst, int64_t dst_pitch,
                                   const LocalTensor<U>& array) const {
    LookUp(dst, array, Order(), {rows, k}, {dst_pitch, 1}, {0, 0}, {pitch, 1}, lanes, 1, work);
  }

  // Sorts the `held` values of each row of `best` with those of `src`, and writes the new best.
  __aicore__ inline void Choose(const LocalTensor<T>& best, int64_t best_pitch, int64_t held,
                                const LocalTensor<T>& src, int64_t src_pitch) {
    if (held > 0) {
      CopyBlocks(values, 0, best, 0, {rows, held}, {pitch, 1}, {best_pitch, 1});
      PipeBarrier<PIPE_V>();
    }
    CopyBlocksOrGather(held % kPerBlock<T> == 0, values, held, src, 0, {rows, length - held},
                       {pitch, 1}, {src_pitch, 1}, work);
    WriteRamp(Order(), lanes);
    PipeBarrier<PIPE_V>();
    bool has_keys = false;
    if constexpr (kIsFloat<T>) has_keys = TakeFloatKeys();
    constexpr int kDigits = sizeof(T) / 2;
    for (int digit = has_keys ? kDigits - 1 : 0; digit < kDigits; ++digit) {
      if (!has_keys) TakeDigitKeys(digit);
      SortByKeys(digit == kDigits - 1 ? k : pitch);
    }
    WriteBest(best, best_pitch, values);
    PipeBarrier<PIPE_V>();
  }

  // Once Indices() has those of the new candidates, adds those of the held ones and writes the
  // best.
  __aicore__ inline void WriteIndices(const LocalTensor<int64_t>& dst, int64_t dst_pitch,
                                      int64_t held) const {
    PipeBarrier<PIPE_V>();
    if (held > 0) {
      CopyBlocks(Indices(), 0, dst, 0, {rows, held}, {pitch, 1}, {dst_pitch, 1});
      PipeBarrier<PIPE_V>();
    }
    WriteBest(dst, dst_pitch, Indices());
  }

  int64_t rows;
  int64_t length;
  int64_t k;
  int64_t pitch;
  int64_t lanes;
  // These two have 8 B for each lane, and change places as lists are merged.
  LocalTensor<float> records;
  LocalTensor<float> keys;
  LocalTensor<T> values;
  LocalTensor<uint8_t> work;
};

// The `k` greatest or least of each row, sorted, and `index_base` plus their places. NaN is
// greatest, and the first wins a tie. The outputs start with `held` earlier results, which count as
// coming first. `pitches` are of the two outputs and the input.
template <bool kSmallest, typename T>
__aicore__ inline void TopKOf(const LocalTensor<T>& best, const LocalTensor<int64_t>& indices,
                              const LocalTensor<T>& src, int64_t rows, int64_t columns, int64_t k,
                              int64_t held, const int64_t (&pitches)[3], int64_t index_base,
                              const LocalTensor<uint8_t>& scratch) {
  TopKSteps<kSmallest, T> steps(rows, held + columns, k, scratch);
  steps.Choose(best, pitches[0], held, src, pitches[2]);
  const LocalTensor<int32_t> places = ViewAs<int32_t>(steps.values);
  WriteRamp(places, steps.length);
  PipeBarrier<PIPE_V>();
  WidenIndices(steps.Indices(), places, index_base - held, steps.length, steps.work);
  if (rows > 1) {
    PipeBarrier<PIPE_V>();
    CopyBlocks(steps.Indices(), steps.pitch, steps.Indices(), 0, {rows - 1, steps.length},
               {steps.pitch, 1}, {0, 1});
  }
  steps.WriteIndices(indices, pitches[1], held);
}

// TopKOf elements that come with indices of their own.
template <bool kSmallest, typename T>
__aicore__ inline void TopKOfParts(const LocalTensor<T>& best, const LocalTensor<int64_t>& indices,
                                   const LocalTensor<T>& src, int64_t rows, int64_t columns,
                                   int64_t k, int64_t held, const int64_t (&pitches)[3],
                                   const LocalTensor<int64_t>& src_indices, int64_t index_pitch,
                                   const LocalTensor<uint8_t>& scratch) {
  TopKSteps<kSmallest, T> steps(rows, held + columns, k, scratch);
  steps.Choose(best, pitches[0], held, src, pitches[2]);
  CopyBlocksOrGather(held % 4 == 0, steps.Indices(), held, src_indices, 0, {rows, columns},
                     {steps.pitch, 1}, {index_pitch, 1}, steps.work);
  steps.WriteIndices(indices, pitches[1], held);
}

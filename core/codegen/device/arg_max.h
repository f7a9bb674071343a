// ArgMax of float, int32 and int64. The manuals do not say where the reducing instructions find a
// NaN, so this takes the maximum first, and then the least place that holds it.

// dst[i] = places[i] + base. It overwrites `places`. Scratch: a block.
__aicore__ inline void WidenIndices(const LocalTensor<int64_t>& dst,
                                    const LocalTensor<int32_t>& places, int64_t base, int32_t count,
                                    const LocalTensor<uint8_t>& scratch) {
  // The base is split so that adding its upper part never carries from one word to the next.
  constexpr int64_t kQuarter = int64_t{1} << 30;
  const int64_t quarters = base >> 30;
  const int64_t upper = (quarters + ((quarters & 3) == 3 ? 1 : 0)) * kQuarter;
  Adds(places, places, static_cast<int32_t>(base - upper), count);
  PipeBarrier<PIPE_V>();
  Cast(dst, places, RoundMode::CAST_NONE, count);
  if (upper == 0) return;
  FillWith(ViewAs<int64_t>(scratch), upper, 4);
  PipeBarrier<PIPE_V>();
  SetMaskCount();
  SetVectorMask<int32_t, MaskMode::COUNTER>(2 * count);
  Add<int32_t, false>(ViewAs<int32_t>(dst), ViewAs<int32_t>(dst), ViewAs<int32_t>(scratch),
                      MASK_PLACEHOLDER, 1, BinaryRepeatParams(1, 1, 0, 8, 8, 0));
  SetMaskNorm();
  ResetMask();
}

// Adds 8-byte elements word by word, which is their sum if only one is not zero.
struct WordFold {
  template <typename T>
  static __aicore__ inline void Apply(const LocalTensor<T>& dst, const LocalTensor<T>& a,
                                      const LocalTensor<T>& b, int32_t count,
                                      const LocalTensor<uint8_t>& /*scratch*/) {
    Add(ViewAs<int32_t>(dst), ViewAs<int32_t>(a), ViewAs<int32_t>(b), 2 * count);
  }
};

// The steps of ArgMax on `rows` by `columns` elements, and their arrays in scratch.
template <bool kAlongRows, typename Folder, typename T>
struct ArgMaxSteps {
  __aicore__ inline ArgMaxSteps(int64_t row_count, int64_t column_count,
                                const LocalTensor<uint8_t>& scratch)
      : rows(row_count), columns(column_count), kept(kAlongRows ? rows : columns) {
    const int64_t results = align(kept, 8);
    pitch = align(columns, 8);
    room = align(rows * pitch + results, 256);
    best = ViewAs<T>(scratch);
    places = ViewAs<int32_t>(best[results]);
    indices = ViewAs<int64_t>(places[results]);
    is_best = ViewAs<uint8_t>(indices[results]);
    is_number = is_best[room / 8];
    spread = ViewAs<T>(is_number[room / 8]);
    work = ViewAs<uint8_t>(spread[room]);
  }

  // Sets `is_best` where the copy in `work` equals `spread` or is NaN. It may overwrite both.
  __aicore__ inline void MarkBest(int64_t lanes) const {
    const int32_t count = align(lanes, 64);
    const LocalTensor<T> values = ViewAs<T>(work);
    if constexpr (sizeof(T) == 8) {
      Sub(ViewAs<int32_t>(values), ViewAs<int32_t>(values), ViewAs<int32_t>(spread), 2 * count);
      PipeBarrier<PIPE_V>();
      Cast(ViewAs<float>(spread), values, RoundMode::CAST_RINT, count);
      PipeBarrier<PIPE_V>();
      CompareScalar(is_best, ViewAs<float>(spread), 0.0f, CMPMODE::EQ, count);
    } else {
      Compare(is_best, values, spread, CMPMODE::EQ, count);
    }
    if constexpr (kIsFloat<T>) {
      const LocalTensor<uint16_t> others = ViewAs<uint16_t>(is_number);
      Compare(is_number, values, values, CMPMODE::EQ, count);
      PipeBarrier<PIPE_V>();
      Not(others, others, count / 16);
      PipeBarrier<PIPE_V>();
      Or(ViewAs<uint16_t>(is_best), ViewAs<uint16_t>(is_best), others, count / 16);
    }
    PipeBarrier<PIPE_V>();
  }

  // Repeats each line's element of `values` along that line.
  template <typename U>
  __aicore__ inline void Spread(const LocalTensor<U>& dst, const LocalTensor<U>& values,
                                const LocalTensor<uint8_t>& scratch) const {
    if constexpr (kAlongRows) {
      BroadcastRows(dst, 0, values, 0, {rows, columns}, {pitch, 1}, {1, 0}, scratch);
    } else {
      CopyBlocks(dst, 0, values, 0, {rows, columns}, {pitch, 1}, {0, 1});
    }
    PipeBarrier<PIPE_V>();
  }

  // Keeps the elements of `values` that `is_best` marks, and clears the rest. It overwrites `flags`
  // and `mask`.
  __aicore__ inline void KeepMarked(const LocalTensor<int64_t>& values,
                                    const LocalTensor<float>& flags,
                                    const LocalTensor<int64_t>& mask, int32_t count) const {
    Duplicate(flags, -1.0f, count);
    PipeBarrier<PIPE_V>();
    Select(flags, is_best, flags, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
    PipeBarrier<PIPE_V>();
    Cast(mask, flags, RoundMode::CAST_RINT, count);
    PipeBarrier<PIPE_V>();
    And(ViewAs<uint16_t>(values), ViewAs<uint16_t>(values), ViewAs<uint16_t>(mask), 4 * count);
    PipeBarrier<PIPE_V>();
  }

  // Writes each maximum to `maxima`. It numbers the elements that equal it in `spread`, in order,
  // and leaves each line's least number in `places`, both as floats.
  __aicore__ inline void Find(const LocalTensor<T>& maxima, const LocalTensor<T>& src,
                              int64_t src_pitch, T lowest) const {
    if constexpr (!kAlongRows) {
      ReduceColumns<Folder>(maxima, src, rows, columns, src_pitch, false, work);
    } else if constexpr (kIsFloat<T>) {
      ReduceRows<Fold::kMax>(maxima, src, {rows, 1, columns}, {src_pitch, 0, 1}, lowest, false,
                             work);
    } else {
      ReduceRowsInPairs<Folder>(maxima, src, {rows, 1, columns}, {src_pitch, 0, 1}, lowest, false,
                                work);
    }
    PipeBarrier<PIPE_V>();
    Spread(spread, maxima, work);
    // Compare reads whole repeats, which the input may not have.
    CopyBlocks(ViewAs<T>(work), 0, src, 0, {rows, columns}, {pitch, 1}, {src_pitch, 1});
    PipeBarrier<PIPE_V>();
    MarkBest(rows * pitch);

    constexpr float kNowhere = 1e9f;
    const LocalTensor<float> lanes = ViewAs<float>(spread);
    const LocalTensor<float> first = ViewAs<float>(places);
    WriteRamp(lanes, kAlongRows ? columns : rows * pitch);
    PipeBarrier<PIPE_V>();
    if (kAlongRows && rows > 1) {
      CopyBlocks(lanes, pitch, lanes, 0, {rows - 1, columns}, {pitch, 1}, {0, 1});
      PipeBarrier<PIPE_V>();
    }
    Select(lanes, is_best, lanes, kNowhere, SELMODE::VSEL_TENSOR_SCALAR_MODE, rows * pitch);
    PipeBarrier<PIPE_V>();
    if constexpr (kAlongRows) {
      ReduceRows<Fold::kMin>(first, lanes, {rows, 1, columns}, {pitch, 0, 1}, kNowhere, false,
                             work);
    } else {
      ReduceColumns<VectorFold<Fold::kMin>>(first, lanes, rows, columns, pitch, false, work);
    }
    PipeBarrier<PIPE_V>();
  }

  // Writes `base` plus the place of each line's first maximum.
  __aicore__ inline void WritePlaces(const LocalTensor<int64_t>& dst, int64_t base) const {
    const LocalTensor<float> first = ViewAs<float>(places);
    if constexpr (!kAlongRows) {
      // From a lane to its row. The excess keeps a whole quotient from rounding down.
      Muls(first, first, 1.000001f / static_cast<float>(pitch), kept);
      PipeBarrier<PIPE_V>();
    }
    Cast(places, first, RoundMode::CAST_FLOOR, kept);
    PipeBarrier<PIPE_V>();
    WidenIndices(dst, places, base, kept, work);
  }

  // Writes the element of `given` that lies with each line's first maximum. It takes no address
  // from the data, so whole lines may be junk.
  __aicore__ inline void WriteGiven(const LocalTensor<int64_t>& dst,
                                    const LocalTensor<int64_t>& given, int64_t given_pitch) const {
    const LocalTensor<float> numbers = ViewAs<float>(spread);
    const LocalTensor<int64_t> chosen = ViewAs<int64_t>(work);
    const LocalTensor<uint8_t> spare = ViewAs<uint8_t>(chosen[room]);
    Spread(ViewAs<float>(chosen), ViewAs<float>(places), spare);
    Compare(is_best, numbers, ViewAs<float>(chosen), CMPMODE::EQ, align(rows * pitch, 64));
    PipeBarrier<PIPE_V>();
    CopyBlocks(chosen, 0, given, 0, {rows, columns}, {pitch, 1}, {given_pitch, 1});
    KeepMarked(chosen, numbers, ViewAs<int64_t>(spare), rows * pitch);
    if constexpr (kAlongRows) {
      ReduceRowsInPairs<WordFold>(dst, chosen, {rows, 1, columns}, {pitch, 0, 1}, int64_t{0}, false,
                                  spare);
    } else {
      ReduceColumns<WordFold>(dst, chosen, rows, columns, pitch, false, spare);
    }
  }

  // Takes `best` and `indices` where they beat the earlier results.
  __aicore__ inline void MergeInto(const LocalTensor<T>& maxima,
                                   const LocalTensor<int64_t>& dst_indices) const {
    PipeBarrier<PIPE_V>();
    Folder::Apply(spread, maxima, best, kept, work);
    PipeBarrier<PIPE_V>();
    DataCopy(ViewAs<T>(work), maxima, align(kept, kPerBlock<T>));
    PipeBarrier<PIPE_V>();
    DataCopy(maxima, spread, align(kept, kPerBlock<T>));
    PipeBarrier<PIPE_V>();
    MarkBest(kept);
    // The index is the new one, plus its difference from the earlier one where that stays.
    const LocalTensor<int32_t> words = ViewAs<int32_t>(dst_indices);
    Sub(words, words, ViewAs<int32_t>(indices), 2 * kept);
    KeepMarked(dst_indices, ViewAs<float>(places), ViewAs<int64_t>(spread), kept);
    Add(words, words, ViewAs<int32_t>(indices), 2 * kept);
  }

  int64_t rows;
  int64_t columns;
  int64_t kept;
  // Of the arrays that have an element for each of the input's.
  int64_t pitch;
  int64_t room;
  LocalTensor<T> best;
  LocalTensor<int32_t> places;
  LocalTensor<int64_t> indices;
  LocalTensor<uint8_t> is_best;
  LocalTensor<uint8_t> is_number;
  // An element for each of the input's.
  LocalTensor<T> spread;
  // As much again, or what the functions called need if that is more. For WriteGiven, 8 B an
  // element and then the same with 8 B.
  LocalTensor<uint8_t> work;
};

// The greatest element of each row or column, and `index_base` plus its place. NaN is greatest, and
// the first wins a tie. With `accumulate`, what the outputs hold counts as coming first.
template <bool kAlongRows, typename Folder, typename T>
__aicore__ inline void ArgMaxOf(const LocalTensor<T>& maxima, const LocalTensor<int64_t>& indices,
                                const LocalTensor<T>& src, int64_t rows, int64_t columns,
                                int64_t pitch, T lowest, bool accumulate, int64_t index_base,
                                const LocalTensor<uint8_t>& scratch) {
  const ArgMaxSteps<kAlongRows, Folder, T> steps(rows, columns, scratch);
  steps.Find(accumulate ? steps.best : maxima, src, pitch, lowest);
  steps.WritePlaces(accumulate ? steps.indices : indices, index_base);
  if (accumulate) steps.MergeInto(maxima, indices);
}

// ArgMaxOf elements that come with indices of their own.
template <bool kAlongRows, typename Folder, typename T>
__aicore__ inline void ArgMaxOfParts(const LocalTensor<T>& maxima,
                                     const LocalTensor<int64_t>& indices, const LocalTensor<T>& src,
                                     int64_t rows, int64_t columns, int64_t pitch, T lowest,
                                     bool accumulate, const LocalTensor<int64_t>& src_indices,
                                     int64_t index_pitch, const LocalTensor<uint8_t>& scratch) {
  const ArgMaxSteps<kAlongRows, Folder, T> steps(rows, columns, scratch);
  steps.Find(accumulate ? steps.best : maxima, src, pitch, lowest);
  steps.WriteGiven(accumulate ? steps.indices : indices, src_indices, index_pitch);
  if (accumulate) steps.MergeInto(maxima, indices);
}

// Moves through Gather, which reads each lane from a byte offset of its own and so suits any
// strides. The destination is written a chunk at a time. One table of offsets usually serves every
// chunk, since each is the one before from another base.

constexpr int64_t kChunkLanes = 1024;

// The first of a destination's last axes that are dense, and so form its rows.
template <int kRank>
__aicore__ inline int FirstRowAxis(const int64_t (&extents)[kRank],
                                   const int64_t (&strides)[kRank]) {
  int axis = kRank - 1;
  while (axis > 0 && strides[axis - 1] == extents[axis] * strides[axis]) --axis;
  return axis;
}

// Walks a box in chunks that start on blocks. A chunk's lanes hold its rows, each padded to a
// block, after `skip` lanes that the destination keeps. Rows that skip lanes fit in one block.
template <int kRank>
struct ChunkWalk {
  __aicore__ inline ChunkWalk(const int64_t (&box)[kRank], int first_row_axis, int64_t block,
                              int64_t skipped)
      : row_axis(first_row_axis), skip(skipped) {
    CopyList(extents, box);
    lane_strides[kRank - 1] = 1;
    for (int a = kRank - 1; a > 0; --a)
      lane_strides[a - 1] = align(extents[a] * lane_strides[a], a == row_axis ? block : 1);
    // A table repeats after whole steps along an axis that are also whole blocks.
    int64_t period = 0;
    for (axis = 0;; ++axis) {
      for (period = lane_strides[axis]; period % block != 0;) period *= 2;
      if (period <= kChunkLanes) break;
    }
    is_periodic = axis == 0 || lane_strides[axis - 1] % block == 0;
    if (!is_periodic) axis = row_axis;
    run_lanes = extents[axis] * lane_strides[axis] + (axis == row_axis ? skip : 0);
    chunk_lanes = min(is_periodic ? kChunkLanes / period * period : kChunkLanes, run_lanes);
    for (int a = 0; a < kRank; ++a) runs[a] = a < axis ? extents[a] : 1;
  }

  __aicore__ inline bool IsFirst() const { return run == 0 && first_lane == 0; }
  __aicore__ inline bool IsDone() const { return run == VolumeOf(runs); }
  __aicore__ inline void Advance() {
    first_lane += chunk_lanes;
    if (first_lane < run_lanes) return;
    first_lane = 0;
    ++run;
  }

  __aicore__ inline int64_t Lanes() const { return min(chunk_lanes, run_lanes - first_lane); }
  // The part of the box that the table of offsets describes: the chunk, or else its whole run.
  __aicore__ inline int64_t Extent(int a) const {
    if (a == axis && is_periodic) return min(extents[a], Lanes() / lane_strides[a]);
    return a < axis ? 1 : extents[a];
  }
  __aicore__ inline int64_t Start(const int64_t (&strides)[kRank]) const {
    const int64_t steps = is_periodic ? first_lane / lane_strides[axis] : 0;
    return OffsetInBox(run, runs, strides) + steps * strides[axis];
  }

  int64_t extents[kRank];
  int64_t lane_strides[kRank];
  int row_axis;
  int64_t skip;
  // A run is all of the axes from `axis` on, and is cut into chunks.
  int axis;
  int64_t runs[kRank];
  int64_t run_lanes;
  int64_t chunk_lanes;
  // If not, each chunk needs a table of its own.
  bool is_periodic;

  int64_t run = 0;
  int64_t first_lane = 0;
};

// Arrays of one chunk's lanes in scratch: 14 B a lane, or 18 B with a second table.
struct ChunkScratch {
  __aicore__ inline ChunkScratch(const LocalTensor<uint8_t>& scratch, int64_t lanes) {
    const int64_t room = align(lanes, 32);
    ramp = ViewAs<half>(scratch);
    rest = ViewAs<float>(scratch[2 * room]);
    digit = rest[room];
    table = ViewAs<int32_t>(digit[room]);
    bytes_per_array = 4 * room;
    WriteRamp(ramp, lanes);
    PipeBarrier<PIPE_V>();
  }

  LocalTensor<half> ramp;
  LocalTensor<float> rest;
  LocalTensor<float> digit;
  LocalTensor<int32_t> table;
  int64_t bytes_per_array;
};

// For each lane of a chunk, its offset in bytes from the lowest element that the chunk reads. Lanes
// of padding repeat the nearest element of their row.
template <int kRank>
struct OffsetTable {
  // Brings the table to the walk's chunk, and returns whether that changed it.
  __aicore__ inline bool Follow(const ChunkWalk<kRank>& walk, const int64_t (&strides)[kRank],
                                const ChunkScratch& scratch) {
    int64_t behind = 0;
    for (int a = 0; a < kRank; ++a) behind += max(-strides[a], 0) * (walk.Extent(a) - 1);
    lowest = walk.Start(strides) - behind;
    const bool is_reused = walk.is_periodic && !walk.IsFirst();
    if (is_reused && behind == bias) return false;
    if (!walk.IsFirst()) PipeBarrier<PIPE_V>();
    if (is_reused) {
      Adds(offsets, offsets, static_cast<int32_t>((behind - bias) * lane_bytes), walk.chunk_lanes);
    } else {
      Write(walk, strides, behind, scratch);
    }
    PipeBarrier<PIPE_V>();
    bias = behind;
    return true;
  }

  // Takes each lane's number apart into its indices. Floats are exact here, and can divide.
  __aicore__ inline void Write(const ChunkWalk<kRank>& walk, const int64_t (&strides)[kRank],
                               int64_t behind, const ChunkScratch& scratch) const {
    const int32_t count = walk.chunk_lanes;
    const LocalTensor<float> sum = ViewAs<float>(offsets);
    const LocalTensor<float>& rest = scratch.rest;
    Duplicate(sum, static_cast<float>(behind * lane_bytes), count);
    Cast(rest, scratch.ramp, RoundMode::CAST_NONE, count);
    PipeBarrier<PIPE_V>();
    if (!walk.is_periodic) {
      Adds(rest, rest, static_cast<float>(walk.first_lane), count);
      PipeBarrier<PIPE_V>();
    }
    for (int a = walk.axis; a < kRank; ++a) {
      if (a == walk.row_axis && walk.skip > 0) {
        Adds(rest, rest, static_cast<float>(-walk.skip), count);
        PipeBarrier<PIPE_V>();
        Maxs(rest, rest, 0.0f, count);
        PipeBarrier<PIPE_V>();
      }
      if (a == walk.row_axis && a > walk.axis) {
        Mins(rest, rest, static_cast<float>(walk.extents[a] * walk.lane_strides[a] - 1), count);
        PipeBarrier<PIPE_V>();
      }
      if (a < kRank - 1) {
        // The excess keeps a whole quotient from rounding down, and is too small to pass the next.
        const auto step = static_cast<float>(walk.lane_strides[a]);
        Muls(scratch.digit, rest, 1.000001f / step, count);
        PipeBarrier<PIPE_V>();
        Cast(scratch.digit, scratch.digit, RoundMode::CAST_FLOOR, count);
        PipeBarrier<PIPE_V>();
        Axpy(rest, scratch.digit, -step, count);
      }
      Axpy(sum, a < kRank - 1 ? scratch.digit : rest, static_cast<float>(strides[a] * lane_bytes),
           count);
      PipeBarrier<PIPE_V>();
    }
    Cast(offsets, sum, RoundMode::CAST_RINT, count);
  }

  LocalTensor<int32_t> offsets;
  int64_t lane_bytes;
  // In elements: the lowest one, and how far the chunk's first lies above it.
  int64_t lowest = 0;
  int64_t bias = 0;
};

// Copies `columns` lanes of each row of a chunk.
template <typename T, int kRank>
__aicore__ inline void CopyChunkRows(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                     const ChunkWalk<kRank>& walk, int64_t columns,
                                     const int64_t (&dst_strides)[kRank],
                                     const int64_t (&src_strides)[kRank]) {
  int64_t extents[kRank];
  for (int a = 0; a < kRank; ++a) extents[a] = a < walk.row_axis ? walk.Extent(a) : 1;
  extents[kRank - 1] = columns;
  CopyBlocks(dst, 0, src, 0, extents, dst_strides, src_strides);
}

// Writes the walk's chunk. T is uint16_t or uint32_t, or uint8_t with a source widened to half.
// It overwrites `scratch.digit`, and `scratch.rest` if lanes are skipped.
template <typename T, typename Lane, int kRank>
__aicore__ inline void GatherChunk(const LocalTensor<T>& dst, const LocalTensor<Lane>& src,
                                   const LocalTensor<int32_t>& offsets, int64_t lowest,
                                   const ChunkWalk<kRank>& walk,
                                   const int64_t (&dst_strides)[kRank],
                                   const ChunkScratch& scratch) {
  const LocalTensor<T> chunk =
      dst[walk.Start(dst_strides) + (walk.is_periodic ? 0 : walk.first_lane)];
  const int64_t count = walk.Lanes();
  bool is_staged = walk.skip > 0;
  for (int a = walk.axis; a < walk.row_axis; ++a)
    is_staged |= dst_strides[a] != walk.lane_strides[a];
  if (!walk.IsFirst() && (is_staged || sizeof(T) == 1)) PipeBarrier<PIPE_V>();
  const LocalTensor<T> staged = is_staged ? ViewAs<T>(scratch.digit) : chunk;
  const LocalTensor<Lane> lanes = sizeof(T) == 1
                                      ? ViewAs<Lane>(scratch.digit)[scratch.bytes_per_array / 4]
                                      : ViewAs<Lane>(staged);
  Gather(lanes, src, ViewAs<uint32_t>(offsets), lowest * sizeof(Lane), count);
  if constexpr (sizeof(T) == 1) {
    if (walk.skip > 0) {
      const LocalTensor<half> kept = ViewAs<half>(scratch.rest);
      CopyChunkRows(staged, chunk, walk, walk.skip, walk.lane_strides, dst_strides);
      PipeBarrier<PIPE_V>();
      Cast(kept, staged, RoundMode::CAST_NONE, count);
      PipeBarrier<PIPE_V>();
      CopyChunkRows(ViewAs<half>(lanes), kept, walk, walk.skip, walk.lane_strides,
                    walk.lane_strides);
    }
    PipeBarrier<PIPE_V>();
    Cast(staged, ViewAs<half>(lanes), RoundMode::CAST_RINT, count);
  } else if (walk.skip > 0) {
    PipeBarrier<PIPE_V>();
    CopyChunkRows(staged, chunk, walk, walk.skip, walk.lane_strides, dst_strides);
  }
  if (!is_staged) return;
  PipeBarrier<PIPE_V>();
  const int64_t row = walk.extents[walk.row_axis] * walk.lane_strides[walk.row_axis];
  CopyChunkRows(chunk, staged, walk, walk.skip + row, dst_strides, walk.lane_strides);
}

// A list with a last axis for the two words of an 8-byte element.
template <int kRank>
__aicore__ inline void AppendWordAxis(int64_t (&to)[kRank + 1], const int64_t (&from)[kRank],
                                      int64_t scale, int64_t last) {
  for (int a = 0; a < kRank; ++a) to[a] = from[a] * scale;
  to[kRank] = last;
}

// Gather has no 1-byte lanes, so bytes are read from a copy as half. Makes that copy of `count`
// bytes at the start of `scratch`, and returns the rest of it.
template <typename T>
__aicore__ inline LocalTensor<uint8_t> WidenBytes(const LocalTensor<T>& src, int64_t count,
                                                  const LocalTensor<uint8_t>& scratch) {
  Cast(ViewAs<half>(scratch), ViewAs<uint8_t>(src), RoundMode::CAST_NONE, count);
  return scratch[align(2 * count, 32)];
}

// GatherBox for rows that start `skip` lanes into the blocks of `dst`.
template <typename T, typename Lane, int kRank>
__aicore__ inline void GatherRows(const LocalTensor<T>& dst, int64_t skip,
                                  const LocalTensor<Lane>& src, int64_t src_offset,
                                  const int64_t (&extents)[kRank],
                                  const int64_t (&dst_strides)[kRank],
                                  const int64_t (&src_strides)[kRank],
                                  const LocalTensor<uint8_t>& scratch) {
  if constexpr (sizeof(T) == 8) {
    int64_t word_extents[kRank + 1], word_dst_strides[kRank + 1], word_src_strides[kRank + 1];
    AppendWordAxis(word_extents, extents, 1, 2);
    AppendWordAxis(word_dst_strides, dst_strides, 2, 1);
    AppendWordAxis(word_src_strides, src_strides, 2, 1);
    GatherRows(ViewAs<uint32_t>(dst), 2 * skip, src, 2 * src_offset, word_extents, word_dst_strides,
               word_src_strides, scratch);
  } else {
    ChunkWalk<kRank> walk(extents, FirstRowAxis(extents, dst_strides), kPerBlock<T>, skip);
    const ChunkScratch arrays(scratch, walk.chunk_lanes);
    OffsetTable<kRank> table = {arrays.table, sizeof(Lane)};
    for (; !walk.IsDone(); walk.Advance()) {
      table.Follow(walk, src_strides, arrays);
      GatherChunk(dst, src, table.offsets, src_offset + table.lowest, walk, dst_strides, arrays);
    }
  }
}

// The unsigned types that stand for elements of some size in a destination and in a source.
template <int kElementBytes>
struct GatheredTypes {
  using Dst = typename LaneFor<kElementBytes>::Type;
  using Src = Dst;
};
template <>
struct GatheredTypes<1> {
  using Dst = uint8_t;
  using Src = uint16_t;
};
template <>
struct GatheredTypes<8> {
  using Dst = uint64_t;
  using Src = uint32_t;
};

// Copies a box from any offset and strides into padded rows. Rows of one axis may start inside a
// block, whose earlier bytes are kept.
// Scratch: 14 B for each of up to 1,024 lanes; for 1-byte elements, also twice the source's span.
template <typename T, int kRank>
__aicore__ inline void GatherBox(const LocalTensor<T>& dst, int64_t dst_offset,
                                 const LocalTensor<T>& src, int64_t src_offset,
                                 const int64_t (&extents)[kRank],
                                 const int64_t (&dst_strides)[kRank],
                                 const int64_t (&src_strides)[kRank],
                                 LocalTensor<uint8_t> scratch) {
  using Types = GatheredTypes<sizeof(T)>;
  constexpr int kLast = kRank - 1;
  const auto to = ViewAs<typename Types::Dst>(dst);
  const auto from =
      sizeof(T) == 1 ? ViewAs<typename Types::Src>(scratch) : ViewAs<typename Types::Src>(src);
  if constexpr (sizeof(T) == 1) {
    int64_t begin = src_offset;
    int64_t end = src_offset + 1;
    for (int a = 0; a < kRank; ++a)
      (src_strides[a] < 0 ? begin : end) += (extents[a] - 1) * src_strides[a];
    begin -= begin % 32;
    scratch = WidenBytes(src[begin], end - begin, scratch);
    src_offset -= begin;
  }
  int64_t part[kRank];
  CopyList(part, extents);
  int64_t columns = extents[kLast];
  if (const int64_t skip = dst_offset % kPerBlock<T>; skip > 0) {
    part[kLast] = min(columns, kPerBlock<T> - skip);
    GatherRows(to[dst_offset - skip], skip, from, src_offset, part, dst_strides, src_strides,
               scratch);
    columns -= part[kLast];
    if (columns == 0) return;
    dst_offset += part[kLast];
    src_offset += part[kLast] * src_strides[kLast];
    PipeBarrier<PIPE_V>();
  }
  // A row of one repeated element needs only its first block gathered.
  bool repeats_block = src_strides[kLast] == 0 && columns > kPerBlock<T>;
  if constexpr (kRank > 1) repeats_block &= dst_strides[kLast - 1] % kPerBlock<T> == 0;
  part[kLast] = repeats_block ? kPerBlock<T> : columns;
  GatherRows(to[dst_offset], 0, from, src_offset, part, dst_strides, src_strides, scratch);
  if (!repeats_block) return;
  int64_t first_blocks[kRank];
  CopyList(first_blocks, dst_strides);
  first_blocks[kLast] = 0;
  part[kLast] = columns - kPerBlock<T>;
  PipeBarrier<PIPE_V>();
  CopyBlocks(to, dst_offset + kPerBlock<T>, to, dst_offset, part, dst_strides, first_blocks);
}

// The Gather op.

// LookUp on lanes of 2 or 4 bytes, with int32 indices.
template <typename T, typename Lane, int kRank>
__aicore__ inline void LookUpLanes(const LocalTensor<T>& dst, const LocalTensor<Lane>& table,
                                   const LocalTensor<int32_t>& indices,
                                   const int64_t (&extents)[kRank],
                                   const int64_t (&dst_strides)[kRank],
                                   const int64_t (&table_strides)[kRank],
                                   const int64_t (&index_strides)[kRank], int32_t entries,
                                   int32_t entry_bytes, const LocalTensor<uint8_t>& scratch) {
  ChunkWalk<kRank> walk(extents, FirstRowAxis(extents, dst_strides), kPerBlock<T>, 0);
  const ChunkScratch arrays(scratch, walk.chunk_lanes);
  OffsetTable<kRank> in_indices = {arrays.table, 4};
  OffsetTable<kRank> in_table = {arrays.table[arrays.bytes_per_array / 4], sizeof(Lane)};
  const LocalTensor<int32_t> offsets = ViewAs<int32_t>(arrays.rest);
  const LocalTensor<int32_t> wrap = ViewAs<int32_t>(arrays.digit);
  for (int64_t indices_in_hand = 0; !walk.IsDone(); walk.Advance()) {
    bool is_stale = in_indices.Follow(walk, index_strides, arrays);
    is_stale |= in_table.Follow(walk, table_strides, arrays);
    if (is_stale || in_indices.lowest != indices_in_hand) {
      indices_in_hand = in_indices.lowest;
      const int32_t count = walk.Lanes();
      if (!is_stale) PipeBarrier<PIPE_V>();
      // Gathering the indices lays them out as the lanes are, and leaves their padding unread.
      Gather(offsets, indices, ViewAs<uint32_t>(in_indices.offsets), 4 * indices_in_hand, count);
      PipeBarrier<PIPE_V>();
      ShiftRight(wrap, offsets, 31, count);
      PipeBarrier<PIPE_V>();
      Muls(wrap, wrap, -entries, count);
      PipeBarrier<PIPE_V>();
      Add(offsets, offsets, wrap, count);
      PipeBarrier<PIPE_V>();
      Maxs(offsets, offsets, 0, count);
      PipeBarrier<PIPE_V>();
      Mins(offsets, offsets, entries - 1, count);
      PipeBarrier<PIPE_V>();
      Muls(offsets, offsets, entry_bytes, count);
      PipeBarrier<PIPE_V>();
      Add(offsets, offsets, in_table.offsets, count);
      PipeBarrier<PIPE_V>();
    }
    GatherChunk(dst, table, offsets, in_table.lowest, walk, dst_strides, arrays);
  }
}

// dst[i] = table[i + indices[i] * entry_stride], where each side places `i` by its own strides. A
// negative index counts from the end of the `entries`, and one out of range takes the nearest.
// Scratch: 18 B for each of up to 1,024 lanes; for 1-byte elements, also twice the table's span;
// and for int64 indices, half of their span.
template <typename T, typename Index, int kRank>
__aicore__ inline void LookUp(const LocalTensor<T>& dst, const LocalTensor<T>& table,
                              const LocalTensor<Index>& indices, const int64_t (&extents)[kRank],
                              const int64_t (&dst_strides)[kRank],
                              const int64_t (&table_strides)[kRank],
                              const int64_t (&index_strides)[kRank], int64_t entries,
                              int64_t entry_stride, LocalTensor<uint8_t> scratch) {
  using Lane = typename GatheredTypes<sizeof(T)>::Src;
  const Words words = sizeof(Index) == 8 ? ViewAs<int32_t>(scratch) : ViewAs<int32_t>(indices);
  if constexpr (sizeof(Index) == 8) {
    // The cast saturates, so an index that is out of range stays so, on the same side.
    const int64_t span = SpanOf(extents, index_strides);
    Cast(words, indices, RoundMode::CAST_NONE, span);
    scratch = scratch[align(4 * span, 32)];
  }
  if constexpr (sizeof(T) == 1) {
    const int64_t span = (entries - 1) * entry_stride + SpanOf(extents, table_strides);
    LookUpLanes(ViewAs<uint8_t>(dst), ViewAs<Lane>(scratch), words, extents, dst_strides,
                table_strides, index_strides, entries, 2 * entry_stride,
                WidenBytes(table, span, scratch));
  } else if constexpr (sizeof(T) == 8) {
    int64_t lists[4][kRank + 1];
    AppendWordAxis(lists[0], extents, 1, 2);
    AppendWordAxis(lists[1], dst_strides, 2, 1);
    AppendWordAxis(lists[2], table_strides, 2, 1);
    AppendWordAxis(lists[3], index_strides, 1, 0);
    LookUpLanes(ViewAs<Lane>(dst), ViewAs<Lane>(table), words, lists[0], lists[1], lists[2],
                lists[3], entries, 8 * entry_stride, scratch);
  } else {
    LookUpLanes(ViewAs<Lane>(dst), ViewAs<Lane>(table), words, extents, dst_strides, table_strides,
                index_strides, entries, sizeof(T) * entry_stride, scratch);
  }
}

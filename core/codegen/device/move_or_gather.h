// For boxes whose alignment shows only at run time: a move of whole blocks if `fits` says that the
// box suits it, and else GatherBox.

template <typename T, int kRank>
__aicore__ inline void CopyBlocksOrGather(bool fits, const LocalTensor<T>& dst, int64_t dst_offset,
                                          const LocalTensor<T>& src, int64_t src_offset,
                                          const int64_t (&extents)[kRank],
                                          const int64_t (&dst_strides)[kRank],
                                          const int64_t (&src_strides)[kRank],
                                          const LocalTensor<uint8_t>& scratch) {
  if (fits) {
    CopyBlocks(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides);
  } else {
    GatherBox(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides, scratch);
  }
}

template <typename T, int kRank>
__aicore__ inline void BroadcastRowsOrGather(bool fits, const LocalTensor<T>& dst,
                                             int64_t dst_offset, const LocalTensor<T>& src,
                                             int64_t src_offset, const int64_t (&extents)[kRank],
                                             const int64_t (&dst_strides)[kRank],
                                             const int64_t (&src_strides)[kRank],
                                             const LocalTensor<uint8_t>& scratch) {
  if (fits) {
    BroadcastRows(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides, scratch);
  } else {
    GatherBox(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides, scratch);
  }
}

template <typename T, int kRank>
__aicore__ inline void PackRowsOrGather(bool fits, const LocalTensor<T>& dst, int64_t dst_offset,
                                        const LocalTensor<T>& src, int64_t src_offset,
                                        const int64_t (&extents)[kRank],
                                        const int64_t (&dst_strides)[kRank],
                                        const int64_t (&src_strides)[kRank],
                                        const LocalTensor<uint8_t>& scratch) {
  if (fits) {
    PackRows(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides);
  } else {
    GatherBox(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides, scratch);
  }
}

template <int kAxis, typename T, int kRank>
__aicore__ inline void TransposeBlocksOrGather(bool fits, const LocalTensor<T>& dst,
                                               int64_t dst_offset, const LocalTensor<T>& src,
                                               int64_t src_offset, const int64_t (&extents)[kRank],
                                               const int64_t (&dst_strides)[kRank],
                                               const int64_t (&src_strides)[kRank],
                                               const LocalTensor<uint8_t>& scratch) {
  if (fits) {
    TransposeBlocks<kAxis>(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides,
                           scratch);
  } else {
    GatherBox(dst, dst_offset, src, src_offset, extents, dst_strides, src_strides, scratch);
  }
}

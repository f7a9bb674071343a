// A kernel's buffers, the flags between its pipes, and its copies to and from device memory.

// A buffer on chip whose copies take turns, so that one pipe can fill the next while another reads
// the last. A plain buffer has one copy.
template <TPosition kPosition>
class TileBuffer {
 public:
  __aicore__ inline TileBuffer(TPipe& pipe, int64_t bytes, int64_t copies = 1)
      : bytes_(bytes), copies_(copies) {
    pipe.InitBuffer(buffer_, static_cast<uint32_t>(bytes * copies));
  }

  __aicore__ inline void Advance() { current_ = current_ + 1 == copies_ ? 0 : current_ + 1; }
  __aicore__ inline int64_t Current() const { return current_; }

  // In the current copy.
  template <typename T>
  __aicore__ inline LocalTensor<T> Tile() {
    return Tile<T>(0, bytes_);
  }
  template <typename T>
  __aicore__ inline LocalTensor<T> Tile(int64_t offset_bytes, int64_t bytes) {
    return buffer_.template GetWithOffset<T>(
        static_cast<uint32_t>(bytes / sizeof(T)),
        static_cast<uint32_t>(current_ * bytes_ + offset_bytes));
  }

 private:
  TBuf<kPosition> buffer_;
  int64_t bytes_;
  int64_t copies_;
  int64_t current_ = 0;
};

// An event from one pipe to another, with an id for each copy of a buffer.
template <HardEvent kEvent>
class CopyEvent {
 public:
  __aicore__ inline explicit CopyEvent(TPipe& pipe, bool has_two_copies = true) : pipe_(pipe) {
    first_ = pipe.AllocEventID<kEvent>();
    second_ = has_two_copies ? pipe.AllocEventID<kEvent>() : first_;
  }

  __aicore__ inline ~CopyEvent() {
    pipe_.ReleaseEventID<kEvent>(first_);
    if (second_ != first_) pipe_.ReleaseEventID<kEvent>(second_);
  }

  template <TPosition kPosition>
  __aicore__ inline TEventID Of(const TileBuffer<kPosition>& buffer) const {
    return buffer.Current() == 0 ? first_ : second_;
  }

 private:
  TPipe& pipe_;
  TEventID first_;
  TEventID second_;
};

template <typename T>
__aicore__ inline GlobalTensor<T> TensorAt(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
  return tensor;
}

// A gap in device memory counts bytes, and one in UB the blocks after a row's last.
template <typename T>
__aicore__ inline DataCopyExtParams RowsOfCopy(bool is_load, int64_t rows, int64_t row_elements,
                                               int64_t gm_pitch, int64_t ub_pitch) {
  using Gap = decltype(DataCopyExtParams::srcStride);
  constexpr int64_t kWidth = sizeof(T);
  const auto gm_gap = static_cast<Gap>(rows > 1 ? (gm_pitch - row_elements) * kWidth : 0);
  const auto ub_gap = static_cast<Gap>(rows > 1 ? (ub_pitch - row_elements) * kWidth / 32 : 0);
  return DataCopyExtParams(static_cast<uint16_t>(rows),
                           static_cast<uint32_t>(row_elements * kWidth), is_load ? gm_gap : ub_gap,
                           is_load ? ub_gap : gm_gap, 0);
}

template <typename T>
__aicore__ inline void LoadRows(const LocalTensor<T>& tile, const GlobalTensor<T>& tensor,
                                int64_t row_elements, int64_t rows = 1, int64_t gm_pitch = 0,
                                int64_t ub_pitch = 0) {
  DataCopyPad(tile, tensor, RowsOfCopy<T>(true, rows, row_elements, gm_pitch, ub_pitch),
              DataCopyPadExtParams<T>(false, 0, 0, 0));
}

template <typename T>
__aicore__ inline void StoreRows(const GlobalTensor<T>& tensor, const LocalTensor<T>& tile,
                                 int64_t row_elements, int64_t rows = 1, int64_t gm_pitch = 0,
                                 int64_t ub_pitch = 0) {
  DataCopyPad(tensor, tile, RowsOfCopy<T>(false, rows, row_elements, gm_pitch, ub_pitch));
}

// For an element that this launch wrote, which the scalar unit's cache does not see by itself.
template <typename T>
__aicore__ inline T FreshValue(const GlobalTensor<T>& element) {
  DataCacheCleanAndInvalid<T, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>(element);
  return element.GetValue(0);
}

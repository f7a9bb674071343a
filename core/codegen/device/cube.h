// A cube core's steps: from device memory to L1, on to L0, through the cube, and out again.
// program.proto gives the layouts.

// Of a matrix in L1, with its padding.
struct MatrixShape {
  int64_t rows;
  int64_t columns;
};

template <typename T>
__aicore__ inline void LoadFractals(const LocalTensor<T>& tile, const GlobalTensor<T>& tensor,
                                    int64_t tile_rows, int64_t rows, int64_t columns,
                                    int64_t pitch) {
  Nd2NzParams params;
  params.ndNum = 1;
  params.nValue = static_cast<uint16_t>(rows);
  params.dValue = static_cast<uint16_t>(columns);
  params.srcNdMatrixStride = 0;
  params.srcDValue = static_cast<decltype(params.srcDValue)>(rows > 1 ? pitch : columns);
  params.dstNzC0Stride = static_cast<uint16_t>(tile_rows);
  params.dstNzNStride = 1;
  params.dstNzMatrixStride = 0;
  DataCopy(tile, tensor, params);
}

// Adjoining rows of one block need no conversion. The instruction counts a pitch in elements, so
// narrow ones reach further if they move as words. A pitch that it still cannot stride over takes a
// call for each row.
template <int64_t kMaxPitch, typename T>
__aicore__ inline void LoadMatrix(const LocalTensor<T>& tile, MatrixShape shape, int64_t first_row,
                                  const GlobalTensor<T>& tensor, int64_t rows, int64_t columns,
                                  int64_t pitch) {
  if (columns == kPerBlock<T> && pitch == columns) {
    DataCopy(tile[first_row * columns], tensor,
             DataCopyParams(1, static_cast<uint16_t>(rows), 0, 0));
    return;
  }
  if constexpr (kMaxPitch <= 65535 && sizeof(T) < sizeof(int32_t)) {
    constexpr int64_t kPerWord = sizeof(int32_t) / sizeof(T);
    const auto address = reinterpret_cast<uint64_t>(tensor.GetPhyAddr(0));
    if (pitch > kMaxPitch && (pitch | columns) % kPerWord == 0 && address % sizeof(int32_t) == 0) {
      GlobalTensor<int32_t> words;
      words.SetGlobalBuffer(reinterpret_cast<__gm__ int32_t*>(address));
      LoadMatrix<kMaxPitch>(tile.template ReinterpretCast<int32_t>(), shape, first_row, words, rows,
                            columns / kPerWord, pitch / kPerWord);
      return;
    }
  }
  const int64_t at_once = pitch >= 1 && pitch <= kMaxPitch ? rows : 1;
  for (int64_t row = 0; row < rows; row += at_once) {
    LoadFractals(tile[(first_row + row) * kPerBlock<T>], tensor[row * pitch], shape.rows, at_once,
                 columns, pitch);
  }
}

template <typename T>
__aicore__ inline void ClearMatrix(const LocalTensor<T>& tile, MatrixShape shape) {
  const auto blocks = static_cast<uint16_t>(shape.rows * shape.columns / kPerBlock<T>);
  Fill(tile.template ReinterpretCast<uint16_t>(), InitConstValueParams<uint16_t>(1, blocks, 0, 0));
}

template <typename T>
constexpr int64_t kPerFractal = 512 / sizeof(T);

// A move can transpose only whole squares of this side.
template <typename T>
constexpr int64_t kSquareSide = sizeof(T) == 1 ? 32 : 16;

// On the 950, to L0A or L0B.
template <bool kTransposed, typename T>
__aicore__ inline void MoveOperand(const LocalTensor<T>& target, const LocalTensor<T>& source,
                                   MatrixShape shape, int64_t first_depth, int64_t extent,
                                   int64_t depth) {
  LoadData2DParamsV2 params;
  params.mStartPosition = static_cast<uint32_t>(kTransposed ? first_depth / 16 : 0);
  params.kStartPosition = static_cast<uint32_t>(kTransposed ? 0 : first_depth / kPerBlock<T>);
  params.mStep = static_cast<uint16_t>((kTransposed ? align(depth, kSquareSide<T>) : extent) / 16);
  params.kStep =
      static_cast<uint16_t>(kTransposed ? extent / kPerBlock<T> : ceildiv(depth, kPerBlock<T>));
  params.srcStride = static_cast<int32_t>(shape.rows / 16);
  params.dstStride = static_cast<uint16_t>(extent / 16);
  params.ifTranspose = kTransposed;
  // A square of int8 becomes two fractals along the extent. If the extent ends inside a square, the
  // spare one lands on the first fractal of the next 32 of K. So those squares go first, and the
  // others then overwrite it. The vendor's Matmul overlaps its calls in the same way.
  if (kTransposed && extent % kSquareSide<T> != 0) {
    LoadData2DParamsV2 last = params;
    last.kStartPosition = params.kStep;
    last.kStep = 1;
    LoadData(target[(extent / 16 - 1) * kPerFractal<T>], source, last);
    PipeBarrier<PIPE_MTE1>();
  }
  LoadData(target, source, params);
}

// The fractals along one axis of an operand, and how many fractals apart they lie.
struct FractalLine {
  int64_t count;
  int64_t source_stride;
  int64_t target_stride;
};

// A call moves one line, so the calls go along the shorter axis.
template <bool kTransposed, typename T>
__aicore__ inline void MoveFractalLines(const LocalTensor<T>& target, const LocalTensor<T>& source,
                                        FractalLine one, FractalLine other) {
  const FractalLine line = one.count >= other.count ? one : other;
  const FractalLine calls = one.count >= other.count ? other : one;
  LoadData2DParams params;
  params.repeatTimes = static_cast<uint8_t>(line.count);
  params.srcStride = static_cast<uint16_t>(line.source_stride);
  params.dstGap = static_cast<uint16_t>(line.target_stride - 1);
  params.ifTranspose = kTransposed;
  for (int64_t call = 0; call < calls.count; ++call) {
    LoadData(target[call * calls.target_stride * kPerFractal<T>],
             source[call * calls.source_stride * kPerFractal<T>], params);
  }
}

// The two fractals of a square of floats do not adjoin in L1, and only the move for convolutions
// can transpose them from there. To it the matrix is one row of pixels, under a filter of 1 x 1.
template <typename T>
__aicore__ inline void TransposeAsImage(const LocalTensor<T>& target, const LocalTensor<T>& source,
                                        MatrixShape shape, int64_t first_depth, int64_t extent,
                                        int64_t depth) {
  LoadData3DParamsV2<T> params;
  params.l1H = 1;
  params.l1W = static_cast<uint16_t>(shape.rows);
  params.channelSize = static_cast<uint16_t>(shape.columns);
  params.mStartPt = static_cast<uint16_t>(first_depth);
  params.mExtension = static_cast<uint16_t>(align(depth, 16));
  params.kExtension = static_cast<uint16_t>(extent);
  params.enTranspose = true;
  LoadData(target, source, params);
}

// On the 910B class.
template <bool kLeft, bool kTransposed, typename T>
__aicore__ inline void MoveOperandByLines(const LocalTensor<T>& target,
                                          const LocalTensor<T>& source, MatrixShape shape,
                                          int64_t first_depth, int64_t extent, int64_t depth) {
  const int64_t across = extent / 16;
  const int64_t deep = ceildiv(kTransposed ? align(depth, kSquareSide<T>) : depth, kPerBlock<T>);
  const int64_t extent_stride = kLeft ? deep : 1;
  const int64_t depth_stride = kLeft ? 1 : across;
  if constexpr (!kTransposed) {
    MoveFractalLines<false>(target, source[first_depth * shape.rows], {across, 1, extent_stride},
                            {deep, shape.rows / 16, depth_stride});
  } else if constexpr (sizeof(T) == 2) {
    MoveFractalLines<true>(target, source[first_depth * 16],
                           {across, shape.rows / 16, extent_stride}, {deep, 1, depth_stride});
  } else if constexpr (sizeof(T) == 4) {
    TransposeAsImage(target, source, shape, first_depth, extent, depth);
  } else {
    LoadData2dTransposeParams params;
    params.dstFracGap = static_cast<uint16_t>(extent_stride - 1);
    // Squares that the extent ends inside go first, as in MoveOperand.
    if (!kLeft && extent % 32 != 0) {
      params.repeatTimes = static_cast<uint8_t>(deep);
      params.srcStride = 1;
      params.dstGap = static_cast<uint16_t>(across - 1);
      LoadDataWithTranspose(target[(across - 1) * kPerFractal<T>],
                            source[(extent / 32 * shape.rows + first_depth) * 32], params);
      PipeBarrier<PIPE_MTE1>();
    }
    // In L0A the spare fractals lie past all the others.
    params.repeatTimes = static_cast<uint8_t>(kLeft ? ceildiv(extent, 32) : extent / 32);
    params.srcStride = static_cast<uint16_t>(shape.rows / 32);
    params.dstGap = static_cast<uint16_t>(2 * extent_stride - 1);
    for (int64_t k = 0; k < depth; k += 32) {
      LoadDataWithTranspose(target[k / 32 * depth_stride * kPerFractal<T>],
                            source[(first_depth + k) * 32], params);
    }
  }
}

// The instruction counts its length in `kUnitBytes`.
template <int64_t kUnitBytes, typename T>
__aicore__ inline void MoveBias(const LocalTensor<T>& table, const LocalTensor<T>& source,
                                int64_t columns) {
  constexpr int64_t kPerUnit = kUnitBytes / sizeof(T);
  DataCopy(table, source, DataCopyParams(1, static_cast<uint16_t>(columns / kPerUnit), 0, 0));
}

__aicore__ inline MmadParams BlockSizes(int64_t m, int64_t n, int64_t k, bool pads_depth) {
  MmadParams params;
  params.m = static_cast<uint16_t>(m);
  params.n = static_cast<uint16_t>(n);
  params.k = static_cast<uint16_t>(k);
  params.kDirectionAlign = pads_depth;
  return params;
}

// The next call would reach a small block's sums before this one has written them.
__aicore__ inline void FinishSmallBlock(const MmadParams& params) {
  if ((params.m / 16) * (params.n / 16) < 10) PipeBarrier<PIPE_M>();
}

template <typename Sum, typename T>
__aicore__ inline void MultiplyBlocks(const LocalTensor<Sum>& sums, const LocalTensor<T>& left,
                                      const LocalTensor<T>& right, MmadParams params, bool starts) {
  params.cmatrixInitVal = starts;
  Mmad(sums, left, right, params);
  FinishSmallBlock(params);
}

template <typename Sum, typename T>
__aicore__ inline void MultiplyOntoBias(const LocalTensor<Sum>& sums, const LocalTensor<T>& left,
                                        const LocalTensor<T>& right, const LocalTensor<Sum>& bias,
                                        MmadParams params, bool starts) {
  params.cmatrixInitVal = false;
  if (starts) {
    Mmad(sums, left, right, bias, params);
  } else {
    Mmad(sums, left, right, params);
  }
  FinishSmallBlock(params);
}

template <typename Params, QuantMode_t kConversion, bool kRelu, typename T, typename Sum>
__aicore__ inline void StoreMatrix(const GlobalTensor<T>& tensor, const LocalTensor<Sum>& sums,
                                   int64_t tile_rows, int64_t rows, int64_t columns,
                                   int64_t pitch) {
  Params params;
  params.nSize = static_cast<uint16_t>(columns);
  params.mSize = static_cast<uint16_t>(rows);
  params.srcStride = static_cast<uint16_t>(tile_rows);
  params.dstStride = static_cast<uint32_t>(rows > 1 ? pitch : columns);
  params.quantPre = kConversion;
  params.reluEn = kRelu;
  Fixpipe<T, Sum, CFG_ROW_MAJOR>(tensor, sums, params);
}

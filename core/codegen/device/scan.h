// CumSum, as Hillis and Steele's scan: each round adds a copy of the tile that is moved twice as
// far along the axis as the one before.

// A box of [lines, length, columns] in padded rows with no other gap. Along rows, a step is one
// element and `columns` is 1.
template <bool kAlongRows, typename Folder, typename T>
struct ScanSteps {
  __aicore__ inline ScanSteps(const LocalTensor<T>& dst, const int64_t (&box)[3],
                              const LocalTensor<uint8_t>& scratch)
      : sums(dst), lines(box[0]), length(box[1]), columns(box[2]) {
    step = kAlongRows ? 1 : align(columns, kPerBlock<T>);
    line = align(length * step, kPerBlock<T>);
    zeros = ViewAs<T>(scratch);
    moved = zeros[kPerBlock<T>];
    work = ViewAs<uint8_t>(moved[lines * line]);
  }

  // Fills `moved` with the sums, `distance` elements later, and zeros at the start of each line.
  __aicore__ inline void Move(int64_t distance) const {
    if (const int64_t count = lines * line - distance; count > 0) {
      if (kAlongRows && distance < kPerBlock<T>) {
        GatherBox(moved, distance, sums, 0, {count}, {1}, {1}, work);
      } else {
        DataCopy(moved[distance], sums, count);
      }
      PipeBarrier<PIPE_V>();
    }
    CopyBlocks(moved, 0, zeros, 0, {lines, distance}, {line, 1}, {0, 0});
    PipeBarrier<PIPE_V>();
  }

  __aicore__ inline void AddMoved() const {
    Folder::Apply(sums, sums, moved, lines * line, work);
    PipeBarrier<PIPE_V>();
  }

  // Writes the totals to the first step of each line of `moved`.
  __aicore__ inline void StartFrom(const LocalTensor<T>& totals, int64_t pitch) const {
    if constexpr (kAlongRows) {
      BroadcastRows(moved, 0, totals, 0, {lines, 1}, {line, 1}, {1, 0}, work);
    } else {
      CopyBlocks(moved, 0, totals, 0, {lines, columns}, {line, 1}, {pitch, 1});
    }
    PipeBarrier<PIPE_V>();
  }

  LocalTensor<T> sums;
  int64_t lines;
  int64_t length;
  int64_t columns;
  int64_t step;
  int64_t line;
  LocalTensor<T> zeros;
  LocalTensor<T> moved;
  LocalTensor<uint8_t> work;
};

// All of a scan's rounds. If it continues, it first adds the totals that are in `moved`.
struct FoldRounds {
  template <typename Scan>
  static __aicore__ inline void Run(const Scan& scan, bool continues) {
    if (continues) scan.AddMoved();
    for (int64_t steps = 1; steps < scan.length; steps *= 2) {
      scan.Move(steps * scan.step);
      scan.AddMoved();
    }
  }
};

// The same for 64-bit integers that no instruction adds, with WordFold. It scans their words apart,
// and then adds the low words' carries, which it finds from a scan of those words' top halves. A
// line is too short for such a sum to overflow. It takes the size of the sums from `work`.
struct WordRounds {
  template <bool kAlongRows, typename T>
  static __aicore__ inline void Run(ScanSteps<kAlongRows, WordFold, T> scan, bool continues) {
    const int32_t n = scan.lines * scan.line;
    const Words sums = ViewAs<int32_t>(scan.sums);
    const Words tops = ViewAs<int32_t>(scan.work);
    const Words spare = ViewAs<int32_t>(scan.moved);
    scan.work = scan.work[8 * n];
    ShiftWords<Shift::kRight>(tops, sums, 16, 2 * n);
    PipeBarrier<PIPE_V>();
    if (continues) {
      scan.AddMoved();
      ShiftWords<Shift::kRight>(spare, spare, 16, 2 * n);
      PipeBarrier<PIPE_V>();
      Add(tops, tops, spare, 2 * n);
      PipeBarrier<PIPE_V>();
    }
    FoldRounds::Run(scan, false);
    scan.sums = ViewAs<T>(tops);
    FoldRounds::Run(scan, false);

    // The sum of the bottom halves is what the top ones leave of the wrapped sum.
    ShiftWords<Shift::kLeft>(spare, tops, 16, 2 * n);
    PipeBarrier<PIPE_V>();
    Sub(spare, sums, spare, 2 * n);
    PipeBarrier<PIPE_V>();
    ShiftWords<Shift::kRight>(spare, spare, 16, 2 * n);
    PipeBarrier<PIPE_V>();
    Add(spare, spare, tops, 2 * n);
    PipeBarrier<PIPE_V>();
    KeepLowBits(tops, ViewAs<int64_t>(spare), n);
    PipeBarrier<PIPE_V>();
    ShiftWords<Shift::kRight>(tops, tops, 16, n);
    PipeBarrier<PIPE_V>();
    AddToHighWords(sums, tops, 0x1p32f, ViewAs<int64_t>(spare), n);
    PipeBarrier<PIPE_V>();
  }
};

// What a scan does with each line's running total.
enum class Totals { kUnused, kWritten, kContinued };

// The running sums along a box's middle axis. `totals` is dense along rows, and else has padded
// rows. Scratch: a block, the size of `dst`, and what GatherBox and the rounds need.
template <bool kAlongRows, typename Folder, typename Rounds = FoldRounds, typename T>
__aicore__ inline void RunningSums(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                                   const int64_t (&box)[3], const int64_t (&src_strides)[3],
                                   bool is_exclusive, Totals use, const LocalTensor<T>& totals,
                                   int64_t totals_pitch, const LocalTensor<uint8_t>& scratch) {
  const ScanSteps<kAlongRows, Folder, T> scan(dst, box, scratch);
  if constexpr (kAlongRows) {
    CopyBlocks(dst, 0, src, 0, {box[0], box[1]}, {scan.line, 1}, {src_strides[0], 1});
  } else {
    CopyBlocks(dst, 0, src, 0, box, {scan.line, scan.step, 1}, src_strides);
  }
  Duplicate(ViewAs<int32_t>(scan.zeros), 0, 8);
  if (use == Totals::kContinued)
    Duplicate(ViewAs<int32_t>(scan.moved), 0, scan.lines * scan.line * sizeof(T) / 4);
  PipeBarrier<PIPE_V>();
  if (use == Totals::kContinued) scan.StartFrom(totals, totals_pitch);
  Rounds::Run(scan, use == Totals::kContinued);
  if (is_exclusive) {
    scan.Move(scan.step);
    if (use == Totals::kContinued) scan.StartFrom(totals, totals_pitch);
  }
  if (use != Totals::kUnused) {
    const int64_t last = (scan.length - 1) * scan.step;
    if constexpr (kAlongRows) {
      GatherBox(totals, 0, dst, last, {scan.lines}, {1}, {scan.line}, scan.work);
    } else {
      CopyBlocks(totals, 0, dst, last, {scan.lines, box[2]}, {totals_pitch, 1}, {scan.line, 1});
    }
    if (is_exclusive) PipeBarrier<PIPE_V>();
  }
  if (is_exclusive) DataCopy(dst, scan.moved, scan.lines * scan.line);
}

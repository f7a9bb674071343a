// The exact remainder of floats, by long division of their significands.

// |x| = significand * 2^(exponent - 149), for subnormals too.
__aicore__ inline void Decompose(const Words& significand, const Words& exponent, const Floats& x,
                                 const Words& spare, int32_t n) {
  ShiftWords<Shift::kLeft>(significand, x, 1, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(exponent, significand, 24, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRight>(significand, significand, 1, n);
  Adds(exponent, exponent, -1, n);
  PipeBarrier<PIPE_V>();
  Maxs(exponent, exponent, 0, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kLeft>(spare, exponent, 23, n);
  PipeBarrier<PIPE_V>();
  Sub(significand, significand, spare, n);
}

// C's fmod, where the exponents differ by at most 20 * kSteps.
template <int kSteps>
__aicore__ inline void RemainderOf(const Floats& dst, const Floats& x, const Floats& y,
                                   Arena scratch, int32_t n) {
  const Words rest = scratch.Take<int32_t>(n);
  const Words places = scratch.Take<int32_t>(n);
  const Words divisor = scratch.Take<int32_t>(n);
  const Words exponent = scratch.Take<int32_t>(n);
  const Floats real_divisor = scratch.Take<float>(n);
  const Floats t = scratch.Take<float>(n);
  const Floats u = scratch.Take<float>(n);
  const BitMask bits = scratch.TakeBits(n);
  const Words t_word = ViewAs<int32_t>(t);
  const Words u_word = ViewAs<int32_t>(u);
  Decompose(rest, places, x, t_word, n);
  Decompose(divisor, exponent, y, u_word, n);
  PipeBarrier<PIPE_V>();
  Sub(places, places, exponent, n);
  Cast(real_divisor, divisor, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Maxs(places, places, 0, n);

  // Each step brings down some places, and takes off the nearest multiple of the divisor, as a
  // float estimates it. The products wrap, but their difference is small and so exact.
  for (int step = 0; step <= kSteps; ++step) {
    PipeBarrier<PIPE_V>();
    Mins(u_word, places, step == 0 ? 0 : 20, n);
    Cast(t, rest, RoundMode::CAST_RINT, n);
    PipeBarrier<PIPE_V>();
    Sub(places, places, u_word, n);
    Div(t, t, real_divisor, n);
    PipeBarrier<PIPE_V>();
    Adds(u_word, u_word, 127, n);
    PipeBarrier<PIPE_V>();
    ShiftWords<Shift::kLeft>(u, u_word, 23, n);
    PipeBarrier<PIPE_V>();
    Mul(t, t, u, n);
    PipeBarrier<PIPE_V>();
    Cast(t_word, t, RoundMode::CAST_RINT, n);
    Cast(u_word, u, RoundMode::CAST_RINT, n);
    PipeBarrier<PIPE_V>();
    Mul(t_word, t_word, divisor, n);
    Mul(rest, rest, u_word, n);
    PipeBarrier<PIPE_V>();
    Sub(rest, rest, t_word, n);
  }

  // A negative rest is one divisor short. Then it takes the divisor's scale.
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kRightSigned>(t, rest, 31, n);
  Adds(exponent, exponent, 1, n);
  PipeBarrier<PIPE_V>();
  AndBits(t_word, t_word, divisor, n);
  ShiftWords<Shift::kLeft>(u, exponent, 23, n);
  PipeBarrier<PIPE_V>();
  Add(rest, rest, t_word, n);
  PipeBarrier<PIPE_V>();
  Cast(t, rest, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Muls(t, t, 0x1p-23f, n);
  PipeBarrier<PIPE_V>();
  Mul(t, t, u, n);
  PipeBarrier<PIPE_V>();

  // An x below y is its own remainder, and a y of 0 or NaN gives NaN.
  const Floats& size_of_y = real_divisor;
  Abs(u, x, n);
  Abs(size_of_y, y, n);
  PipeBarrier<PIPE_V>();
  CompareAll(bits, u, size_of_y, CMPMODE::LT, n);
  PipeBarrier<PIPE_V>();
  SelectBits(t, bits, u, t, scratch, n);
  PipeBarrier<PIPE_V>();
  CompareAll(bits, size_of_y, 0.0f, CMPMODE::GT, n);
  // This zero has the sign of x, and is NaN if x is not finite.
  Muls(u, x, 0.0f, n);
  PipeBarrier<PIPE_V>();
  SelectBits(t, bits, t, __builtin_nanf(""), scratch, n);
  PipeBarrier<PIPE_V>();
  OrBits(dst, t, u, n);
}

// Functions of floats. Those that take Floats are applied through MapFloats or MapFloatPairs. The
// coefficients are minimax fits by the Remez exchange, with the highest power first.

// The Reciprocal and Rsqrt instructions are good to only a few digits.
template <typename T>
__aicore__ inline void OneOver(const LocalTensor<T>& dst, const LocalTensor<T>& x, Arena scratch,
                               int32_t n) {
  IssueBlocks<Operation::kDiv>(dst, 1, BlockOf(static_cast<T>(1.0f), scratch), 0, x, 1, n);
}

template <typename T>
__aicore__ inline void OneOverSqrt(const LocalTensor<T>& dst, const LocalTensor<T>& x,
                                   Arena scratch, int32_t n) {
  Sqrt(dst, x, n);
  OneOver(dst, dst, scratch, n);
}

__aicore__ inline void Logistic(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  Muls(dst, x, -1.0f, n);
  PipeBarrier<PIPE_V>();
  Exp(dst, dst, n);
  PipeBarrier<PIPE_V>();
  Adds(dst, dst, 1.0f, n);
  OneOver(dst, dst, scratch, n);
}

// These four serve halves on a chip that would flush the subnormal ones.
__aicore__ inline void ExpOf(const Floats& dst, const Floats& x, Arena, int32_t n) {
  Exp(dst, x, n);
}

__aicore__ inline void LnOf(const Floats& dst, const Floats& x, Arena, int32_t n) { Ln(dst, x, n); }

__aicore__ inline void SqrtOf(const Floats& dst, const Floats& x, Arena, int32_t n) {
  Sqrt(dst, x, n);
}

__aicore__ inline void QuotientOf(const Floats& dst, const Floats& x, const Floats& y, Arena,
                                  int32_t n) {
  Div(dst, x, y, n);
}

// Scales even the least subnormal past 1, and then clamps.
template <typename T>
__aicore__ inline void SignOfReal(const LocalTensor<T>& dst, const LocalTensor<T>& x, int32_t n) {
  const T scale = static_cast<T>(sizeof(T) == sizeof(half) ? 0x1p15f : 0x1p127f);
  Muls(dst, x, scale, n);
  PipeBarrier<PIPE_V>();
  Muls(dst, dst, scale, n);
  PipeBarrier<PIPE_V>();
  // This turns -0 into 0.
  Adds(dst, dst, static_cast<T>(0.0f), n);
  PipeBarrier<PIPE_V>();
  ClampTo(dst, dst, static_cast<T>(-1.0f), static_cast<T>(1.0f), n);
}

// The cast loses the sign of a zero, so the operand's sign is put back.
template <RoundMode kMode>
__aicore__ inline void RoundedOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  const Floats sign = scratch.Take<float>(n);
  ShiftWords<Shift::kRight>(sign, x, 31, n);
  PipeBarrier<PIPE_V>();
  ShiftWords<Shift::kLeft>(sign, sign, 31, n);
  Cast(dst, x, kMode, n);
  PipeBarrier<PIPE_V>();
  OrBits(dst, dst, sign, n);
}

// By Horner's rule. With more than two terms, `dst` is apart from `x`.
template <size_t kTerms>
__aicore__ inline void Polynomial(const Floats& dst, const Floats& x,
                                  const float (&coefficients)[kTerms], Arena scratch, int32_t n) {
  Muls(dst, x, coefficients[0], n);
  PipeBarrier<PIPE_V>();
  Adds(dst, dst, coefficients[1], n);
  for (size_t i = 2; i < kTerms; ++i) {
    const Floats coefficient = BlockOf(coefficients[i], scratch);
    scratch.TakeBytes(32);
    IssueBlocks<Operation::kFusedMulAdd>(dst, 1, x, 1, coefficient, 0, n);
  }
}

// (exp(2x) - 1) / (exp(2x) + 1), which is 1 in float from x = 10 on. Near 0 that cancels, so below
// |x| = 0.2 it is x P(x^2), which is within 1.3e-7 of the result.
__aicore__ inline void TanhOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  const Floats power = scratch.Take<float>(n);
  const Floats near_zero = scratch.Take<float>(n);
  const BitMask is_near_zero = scratch.TakeBits(n);
  Mul(power, x, x, n);
  PipeBarrier<PIPE_V>();
  CompareAll(is_near_zero, power, 0.04f, CMPMODE::LT, n);
  Polynomial(near_zero, power, {0.130379653f, -0.333296961f, 1.0f}, scratch, n);
  PipeBarrier<PIPE_V>();
  Mul(near_zero, near_zero, x, n);
  Mins(power, x, 10.0f, n);
  PipeBarrier<PIPE_V>();
  Muls(power, power, 2.0f, n);
  PipeBarrier<PIPE_V>();
  Exp(power, power, n);
  PipeBarrier<PIPE_V>();
  Adds(dst, power, -1.0f, n);
  PipeBarrier<PIPE_V>();
  Adds(power, power, 1.0f, n);
  PipeBarrier<PIPE_V>();
  Div(dst, dst, power, n);
  PipeBarrier<PIPE_V>();
  SelectBits(dst, is_near_zero, near_zero, dst, scratch, n);
}

// x P(x^2) / Q(x^2), which reaches 1 at x = 3.9.
__aicore__ inline void ErfOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  const Floats square = scratch.Take<float>(n);
  const Floats sum = scratch.Take<float>(n);
  ClampTo(dst, x, -3.9f, 3.9f, n);
  PipeBarrier<PIPE_V>();
  Mul(square, dst, dst, n);
  PipeBarrier<PIPE_V>();
  Polynomial(
      sum, square,
      {2.06652612e-06f, 0.000285062997f, 0.00373826339f, 0.0526678376f, 0.189664543f, 1.12837911f},
      scratch, n);
  PipeBarrier<PIPE_V>();
  Mul(dst, dst, sum, n);
  PipeBarrier<PIPE_V>();
  Polynomial(sum, square,
             {3.82706094e-05f, 0.00115736108f, 0.0149141094f, 0.113818064f, 0.501418591f, 1.0f},
             scratch, n);
  PipeBarrier<PIPE_V>();
  Div(dst, dst, sum, n);
  PipeBarrier<PIPE_V>();
  ClampTo(dst, dst, -1.0f, 1.0f, n);
}

// x / (1 + exp(x P(x^2))). Unlike 1 + erf and 1 + tanh, this does not cancel far below zero.
template <size_t kTerms>
__aicore__ inline void GeluWith(const Floats& dst, const Floats& x,
                                const float (&coefficients)[kTerms], Arena scratch, int32_t n) {
  const Floats square = scratch.Take<float>(n);
  const Floats gate = kTerms == 2 ? square : scratch.Take<float>(n);
  Mul(square, x, x, n);
  PipeBarrier<PIPE_V>();
  Polynomial(gate, square, coefficients, scratch, n);
  PipeBarrier<PIPE_V>();
  Mul(gate, gate, x, n);
  PipeBarrier<PIPE_V>();
  Exp(gate, gate, n);
  PipeBarrier<PIPE_V>();
  Adds(gate, gate, 1.0f, n);
  PipeBarrier<PIPE_V>();
  Div(dst, x, gate, n);
}

// The fit is within 3e-8 of the normal distribution's integral.
__aicore__ inline void ErfGeluOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  GeluWith(dst, x,
           {-3.51240925e-09f, 2.64528978e-07f, -7.92951687e-06f, 0.000110612542f, 6.51895753e-05f,
            -0.0726661682f, -1.59576988f},
           scratch, n);
}

// The coefficients are -2 sqrt(2 / pi) times 0.044715 and 1.
__aicore__ inline void TanhGeluOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  GeluWith(dst, x, {-0.0713548163f, -1.59576912f}, scratch, n);
}

// sin(x + kQuarterTurns * pi / 2), or NaN if |x| is 2^31 or more. The integer nearest to x becomes
// a 32-bit phase, in which whole turns wrap away exactly. The rest of x stays a float.
template <int32_t kQuarterTurns>
__aicore__ inline void SineOf(const Floats& dst, const Floats& x, Arena scratch, int32_t n) {
  constexpr int32_t kQuarterTurn = 1 << 30;
  const Words phase = scratch.Take<int32_t>(n);
  const Floats t = scratch.Take<float>(n);
  const Floats u = scratch.Take<float>(n);
  const Words t_word = ViewAs<int32_t>(t);
  // u becomes NaN out of range, and is a zero within it.
  Muls(u, x, 0x1p97f, n);
  Cast(phase, x, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Muls(u, u, 0.0f, n);
  Cast(t, phase, RoundMode::CAST_RINT, n);
  PipeBarrier<PIPE_V>();
  Sub(dst, x, t, n);

  // A radian is 683565276 - 0.42356837 steps. The phase runs backwards, which keeps sin(-0) = -0.
  Muls(phase, phase, -683565276, n);
  PipeBarrier<PIPE_V>();
  Add(dst, dst, u, n);
  Muls(t, t, 0.42356837f, n);
  PipeBarrier<PIPE_V>();
  Cast(t_word, t, RoundMode::CAST_RINT, n);
  Adds(phase, phase, -kQuarterTurns * kQuarterTurn, n);
  PipeBarrier<PIPE_V>();
  Add(phase, phase, t_word, n);
  PipeBarrier<PIPE_V>();

  // The nearest number of half turns gives the sign, and what is left joins the rest of x.
  ShiftWords<Shift::kLeft>(t, phase, 1, n);
  PipeBarrier<PIPE_V>();
  Cast(t, t_word, RoundMode::CAST_RINT, n);
  Adds(phase, phase, kQuarterTurn, n);
  PipeBarrier<PIPE_V>();
  Muls(t, t, 3.14159265f * 0x1p-32f, n);
  ShiftWords<Shift::kRight>(phase, phase, 31, n);
  PipeBarrier<PIPE_V>();
  Sub(dst, dst, t, n);
  ShiftWords<Shift::kLeft>(phase, phase, 31, n);
  PipeBarrier<PIPE_V>();

  Mul(t, dst, dst, n);
  PipeBarrier<PIPE_V>();
  Polynomial(u, t, {2.49307368e-06f, -0.000197423127f, 0.00833182782f, -0.166665927f, 1.0f},
             scratch, n);
  PipeBarrier<PIPE_V>();
  Mul(dst, dst, u, n);
  PipeBarrier<PIPE_V>();
  ClampTo(dst, dst, -1.0f, 1.0f, n);
  PipeBarrier<PIPE_V>();
  Add(ViewAs<int32_t>(dst), ViewAs<int32_t>(dst), phase, n);
}

// exp(y ln |x|), with the special cases of C's pow.
__aicore__ inline void PowerOf(const Floats& dst, const Floats& x, const Floats& y, Arena scratch,
                               int32_t n) {
  const Floats power = scratch.Take<float>(n);
  const Floats exponent = scratch.Take<float>(n);
  const Words below = scratch.Take<int32_t>(n);
  const Words sign = scratch.Take<int32_t>(n);
  const BitMask bits = scratch.TakeBits(n);
  const BitMask more_bits = scratch.TakeBits(n);
  const int32_t bytes = ceildiv(n, 8);

  // x^0 and 1^y are 1, even for NaN. A finite stand-in for infinity does the same for (-1)^inf.
  CompareAll(bits, y, 0.0f, CMPMODE::EQ, n);
  CompareAll(more_bits, x, 1.0f, CMPMODE::EQ, n);
  Abs(power, x, n);
  ClampTo(exponent, y, -0x1p100f, 0x1p100f, n);
  Ln(power, power, n);
  OrBits(bits, bits, more_bits, bytes);
  PipeBarrier<PIPE_V>();
  Mul(power, power, exponent, n);
  NotBits(bits, bits, bytes);
  PipeBarrier<PIPE_V>();
  SelectBits(power, bits, power, 0.0f, scratch, n);
  // Every float from 2^24 on is an even integer.
  ClampTo(exponent, exponent, -0x1p24f, 0x1p24f, n);
  PipeBarrier<PIPE_V>();
  Exp(power, power, n);

  // An odd power keeps the base's sign. A finite negative base has no fractional power.
  const Words above = ViewAs<int32_t>(exponent);
  Cast(below, exponent, RoundMode::CAST_FLOOR, n);
  CompareAll(bits, x, 0.0f, CMPMODE::LT, n);
  CompareAll(more_bits, x, -0x1.fffffep127f, CMPMODE::GE, n);
  PipeBarrier<PIPE_V>();
  Cast(above, exponent, RoundMode::CAST_CEIL, n);
  AndBits(bits, bits, more_bits, bytes);
  PipeBarrier<PIPE_V>();
  Mul(sign, below, above, n);
  Sub(below, above, below, n);
  PipeBarrier<PIPE_V>();
  constexpr int32_t kTopBit = -2147483647 - 1;
  constexpr int32_t kNanBits = 0x7FC00000;
  Muls(sign, sign, kTopBit, n);
  Muls(below, below, kNanBits, n);
  PipeBarrier<PIPE_V>();
  const Floats nan_or_zero = ViewAs<float>(below);
  AndBits(sign, sign, ViewAs<int32_t>(x), n);
  SelectBits(nan_or_zero, bits, nan_or_zero, 0.0f, scratch, n);
  PipeBarrier<PIPE_V>();
  OrBits(power, power, nan_or_zero, n);
  PipeBarrier<PIPE_V>();
  OrBits(dst, power, ViewAs<float>(sign), n);
}

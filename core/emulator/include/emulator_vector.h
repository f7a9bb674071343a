// The vector calls that work lane by lane. Most have a count form and a strided form.
#pragma once

#include <cstdint>

#include "emulator_params.h"

// clang-format off
#define TILESMITH_CALL(op, ...) tilesmith_runtime->Vector({site, emu::Op::op, __VA_ARGS__})
#define TILESMITH_DST {dst.raw, p.dstBlkStride, p.dstRepStride}
#define TILESMITH_SRC {a.raw, p.srcBlkStride, p.srcRepStride}
#define TILESMITH_SRC0 {a.raw, p.src0BlkStride, p.src0RepStride}
#define TILESMITH_SRC1 {b.raw, p.src1BlkStride, p.src1RepStride}

namespace AscendC {

// `...` is the call's type parameters, and S the sources' type.
#define TILESMITH_BINARY(Name, S, ...)                                                             \
  template <__VA_ARGS__>                                                                           \
  void Name(const LocalTensor<T>& dst, const LocalTensor<S>& a, const LocalTensor<S>& b,           \
            const int32_t& count, TILESMITH_SITE) {                                                \
    TILESMITH_CALL(k##Name, emu::Count(count), {dst.raw}, {a.raw}, {b.raw});                       \
  }                                                                                                \
  template <__VA_ARGS__, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<S>& a, const LocalTensor<S>& b,           \
            emu::Mask mask, uint8_t repeats, const BinaryRepeatParams& p, TILESMITH_SITE) {        \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC0, TILESMITH_SRC1); \
  }

#define TILESMITH_WITH_SCALAR(Name, S, ...)                                                        \
  template <__VA_ARGS__, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<S>& a, const S& b, const int32_t& count,  \
            TILESMITH_SITE) {                                                                      \
    TILESMITH_CALL(k##Name, emu::Count(count, isSetMask), {dst.raw}, {a.raw}, emu::Scalar(b));     \
  }                                                                                                \
  template <__VA_ARGS__, bool isSetMask = true>                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<S>& a, const S& b, emu::Mask mask,        \
            uint8_t repeats, const UnaryRepeatParams& p, TILESMITH_SITE) {                         \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC, emu::Scalar(b)); \
  }

#define TILESMITH_SCALAR_FIRST(Name)                                                               \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const T& b, const LocalTensor<T>& a, const int32_t& count,  \
            TILESMITH_SITE) {                                                                      \
    TILESMITH_CALL(k##Name, emu::Count(count), {dst.raw}, emu::Scalar(b), {a.raw});                \
  }                                                                                                \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const T& b, const LocalTensor<T>& a, emu::Mask mask,        \
            uint8_t repeats, const UnaryRepeatParams& p, TILESMITH_SITE) {                         \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), TILESMITH_DST, emu::Scalar(b), TILESMITH_SRC); \
  }

#define TILESMITH_UNARY(Name)                                                                      \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& a, const int32_t& count,              \
            TILESMITH_SITE) {                                                                      \
    TILESMITH_CALL(k##Name, emu::Count(count), {dst.raw}, {a.raw});                                \
  }                                                                                                \
  template <typename T, bool isSetMask = true>                                                     \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& a, emu::Mask mask, uint8_t repeats,   \
            const UnaryRepeatParams& p, TILESMITH_SITE) {                                          \
    TILESMITH_CALL(k##Name, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC);               \
  }

TILESMITH_BINARY(Add, T, typename T)
TILESMITH_BINARY(Sub, T, typename T)
TILESMITH_BINARY(Mul, T, typename T)
TILESMITH_BINARY(Div, T, typename T)
TILESMITH_BINARY(Max, T, typename T)
TILESMITH_BINARY(Min, T, typename T)
TILESMITH_BINARY(And, T, typename T)
TILESMITH_BINARY(Or, T, typename T)
TILESMITH_BINARY(FusedMulAdd, T, typename T)
TILESMITH_BINARY(MulAddDst, U, typename T, typename U)
TILESMITH_WITH_SCALAR(Adds, T, typename T)
TILESMITH_WITH_SCALAR(Muls, T, typename T)
TILESMITH_WITH_SCALAR(Maxs, T, typename T)
TILESMITH_WITH_SCALAR(Mins, T, typename T)
TILESMITH_WITH_SCALAR(LeakyRelu, T, typename T)
TILESMITH_WITH_SCALAR(ShiftLeft, T, typename T)
TILESMITH_WITH_SCALAR(ShiftRight, T, typename T)
TILESMITH_WITH_SCALAR(Axpy, U, typename T, typename U)
TILESMITH_UNARY(Exp)
TILESMITH_UNARY(Ln)
TILESMITH_UNARY(Sqrt)
TILESMITH_UNARY(Rsqrt)
TILESMITH_UNARY(Reciprocal)
TILESMITH_UNARY(Abs)
TILESMITH_UNARY(Relu)
TILESMITH_UNARY(Not)

template <typename T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& a, const T& b, emu::Mask mask,
                uint8_t repeats, const UnaryRepeatParams& p, bool rounds, TILESMITH_SITE) {
  TILESMITH_CALL(kShiftRight, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC, emu::Scalar(b), rounds);
}

#if __NPU_ARCH__ == 3510
TILESMITH_WITH_SCALAR(Subs, T, typename T)
TILESMITH_WITH_SCALAR(Divs, T, typename T)
TILESMITH_WITH_SCALAR(Ands, T, typename T)
TILESMITH_WITH_SCALAR(Ors, T, typename T)
TILESMITH_SCALAR_FIRST(Subs)
TILESMITH_SCALAR_FIRST(Divs)

template <typename T>
void Neg(const LocalTensor<T>& dst, const LocalTensor<T>& a, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kNeg, emu::Count(count), {dst.raw}, {a.raw});
}
template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& a, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kCopy, emu::Count(count), {dst.raw}, {a.raw});
}
#endif

template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& a, emu::ConstMask mask, uint8_t repeats,
          const CopyRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kCopy, mask(repeats, isSetMask), {dst.raw, p.dstStride, p.dstRepeatSize},
                 {a.raw, p.srcStride, p.srcRepeatSize});
}

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& value, const int32_t& count, TILESMITH_SITE) {
  TILESMITH_CALL(kDuplicate, emu::Count(count), {dst.raw}, emu::Scalar(value));
}
template <typename T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const T& value, emu::Mask mask, uint8_t repeats,
               uint16_t block_stride, uint8_t repeat_stride, TILESMITH_SITE) {
  TILESMITH_CALL(kDuplicate, mask(repeats, isSetMask), {dst.raw, block_stride, repeat_stride}, emu::Scalar(value));
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& a, const RoundMode& mode, uint32_t count,
          TILESMITH_SITE) {
  TILESMITH_CALL(kCast, emu::Count(count), {dst.raw}, {a.raw}, emu::kAbsent, static_cast<int>(mode));
}
template <typename T, typename U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& a, const RoundMode& mode,
          emu::ConstMask mask, uint8_t repeats, const UnaryRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kCast, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC, emu::kAbsent, static_cast<int>(mode));
}

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kCompare, emu::Count(count), {dst.raw}, {a.raw}, {b.raw}, static_cast<int>(mode));
}
template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode,
             emu::ConstMask mask, uint8_t repeats, const BinaryRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kCompare, mask(repeats, isSetMask), {dst.raw}, TILESMITH_SRC0, TILESMITH_SRC1, static_cast<int>(mode));
}

#define TILESMITH_COMPARES(Name)                                                                   \
  template <typename T, typename U>                                                                \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& a, T b, CMPMODE mode, uint32_t count, \
            TILESMITH_SITE) {                                                                      \
    TILESMITH_CALL(kCompares, emu::Count(count), {dst.raw}, {a.raw}, emu::Scalar(b), static_cast<int>(mode)); \
  }                                                                                                \
  template <typename T, typename U, bool isSetMask = true>                                         \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& a, T b, CMPMODE mode,                 \
            emu::ConstMask mask, uint8_t repeats, const UnaryRepeatParams& p, TILESMITH_SITE) {    \
    TILESMITH_CALL(kCompares, mask(repeats, isSetMask), {dst.raw}, TILESMITH_SRC, emu::Scalar(b), static_cast<int>(mode)); \
  }
TILESMITH_COMPARES(Compares)
TILESMITH_COMPARES(CompareScalar)

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kSelect, emu::Count(count), {dst.raw}, {a.raw}, {b.raw}, static_cast<int>(mode), {bits.raw});
}
template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b,
            SELMODE mode, uint32_t count, TILESMITH_SITE) {
  TILESMITH_CALL(kSelect, emu::Count(count), {dst.raw}, {a.raw}, emu::Scalar(b), static_cast<int>(mode), {bits.raw});
}
template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, emu::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kSelect, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC0, TILESMITH_SRC1, static_cast<int>(mode), {bits.raw});
}
template <typename T, typename U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& a, T b,
            SELMODE mode, emu::Mask mask, uint8_t repeats, const BinaryRepeatParams& p, TILESMITH_SITE) {
  TILESMITH_CALL(kSelect, mask(repeats, isSetMask), TILESMITH_DST, TILESMITH_SRC0, emu::Scalar(b), static_cast<int>(mode), {bits.raw});
}
// clang-format on

}  // namespace AscendC

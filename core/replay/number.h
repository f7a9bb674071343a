// What each dtype holds.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "core/base/dtype.h"

namespace tilesmith::replay {

// One element of a dtype that is known from context: an integer, or the bits of a double.
using Word = int64_t;

inline double AsReal(Word word) { return std::bit_cast<double>(word); }
inline Word AsWord(double real) { return std::bit_cast<Word>(real); }

// To nearest even, in a float dtype.
double RoundTo(DType dtype, double real);
// The low bits that an integer dtype keeps.
Word WrapTo(DType dtype, uint64_t bits);
// Cast, as kernel.proto defines it.
Word Convert(Word word, DType from, DType to);

// Little-endian.
Word Decode(DType dtype, const uint8_t* bytes);
void Encode(DType dtype, Word word, uint8_t* bytes);

bool IsTrue(DType dtype, Word word);
bool IsNan(DType dtype, Word word);
// A total order but for NaN; -0 comes before +0.
bool Precedes(DType dtype, Word left, Word right);
// ArgMax's order: NaN is greatest, and the zeros tie.
bool Beats(DType dtype, Word challenger, Word best);
std::string Print(DType dtype, Word word);

// What Clip compares with where a bound is left out.
Word Extreme(DType dtype, bool highest);

}  // namespace tilesmith::replay

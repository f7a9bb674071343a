// The calls that compute or move data. Each checks its arguments, runs, and charges its pipe.
#pragma once

#include <cstdint>

#include "core/emulator/core.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/tpipe.h"

namespace tilesmith::emulator {

// copies.cc
void RunCopy(Core& core, const CopyCall& call);

// elementwise.cc
void RunElementwise(Core& core, const VectorCall& call);
// NaN wins, and -0 is less than +0.
double Greatest(double a, double b);
double Least(double a, double b);

// select.cc
void RunCompare(Core& core, const VectorCall& call);
void RunSelect(Core& core, const VectorCall& call);

// cast.cc
void RunCast(Core& core, const VectorCall& call);

// reduce.cc
void RunWholeReduce(Core& core, const VectorCall& call);
void RunBlockReduce(Core& core, const VectorCall& call);

// rearrange.cc
void RunVectorCopy(Core& core, const VectorCall& call);
void RunBrcb(Core& core, const VectorCall& call);
void RunCreateVecIndex(Core& core, TPipe& tpipe, const VectorCall& call);
void RunGather(Core& core, const VectorCall& call);
uint64_t RunGatherMask(Core& core, const VectorCall& call);
void RunTranspose(Core& core, const VectorCall& call);
void RunTransDataTo5HD(Core& core, const TPipe& tpipe, const TransposeCall& call);

// sort.cc
void RunSort32(Core& core, const VectorCall& call);
void RunMrgSort(Core& core, const MergeCall& call);

// math.cc
void RunMath(Core& core, const VectorCall& call);
void RunCumSum(Core& core, const MatrixCall& call);
void RunBroadcast(Core& core, const MatrixCall& call);

}  // namespace tilesmith::emulator

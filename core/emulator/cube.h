// The cube core's calls. Each checks its arguments, runs, and charges its pipe.
#pragma once

#include <cstdint>

#include "core/emulator/core.h"
#include "core/emulator/include/emulator_cube_calls.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {

// An operand's fractal is 16 rows of one block. A result's has 16 elements of 4 B in each row.
inline constexpr int64_t kFractalRows = 16;
inline constexpr int64_t kFractalBytes = kFractalRows * kBlockBytes;
inline constexpr int64_t kResultRowBytes = kFractalRows * 4;

// cube_loads.cc
void RunNd2Nz(Core& core, const Nd2NzCall& call);
void RunFill(Core& core, const FillCall& call);
// From L1 to the bias table or the fixpipe buffer.
void RunTableCopy(Core& core, const CopyCall& call);

// fractal_moves.cc
void RunLoadData(Core& core, const FractalRunCall& call);
void RunLoadData(Core& core, const FractalGridCall& call);
void RunLoadData(Core& core, const ImageCall& call);

// mmad.cc
void RunMmad(Core& core, const MmadCall& call);

// fixpipe.cc
void RunFixpipe(Core& core, const FixpipeCall& call);

}  // namespace tilesmith::emulator

// Ascend C for the CPU: the part of the public API that Tilesmith's emulator knows.
#pragma once

#include "emulator_copies.h"
#include "emulator_cube.h"
#include "emulator_fixpipe.h"
#include "emulator_kernel.h"
#include "emulator_math.h"
#include "emulator_params.h"
#include "emulator_tensors.h"
#include "emulator_vector.h"

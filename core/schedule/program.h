#pragma once

#include "core/schedule/schedule.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith {

v1::Program WriteProgram(const Schedule& schedule);

}  // namespace tilesmith

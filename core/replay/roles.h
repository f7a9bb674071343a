#pragma once

#include "core/replay/model.h"

namespace tilesmith::replay {

// Gives each value its Role, from the ops that use it back to the inputs.
void MarkRoles(Model& model);

}  // namespace tilesmith::replay

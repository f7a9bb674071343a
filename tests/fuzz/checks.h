// What must hold for any input. Each check gives what is wrong, or nothing.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace tilesmith::test {

// If `text` parses, then printing, simplifying and flattening it keep its value.
std::string CheckExpression(absl::string_view text);

// The answer is a refusal with a reason, or plans that fit and replay right; a client can read it;
// and the caches do not change it.
std::string CheckTile(absl::string_view encoded);

// The same request's graph as a whole model gets a refusal with a reason, or kernels that are no
// slower than one for each op and, if they are small, replay to the graph's own results.
std::string CheckModel(absl::string_view encoded);

}  // namespace tilesmith::test

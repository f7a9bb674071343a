#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith::model {

using DimSizes = std::map<std::string, int64_t>;

// The same graph with a dim in the place of each large static size or stride, so that graphs which
// differ only in those become equal. The new dims are added to `dims`.
v1::Graph WithSizesAsDims(v1::Graph graph, DimSizes& dims);

}  // namespace tilesmith::model

// Padding, convolutions and pooling. A sliding window is a strided view of the padded input, so a
// convolution is a copy of that view and a product, and pooling is a reduction of it.
#pragma once

#include <vector>

#include "core/model/composites.h"

namespace tilesmith::model {

std::vector<Term> ExpandPad(const Composite& op);
std::vector<Term> ExpandConv(const Composite& op);
std::vector<Term> ExpandConvTranspose(const Composite& op);
std::vector<Term> ExpandMaxPool(const Composite& op);
std::vector<Term> ExpandAveragePool(const Composite& op);

}  // namespace tilesmith::model

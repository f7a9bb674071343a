// The types of the results of a node that is left out, by libonnx's inference.
#pragma once

#include <cstdint>
#include <vector>

#include "client/onnx/translation.h"
#include "onnx/onnx_pb.h"

namespace tilesmith::importer {

// "" for the standard one.
std::string DomainName(const std::string& domain);

// One for each output, or none if libonnx cannot tell. An input that is omitted is null. A symbolic
// size goes in, and may come out, as a dim_param that holds its formula after a "=".
std::vector<onnx::TypeProto> InferTypes(onnx::NodeProto node, int64_t opset,
                                        const std::vector<const Tensor*>& inputs);

}  // namespace tilesmith::importer

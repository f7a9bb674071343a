#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/onnx/network.h"

namespace tilesmith::importer {

// One kernel: a product, or vector ops that are fused.
struct Group {
  v1::Kernel kernel;
  // What the kernel's inputs and outputs are in the network, in its order.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  // Places in Network::nodes: all that it covers, and one for each node of its graph.
  std::set<int> origins;
  std::vector<int> node_origins;
  const Product* product = nullptr;  // In the network.

  int64_t launches() const { return product != nullptr ? ElementsOf(product->batch) : 1; }
};

// Places in Network::nodes.
struct Exceptions {
  std::map<int, std::string> left_out;  // With the reason.
  std::set<int> unfused;
};

// The kernels that the outputs need, in an order in which they can run.
std::vector<Group> GroupSteps(const Network& network, const Exceptions& exceptions);

}  // namespace tilesmith::importer

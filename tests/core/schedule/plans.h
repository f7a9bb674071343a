#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/engine/engine.h"

namespace tilesmith::test {

// `graph` has statements between semicolons: "x float32 n 64" is an input, "y = Add x b | axes: 1"
// a node with its attributes as textproto, and "-> y z" the outputs. `rest` is textproto that is
// merged into the request, whose chip is a 910B2.
v1::TileRequest GraphRequest(const std::string& graph, const std::string& rest = "");

// The product of a kernel.matmul with no bias, as a graph.
v1::TileRequest AsGraph(v1::TileRequest request);

std::vector<v1::TileRequest> GraphWorkloads();

// The requests in a folder of tests/data/requests, by their files' stems.
std::map<std::string, v1::TileRequest> RequestsIn(const std::string& folder);

// The same graph with few enough elements to run, and odd sizes wherever it takes them.
v1::TileRequest Shrunk(v1::TileRequest request);

// The requests in tests/data/requests/cube, at small sizes with a tail in every dim.
std::vector<v1::TileRequest> SmallCubeRequests();

// A request for each op that ListOps gives, with one node for each of its dtypes.
std::vector<v1::TileRequest> EveryOpOnEveryDType(const std::string& soc);

const Engine& SharedEngine();
std::vector<v1::Variant> VariantsOf(const v1::TileRequest& request);

// Throws unless the plan's key is a described variant's and the plan replays right.
void Replay(const v1::TileRequest& request, const v1::Plan& plan);
v1::Plan PlanAndReplay(const v1::TileRequest& request);

// Forces each variant in turn, and returns the names of those that have a plan.
std::vector<std::string> ReplayEveryVariant(v1::TileRequest request);

}  // namespace tilesmith::test

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "tilesmith/v1/error.pb.h"

namespace tilesmith {

struct Operand {
  ValueId id = -1;  // -1 for one that is left out.
  // For a Constant without `to`: `id` has the default dtype, and each use may choose another.
  const v1::Node* untyped_constant = nullptr;
  ValueId second_result = -1;  // Of the node that gave it, if that has one.
};

// The index of a node that stands alone in a request.
inline constexpr int kLoneNode = -1;

// Of its first result.
const std::string& NameOf(const v1::Node& node);
std::string NodeField(int index);
absl::Status RefuseNode(v1::Reason reason, const v1::Node& node, int index,
                        absl::string_view message);

// `allowed` are fields of the node as JSON spells them, between spaces.
absl::Status CheckAttributes(const v1::Node& node, int index, absl::string_view allowed);

// The node's op, if it is known and takes all of the attributes that are set.
absl::StatusOr<Op> ReadOp(const v1::Node& node, int index);

// Checks one node and adds its values to `graph`, in Graph's normal form. `node` must outlive the
// result.
absl::StatusOr<Operand> ReadNode(const v1::Node& node, int index, std::vector<Operand> operands,
                                 Graph& graph);

}  // namespace tilesmith

#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"
#include "core/graph/read_node.h"

namespace tilesmith {

// A node that is being read, and the checks that its readers share. Errors name the node.
class NodeContext {
 public:
  NodeContext(const v1::Node& node, int index, std::vector<Operand> operands, Graph& graph)
      : node_(node), index_(index), operands_(std::move(operands)), graph_(graph) {}

  const v1::Node& node() const { return node_; }
  std::string FieldOf(absl::string_view attribute) const {
    return absl::StrCat(NodeField(index_), ".", attribute);
  }
  bool Has(size_t operand) const { return operand < operands_.size() && IdOf(operand) >= 0; }
  ValueId IdOf(size_t operand) const { return operands_[operand].id; }
  TensorType TypeOf(size_t operand) const { return graph_[IdOf(operand)].type; }
  TensorType TypeOfValue(ValueId id) const { return graph_[id].type; }

  template <typename... Parts>
  absl::Status Refusal(v1::Reason reason, const Parts&... message) const {
    return RefuseNode(reason, node_, index_, absl::StrCat(message...));
  }
  template <typename... Parts>
  absl::Status Bad(const Parts&... message) const {
    return Refusal(v1::REASON_MALFORMED, message...);
  }

  ValueId Add(Value value);
  // Now if the sizes are static, and otherwise once the dims are known.
  absl::Status Require(const Expr& holds, const absl::Status& error);
  // The one extent that two must share.
  absl::StatusOr<Expr> Match(const Expr& a, const Expr& b, const Shape& left, const Shape& right);
  absl::StatusOr<Shape> Broadcast(const Shape& left, const Shape& right);
  // Axes of the first operand: each once, with negative ones counted from the end.
  absl::StatusOr<absl::InlinedVector<int, 4>> ReadAxes(absl::Span<const int64_t> given,
                                                       absl::string_view attribute) const;

 protected:
  const v1::Node& node_;
  int index_;
  std::vector<Operand> operands_;
  Graph& graph_;
};

}  // namespace tilesmith

// Writes a request's graph op by op, and keeps track of the shapes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::bench {

struct Axis {
  Axis(int64_t extent = 1) : size(extent) {}  // NOLINT(google-explicit-constructor)

  int64_t size;
  std::string dim;  // An expr of the request's dims; empty for a static axis.
};

Axis operator*(const Axis& axis, int64_t factor);

using Axes = std::vector<Axis>;

struct Term {
  int rank() const { return static_cast<int>(shape.size()); }

  std::string name;
  std::string dtype;
  Axes shape;
};

// Axes are counted from the first. Operands must suit their op.
class GraphWriter {
 public:
  Axis Dynamic(int64_t size);
  Term Input(const std::string& dtype, const Axes& shape, const Axes& strides = {});
  Term Constant(double value);
  Term Elementwise(const std::string& op, const std::vector<Term>& operands);
  Term Cast(const Term& x, const std::string& dtype);
  Term Reduce(const std::string& op, const Term& x, const std::vector<int>& axes, bool keep_dims);
  Term Transpose(const Term& x, const std::vector<int>& perm);
  Term Reshape(const Term& x, const Axes& shape);
  Term Expand(const Term& x, const Axes& shape);
  // Of a static axis, with 0 <= start <= end <= its size.
  Term Slice(const Term& x, int axis, int64_t start, int64_t end, int64_t step = 1);
  Term Flip(const Term& x, int axis);
  // Along a static axis.
  Term Concat(const std::vector<Term>& parts, int axis);
  void Output(const Term& x);

  // It has no platform yet.
  const v1::TileRequest& request() const { return request_; }

 private:
  v1::Graph& graph() { return *request_.mutable_kernel()->mutable_graph(); }
  v1::Node& AddNode(const std::string& op, const std::vector<Term>& operands);

  v1::TileRequest request_;
};

}  // namespace tilesmith::bench

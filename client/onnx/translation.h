// An ONNX model on its way to becoming a PlanModelRequest.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/model/model.h"
#include "core/replay/number.h"
#include "core/replay/run.h"

namespace tilesmith::importer {

using Sizes = std::vector<int64_t>;
using TensorId = int;
using Dims = std::set<std::string>;

// Constants up to this size are computed on the host, which covers arithmetic on shapes.
inline constexpr int64_t kMaxFoldedElements = 1024;

// Reading a model throws these three, as libonnx does its own; Import catches them all.
// The node is left out.
struct Unsupported : std::runtime_error {
  template <typename... Parts>
  explicit Unsupported(const Parts&... why) : std::runtime_error(absl::StrCat(why...)) {}
};
// The model, its data set or a --dim is wrong.
struct Invalid : std::runtime_error {
  template <typename... Parts>
  explicit Invalid(const Parts&... why) : std::runtime_error(absl::StrCat(why...)) {}
};
// The model has to be read again, with numbers in the place of these symbolic dims.
struct NeedsSizes : std::exception {
  explicit NeedsSizes(Dims names) : dims(std::move(names)) {}
  Dims dims;
};

// Throws Invalid for a negative size, or a tensor whose bytes could overflow 64 bits.
int64_t ElementsOf(const Sizes& shape);
// Such as "[2, 3]".
std::string SizesText(const Sizes& shape);
inline Shape ToShape(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }
// These throw NeedsSizes for a formula.
int64_t Fixed(const Expr& size);
Sizes Fixed(const Shape& shape);

replay::Word WordAt(DType dtype, const std::string& bytes, int64_t index);
std::string PackWords(DType dtype, const std::vector<replay::Word>& words);

struct Tensor {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  // If not empty, why the dtype and shape mean nothing, as in "is a sequence".
  std::string unknown;
  // Of a constant whose values are at hand, or of an input that a data set gives.
  std::shared_ptr<const std::string> bytes;
  bool is_constant = false;
  // The elements of a small tensor that is computed from symbolic dims.
  std::optional<std::vector<Expr>> formulas;
  // The tensors of a sequence whose length is known.
  std::optional<std::vector<TensorId>> items;
  // If it is computed only from constants and symbolic dims: those dims.
  Dims from_dims;
  // Its name in the request and its value in the typed model, once it is in them.
  std::string sent_as;
  ValueId value = model::kNoValue;
};

class Translation {
 public:
  struct Output {
    std::string name;
    TensorId tensor = -1;
    std::optional<replay::HostTensor> expected;
  };

  // `dims` are the sizes of the symbolic dims.
  explicit Translation(const std::map<std::string, int64_t>& dims);
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;

  TensorId Add(Tensor tensor);
  Tensor& operator[](TensorId id) { return tensors_[id]; }
  const Tensor& operator[](TensorId id) const { return tensors_[id]; }

  // The nodes that follow come from this one of the ONNX model.
  void SetOrigin(absl::string_view op, absl::string_view name);
  // Adds a node to the request, with any of its inputs that are not in it yet. An input that is
  // omitted is -1.
  std::vector<TensorId> Send(v1::Node node, const std::vector<TensorId>& inputs, int results = 1);
  // The same for a node that the caller runs. Tensors of no known type are passed over.
  void SendExternal(const std::vector<TensorId>& inputs, const std::vector<TensorId>& results,
                    const std::string& reason);
  // One whose elements the host knows needs no kernel, and is not sent.
  void AddOutput(Output output);

  // `size` is 0 or more at the dims' sizes. This makes that one of the kernels' conditions.
  void AssumeNonNegative(const Expr& size);
  // A message of the service, with the ONNX model's names for the request's tensors.
  std::string InOnnxNames(const std::string& message) const;

  // At the dims' sizes.
  int64_t SizeOf(const Expr& size) const;
  Sizes SizesOf(const Shape& shape) const;

  // With no platform. Its graph has no outputs if the host knows them all.
  const v1::PlanModelRequest& request() const { return request_; }
  // The same graph with its composites expanded. It gives each node's types as the service will.
  const model::Model& typed() const { return typed_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  // The request's inputs, in order.
  const std::vector<TensorId>& inputs() const { return inputs_; }

 private:
  void SendValue(TensorId id);
  TensorId SendElements(const Tensor& tensor);
  // `wanted`, if the request can take that.
  std::string NewName(const std::string& wanted = "");
  void ThrowIfFailed();

  Bindings dims_;
  WorkBudget budget_;
  model::Model typed_;
  v1::PlanModelRequest request_;
  v1::Origin origin_;
  std::deque<Tensor> tensors_;
  std::set<std::string> names_;
  std::map<std::string, v1::Origin> origins_;  // Of each name in the request.
  std::vector<TensorId> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace tilesmith::importer

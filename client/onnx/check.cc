#include "client/onnx/check.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/names.h"
#include "core/replay/number.h"
#include "core/replay/run.h"

namespace tilesmith::importer {
namespace {

using replay::HostTensor;

constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;

replay::Word WordAt(DType dtype, const std::string& bytes, int64_t index) {
  return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bytes[index * BytesOf(dtype)]));
}

// The place of a 16-bit float among all of them, in order.
int64_t RankAt(const std::string& bytes, int64_t index) {
  constexpr int64_t kSignBit = 0x8000;
  const int64_t bits = WordAt(DType::kUint16, bytes, index);
  return bits < kSignBit ? bits : kSignBit - bits;
}

bool Agree(const HostTensor& ours, const HostTensor& expected, int64_t index) {
  const replay::Word word = WordAt(ours.dtype, ours.bytes, index);
  const replay::Word wanted = WordAt(ours.dtype, expected.bytes, index);
  if (!IsFloat(ours.dtype)) return word == wanted;
  const double a = replay::AsReal(word);
  const double b = replay::AsReal(wanted);
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::abs(a - b) <= kAbsoluteTolerance + kRelativeTolerance * std::abs(b) ||
         (BytesOf(ours.dtype) == 2 &&
          std::abs(RankAt(ours.bytes, index) - RankAt(expected.bytes, index)) <= 1);
}

// DATA_LOSS if they differ.
absl::Status CompareOutput(const std::string& name, const HostTensor& ours,
                           const HostTensor& expected) {
  if (ours.dtype != expected.dtype || ours.shape != expected.shape) {
    return absl::DataLossError(absl::StrCat(
        Quote(name), " is ", NameOf(ours.dtype), " ", SizesText(ours.shape),
        ", but the data set has ", NameOf(expected.dtype), " ", SizesText(expected.shape)));
  }
  const int64_t elements = ElementsOf(ours.shape);
  int64_t differing = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < elements; ++i) {
    if (!Agree(ours, expected, i) && differing++ == 0) first = i;
  }
  if (differing == 0) return absl::OkStatus();
  const auto print = [&](const HostTensor& tensor) {
    return replay::Print(tensor.dtype, WordAt(tensor.dtype, tensor.bytes, first));
  };
  return absl::DataLossError(absl::StrCat(Quote(name), " differs in ", differing, " of ", elements,
                                          " elements; element ", first, " is ", print(ours),
                                          ", but the data set has ", print(expected)));
}

// The matrix of an operand with the batch shape `own` that goes with `index` of the whole `batch`.
int64_t MatrixIndex(const Sizes& batch, const Sizes& own, int64_t index) {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= own.size(); ++back) {
    const int64_t size = own[own.size() - back];
    const int64_t extent = batch[batch.size() - back];
    matrix += index % extent % size * stride;
    stride *= size;
    index /= extent;
  }
  return matrix;
}

HostTensor MatrixOf(const HostTensor& stack, const v1::Tensor& matrix, int64_t index) {
  const Sizes shape(matrix.shape().begin(), matrix.shape().end());
  const int64_t bytes = ElementsOf(shape) * BytesOf(stack.dtype);
  return {stack.dtype, shape, stack.bytes.substr(index * bytes, bytes)};
}

class Replay {
 public:
  Replay(const Network& network, const Chip& chip, const Client& client)
      : network_(network), chip_(chip), client_(client) {}

  // UNIMPLEMENTED if the data is lacking, and DATA_LOSS if a plan or a result is wrong.
  absl::Status Check(const ModelPlan& model) {
    for (size_t i = 0; i < model.kernels.size(); ++i) {
      const absl::Status status = Run(model.kernels[i]);
      if (!status.ok()) return {status.code(), absl::StrCat("kernel ", i, ": ", status.message())};
    }
    for (const Network::Output& output : network_.outputs) {
      TS_ASSIGN_OR_RETURN(const HostTensor ours, Read(output.tensor));
      TS_RETURN_IF_ERROR(CompareOutput(output.name, ours, *output.expected));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<HostTensor> Read(TensorId id) const {
    const Tensor& tensor = network_.tensors[id];
    const Tensor& storage = network_.StorageOf(id);
    if (storage.bytes) return HostTensor{tensor.dtype, tensor.shape, *storage.bytes};
    const auto computed = computed_.find(tensor.storage);
    if (computed != computed_.end())
      return HostTensor{tensor.dtype, tensor.shape, computed->second};
    return absl::UnimplementedError(absl::StrCat(
        Quote(storage.name), " ",
        storage.unknown.empty() ? "has no values in the model or its folder" : storage.unknown));
  }

  absl::StatusOr<v1::Variant> VariantOf(const PlannedKernel& kernel) const {
    v1::DescribeKernelRequest request;
    *request.mutable_platform() = kernel.request.platform();
    *request.mutable_kernel() = kernel.request.kernel();
    TS_ASSIGN_OR_RETURN(const auto described, client_.DescribeKernel(request));
    for (const v1::Variant& variant : described.variants()) {
      if (variant.tiling_key() == kernel.plan.tiling_key()) return variant;
    }
    return absl::DataLossError("no described variant has the plan's key");
  }

  absl::Status Run(const PlannedKernel& kernel) {
    const Group& group = kernel.group;
    TS_ASSIGN_OR_RETURN(const v1::Variant variant, VariantOf(kernel));
    std::vector<HostTensor> whole;
    for (const TensorId id : group.inputs) {
      TS_ASSIGN_OR_RETURN(whole.emplace_back(), Read(id));
    }
    for (const TensorId id : group.outputs) computed_[id].clear();
    std::vector<HostTensor> inputs = whole;
    for (int64_t launch = 0; launch < group.launches(); ++launch) {
      if (const Product* product = group.product) {
        inputs[0] = MatrixOf(whole[0], product->kernel.a(),
                             MatrixIndex(product->batch, product->a_batch, launch));
        inputs[1] = MatrixOf(whole[1], product->kernel.b(),
                             MatrixIndex(product->batch, product->b_batch, launch));
      }
      TS_ASSIGN_OR_RETURN(const std::vector<HostTensor> outputs,
                          replay::Run(kernel.request, chip_, variant, kernel.plan, inputs));
      for (size_t i = 0; i < outputs.size(); ++i) computed_[group.outputs[i]] += outputs[i].bytes;
    }
    return absl::OkStatus();
  }

  const Network& network_;
  const Chip& chip_;
  const Client& client_;
  std::map<TensorId, std::string> computed_;
};

}  // namespace

absl::StatusOr<Finding> CheckModel(const Network& network, const ModelPlan& model, const Chip& chip,
                                   const Client& client) {
  if (!model.left_out.empty()) {
    const auto& [index, why] = *model.left_out.begin();
    const Network::Node& node = network.nodes[index];
    return Finding{Outcome::kUnsupported, absl::StrCat(node.op, " ", Quote(node.name), ": ", why)};
  }
  const absl::Status status = Replay(network, chip, client).Check(model);
  if (absl::IsDataLoss(status)) return Finding{Outcome::kWrong, std::string(status.message())};
  if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
    return Finding{Outcome::kUnsupported, std::string(status.message())};
  }
  TS_RETURN_IF_ERROR(status);
  int64_t elements = 0;
  for (const Network::Output& output : network.outputs)
    elements += ElementsOf(output.expected->shape);
  return Finding{Outcome::kRight, absl::StrCat("every output element matches the data set (",
                                               elements, " compared)")};
}

}  // namespace tilesmith::importer

#include "client/onnx/check.h"

#include <utility>

#include "core/base/names.h"
#include "core/replay/run.h"

namespace tilesmith::importer {
namespace {

using replay::HostTensor;

HostTensor MatrixOf(const HostTensor& stack, const v1::Tensor& matrix, int64_t index) {
  const Sizes shape(matrix.shape().begin(), matrix.shape().end());
  const int64_t bytes = ElementsOf(shape) * BytesOf(stack.dtype);
  return {stack.dtype, shape, stack.bytes.substr(index * bytes, bytes)};
}

class Replay {
 public:
  Replay(const Network& network, const Chip& chip, const Client& client)
      : network_(network), chip_(chip), client_(client) {}

  // The network's outputs. UNIMPLEMENTED if the data is lacking, and DATA_LOSS if a plan is wrong.
  absl::StatusOr<std::vector<HostTensor>> Outputs(const ModelPlan& model) {
    for (size_t i = 0; i < model.kernels.size(); ++i) {
      const absl::Status status = Run(model.kernels[i]);
      if (!status.ok())
        return absl::Status(status.code(), absl::StrCat("kernel ", i, ": ", status.message()));
    }
    std::vector<HostTensor> outputs;
    for (const Network::Output& output : network_.outputs) {
      TS_ASSIGN_OR_RETURN(outputs.emplace_back(), Read(output.tensor));
    }
    return outputs;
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
        inputs[0] =
            MatrixOf(whole[0], product->kernel.a(), product->MatrixIndex(product->a_batch, launch));
        inputs[1] =
            MatrixOf(whole[1], product->kernel.b(), product->MatrixIndex(product->b_batch, launch));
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
                                   const Client& client, const Tolerances& tolerances) {
  if (!model.left_out.empty()) {
    const auto& [index, why] = *model.left_out.begin();
    const Network::Node& node = network.nodes[index];
    return Finding{Outcome::kUnsupported, absl::StrCat(node.op, " ", Quote(node.name), ": ", why)};
  }
  const auto outputs = Replay(network, chip, client).Outputs(model);
  const absl::StatusOr<std::string> summary =
      outputs.ok() ? CompareOutputs(network, *outputs, tolerances) : outputs.status();
  const absl::Status& status = summary.status();
  if (absl::IsDataLoss(status)) return Finding{Outcome::kWrong, std::string(status.message())};
  if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
    return Finding{Outcome::kUnsupported, std::string(status.message())};
  }
  TS_RETURN_IF_ERROR(status);
  return Finding{Outcome::kRight, *summary};
}

}  // namespace tilesmith::importer

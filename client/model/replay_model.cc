#include "client/model/replay_model.h"

#include <utility>
#include <vector>

#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/replay/model.h"
#include "core/replay/run.h"

namespace tilesmith::model_report {
namespace {

absl::StatusOr<v1::Variant> VariantOf(const v1::ModelKernel& kernel, const Client& client) {
  v1::DescribeKernelRequest request;
  *request.mutable_platform() = kernel.request().platform();
  *request.mutable_kernel() = kernel.request().kernel();
  TS_ASSIGN_OR_RETURN(const auto described, client.DescribeKernel(request));
  for (const v1::Variant& variant : described.variants()) {
    if (variant.tiling_key() == kernel.plan().tiling_key()) return variant;
  }
  return absl::DataLossError("no described variant has the plan's key");
}

// `type` is that of the run of memory from the view's first element to its last.
absl::StatusOr<replay::HostTensor> Read(const v1::TensorView& view, const replay::TensorType& type,
                                        const Bindings& dims, const Memory& memory) {
  const auto found = memory.find(view.tensor());
  if (found == memory.end())
    return absl::UnimplementedError(Quote(view.tensor()) + " has no values");
  if (type.elements == 0) return replay::HostTensor{type.dtype, type.shape};
  TS_ASSIGN_OR_RETURN(const Expr formula,
                      ParseExpr(view.offset().empty() ? "0" : view.offset(), "offset"));
  const int64_t offset = Substitute(formula, dims).constant().value_or(-1);
  const int64_t width = BytesOf(type.dtype);
  if (offset < 0 || offset > std::ssize(found->second) / width - type.elements)
    return absl::DataLossError("it reads outside " + Quote(view.tensor()));
  return replay::HostTensor{type.dtype, type.shape,
                            found->second.substr(offset * width, type.elements * width)};
}

absl::Status ReplayKernel(const v1::ModelKernel& kernel, const Bindings& dims, const Chip& chip,
                          const Client& client, Memory& memory) {
  TS_ASSIGN_OR_RETURN(const v1::Variant variant, VariantOf(kernel, client));
  TS_ASSIGN_OR_RETURN(const replay::Model typed, replay::InferModel(kernel.request()));
  if (std::cmp_not_equal(kernel.reads_size(), typed.input_count) ||
      std::cmp_not_equal(kernel.writes_size(), typed.outputs.size()))
    return absl::DataLossError("its reads and writes are not its graph's inputs and outputs");
  std::vector<replay::HostTensor> inputs;
  for (int i = 0; i < kernel.reads_size(); ++i) {
    TS_ASSIGN_OR_RETURN(inputs.emplace_back(),
                        Read(kernel.reads(i), typed.values[i], dims, memory));
  }
  TS_ASSIGN_OR_RETURN(std::vector<replay::HostTensor> outputs,
                      replay::Run(kernel.request(), chip, variant, kernel.plan(), inputs));
  for (int i = 0; i < kernel.writes_size(); ++i)
    memory[kernel.writes(i)] = std::move(outputs[i].bytes);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReplayModel(const PlannedModel& model, const Chip& chip, const Client& client,
                         Memory& memory) {
  Bindings dims;
  for (const auto& dim : model.request.dims()) dims[dim.first] = dim.second;
  for (int i = 0; i < model.response.kernels_size(); ++i) {
    const absl::Status status = ReplayKernel(model.response.kernels(i), dims, chip, client, memory);
    if (!status.ok()) return {status.code(), absl::StrCat("kernel ", i, ": ", status.message())};
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::model_report

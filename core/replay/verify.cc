#include "core/replay/verify.h"

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/replay/kernels.h"

namespace tilesmith::replay {

absl::StatusOr<Report> Verify(const v1::TileRequest& request, const Chip& chip,
                              const v1::Variant& variant, const v1::Plan& plan,
                              const Effort& effort, const DeviceLibrary& library) {
  TS_ASSIGN_OR_RETURN(const Launch launch, OpenLaunch(request, chip, variant, plan));
  const v1::Kernel& kernel = request.kernel();
  if (kernel.has_graph()) return VerifyGraph(launch, effort, library);
  if (kernel.has_pack_v2()) return VerifyPackV2(launch, effort);
  if (kernel.has_matmul()) return VerifyMatmul(launch, effort);
  if (kernel.has_space()) return VerifySpace(launch);
  return Malformed("kernel", "is missing; give the request that the plan answers");
}

absl::StatusOr<std::vector<HostTensor>> Run(const v1::TileRequest& request, const Chip& chip,
                                            const v1::Variant& variant, const v1::Plan& plan,
                                            absl::Span<const HostTensor> inputs) {
  TS_ASSIGN_OR_RETURN(const Launch launch, OpenLaunch(request, chip, variant, plan));
  if (request.kernel().has_graph()) return RunGraph(launch, inputs);
  if (request.kernel().has_matmul()) return RunMatmul(launch, inputs);
  return Malformed("kernel", "only a graph or a matmul can be run on given data");
}

absl::StatusOr<std::vector<Source>> ReadersOf(absl::Span<const HostTensor> inputs,
                                              const std::vector<TensorType>& types) {
  if (inputs.size() != types.size()) {
    return Malformed("inputs", "the kernel takes ", types.size(), " tensors, not ", inputs.size());
  }
  std::vector<Source> readers;
  for (const TensorType& type : types) {
    const HostTensor& input = inputs[readers.size()];
    const int64_t width = BytesOf(type.dtype);
    if (input.dtype != type.dtype || input.shape != type.shape ||
        std::ssize(input.bytes) != Wide{type.elements} * width) {
      return Malformed(absl::StrCat("inputs[", readers.size(), "]"), "is ", NameOf(input.dtype),
                       " [", absl::StrJoin(input.shape, ", "), "] in ", input.bytes.size(),
                       " B; the kernel takes ", NameOf(type.dtype), " [",
                       absl::StrJoin(type.shape, ", "), "]");
    }
    readers.emplace_back([&input, width](int64_t index) {
      const Word word =
          Decode(input.dtype, reinterpret_cast<const uint8_t*>(&input.bytes[index * width]));
      return input.dtype == DType::kBool ? Convert(word, DType::kUint8, DType::kBool) : word;
    });
  }
  return readers;
}

}  // namespace tilesmith::replay

#include "core/schedule/refusals.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/graph/read_node.h"

namespace tilesmith {

absl::Status RefuseMissingCall(const MissingCall& missing, const v1::Graph& message,
                               const Chip& chip) {
  const std::string problem = absl::StrCat(
      chip.soc, " has no way to do the ", InfoOf(missing.call.op).name, " of ",
      NameOf(missing.call.outputs[0].dtype), " that this needs on chip; use another dtype or chip");
  if (missing.value == nullptr || missing.value->origin == kNoOrigin)
    return Refuse(v1::REASON_UNSUPPORTED, "kernel.graph", problem);
  const int node = missing.value->origin;
  return RefuseNode(v1::REASON_UNSUPPORTED, message.nodes(node), node, problem);
}

absl::Status RefuseUnaligned(absl::Span<const ir::AlignedRows> demands, const ir::Program& program,
                             const Chip& chip) {
  std::vector<std::string> rows;
  for (const auto& [id, row_bytes, pitch_bytes] : demands) {
    const ir::Tensor& tensor = program.tensors[id];
    const std::string what = tensor.role == TensorRole::kInput ? "the input " + Quote(tensor.label)
                             : tensor.role == TensorRole::kOutput
                                 ? "the output " + Quote(tensor.label)
                                 : "a value in workspace";
    const std::string apart =
        pitch_bytes.Is(0) ? "" : absl::StrCat(", ", ToString(Simplify(pitch_bytes)), " B apart");
    rows.push_back(absl::StrCat(what, " has rows of ", ToString(Simplify(row_bytes)), " B", apart));
  }
  return Refuse(
      v1::REASON_UNSUPPORTED, "kernel.graph", chip.soc,
      " has no DataCopyPad for this kernel, and not all of its rows are whole 32 B blocks: ",
      absl::StrJoin(rows, "; "), ". Pad them to a multiple of 32 B");
}

}  // namespace tilesmith

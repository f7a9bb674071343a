#include "core/plan_call/plan_call.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/codegen/call_text.h"
#include "core/codegen/device_library.h"
#include "core/graph/read_node.h"
#include "core/graph/scalar.h"
#include "core/plan_call/requested_op.h"
#include "core/target/instructions.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// No chip's UB is near this, and it keeps every size far from overflow.
constexpr int64_t kMaxCallElements = int64_t{1} << 32;

// Whether the text may itself use `name`, for a function, a type or an operand with no name.
bool IsTakenName(absl::string_view name) {
  for (size_t i = 0; i < kInstructionCount; ++i) {
    if (name == NameOf(static_cast<Instruction>(i))) return true;
  }
  const absl::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return IsDeviceLibraryName(name) || absl::EndsWith(name, "_t") || stem == "src" ||
         stem == "dst" || stem == "scratch" || stem == "scalar" || name == "Cast" || name == "half";
}

// A caller's name where it is a free identifier. Any other text never reaches the code.
std::string CodeName(const std::string& name, const std::string& otherwise) {
  const bool is_free = name == "src" || !IsTakenName(name);
  return is_free && CheckIdentifier(name, "").ok() ? name : otherwise;
}

absl::Status CheckTile(const Shape& shape, absl::string_view field) {
  const auto elements = Product(shape).constant();
  if (elements > 0 && elements <= kMaxCallElements) return absl::OkStatus();
  return Malformed(field, ShapeText(shape),
                   " is no tile on chip; use a static shape of 1 to 2^32 elements");
}

absl::StatusOr<std::vector<Operand>> ReadTiles(RequestedOp& tiles) {
  const v1::PlanCallRequest& request = tiles.request;
  TS_RETURN_IF_ERROR(CheckLimit(request.inputs_size(), kMaxSpaceItems, "tiles", "inputs"));
  std::vector<Operand> operands;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const std::string field = absl::StrCat("inputs[", i, "]");
    if (!request.inputs(i).strides().empty())
      return Malformed(field + ".strides", "are only for a graph's inputs; leave them out");
    TS_ASSIGN_OR_RETURN(TensorType type, ReadTensor(request.inputs(i), field));
    TS_RETURN_IF_ERROR(CheckTile(type.shape, field));
    operands.push_back({tiles.graph.Add({.type = std::move(type)})});
    const v1::Node& node = request.node();
    tiles.sources.push_back(
        CodeName(i < node.inputs_size() ? node.inputs(i) : request.inputs(i).name(),
                 absl::StrCat("src", i)));
  }
  return operands;
}

absl::Status ReadTileOp(RequestedOp& tiles) {
  const v1::PlanCallRequest& request = tiles.request;
  if (!v1::Source_IsValid(request.source()))
    return Malformed("source", "is unknown; use one such as SOURCE_LOADED");
  TS_ASSIGN_OR_RETURN(std::vector<Operand> operands, ReadTiles(tiles));
  v1::Node node = request.node();
  const bool fills_with_value = request.source() == v1::SOURCE_CONSTANT &&
                                node.op() == InfoOf(Op::kExpand).name &&
                                (node.has_value() || node.has_int_value());
  if (fills_with_value) {
    node.clear_value();
    node.clear_int_value();
  }
  TS_ASSIGN_OR_RETURN(tiles.op, ReadOp(node, kLoneNode));
  if (InfoOf(tiles.op).kind == OpKind::kProduct) {
    return tiles.Refusal(v1::REASON_UNSUPPORTED,
                         "runs on the cube, not on tiles in UB; send it to Tile in a graph");
  }
  while (tiles.op == Op::kTopK && node.outputs_size() < 2) node.add_outputs();
  tiles.destinations = {CodeName(node.outputs().empty() ? node.output() : node.outputs(0), "dst")};
  if (tiles.op == Op::kTopK) tiles.destinations.push_back(CodeName(node.outputs(1), "dst1"));
  TS_ASSIGN_OR_RETURN(const Operand result,
                      ReadNode(node, kLoneNode, std::move(operands), tiles.graph));
  tiles.result = tiles.graph[result.id].type;
  tiles.dtype = tiles.sources.empty() ? tiles.result.dtype
                                      : tiles.Input(tiles.op == Op::kWhere ? 1 : 0).dtype;
  if (tiles.dtype == DType::kFloat64 || tiles.result.dtype == DType::kFloat64)
    return tiles.Refusal(v1::REASON_UNSUPPORTED, "no chip has float64; use float32");
  if (fills_with_value) {
    const auto scalar = ScalarOf(request.node(), tiles.dtype);
    if (!scalar) {
      return tiles.Refusal(v1::REASON_MALFORMED,
                           absl::StrCat(NameOf(tiles.dtype), " cannot hold its value; change it"));
    }
    tiles.sources[0] = LiteralText({tiles.dtype, *scalar});
  }
  return CheckTile(tiles.result.shape, "node");
}

}  // namespace

absl::Status RequestedOp::Refusal(v1::Reason reason, absl::string_view message) const {
  return RefuseNode(reason, request.node(), kLoneNode, message);
}

absl::Status RequestedOp::CheckFits(int64_t bytes) const {
  if (bytes <= chip.ub_bytes) return absl::OkStatus();
  v1::ErrorDetail detail;
  detail.set_reason(v1::REASON_DOES_NOT_FIT);
  detail.set_field("inputs");
  v1::Shortfall& shortfall = *detail.mutable_shortfall();
  shortfall.set_scope(v1::SCOPE_UB);
  shortfall.set_needed_bytes(bytes);
  shortfall.set_available_bytes(chip.ub_bytes);
  *detail.add_shortfalls() = shortfall;
  return Refuse(detail,
                absl::StrCat("the call needs ", bytes, " B of UB at once, and ", chip.soc, " has ",
                             chip.ub_bytes, " B; use smaller tiles, or let Tile choose them"));
}

bool RequestedOp::HasScalarsInTiles() const {
  return request.source() == v1::SOURCE_COMPUTED || request.source() == v1::SOURCE_LOADED;
}

std::string RequestedOp::WaitForScalars() const {
  return absl::StrFormat(
      "{\n  const auto ready = GetTPipePtr()->FetchEventID(HardEvent::%1$s);\n"
      "  SetFlag<HardEvent::%1$s>(ready);\n  WaitFlag<HardEvent::%1$s>(ready);\n}\n",
      request.source() == v1::SOURCE_LOADED ? "MTE2_S" : "V_S");
}

Shape PaddedShape(Shape shape, int64_t multiple) {
  if (shape.empty()) shape.emplace_back(1);
  shape.back() = Align(shape.back(), multiple);
  return shape;
}

int64_t TileBytes(const TensorType& type) {
  const int64_t width = BytesOf(type.dtype);
  return *Product(PaddedShape(type.shape, kBlockBytes / width)).constant() * width;
}

std::string AddScratch(v1::PlanCallResponse& response, int64_t bytes, v1::Lifetime lifetime) {
  v1::Scratch& scratch = *response.add_scratch();
  scratch.set_bytes(bytes);
  scratch.set_lifetime(lifetime);
  return absl::StrCat("scratch", response.scratch_size() - 1);
}

absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request,
                                              const Chip& chip) {
  RequestedOp tiles = {.request = request, .chip = chip};
  TS_RETURN_IF_ERROR(ReadTileOp(tiles));
  if (tiles.op == Op::kExpand) return PlanAutoFuseExpand(tiles);
  if (tiles.op != Op::kTopK && tiles.op != Op::kCumSum &&
      InfoOf(tiles.op).kind == OpKind::kReduction)
    return PlanAutoFuseReduction(tiles);
  return PlanDeviceLibraryCalls(tiles);
}

}  // namespace tilesmith

// Expand and the reductions as CANN AutoFuse's kernels do them (cann/graph-autofusion, 8d0b4fbc),
// for callers whose own kernels are written against its rules.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "core/base/error.h"
#include "core/codegen/call_text.h"
#include "core/expr/expr.h"
#include "core/plan_call/requested_op.h"
#include "core/target/target.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith {
namespace {

// AutoFuse gives no scratch buffer less.
constexpr int64_t kLeastBufferBytes = 8192;

// An axis of the destination, or several adjacent ones that the source treats alike.
struct BroadcastRun {
  int64_t extent = 1;
  bool expanded = false;
};

struct BroadcastCall {
  int64_t Elements(bool with_expanded) const {
    int64_t elements = 1;
    for (const BroadcastRun& run : runs)
      elements *= with_expanded || !run.expanded ? run.extent : 1;
    return elements;
  }

  v1::BroadcastForm form = v1::FORM_COPY;
  std::vector<BroadcastRun> runs;
};

// Expands the axes in [first, end). Those before are still 1, and those after are done.
BroadcastCall BroadcastFor(absl::Span<const BroadcastRun> axes, size_t first, size_t end) {
  BroadcastCall call;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].expanded && axis < first) continue;
    const bool expanded = axes[axis].expanded && axis < end;
    if (call.runs.empty() || call.runs.back().expanded != expanded)
      call.runs.push_back({1, expanded});
    call.runs.back().extent *= axes[axis].extent;
  }
  const auto expanded = std::ranges::count(call.runs, true, &BroadcastRun::expanded);
  if (expanded == std::ssize(call.runs)) {
    call.form = v1::FORM_FILL;
  } else if (expanded > 0) {
    call.form = expanded == 1           ? v1::FORM_ONE_RUN
                : call.runs.size() <= 4 ? v1::FORM_TWO_RUNS
                                        : v1::FORM_UNSPECIFIED;
  }
  return call;
}

// The calls that expand the tile, innermost axes first.
std::vector<BroadcastCall> BroadcastsFor(const RequestedOp& tiles) {
  const Shape& result = tiles.result.shape;
  const Shape padded = PaddedShape(result, kBlockBytes / BytesOf(tiles.dtype));
  Shape source = tiles.Input(0).shape;
  source.insert(source.begin(), padded.size() - source.size(), 1);
  const bool is_scalar = Product(source).Is(1) || !tiles.HasScalarsInTiles();
  // A last axis of 1 still has a padded row in the destination, which padded source rows match.
  const bool rows_match = tiles.request.padded_rows() && !result.empty() && result.back().Is(1);
  std::vector<BroadcastRun> axes;
  for (size_t axis = 0; axis < padded.size(); ++axis) {
    const bool matches = rows_match && axis + 1 == padded.size();
    if (!padded[axis].Is(1))
      axes.push_back({*padded[axis].constant(), is_scalar || (source[axis].Is(1) && !matches)});
  }
  std::vector<BroadcastCall> calls;
  size_t end = axes.size();
  do {
    size_t first = 0;
    while (BroadcastFor(axes, first, end).form == v1::FORM_UNSPECIFIED) ++first;
    calls.push_back(BroadcastFor(axes, first, end));
    end = first;
  } while (std::ranges::any_of(absl::MakeSpan(axes).first(end), &BroadcastRun::expanded));
  return calls;
}

// 0 if it takes none.
int64_t ScratchOfBroadcast(const BroadcastCall& call, const RequestedOp& tiles) {
  const int64_t width = BytesOf(tiles.dtype);
  if (call.form == v1::FORM_FILL) return width == 8 ? kLeastBufferBytes : 0;
  if (call.form == v1::FORM_COPY || TargetOf(tiles.chip).autofuse_works_in_registers) return 0;
  if (!call.runs.back().expanded) return kLeastBufferBytes;
  if (width == 1) {
    const Expr halves = Align(call.Elements(false), 16) + Align(call.Elements(true), 16);
    return kLeastBufferBytes + 2 * *halves.constant();
  }
  return kLeastBufferBytes + (call.form == v1::FORM_TWO_RUNS ? width * call.Elements(true) : 0);
}

// `scratch` is empty, or a further argument with its comma.
void WriteBroadcast(const RequestedOp& tiles, const BroadcastCall& call, const std::string& to,
                    const std::string& from, const std::string& scratch, v1::PlannedCall& planned) {
  v1::Broadcast& broadcast = *planned.mutable_broadcast();
  broadcast.set_form(call.form);
  if (call.form == v1::FORM_COPY) {
    planned.set_code(absl::StrCat("DataCopy(", to, ", ", from, ", ", call.Elements(true), ");"));
    return;
  }
  if (call.form == v1::FORM_FILL) {
    const bool is_in_tile = tiles.HasScalarsInTiles();
    planned.set_code(absl::StrCat(is_in_tile ? tiles.WaitForScalars() : "", "Duplicate(", to, ", ",
                                  from, is_in_tile ? ".GetValue(0)" : "", ", ", call.Elements(true),
                                  scratch, ");"));
    return;
  }
  const bool one_run = call.form == v1::FORM_ONE_RUN;
  std::vector<int64_t> source(one_run ? 3 : 4, one_run ? 0 : 1);
  std::vector<int64_t> destination = source;
  size_t place = one_run ? 0 : source.size() - call.runs.size();
  for (const BroadcastRun& run : call.runs) {
    source[place] = run.expanded ? 1 : run.extent;
    destination[place++] = run.extent;
  }
  broadcast.mutable_src_extents()->Add(source.begin(), source.end());
  broadcast.mutable_dst_extents()->Add(destination.begin(), destination.end());
  const bool steps_by_rows = call.runs.back().expanded && tiles.request.padded_rows();
  broadcast.set_last_dim_stride(steps_by_rows ? kBlockBytes / BytesOf(tiles.dtype) : 1);
  planned.set_code(absl::StrCat("Broadcast(", to, ", ", from, ", ", absl::StrJoin(source, ", "),
                                ", ", absl::StrJoin(destination, ", "), scratch, ", ",
                                broadcast.last_dim_stride(), ");"));
}

// A reduction's tile, with its last axis rounded up to 8.
struct ReducedTile {
  int64_t kept = 1;
  int64_t reduced = 1;
  bool along_rows = false;
};

int64_t ScratchOfReduction(const RequestedOp& tiles, const ReducedTile& tile, int64_t width) {
  int64_t bytes = tile.kept * tile.reduced * width;
  const bool sums = tiles.op == Op::kReduceSum || tiles.op == Op::kReduceMean;
  if (tile.along_rows && (sums || tiles.op == Op::kReduceProd)) bytes += kBlockBytes;
  if (tiles.op == Op::kReduceProd) bytes += kRepeatBytes;
  // Its sum of integers along rows of one block writes more than its rule allows for, which shows
  // once that is more than the least buffer.
  const int64_t written = kRepeatBytes + tile.kept * tile.reduced * width;
  const bool overruns = sums && IsInteger(tiles.dtype) && tile.along_rows && tile.reduced <= 8 &&
                        !TargetOf(tiles.chip).autofuse_works_in_registers;
  return overruns && written > kLeastBufferBytes ? written : bytes;
}

}  // namespace

absl::StatusOr<v1::PlanCallResponse> PlanAutoFuseExpand(const RequestedOp& tiles) {
  const std::vector<BroadcastCall> calls = BroadcastsFor(tiles);
  const int64_t width = BytesOf(tiles.dtype);
  const int64_t source_bytes = tiles.HasScalarsInTiles() ? calls[0].Elements(false) * width : 0;
  TS_RETURN_IF_ERROR(tiles.CheckFits(source_bytes + TileBytes(tiles.result)));
  v1::PlanCallResponse response;
  int64_t scratch_bytes = 0;
  for (const BroadcastCall& call : calls)
    scratch_bytes = std::max(scratch_bytes, ScratchOfBroadcast(call, tiles));
  const std::string scratch = scratch_bytes > 0 ? ", " + AddScratch(response, scratch_bytes) : "";
  std::string from = tiles.sources[0];
  for (const BroadcastCall& call : calls) {
    std::string to = tiles.destinations[0];
    if (&call != &calls.back()) {
      to = absl::StrCat(AddScratch(response, call.Elements(true) * width), ".ReinterpretCast<",
                        DeviceTypeName(tiles.dtype), ">()");
    }
    WriteBroadcast(tiles, call, to, from, scratch, *response.add_calls());
    from = to;
  }
  return response;
}

absl::StatusOr<v1::PlanCallResponse> PlanAutoFuseReduction(const RequestedOp& tiles) {
  TS_RETURN_IF_ERROR(tiles.CheckFits(TileBytes(tiles.Input(0))));
  const auto& axes = tiles.graph.values[1].axes;
  const Shape padded = PaddedShape(tiles.Input(0).shape, 8);
  std::vector<int64_t> extents;
  ReducedTile tile;
  for (const Expr& extent : PaddedShape(tiles.Input(0).shape, 1)) {
    const bool reduced = !extent.Is(1) && std::ranges::count(axes, std::ssize(extents)) > 0;
    (reduced ? tile.reduced : tile.kept) *= *padded[extents.size()].constant();
    tile.along_rows = reduced || extent.Is(1);
    extents.push_back(*extent.constant());
  }

  // Narrow types are widened for the call, so one rule sizes all dtypes of up to 4 bytes.
  const int64_t width = std::max<int64_t>(BytesOf(tiles.dtype), 4);
  const int64_t row = *Align(tile.kept, tile.along_rows ? 8 : 1).constant() * width;
  std::vector<int64_t> for_loop = {row};
  if (tiles.op == Op::kArgMax) {
    for_loop = {2 * row, row};  // Indices, values, and then the best values so far.
    if (!tiles.request.partial()) for_loop.push_back(row);
  }
  v1::PlanCallResponse response;
  std::string buffers = AddScratch(response, ScratchOfReduction(tiles, tile, width));
  for (const int64_t bytes : for_loop)
    absl::StrAppend(&buffers, ", ", AddScratch(response, bytes, v1::LIFETIME_LOOP));
  const bool orders = tiles.op == Op::kReduceMax || tiles.op == Op::kReduceMin;
  const bool needs_cast = BytesOf(tiles.dtype) < 4 && (!orders || tiles.dtype != DType::kFloat16);
  response.add_calls()->set_code(absl::StrCat(
      "{\n",
      needs_cast ? "  // There is no such call on this dtype: Cast the tile to 4 bytes first.\n"
                 : "",
      "  const uint32_t extents[] = {", absl::StrJoin(extents, ", "),
      "};\n  const uint32_t axes[] = {", absl::StrJoin(axes, ", "), "};\n  ", InfoOf(tiles.op).name,
      "<", DeviceTypeName(tiles.dtype), ">(", tiles.destinations[0], ", ", tiles.sources[0], ", ",
      buffers, ", extents, axes);\n}"));
  return response;
}

}  // namespace tilesmith

// PlanCall for the ops that it gives to the device library. The tiles are numbered inputs first.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "core/base/error.h"
#include "core/codegen/call_text.h"
#include "core/codegen/device_library.h"
#include "core/expr/expr.h"
#include "core/plan_call/requested_op.h"
#include "core/target/call.h"
#include "core/target/reductions.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// A tile whose rows are padded to blocks.
View PaddedView(TileId tile, const TensorType& type) {
  const Shape padded = PaddedShape(type.shape, kBlockBytes / BytesOf(type.dtype));
  View view = {.tile = tile, .dtype = type.dtype};
  for (size_t axis = 0; axis < type.shape.size(); ++axis)
    view.strides.push_back(Product(absl::MakeConstSpan(padded).subspan(axis + 1)));
  return view;
}

ExprList ListOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

class LibraryCalls {
 public:
  explicit LibraryCalls(const RequestedOp& tiles)
      : tiles_(tiles), node_(tiles.request.node()), target_(TargetOf(tiles.chip)) {
    for (size_t i = 0; i < tiles.sources.size(); ++i)
      variables_.push_back({tiles.sources[i], tiles.Input(i).dtype});
    for (const std::string& name : tiles.destinations)
      variables_.push_back(
          {name, std::ssize(variables_) == result_ ? tiles.result.dtype : DType::kInt64});
    bytes_.resize(variables_.size());
  }

  absl::StatusOr<v1::PlanCallResponse> Plan() {
    const Op op = tiles_.op;
    if (op == Op::kConstant)
      return Unsupported("makes no call; send Expand with SOURCE_CONSTANT to fill a tile");
    if (op == Op::kReshape || op == Op::kSlice || op == Op::kScatterND) return NoCall();
    const bool moves =
        InfoOf(op).kind == OpKind::kMovement || InfoOf(op).kind == OpKind::kReduction;
    TS_RETURN_IF_ERROR(moves ? PlanMoves() : PlanElementwise());

    // The result may take the place of an input that is as large.
    int64_t bytes = scratch_bytes_ + (uses_library_ub_ ? target_.library_ub_bytes : 0);
    for (const int64_t tile_bytes : bytes_) bytes += tile_bytes;
    if (works_in_place_ && std::ranges::count(bytes_, bytes_[result_]) > 1)
      bytes -= bytes_[result_];
    TS_RETURN_IF_ERROR(tiles_.CheckFits(bytes));
    if (scratch_bytes_ > 0) AddScratch(response_, scratch_bytes_);
    if (uses_library_ub_ && target_.library_ub_bytes > 0)
      absl::StrAppend(&notes_, "// This overwrites the last ", target_.library_ub_bytes,
                      " B of UB.\n");
    std::string code;
    for (const v1::PlannedCall& call : response_.calls()) code += call.code() + "\n";
    response_.set_definitions(DeviceDefinitionsFor(code));
    response_.mutable_calls(0)->mutable_code()->insert(0, notes_);
    return std::move(response_);
  }

 private:
  absl::Status Unsupported(absl::string_view message) const {
    return tiles_.Refusal(v1::REASON_UNSUPPORTED, message);
  }
  absl::Status NoCall() const {
    return Unsupported(
        "is done here by the strides of a copy, or by several steps; plan its graph with Tile");
  }
  absl::Status NoScalar() const {
    return Unsupported("has no form with a scalar there; plan an Expand for it");
  }
  absl::Status NotNative() const {
    return Unsupported(absl::StrCat(tiles_.chip.soc, " has no single call for this on ",
                                    NameOf(tiles_.dtype),
                                    "; Cast to one of the nativeDtypes in ListOps"));
  }

  // `setup` is statements that the call needs in its scope.
  absl::Status Add(const Call& call, bool follows_another, const std::string& setup = "") {
    const std::optional<Implementation> implementation = Implement(target_, call);
    if (!implementation) return NotNative();
    works_in_place_ &= implementation->works_in_place;
    for (const CallInput& input : call.inputs) {
      const auto* view = std::get_if<View>(&input);
      if (view == nullptr) continue;
      // A later step would find an input that has the result's name overwritten.
      const bool is_safe = implementation->works_in_place &&
                           (view->tile == result_ || view->tile < 2 || tiles_.op == Op::kWhere) &&
                           BytesOf(view->dtype) == BytesOf(tiles_.result.dtype);
      if (is_safe || std::ranges::count(tiles_.destinations, variables_[view->tile].name) == 0)
        continue;
      if (view->tile == result_) return NoCall();
      return tiles_.Refusal(v1::REASON_MALFORMED,
                            "cannot work in place; give its output a name of its own");
    }
    scratch_bytes_ = std::max(scratch_bytes_, *implementation->scratch_bytes.constant());
    uses_library_ub_ |= implementation->uses_library_ub;
    element_multiple_ = std::max(element_multiple_, implementation->element_multiple);
    std::string code =
        CallText(*implementation, [&](TileId tile) { return variables_[tile]; }, "scratch0");
    if (!setup.empty()) code = absl::StrCat("{\n", setup, code, "\n}");
    response_.add_calls()->set_code((follows_another ? "PipeBarrier<PIPE_V>();\n" : "") + code);
    return absl::OkStatus();
  }

  // An input of one element, for a result of more.
  bool IsScalar(ValueId id) const {
    return Product(tiles_.graph[id].type.shape).Is(1) && !Product(tiles_.result.shape).Is(1);
  }

  // All of the tiles count as dense, with the padding of the data operands' rows.
  absl::Status PlanElementwise() {
    const int64_t count =
        *Product(PaddedShape(tiles_.result.shape, kBlockBytes / BytesOf(tiles_.dtype))).constant();
    int64_t widest = 1;
    for (const TileVariable& variable : variables_)
      widest = std::max(widest, BytesOf(variable.dtype));
    TS_RETURN_IF_ERROR(tiles_.CheckFits(count * widest));
    for (ValueId id = 0; id < result_; ++id) {
      if (!IsScalar(id) && Product(tiles_.Input(id).shape) != Product(tiles_.result.shape))
        return Unsupported(
            absl::StrCat("input ", id, " has to be broadcast first; plan an Expand for it"));
    }
    const auto steps = absl::MakeConstSpan(tiles_.graph.values).subspan(result_);
    if (tiles_.op == Op::kIota &&
        (steps.size() > 1 || Product(tiles_.result.shape) != tiles_.result.shape.back()))
      return Unsupported("counts along one row only; plan an Expand for the other axes");
    const int64_t most = kMaxTileBytes / widest / kRepeatBytes * kRepeatBytes;
    for (int64_t start = 0; start < count; start += most) {
      const Expr extent = std::min(most, count - start);
      for (const Value& step : steps)
        TS_RETURN_IF_ERROR(AddStep(step, start, extent, &step != steps.data()));
      // Min and Max of one input, and Clip with no bounds.
      if (steps.empty()) {
        TS_RETURN_IF_ERROR(Add({.extents = {extent},
                                .outputs = {{result_, tiles_.dtype, start, {1}}},
                                .inputs = {View{0, tiles_.dtype, start, {1}}}},
                               false));
      }
    }
    const int64_t touched = *Align(count, element_multiple_).constant();
    if (touched > count)
      absl::StrAppend(&notes_, "// Each tile needs room for ", touched, " elements.\n");
    for (TileId tile = 0; tile <= result_; ++tile) {
      const Expr bytes =
          tile < result_ && IsScalar(tile) ? 0 : touched * BytesOf(variables_[tile].dtype);
      bytes_[tile] = *Align(bytes, kBlockBytes).constant();
    }
    return absl::OkStatus();
  }

  absl::Status AddStep(const Value& step, int64_t start, const Expr& extent, bool follows_another) {
    Call call = {.op = step.op,
                 .extents = {extent},
                 .outputs = {{result_, step.type.dtype, start, {1}}},
                 .index_base = start,
                 .alpha = step.alpha,
                 .approximate = step.approximate,
                 .fmod = step.fmod,
                 .shifts_left = step.shifts_left};
    std::string setup;
    for (const ValueId id : step.inputs) {
      const DType dtype = tiles_.graph[id].type.dtype;
      if (id >= result_ || !IsScalar(id)) {
        call.inputs.emplace_back(View{std::min(id, result_), dtype, start, {1}});
        continue;
      }
      // Not every scalar unit has bfloat16.
      if (dtype == DType::kBfloat16) return NoScalar();
      std::string name = tiles_.sources[id];
      if (tiles_.HasScalarsInTiles()) {
        if (setup.empty()) setup = tiles_.WaitForScalars();
        name = absl::StrCat("scalar", id);
        absl::StrAppend(&setup, "const auto ", name, " = ", tiles_.sources[id], ".GetValue(0);\n");
      }
      call.inputs.emplace_back(Literal{dtype, {.integer = Expr::Symbol(name)}});
    }
    if (std::ranges::any_of(step.inputs, [&](ValueId id) { return IsScalar(id); }) &&
        !Implement(target_, call)) {
      for (CallInput& input : call.inputs) {
        if (const auto* literal = std::get_if<Literal>(&input))
          input = View{.dtype = literal->dtype, .strides = {1}};
      }
      return Implement(target_, call) ? NoScalar() : NotNative();
    }
    // Pieces of one tile share only the scratch.
    return Add(call, follows_another || (start > 0 && (scratch_bytes_ > 0 || uses_library_ub_)),
               setup);
  }

  View InputView(TileId tile) const { return PaddedView(tile, tiles_.Input(tile)); }

  absl::Status PlanMoves() {
    for (TileId tile = 0; tile < std::ssize(variables_); ++tile)
      bytes_[tile] = TileBytes({variables_[tile].dtype,
                                tile < result_ ? tiles_.Input(tile).shape : tiles_.result.shape});
    const int64_t largest = std::ranges::max(bytes_);
    TS_RETURN_IF_ERROR(tiles_.CheckFits(largest));
    if (largest > kMaxTileBytes) {
      return tiles_.Refusal(v1::REASON_LIMIT,
                            absl::StrCat("a tile has ", largest, " B, and one call takes at most ",
                                         kMaxTileBytes, "; use smaller tiles"));
    }
    // A reversed CumSum, and a TopK of another axis than the last, have further steps.
    const auto steps = absl::MakeConstSpan(tiles_.graph.values).subspan(result_);
    if (steps.empty() ||
        std::ranges::any_of(steps, [&](const Value& step) { return step.op != tiles_.op; }))
      return NoCall();
    const Value& value = steps[0];
    Call call = {.op = tiles_.op,
                 .extents = ListOf(tiles_.result.shape),
                 .outputs = {PaddedView(result_, tiles_.result)}};
    if (tiles_.op == Op::kConcat) return PlanConcat(call, value.axes[0]);
    if (tiles_.op == Op::kCumSum) return PlanCumSum(call, value.axes[0]);
    if (tiles_.op == Op::kTopK) return PlanTopK(call);
    if (tiles_.op != Op::kTranspose) return PlanGather(call, value.axes[0]);
    const View source = InputView(0);
    View permuted = source;
    for (size_t axis = 0; axis < value.axes.size(); ++axis)
      permuted.strides[axis] = source.strides[value.axes[axis]];
    call.inputs = {permuted};
    return Add(call, false);
  }

  absl::Status PlanConcat(Call call, int axis) {
    call.op = Op::kCopy;
    for (TileId tile = 0; tile < result_; ++tile) {
      call.extents = ListOf(tiles_.Input(tile).shape);
      call.inputs = {InputView(tile)};
      TS_RETURN_IF_ERROR(Add(call, tile > 0));
      call.outputs[0].offset += call.extents[axis] * call.outputs[0].strides[axis];
    }
    return absl::OkStatus();
  }

  absl::Status PlanGather(Call call, int axis) {
    View table = InputView(0);
    View indices = InputView(1);
    call.table_extent = tiles_.Input(0).shape[axis];
    call.table_stride = std::exchange(table.strides[axis], 0);
    if (tiles_.op == Op::kGather) {
      // The indices' axes take the place of the table's one.
      table.strides.insert(table.strides.erase(table.strides.begin() + axis),
                           indices.strides.size(), 0);
      indices.strides.insert(indices.strides.begin(), axis, 0);
      indices.strides.resize(call.extents.size());
    }
    call.inputs = {table, indices};
    return Add(call, false);
  }

  // The axes before the scanned one count as one, and so do those after it, with their padding.
  absl::Status PlanCumSum(Call call, int axis) {
    const ExprList shape = call.extents;
    ExprList& strides = call.outputs[0].strides;
    const Expr line = axis > 0 ? strides[axis - 1] : bytes_[0] / BytesOf(tiles_.dtype);
    call.extents = {Product(absl::MakeConstSpan(shape).first(axis)), shape[axis]};
    strides = {line, strides[axis]};
    if (axis + 1 < std::ssize(shape)) {
      call.extents.push_back(strides[1]);
      strides.emplace_back(1);
    }
    call.inputs = {View{0, tiles_.dtype, 0, strides}};
    call.reduced_axes = {1};
    call.exclusive = node_.exclusive();
    return Add(call, false);
  }

  absl::Status PlanTopK(Call call) {
    const Shape& shape = tiles_.Input(0).shape;
    const Expr rows = Product(absl::MakeConstSpan(shape).first(shape.size() - 1));
    call.extents = {rows, shape.back()};
    call.k = node_.k();
    call.outputs = {PaddedView(result_, {tiles_.dtype, {rows, call.k}}),
                    PaddedView(result_ + 1, {DType::kInt64, {rows, call.k}})};
    call.inputs = {PaddedView(0, {tiles_.dtype, {rows, shape.back()}})};
    call.reduced_axes = {1};
    call.smallest = node_.smallest();
    if (*shape.back().constant() > kMaxTopKCandidates) {
      return tiles_.Refusal(v1::REASON_LIMIT,
                            absl::StrCat("one call ranks rows of at most ", kMaxTopKCandidates,
                                         "; plan its graph with Tile"));
    }
    return Add(call, false);
  }

  const RequestedOp& tiles_;
  const v1::Node& node_;
  const Target& target_;
  const TileId result_ = static_cast<TileId>(tiles_.sources.size());
  std::vector<TileVariable> variables_;
  std::vector<int64_t> bytes_;
  v1::PlanCallResponse response_;
  // Comments for the caller, before the first call.
  std::string notes_;
  int64_t scratch_bytes_ = 0;
  int64_t element_multiple_ = 1;
  bool uses_library_ub_ = false;
  bool works_in_place_ = true;
};

}  // namespace

absl::StatusOr<v1::PlanCallResponse> PlanDeviceLibraryCalls(const RequestedOp& tiles) {
  return LibraryCalls(tiles).Plan();
}

}  // namespace tilesmith

#include "core/schedule/plan_call.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/graph/legalize.h"
#include "core/graph/read_node.h"
#include "core/graph/scalar.h"
#include "core/graph/scratch.h"
#include "core/schedule/broadcast.h"
#include "core/schedule/tiling.h"

namespace tilesmith {
namespace {

// No chip's UB is near this, and it keeps every size far from overflow.
constexpr int64_t kMaxCallElements = int64_t{1} << 32;

int64_t Number(const Expr& size) { return *size.constant(); }

std::string Numbers(absl::Span<const Expr> sizes) {
  return absl::StrJoin(
      sizes, ", ", [](std::string* out, const Expr& size) { absl::StrAppend(out, Number(size)); });
}

std::string TypeName(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kFloat32)
    return dtype == DType::kFloat16 ? "half" : "float";
  return absl::StrCat(NameOf(dtype == DType::kBool ? DType::kUint8 : dtype), "_t");
}

std::string ScalarText(const Scalar& scalar, DType dtype) {
  std::string number =
      scalar.integer ? absl::StrCat(Number(*scalar.integer)) : absl::StrFormat("%.9g", scalar.real);
  if (std::isnan(scalar.real)) number = "NAN";
  if (std::isinf(scalar.real)) number = scalar.real < 0 ? "-INFINITY" : "INFINITY";
  return absl::StrCat("static_cast<", TypeName(dtype), ">(", number, ")");
}

// A caller's name where it is an identifier. Any other text never reaches the code.
std::string CodeName(const std::string& name, const std::string& otherwise) {
  return CheckIdentifier(name, "").ok() ? name : otherwise;
}

Shape Padded(Shape shape, int64_t multiple) {
  if (shape.empty()) shape.emplace_back(1);
  shape.back() = Align(shape.back(), multiple);
  return shape;
}

class CallPlanner {
 public:
  CallPlanner(const v1::PlanCallRequest& request, const Chip& chip)
      : request_(request), node_(request.node()), chip_(chip) {}

  absl::StatusOr<v1::PlanCallResponse> Plan() {
    TS_RETURN_IF_ERROR(Read());
    if (op_ == Op::kExpand) {
      PlanExpand();
    } else if (op_ == Op::kConstant) {
      return Bad(v1::REASON_UNSUPPORTED,
                 "makes no call; send Expand with SOURCE_CONSTANT to fill a tile");
    } else if (InfoOf(op_).kind == OpKind::kMovement) {
      TS_RETURN_IF_ERROR(PlanMove());
    } else {
      TS_RETURN_IF_ERROR(InfoOf(op_).kind == OpKind::kReduction ? PlanReduction()
                                                                : PlanElementwise());
    }
    return std::move(response_);
  }

 private:
  absl::Status Bad(v1::Reason reason, absl::string_view message) const {
    return RefuseNode(reason, node_, kLoneNode, message);
  }

  const TensorType& Input(size_t index) const { return graph_.values[index].type; }

  static absl::Status CheckTile(const Shape& shape, absl::string_view field) {
    const auto elements = Product(shape).constant();
    if (elements > 0 && elements <= kMaxCallElements) return absl::OkStatus();
    return Malformed(field, ShapeText(shape),
                     " is no tile on chip; use a static shape of 1 to 2^32 elements");
  }

  absl::Status Read() {
    TS_RETURN_IF_ERROR(CheckLimit(request_.inputs_size(), kMaxSpaceItems, "tiles", "inputs"));
    if (!v1::Source_IsValid(request_.source()))
      return Malformed("source", "is unknown; use one such as SOURCE_LOADED");
    std::vector<Operand> operands;
    for (int i = 0; i < request_.inputs_size(); ++i) {
      const std::string field = absl::StrCat("inputs[", i, "]");
      TS_ASSIGN_OR_RETURN(TensorType type, ReadTensor(request_.inputs(i), field));
      TS_RETURN_IF_ERROR(CheckTile(type.shape, field));
      operands.push_back({graph_.Add({.type = std::move(type)})});
      sources_.push_back(
          CodeName(i < node_.inputs_size() ? node_.inputs(i) : request_.inputs(i).name(),
                   absl::StrCat("src", i)));
    }
    v1::Node node = node_;
    const bool fills_with_value = request_.source() == v1::SOURCE_CONSTANT &&
                                  node.op() == InfoOf(Op::kExpand).name &&
                                  (node.has_value() || node.has_int_value());
    if (fills_with_value) {
      node.clear_value();
      node.clear_int_value();
    }
    TS_ASSIGN_OR_RETURN(op_, ReadOp(node, kLoneNode));
    TS_ASSIGN_OR_RETURN(const Operand result,
                        ReadNode(node, kLoneNode, std::move(operands), graph_));
    result_ = graph_[result.id].type;
    dtype_ = sources_.empty() ? result_.dtype : Input(op_ == Op::kWhere ? 1 : 0).dtype;
    if (fills_with_value) {
      const auto scalar = ScalarOf(node_, dtype_);
      if (!scalar)
        return Bad(v1::REASON_MALFORMED,
                   absl::StrCat(NameOf(dtype_), " cannot hold its value; change it"));
      sources_[0] = ScalarText(*scalar, dtype_);
    }
    if (dtype_ == DType::kFloat64)
      return Bad(v1::REASON_UNSUPPORTED, "no chip has float64; use float32");
    return CheckTile(result_.shape, "node");
  }

  absl::Status CheckNative() const {
    if (op_ == Op::kCast
            ? ImplementDense(TargetOf(chip_), {.op = op_}, dtype_, result_.dtype).has_value()
            : IsNative(op_, dtype_, chip_))
      return absl::OkStatus();
    return Bad(v1::REASON_UNSUPPORTED,
               absl::StrCat(chip_.soc, " has no single call for this on ", NameOf(dtype_),
                            "; Cast to one of the nativeDtypes in ListOps"));
  }

  // Returns the buffer's name as a further argument, or nothing if there is no buffer.
  std::string AddScratch(const std::optional<Expr>& bytes,
                         v1::Lifetime lifetime = v1::LIFETIME_CALL) {
    if (!bytes) return "";
    v1::Scratch& scratch = *response_.add_scratch();
    scratch.set_bytes(Number(*bytes));
    scratch.set_lifetime(lifetime);
    return absl::StrCat(", scratch", response_.scratch_size() - 1);
  }

  int64_t PerBlock() const { return kBlockBytes / BytesOf(dtype_); }

  void PlanExpand() {
    const Shape padded = Padded(result_.shape, PerBlock());
    Shape source = Input(0).shape;
    source.insert(source.begin(), padded.size() - source.size(), 1);
    const bool is_scalar = Product(source).Is(1) || request_.source() == v1::SOURCE_CONSTANT ||
                           request_.source() == v1::SOURCE_REGISTER;
    // A last axis of 1 still has a padded row in the destination, which padded source rows match.
    const bool rows_match =
        request_.padded_rows() && !result_.shape.empty() && result_.shape.back().Is(1);
    std::vector<BroadcastRun> axes;
    for (size_t axis = 0; axis < padded.size(); ++axis) {
      const bool matches = rows_match && axis + 1 == padded.size();
      const bool expanded = is_scalar || (source[axis].Is(1) && !matches);
      if (!padded[axis].Is(1)) axes.push_back({padded[axis], expanded});
    }
    const std::vector<BroadcastCall> calls = PlanBroadcast(axes);
    std::optional<Expr> scratch_bytes;
    for (const BroadcastCall& call : calls) {
      if (const auto bytes = ScratchOfBroadcast(call, dtype_, chip_))
        scratch_bytes = Max(scratch_bytes.value_or(0), *bytes);
    }
    const std::string scratch = AddScratch(scratch_bytes);
    std::string from = sources_[0];
    for (const BroadcastCall& call : calls) {
      std::string to = destination_;
      if (&call != &calls.back()) {
        Expr bytes = BytesOf(dtype_);
        for (const BroadcastRun& run : call.runs) bytes *= run.extent;
        to =
            absl::StrCat(AddScratch(bytes).substr(2), ".ReinterpretCast<", TypeName(dtype_), ">()");
      }
      WriteBroadcast(call, to, from, scratch, *response_.add_calls());
      from = to;
    }
  }

  void WriteBroadcast(const BroadcastCall& call, const std::string& to, const std::string& from,
                      const std::string& scratch, v1::PlannedCall& planned) const {
    v1::Broadcast& broadcast = *planned.mutable_broadcast();
    broadcast.set_form(call.form);
    if (call.form == v1::FORM_COPY) {
      planned.set_code(
          absl::StrCat("DataCopy(", to, ", ", from, ", ", Number(call.runs[0].extent), ");"));
      return;
    }
    if (call.form == v1::FORM_FILL) {
      const bool is_in_tile =
          request_.source() == v1::SOURCE_COMPUTED || request_.source() == v1::SOURCE_LOADED;
      const char* event = request_.source() == v1::SOURCE_LOADED ? "MTE2_S" : "V_S";
      const std::string wait = absl::StrFormat(
          "{\n  const auto ready = GetTPipePtr()->FetchEventID(HardEvent::%1$s);\n"
          "  SetFlag<HardEvent::%1$s>(ready);\n  WaitFlag<HardEvent::%1$s>(ready);\n}\n",
          event);
      planned.set_code(absl::StrCat(is_in_tile ? wait : "", "Duplicate(", to, ", ", from,
                                    is_in_tile ? ".GetValue(0)" : "", ", ",
                                    Number(call.runs[0].extent), scratch, ");"));
      return;
    }
    const bool one_run = call.form == v1::FORM_ONE_RUN;
    std::vector<int64_t> source(one_run ? 3 : 4, one_run ? 0 : 1);
    std::vector<int64_t> destination = source;
    size_t place = one_run ? 0 : source.size() - call.runs.size();
    for (const BroadcastRun& run : call.runs) {
      source[place] = run.expanded ? 1 : Number(run.extent);
      destination[place++] = Number(run.extent);
    }
    broadcast.mutable_src_extents()->Add(source.begin(), source.end());
    broadcast.mutable_dst_extents()->Add(destination.begin(), destination.end());
    broadcast.set_last_dim_stride(call.runs.back().expanded && request_.padded_rows() ? PerBlock()
                                                                                      : 1);
    planned.set_code(absl::StrCat("Broadcast(", to, ", ", from, ", ", absl::StrJoin(source, ", "),
                                  ", ", absl::StrJoin(destination, ", "), scratch, ", ",
                                  broadcast.last_dim_stride(), ");"));
  }

  absl::Status PlanReduction() {
    // Narrow types are widened for the call, so one rule sizes all dtypes of up to 4 bytes.
    if (BytesOf(dtype_) > 4) TS_RETURN_IF_ERROR(CheckNative());
    const std::string widening = IsNative(op_, dtype_, chip_)
                                     ? ""
                                     : "  // The chip has no such call on this dtype: Cast the "
                                       "tile to a native one first.\n";
    const Value& reduction = graph_.values[1];
    const Shape padded = Padded(Input(0).shape, 8);
    const Shape real = Padded(Input(0).shape, 1);
    ReduceShape shape{1, 1};
    for (int axis = 0; axis < std::ssize(padded); ++axis) {
      const bool reduced = !real[axis].Is(1) && std::ranges::count(reduction.axes, axis) > 0;
      (reduced ? shape.reduced : shape.kept) *= padded[axis];
      shape.along_rows = reduced || real[axis].Is(1);
    }
    const ReduceScratch scratch = ScratchOfReduction(op_, dtype_, shape, request_.partial());
    std::string buffers = AddScratch(scratch.for_call);
    for (const Expr& bytes : scratch.for_loop) buffers += AddScratch(bytes, v1::LIFETIME_LOOP);
    response_.add_calls()->set_code(
        absl::StrCat("{\n", widening, "  const uint32_t extents[] = {", Numbers(real),
                     "};\n  const uint32_t axes[] = {", absl::StrJoin(reduction.axes, ", "),
                     "};\n  ", InfoOf(op_).name, "<", TypeName(dtype_), ">(", destination_, ", ",
                     sources_[0], buffers, ", extents, axes);\n}"));
    return absl::OkStatus();
  }

  absl::Status PlanElementwise() {
    TS_RETURN_IF_ERROR(CheckNative());
    bool all_are_scalar = true;
    for (size_t i = 0; i < sources_.size(); ++i) {
      const bool is_scalar = Product(Input(i).shape).Is(1);
      all_are_scalar = all_are_scalar && is_scalar;
      if (!is_scalar && Product(Input(i).shape) != Product(result_.shape)) {
        return Bad(v1::REASON_UNSUPPORTED,
                   absl::StrCat("input ", i, " has to be broadcast first; plan an Expand for it"));
      }
    }
    const Shape tile = Padded(result_.shape, PerBlock());
    const bool second_is_scalar = sources_.size() > 1 && Product(Input(1).shape).Is(1);
    const std::string scratch = AddScratch(
        ScratchOf(op_, {dtype_, result_.dtype, tile, second_is_scalar, all_are_scalar}, chip_));
    std::string extra;
    if (op_ == Op::kLeakyRelu)
      extra = ", " + ScalarText({.real = graph_.values.back().alpha}, dtype_);
    if (op_ == Op::kGelu)
      extra = absl::StrCat(", /*approximate=*/", node_.approximate() ? "true" : "false");
    if (op_ == Op::kCast) {
      const bool rounds = IsFloat(result_.dtype) && BytesOf(result_.dtype) <= BytesOf(dtype_);
      extra = rounds                                       ? ", RoundMode::CAST_RINT"
              : IsFloat(dtype_) && !IsFloat(result_.dtype) ? ", RoundMode::CAST_TRUNC"
                                                           : ", RoundMode::CAST_NONE";
    }
    response_.add_calls()->set_code(absl::StrCat(
        op_ == Op::kLog ? "Ln" : InfoOf(op_).name, "(", destination_, ", ",
        absl::StrJoin(sources_, ", "), extra, scratch, ", ", Number(Product(tile)), ");"));
    return absl::OkStatus();
  }

  absl::Status PlanMove() {
    const Value& value = graph_.values.back();
    if (op_ == Op::kReshape || op_ == Op::kSlice ||
        (op_ == Op::kGather && value.axes[0] + 1 != std::ssize(Input(0).shape))) {
      return Bad(v1::REASON_UNSUPPORTED,
                 "is done by the strides of a copy, with no call or scratch of its own; plan its "
                 "graph with Tile");
    }
    TS_RETURN_IF_ERROR(CheckNative());
    std::optional<Expr> bytes;
    std::vector<Expr> widths;
    if (op_ == Op::kTranspose) {
      bytes = ScratchOf(op_, {dtype_, dtype_, result_.shape}, chip_);
    } else if (op_ == Op::kGather) {
      bytes = ScratchOfGather(dtype_, Input(1).dtype, Input(0).shape.back(),
                              Padded(result_.shape, 1).back(), chip_);
    } else {
      widths.reserve(sources_.size());
      for (size_t i = 0; i < sources_.size(); ++i)
        widths.push_back(Product(absl::MakeConstSpan(Input(i).shape).subspan(value.axes[0])));
      bytes = ScratchOfConcat(dtype_, widths, chip_);
    }
    if (op_ == Op::kGather) widths = {Input(0).shape.back()};
    response_.add_calls()->set_code(absl::StrCat(
        "{\n  const uint32_t extents[] = {", Numbers(result_.shape),
        "};\n  const uint32_t axes[] = {", absl::StrJoin(value.axes, ", "), "};\n  ",
        widths.empty()
            ? ""
            : absl::StrCat("const uint32_t source_widths[] = {", Numbers(widths), "};\n  "),
        InfoOf(op_).name, "(", destination_, ", ", absl::StrJoin(sources_, ", "), AddScratch(bytes),
        ", extents, axes", widths.empty() ? "" : ", source_widths", ");\n}"));
    return absl::OkStatus();
  }

  const v1::PlanCallRequest& request_;
  const v1::Node& node_;
  const Chip& chip_;
  const std::string destination_ = CodeName(node_.output(), "dst");
  std::vector<std::string> sources_;
  Graph graph_;
  Op op_ = Op::kInput;
  DType dtype_ = DType::kFloat32;
  TensorType result_;
  v1::PlanCallResponse response_;
};

}  // namespace

absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request,
                                              const Chip& chip) {
  return CallPlanner(request, chip).Plan();
}

}  // namespace tilesmith

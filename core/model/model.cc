#include "core/model/model.h"

#include <algorithm>
#include <optional>

#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/graph/read_node.h"

namespace tilesmith::model {
namespace {

constexpr ValueId kFaultyValue = 0;

// Work stands for memory too, and a step with its result holds half a kilobyte. A node
// holds as much again.
constexpr int64_t kWorkPerStep = 32;
constexpr int64_t kWorkPerNode = 40;
// Views of views nest their formulas. Past this, the value is stored and they start afresh.
constexpr int64_t kMaxLayoutTerms = 256;

template <typename Message>
void WriteExtents(const Shape& shape, Message& message) {
  for (const Expr& extent : shape) {
    message.add_shape(extent.constant().value_or(-1));
    if (!extent.constant()) message.add_dynamic_dims(ToString(extent));
  }
}

int64_t TermsIn(const Shape& exprs) {
  int64_t terms = 0;
  for (const Expr& expr : exprs) terms += expr.size();
  return terms;
}

bool OnlyMoves(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kExpand || op == Op::kSlice;
}

// `typed` is the operand, and then the moves that lead from it to `result`.
std::optional<Layout> LayoutThrough(const Graph& typed, Op op, ValueId result, Layout layout) {
  if (op == Op::kReshape) return LayoutAfter(typed[result], typed[0].type.shape, std::move(layout));
  for (ValueId id = 1; id <= result; ++id) {
    std::optional<Layout> next = LayoutAfter(typed[id], typed[id - 1].type.shape, layout);
    if (!next) return std::nullopt;
    layout = *std::move(next);
  }
  if (layout.offset.size() + TermsIn(layout.strides) > kMaxLayoutTerms) return std::nullopt;
  return layout;
}

}  // namespace

v1::Node NodeOf(absl::string_view op) {
  v1::Node node;
  node.set_op(std::string(op));
  return node;
}

void WriteShape(const Shape& shape, v1::Node& node) { WriteExtents(shape, node); }

v1::Tensor TensorOf(absl::string_view name, const TensorType& type) {
  v1::Tensor tensor;
  tensor.set_name(std::string(name));
  tensor.set_dtype(std::string(NameOf(type.dtype)));
  WriteExtents(type.shape, tensor);
  return tensor;
}

Model::Model(Bindings dims, WorkBudget& budget) : dims_(std::move(dims)), budget_(budget) {
  values_.push_back({.layout = {.base = kFaultyValue}});
}

int64_t Model::SizeOf(const Expr& expr) {
  const Expr bound = Substitute(expr, dims_);
  if (const auto size = bound.constant()) return *size;
  const std::vector<std::string> open = SymbolsOf({bound});
  Fail(open.empty() ? Refuse(v1::REASON_OVERFLOW, "",
                             "a size overflows 64 bits or divides by 0; use other sizes")
                    : Malformed("", "the dim ", Quote(open[0]), " has no size; add it to `dims`"));
  return 0;
}

void Model::Require(const Expr& holds, const absl::Status& error) {
  if (checked_.contains(holds)) return;
  if (SizeOf(holds) == 0) {
    Fail(error);
    return;
  }
  checked_.insert(holds);
  Fail(budget_.Spend(holds.size()));
  if (!Simplify(holds).constant()) conditions_.push_back(holds);
}

void Model::Require(const std::vector<DimCheck>& checks) {
  for (const DimCheck& check : checks) Require(check.holds, check.error);
}

const v1::Node* Model::Intern(v1::Node node) {
  node.clear_origin();
  node.clear_inputs();
  node.clear_outputs();
  // Errors name a constant by its value, since its name would keep it from being shared.
  node.set_output(node.has_value()       ? absl::StrCat(node.value())
                  : node.has_int_value() ? absl::StrCat(node.int_value())
                                         : "");
  std::string key = node.SerializeAsString();
  const auto [entry, is_new] = nodes_.try_emplace(std::move(key), std::move(node));
  if (is_new) Fail(budget_.Spend(kWorkPerNode + std::ssize(entry->first)));
  return &entry->second;
}

StepId Model::AddStep(Step step) {
  Fail(budget_.Spend(kWorkPerStep + std::ssize(step.inputs)));
  step.origins = {origin_};
  steps_.push_back(std::move(step));
  return step_count() - 1;
}

ValueId Model::AddValue(TensorType type, StepId step) {
  // An empty tensor still has strides, so its other axes count too.
  Expr bytes = BytesOf(DType::kInt64);
  for (const Expr& extent : type.shape) bytes *= Max(extent, 1);
  SizeOf(bytes);
  Fail(budget_.Spend(4 * TermsIn(type.shape)));
  const ValueId id = value_count();
  Layout layout{.base = id, .strides = DenseStrides(type.shape)};
  values_.push_back({std::move(type), step, std::move(layout), id});
  if (step != kNoStep) steps_[step].results.push_back(id);
  return id;
}

ValueId Model::AddInput(TensorType type, Shape strides) {
  const ValueId id = AddValue(std::move(type), kNoStep);
  for (const Expr& stride : strides) SizeOf(stride);
  if (!strides.empty()) values_[id].layout.strides = std::move(strides);
  return id;
}

std::vector<ValueId> Model::Apply(v1::Node node, std::vector<ValueId> inputs) {
  const StepId id_of_new = step_count();
  std::vector<ValueId> operands = inputs;
  for (ValueId& id : operands) id = id == kNoValue ? id : values_[id].first_equal;
  std::vector<ValueId> results = ApplyAnew(std::move(node), std::move(inputs));
  if (!ok()) return results;
  const Step& step = steps_[id_of_new];
  const auto [entry, is_new] =
      first_steps_.try_emplace({step.node, std::move(operands)}, id_of_new);
  if (is_new) return results;
  Step& first = steps_[entry->second];
  // Each reader's kernel can widen a value as it loads it, which beats storing the wide one.
  const bool widens = step.op == Op::kCast && BytesOf(values_[results[0]].type.dtype) >
                                                  BytesOf(values_[step.inputs[0]].type.dtype);
  if (widens || (step.role == Role::kView && step.inputs != first.inputs)) {
    values_[results[0]].first_equal = first.results[0];
    return results;
  }
  if (first.role == Role::kCompute && first.origins.back() != origin_)
    first.origins.push_back(origin_);
  values_.resize(results[0]);
  steps_.pop_back();
  return first.results;
}

std::vector<ValueId> Model::ApplyAnew(v1::Node node, std::vector<ValueId> inputs) {
  Graph typed;
  std::vector<Operand> operands;
  for (const ValueId input : inputs) {
    Operand& operand = operands.emplace_back();
    if (input == kNoValue) continue;
    operand.id = typed.Add({.type = values_[input].type});
    const StepId source = values_[input].step;
    if (source != kNoStep && steps_[source].op == Op::kConstant &&
        steps_[source].node->to().empty())
      operand.untyped_constant = steps_[source].node;
  }
  const absl::StatusOr<Operand> read =
      ok() ? ReadNode(node, kLoneNode, std::move(operands), typed) : status_;
  Fail(read.status());
  Require(typed.checks);
  if (!ok()) return std::vector<ValueId>(std::max(node.outputs_size(), 1), kFaultyValue);

  const absl::Span<const OpInfo> ops = GraphOps();
  Step step{.op = std::ranges::find(ops, node.op(), &OpInfo::name)->op};
  std::optional<Layout> layout;
  if (inputs.empty() || (OnlyMoves(step.op) && values_[inputs[0]].layout.base == kNoValue)) {
    step.role = Role::kGenerated;
    layout.emplace();
  } else if (OnlyMoves(step.op)) {
    layout = LayoutThrough(typed, step.op, read->id, values_[inputs[0]].layout);
    if (layout) step.role = Role::kView;
  }
  step.node = Intern(std::move(node));
  step.inputs = std::move(inputs);
  const StepId id = AddStep(std::move(step));
  const ValueId first = AddValue(typed[read->id].type, id);
  if (layout) values_[first].layout = *std::move(layout);
  if (read->second_result >= 0) AddValue(typed[read->second_result].type, id);
  return steps_[id].results;
}

ValueId Model::Copy(ValueId value) {
  v1::Node node = NodeOf("Reshape");
  WriteShape(values_[value].type.shape, node);
  Step step{.op = Op::kReshape, .node = Intern(std::move(node)), .inputs = {value}};
  return AddValue(values_[value].type, AddStep(std::move(step)));
}

ValueId Model::Restride(ValueId value, Shape shape, const Shape& strides, const Expr& offset) {
  Fail(CheckLimit(shape.size(), kMaxRank, "axes (the rank)", ""));
  if (!ok()) return kFaultyValue;
  const Value& source = values_[value];
  Layout layout{.base = source.layout.base,
                .offset = Simplify(source.layout.offset + offset),
                .strides = SimplifyAll(strides, Symbols::kNonNegative),
                .needs_memory = true};
  SizeOf(layout.offset + Sum(layout.strides));
  const bool is_short = layout.offset.size() + TermsIn(layout.strides) <= kMaxLayoutTerms;
  const ValueId id = AddValue({source.type.dtype, std::move(shape)},
                              AddStep({.role = Role::kView, .inputs = {value}}));
  values_[id].layout = std::move(layout);
  return is_short ? id : Copy(id);
}

StepId Model::LeaveOut(std::vector<ValueId> inputs, const std::vector<TensorType>& results) {
  for (ValueId& input : inputs) {
    if (values_[input].layout.base == kNoValue) input = Copy(input);
  }
  const StepId id = AddStep({.role = Role::kLeftOut, .inputs = std::move(inputs)});
  for (const TensorType& type : results) AddValue(type, id);
  return id;
}

void Model::Redefine(ValueId value, StepId step) {
  Step& producer = steps_[step];
  if (values_[producer.results[0]].type.shape != values_[value].type.shape)
    producer.reshapes_result = true;
  producer.results = {value};
  values_[value].step = step;
}

bool Model::IsWhole(ValueId id) const {
  const Value& value = values_[id];
  if (value.layout.base == kNoValue || !value.layout.offset.Is(0)) return false;
  if (value.layout.base == id && value.step != kNoStep) return true;
  const Value& base = values_[value.layout.base];
  return IsDense(value.type.shape, value.layout.strides) &&
         ElementsIn(value.type.shape) == ElementsIn(base.type.shape) &&
         (base.step != kNoStep || IsDense(base.type.shape, base.layout.strides));
}

}  // namespace tilesmith::model

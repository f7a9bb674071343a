#include "core/model/attention.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "core/expr/simplify.h"
#include "core/graph/scalar.h"
#include "core/model/term.h"

namespace tilesmith::model {
namespace {

// The most ops that are looked through in one go.
constexpr int kMaxHops = 8;
// A score that is replaced by this or less has a weight of 0 beside any real one. float16's lowest
// value counts.
constexpr double kHidingScore = -6e4;
// Added, it absorbs any score, so a row that is all hidden keeps its equal weights.
constexpr double kAbsorbing = -1e30;

// What is done to the scores before the softmax, on tensors of the shape `level`.
struct Mask {
  enum class Kind : uint8_t { kAdded, kHiddenIfTrue, kHiddenIfFalse };
  Kind kind = Kind::kAdded;
  Term term;
  Shape level;
  double scale = 1;      // Of what is added: the factors that come after it.
  double hidden_as = 0;  // The score that takes a hidden one's place.
};

struct Scores {
  Term product;
  double scale = 1;
  std::vector<Mask> masks;
};

// The step that gives `x`, if it is `op` and its operands can be read in its place.
const Step* StepOf(const Term& x, Op op) {
  const StepId id = x.model()[x.id()].step;
  if (id == kNoStep) return nullptr;
  const Step& step = x.model().step(id);
  return step.op == op && step.overwrites == kNoValue ? &step : nullptr;
}

Term OperandOf(const Term& x, size_t place) {
  return {x.model(), x.model().step(x.model()[x.id()].step).inputs[place]};
}

// The value that `x` is a reshape of.
Term Unshaped(const Term& x) {
  return x.model().IsWhole(x.id()) ? Term(x.model(), x.layout().base) : x;
}

// The same, and through casts between floats.
Term Plain(Term x) {
  for (int hop = 0; hop < kMaxHops; ++hop) {
    x = Unshaped(x);
    if (StepOf(x, Op::kCast) == nullptr || !IsFloat(x.dtype()) || !IsFloat(OperandOf(x, 0).dtype()))
      break;
    x = OperandOf(x, 0);
  }
  return x;
}

// The one value of all of its elements, as it is in `dtype`.
std::optional<double> ConstantIn(Term x, DType dtype) {
  for (int hop = 0; hop < kMaxHops && x.model()[x.id()].step != kNoStep; ++hop) {
    const Step& step = x.model().step(x.model()[x.id()].step);
    if (step.op == Op::kConstant) {
      const std::optional<Scalar> scalar =
          ScalarOf(*step.node, step.node->to().empty() ? dtype : x.dtype());
      return scalar && !scalar->integer ? std::optional(scalar->real) : std::nullopt;
    }
    const bool is_cast = step.op == Op::kCast && IsFloat(x.dtype());
    if (step.inputs.empty() || (step.role != Role::kGenerated && !is_cast)) break;
    x = OperandOf(x, 0);
  }
  return std::nullopt;
}

// If `x` is a constant times a value of its own shape: that value, and `scale` takes the factor.
std::optional<Term> Unscaled(const Term& x, double& scale) {
  const bool divides = StepOf(x, Op::kDiv) != nullptr;
  if (!divides && StepOf(x, Op::kMul) == nullptr) return std::nullopt;
  for (size_t side = 0; side < (divides ? 1U : 2U); ++side) {
    const std::optional<double> factor = ConstantIn(OperandOf(x, 1 - side), x.dtype());
    if (!factor || !(*factor > 0) || OperandOf(x, side).shape() != x.shape()) continue;
    scale *= divides ? 1 / *factor : *factor;
    return OperandOf(x, side);
  }
  return std::nullopt;
}

bool EndAlike(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

// Whether `row` is `op` over the last axis of `x`, lined up with that.
bool IsRowReduction(const Term& row, Op op, const Term& x) {
  Shape kept = x.shape();
  if (kept.empty()) return false;
  kept.back() = 1;
  const Term reduced = Plain(row);
  const Step* step = StepOf(reduced, op);
  if (step == nullptr || row.shape() != kept || step->node->axes_size() != 1) return false;
  const Term input = OperandOf(reduced, 0);
  const int64_t axis = step->node->axes(0);
  return (axis == -1 || axis == input.rank() - 1) && input.shape().back() == x.shape().back() &&
         Plain(input).id() == Plain(x).id();
}

// What `weights` is the softmax of, along its last axis.
std::optional<Term> SoftmaxInput(const Term& weights) {
  Term p = Plain(weights);
  // Exporters put zeros in the rows that see no key, as Attention does.
  if (StepOf(p, Op::kWhere) != nullptr && ConstantIn(OperandOf(p, 1), p.dtype()) == 0.0 &&
      StepOf(OperandOf(p, 0), Op::kIsNaN) != nullptr && OperandOf(p, 2).shape() == p.shape() &&
      OperandOf(OperandOf(p, 0), 0).id() == OperandOf(p, 2).id())
    p = Plain(OperandOf(p, 2));
  std::optional<Term> sum;
  if (StepOf(p, Op::kDiv) != nullptr) sum = OperandOf(p, 1);
  if (StepOf(p, Op::kMul) != nullptr && StepOf(OperandOf(p, 1), Op::kReciprocal) != nullptr)
    sum = OperandOf(OperandOf(p, 1), 0);
  if (!sum || !IsRowReduction(*sum, Op::kReduceSum, OperandOf(p, 0))) return std::nullopt;
  const Term powers = Plain(OperandOf(p, 0));
  if (StepOf(powers, Op::kExp) == nullptr) return std::nullopt;
  const Term shifted = Plain(OperandOf(powers, 0));
  if (StepOf(shifted, Op::kSub) == nullptr || !EndAlike(p.shape(), weights.shape()) ||
      !EndAlike(shifted.shape(), weights.shape()) ||
      !IsRowReduction(OperandOf(shifted, 1), Op::kReduceMax, OperandOf(shifted, 0)))
    return std::nullopt;
  return OperandOf(shifted, 0);
}

// Walks back from the softmax's input to the product. `found` holds what was passed so far.
std::optional<Scores> FindScores(const Term& value, Scores found, int hops) {
  const Term x = Plain(value);
  if (hops == 0 || !EndAlike(x.shape(), value.shape())) return std::nullopt;
  if (StepOf(x, Op::kMatMul) != nullptr) {
    found.product = x;
    return found;
  }
  if (const std::optional<Term> inner = Unscaled(x, found.scale))
    return FindScores(*inner, found, hops - 1);
  const bool adds = StepOf(x, Op::kAdd) != nullptr;
  if (!adds && StepOf(x, Op::kWhere) == nullptr) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const Term inner = OperandOf(x, adds ? side : side + 1);
    const Term other = OperandOf(x, adds ? 1 - side : 2 - side);
    Mask mask{.term = adds ? other : OperandOf(x, 0), .level = x.shape(), .scale = found.scale};
    if (!adds) {
      mask.kind = side == 0 ? Mask::Kind::kHiddenIfFalse : Mask::Kind::kHiddenIfTrue;
      mask.hidden_as = ConstantIn(other, x.dtype()).value_or(0) * found.scale;
    }
    if (inner.shape() != x.shape() || (!adds && !(mask.hidden_as <= kHidingScore))) continue;
    Scores further = found;
    further.masks.push_back(std::move(mask));
    if (auto scores = FindScores(inner, std::move(further), hops - 1)) return scores;
  }
  return std::nullopt;
}

// As [B, H, rows, columns], where H is all of the batch axes but the first.
Shape AsHeads(const Shape& shape) {
  const auto matrix = shape.end() - 2;
  const auto heads = shape.begin() + (shape.size() > 3 ? 1 : 0);
  return {ElementsIn({shape.begin(), heads}), ElementsIn({heads, matrix}), matrix[0], matrix[1]};
}

Shape WithMatrixOf(Shape batch, const Shape& other) {
  std::copy(other.end() - 2, other.end(), batch.end() - 2);
  return batch;
}

// An operand that broadcasts to the batch of `level`, with the batch of `heads`.
Term Spread(const Term& operand, const Shape& level, const Shape& heads) {
  return operand.Expand(WithMatrixOf(level, operand.shape()))
      .Reshape(WithMatrixOf(heads, operand.shape()));
}

Term MaskOperand(const Mask& mask, const Shape& heads) {
  Shape shape = mask.term.shape();
  shape.insert(shape.begin(), mask.level.size() - shape.size(), 1);
  const Term lined_up = mask.term.Reshape(shape);
  const Shape own = AsHeads(shape);
  const bool broadcasts = (own[0].Is(1) && own[1].Is(1)) ||
                          (AsHeads(mask.level) == heads && (own[1].Is(1) || own[1] == heads[1]));
  return broadcasts ? lined_up.Reshape(own) : Spread(lined_up, mask.level, heads);
}

// One mask for them all.
Term JoinMasks(const std::vector<Mask>& masks, const Shape& heads, DType dtype) {
  const Mask& last = masks[0];
  if (masks.size() == 1 && last.kind == Mask::Kind::kAdded && last.scale == 1 &&
      last.term.dtype() == dtype)
    return MaskOperand(last, heads);
  if (masks.size() == 1 && std::isinf(last.hidden_as)) {
    const Term flags = MaskOperand(last, heads);
    return last.kind == Mask::Kind::kHiddenIfTrue ? flags.Then("Not") : flags;
  }
  std::optional<Term> sum;
  for (size_t i = masks.size(); i-- > 0;) {
    const Mask& mask = masks[i];
    const Term operand = MaskOperand(mask, heads);
    if (mask.kind == Mask::Kind::kAdded) {
      const Term addend = operand.Cast(DType::kFloat32) * mask.scale;
      sum = sum ? *sum + addend : addend;
      continue;
    }
    const Term seen = sum ? *sum : Term::Constant(operand.model(), DType::kFloat32, 0);
    const Term hidden = seen.Like(std::min(mask.hidden_as, kAbsorbing));
    sum = mask.kind == Mask::Kind::kHiddenIfTrue ? Where(operand, hidden, seen)
                                                 : Where(operand, seen, hidden);
  }
  return *sum;
}

// Reads an operand of four axes from before any copies that only made it dense. With a `scale`,
// also from before constant factors.
Term Uncopied(Term x, double* scale) {
  for (int hop = 0; hop < kMaxHops && x.model().ok(); ++hop) {
    const Term base = Unshaped(x);
    double factor = 1;
    std::optional<Term> source = scale == nullptr ? std::nullopt : Unscaled(base, factor);
    if (StepOf(base, Op::kReshape) != nullptr && base.layout().base == base.id())
      source = OperandOf(base, 0);
    if (!source) break;
    const Term view = source->Reshape(x.shape());
    if (view.layout().base != source->layout().base) break;
    if (scale != nullptr) *scale *= factor;
    x = view;
  }
  return x;
}

// Of k or v: each head once, if neighbouring ones are the same.
Term Unrepeated(const Term& x) {
  if (x.rank() != 4 || x.layout().base == kNoValue) return x;
  if (x.layout().strides[1].Is(0)) return x.Slice(1, 0, 1);
  const Term base = Unshaped(x);
  if (StepOf(base, Op::kReshape) == nullptr || base.layout().base != base.id()) return x;
  const Term source = OperandOf(base, 0);
  if (source.rank() < 4 || source.layout().base == kNoValue || !EndAlike(source.shape(), x.shape()))
    return x;
  const int64_t axis = source.rank() - 3;
  const Expr& repeats = source.shape()[axis];
  Shape shape = x.shape();
  if (!source.layout().strides[axis].Is(0) || !(shape[1] % repeats).Is(0)) return x;
  shape[1] = Simplify(shape[1] / repeats);
  return source.Slice(axis, 0, 1).Reshape(shape);
}

Term Attend(v1::Node node, std::vector<Term> operands) {
  const Term k = Unrepeated(operands[1]);
  const Term v = Unrepeated(operands[2]);
  if (k.model().ok() && k.shape()[1] == v.shape()[1]) {
    operands[1] = k;
    operands[2] = v;
  }
  std::vector<ValueId> inputs(operands.size());
  std::ranges::transform(operands, inputs.begin(), &Term::id);
  // It may take over another step's result, so it cannot be one that others read.
  return {k.model(), k.model().ApplyAnew(std::move(node), std::move(inputs))[0]};
}

// `result` is that of a MatMul.
std::optional<Term> FromSpeltOut(const Term& result) {
  const Term weights = OperandOf(result, 0);
  const Term values = OperandOf(result, 1);
  if (weights.rank() < 2 || values.rank() < 2 || values.dtype() != result.dtype() ||
      WithMatrixOf(result.shape(), weights.shape()) != weights.shape())
    return std::nullopt;
  const std::optional<Term> input = SoftmaxInput(weights);
  const std::optional<Scores> scores =
      input ? FindScores(*input, {.product = *input}, kMaxHops) : std::nullopt;
  if (!scores) return std::nullopt;
  // A fill is lowered until it absorbs. Beside another mask, that could change which one wins.
  const auto is_lowered = [](const Mask& mask) {
    return mask.kind != Mask::Kind::kAdded && mask.hidden_as > kAbsorbing;
  };
  if (scores->masks.size() > 1 && std::ranges::any_of(scores->masks, is_lowered))
    return std::nullopt;
  const Term queries = OperandOf(scores->product, 0);
  const Term keys = OperandOf(scores->product, 1);
  if (queries.rank() < 2 || keys.rank() < 2 || queries.dtype() != values.dtype())
    return std::nullopt;

  // A product of merged batch axes says less about the heads than the softmax or a mask does.
  Shape finest = input->shape();
  for (const Mask& mask : scores->masks) {
    if (mask.level.size() > finest.size()) finest = mask.level;
  }
  const Shape heads = AsHeads(finest);
  double scale = scores->scale;
  const Term q = Uncopied(Spread(queries, scores->product.shape(), heads), &scale);
  const Term k = Uncopied(
      Uncopied(Spread(keys, scores->product.shape(), heads), &scale).Transpose({0, 1, 3, 2}),
      &scale);
  std::vector<Term> operands = {q, k, Uncopied(Spread(values, result.shape(), heads), nullptr)};
  if (!scores->masks.empty()) operands.push_back(JoinMasks(scores->masks, heads, q.dtype()));
  v1::Node node = NodeOf("Attention");
  node.set_scale(scale);
  return Attend(std::move(node), std::move(operands));
}

std::optional<Term> FromAttention(const Term& result, const Step& step) {
  std::vector<Term> operands;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i] != kNoValue) operands.push_back(Uncopied(OperandOf(result, i), nullptr));
  }
  return Attend(*step.node, std::move(operands));
}

// With a kernel for each; nothing if one is refused.
absl::StatusOr<std::optional<int64_t>> CyclesOf(const Model& model,
                                                const std::vector<StepId>& steps, Pricer& pricer) {
  int64_t cycles = 0;
  for (const StepId step : steps) {
    if (model.step(step).role != Role::kCompute) continue;
    TS_ASSIGN_OR_RETURN(const Pricer::Price* price,
                        pricer.PriceOf(model, {{step}, {model.step(step).results[0]}}));
    if (!price->refusal.ok()) return std::nullopt;
    cycles += price->cycles;
  }
  return cycles;
}

absl::Status ReplaceIfFaster(Model& model, StepId before, StepId after, Liveness& liveness,
                             Pricer& pricer) {
  const ValueId result = model.step(before).results[0];
  model.Redefine(result, after);
  std::vector<StepId> added = liveness.CountInputs(after, 1);
  std::vector<StepId> removed = liveness.CountInputs(before, -1);
  added.push_back(after);
  removed.push_back(before);
  TS_ASSIGN_OR_RETURN(const std::optional<int64_t> cost, CyclesOf(model, added, pricer));
  TS_ASSIGN_OR_RETURN(const std::optional<int64_t> saving, CyclesOf(model, removed, pricer));
  if (!cost || (saving && *cost >= *saving)) {
    liveness.CountInputs(before, 1);
    liveness.CountInputs(after, -1);
    model.Redefine(result, before);
    return absl::OkStatus();
  }
  liveness.MoveUses(before, after);
  for (const StepId step : removed) {
    const Step& gone = model.step(step);
    if (gone.role == Role::kCompute)
      std::ranges::copy(gone.origins, std::back_inserter(model.step(after).origins));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RewriteAttentions(Model& model, Liveness& liveness, Pricer& pricer) {
  for (StepId id = 0, count = model.step_count(); id < count; ++id) {
    const Step& step = model.step(id);
    if (!liveness.IsLive(id) || (step.op != Op::kMatMul && step.op != Op::kAttention)) continue;
    model.SetOrigin(step.origins[0]);
    const Term result(model, step.results[0]);
    const std::optional<Term> attention =
        step.op == Op::kMatMul ? FromSpeltOut(result) : FromAttention(result, step);
    // A form that Attention does not take stays as it is. A spent budget fails again below.
    const bool is_valid = model.TakeStatus().ok();
    TS_RETURN_IF_ERROR(model.budget().Spend(1));
    if (attention && is_valid)
      TS_RETURN_IF_ERROR(ReplaceIfFaster(model, id, model[attention->id()].step, liveness, pricer));
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::model

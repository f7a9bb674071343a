// ONNX's arithmetic, in the service's ops. A composite of 16-bit floats is computed in float32 and
// rounded once, as a runtime's own kernel for it would be.
#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/onnx/model_file.h"
#include "client/onnx/site.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// `formula` takes the first input widened, and its result is rounded back.
Expansion Composite(std::function<Term(Site&, const Term&)> formula) {
  return [formula = std::move(formula)](Site& site) {
    return formula(site, site.In(0).Widened()).Cast(site.In(0).dtype());
  };
}

Term Choose(const std::string& test, const Term& x, double bound, const Term& yes, const Term& no) {
  return Where(Term::Apply(test, {x, x.Like(bound)}), yes, no);
}

// One of the service's activations, with the attributes that it shares with ONNX's.
Term Activation(const std::string& op, const Term& x, std::optional<double> alpha = std::nullopt,
                std::optional<double> beta = std::nullopt) {
  v1::Node node = NodeOf(op);
  if (alpha) node.set_alpha(*alpha);
  if (beta) node.set_beta(*beta);
  return Term::Apply(node, {x});
}

Term SumOfInputs(Site& site) {
  const std::vector<Term> terms = site.AllInputs();
  Term sum = terms[0].Widened();
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i].Widened();
  return site.op() == "Mean" ? sum / sum.Like(static_cast<double>(terms.size())) : sum;
}

Term Clip(Site& site) {
  Term x = site.In(0);
  const auto bound = [&](const std::string& op, const std::string& attribute, size_t input) {
    if (const auto* fixed = site.Find(attribute, onnx::AttributeProto::FLOAT)) {
      x = Term::Apply(op, {x, x.Like(fixed->f())});
    }
    if (!site.Has(input)) return;
    Term limit = site.In(input);
    if (const auto bytes = limit.tensor().bytes) {
      limit = Term::Constant(site.translation(), {limit.dtype(), Fixed(limit.shape()), *bytes});
    }
    x = Term::Apply(op, {x, limit.Reshape({})});
  };
  bound("Max", "min", 1);
  bound("Min", "max", 2);
  return x;
}

Term Cast(Site& site) {
  site.Ignore("saturate");  // These two are for 8-bit floats.
  site.Ignore("round_mode");
  if (site.op() == "CastLike") return site.In(0).Cast(site.In(1).dtype());
  if (site.opset() < 6) throw Unsupported("before opset 6, it names its dtype in text");
  const std::optional<DType> to = FromOnnx(site.Int("to"));
  if (!to) throw Unsupported("it casts to ", ElementTypeName(site.Int("to")));
  return site.In(0).Cast(*to);
}

Term IsInf(Site& site) {
  const Term x = site.In(0);
  const bool above = site.Int("detect_positive", 1) != 0;
  const bool below = site.Int("detect_negative", 1) != 0;
  if (!above && !below) return Term::Apply("Less", {x, x});
  return Term::Apply("Equal",
                     {above && below ? x.Then("Abs") : x, x.Like(above ? kInfinity : -kInfinity)});
}

// The square of a root, so that no term overflows before the result does.
Term Cosh(const Term& x) {
  const Term root = (x.Then("Abs") * 0.5).Then("Exp");
  return root * 0.5 * root + root.Like(0.5) / (root * root);
}

void AddElementwise(Expansions& table) {
  constexpr absl::string_view kSameOps =
      "Abs Add And BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Div Equal Erf Exp Floor Greater "
      "GreaterOrEqual IsNaN Less LessOrEqual Log Max Min Mul Neg Not Or Pow Reciprocal Relu Round "
      "Sigmoid Sign Sin Sqrt Sub Tanh Where";
  for (const absl::string_view op : absl::StrSplit(kSameOps, ' ')) {
    table[std::string(op)] = [](Site& site) {
      // Before opset 7, broadcasting was asked for; without `axis` it is NumPy's.
      site.Ignore("broadcast");
      return Term::Apply(site.op(), site.AllInputs());
    };
  }
  table["Xor"] = [](Site& site) { return Term::Apply("NotEqual", site.AllInputs()); };
  table["BitwiseNot"] = [](Site& site) {
    const Term x = site.In(0);
    const std::string ones(BytesOf(x.dtype()), '\xff');
    return Term::Apply("BitwiseXor",
                       {x, Term::Constant(site.translation(), {x.dtype(), {}, ones})});
  };
  table["Sum"] =
      table["Mean"] = [](Site& site) { return SumOfInputs(site).Cast(site.In(0).dtype()); };
  table["Cast"] = table["CastLike"] = Cast;
  table["Clip"] = Clip;
  table["IsInf"] = IsInf;
  table["Mod"] = [](Site& site) {
    v1::Node node = NodeOf("Mod");
    node.set_fmod(site.Int("fmod", 0) != 0);
    return Term::Apply(node, site.AllInputs());
  };
  table["BitShift"] = [](Site& site) {
    v1::Node node = NodeOf("BitShift");
    const std::string direction = site.Text("direction", "");
    if (direction != "LEFT" && direction != "RIGHT")
      throw Invalid("`direction` is ", Quote(direction));
    node.set_direction(direction);
    return Term::Apply(node, site.AllInputs());
  };
  table["Tan"] = Composite([](Site&, const Term& x) { return x.Then("Sin") / x.Then("Cos"); });
  table["Cosh"] = Composite([](Site&, const Term& x) { return Cosh(x); });
  // A difference of exponentials would cancel near 0.
  table["Sinh"] = Composite([](Site&, const Term& x) { return x.Then("Tanh") * Cosh(x); });
}

void AddActivations(Expansions& table) {
  table["LeakyRelu"] = [](Site& site) {
    return Activation("LeakyRelu", site.In(0), site.Float("alpha", 0.01F));
  };
  table["Gelu"] = [](Site& site) {
    const std::string form = site.Text("approximate", "none");
    if (form != "none" && form != "tanh") throw Invalid("`approximate` is ", Quote(form));
    v1::Node node;
    node.set_op("Gelu");
    node.set_approximate(form == "tanh");
    return Term::Apply(node, {site.In(0)});
  };
  table["PRelu"] = [](Site& site) {
    const Term x = site.In(0);
    const bool per_channel = site.opset() < 7 && site.In(1).rank() == 1 && x.rank() > 1;
    return Choose(
        "Less", x, 0,
        x * (per_channel ? site.In(1).Reshape(AlongAxis(site.In(1).elements(), x.rank() - 1))
                         : site.In(1)),
        x);
  };
  table["ThresholdedRelu"] = Composite([](Site& site, const Term& x) {
    return Choose("Greater", x, site.Float("alpha", 1), x, x.Like(0));
  });
  table["Shrink"] = Composite([](Site& site, const Term& x) {
    const double bias = site.Float("bias", 0);
    const double edge = site.Float("lambd", 0.5F);
    return Choose("Less", x, -edge, x + bias, Choose("Greater", x, edge, x + -bias, x.Like(0)));
  });
  table["Elu"] = [](Site& site) { return Activation("Elu", site.In(0), site.Float("alpha", 1)); };
  table["Selu"] = Composite([](Site& site, const Term& x) {
    return Activation("Elu", x, site.Float("alpha", 1.67326319F)) *
           site.Float("gamma", 1.05070102F);
  });
  table["Celu"] = Composite([](Site& site, const Term& x) {
    const double alpha = site.Float("alpha", 1);
    return Choose("Less", x, 0, ((x / x.Like(alpha)).Then("Exp") + -1) * alpha, x);
  });
  table["Swish"] = Composite(
      [](Site& site, const Term& x) { return x * (x * site.Float("alpha", 1)).Then("Sigmoid"); });
  table["HardSigmoid"] = [](Site& site) {
    return Activation("HardSigmoid", site.In(0), site.Float("alpha", 0.2F),
                      site.Float("beta", 0.5F));
  };
  for (const char* op : {"HardSwish", "Softplus", "Softsign", "Mish"})
    table[op] = [](Site& site) { return site.In(0).Then(site.op()); };
}

struct Reduction {
  Sizes axes;
  bool keep_dims = true;

  Term Of(const std::string& op, const Term& x) const { return x.Reduce(op, axes, keep_dims); }
};

Reduction ReadReduction(Site& site) {
  Reduction reduction{site.List("axes", 1).value_or(Sizes{}), site.Int("keepdims", 1) != 0};
  if (site.Int("noop_with_empty_axes", 0) == 0 && reduction.axes.empty()) {
    reduction.axes = AxesBetween(0, site.In(0).rank());
  }
  return reduction;
}

Term LogSumExp(Site& site, const Term& x) {
  if (!IsFloat(x.dtype())) throw Unsupported("its input is ", NameOf(x.dtype()));
  const Reduction reduction = ReadReduction(site);
  // An infinite peak would give inf - inf.
  const Term peak = x.Reduce("ReduceMax", reduction.axes);
  const Term shift = Choose("Less", peak.Then("Abs"), kInfinity, peak, x.Like(0));
  const Term log = reduction.Of("ReduceSum", (x - shift).Then("Exp")).Then("Log");
  return log + shift.Reshape(log.shape());
}

Term ArgExtreme(Site& site) {
  Term x = site.In(0);
  const int64_t axis = x.Axis(site.Int("axis", 0));
  if (site.op() == "ArgMin") {
    // Negating an integer can wrap, but its complement reverses the order exactly.
    const double top = IsUnsigned(x.dtype()) ? static_cast<double>(HighestOf(x.dtype())) : -1;
    x = IsFloat(x.dtype()) ? x.Then("Neg") : x.Like(top) - x;
  }
  const bool keep_dims = site.Int("keepdims", 1) != 0;
  if (site.Int("select_last_index", 0) == 0) return x.Reduce("ArgMax", {axis}, keep_dims);
  // The service's ArgMax gives the first index on ties.
  const Term reversed = x.Slice(axis, -1, INT64_MIN, -1);
  const Term from_end = reversed.Reduce("ArgMax", {axis}, keep_dims);
  return from_end.LikeSize(x.shape()[axis] - 1) - from_end;
}

void AddReductions(Expansions& table) {
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"}) {
    table[op] = [](Site& site) { return ReadReduction(site).Of(site.op(), site.In(0)); };
  }
  const auto sum = [](Site& site, const Term& x) { return ReadReduction(site).Of("ReduceSum", x); };
  const auto real = [](const Term& x) {
    if (!IsFloat(x.dtype())) throw Unsupported("its input is ", NameOf(x.dtype()));
    return x;
  };
  table["ReduceL1"] = [=](Site& site) { return sum(site, site.In(0).Then("Abs")); };
  table["ReduceSumSquare"] = Composite([=](Site& site, const Term& x) { return sum(site, x * x); });
  table["ReduceL2"] =
      Composite([=](Site& site, const Term& x) { return sum(site, real(x) * x).Then("Sqrt"); });
  table["ReduceLogSum"] =
      Composite([=](Site& site, const Term& x) { return sum(site, real(x)).Then("Log"); });
  table["ReduceLogSumExp"] = Composite(LogSumExp);
  table["ArgMax"] = table["ArgMin"] = ArgExtreme;
  table["GlobalAveragePool"] = table["GlobalMaxPool"] = [](Site& site) {
    return site.In(0).Reduce(site.op() == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean",
                             AxesBetween(2, site.In(0).rank()));
  };
}

Term Softmax(Site& site) {
  const Term x = site.In(0);
  // Before opset 13 it spans every axis from `axis` on.
  const bool spans = site.opset() < 13;
  const int64_t first = x.Axis(site.Int("axis", spans ? 1 : -1));
  v1::Node node = NodeOf(site.op());
  for (const int64_t axis : AxesBetween(first, spans ? x.rank() : first + 1)) node.add_axes(axis);
  return Term::Apply(node, {x});
}

v1::Node Normalisation(Site& site, const std::string& op) {
  if (site.Int("stash_type", 1) != 1) throw Unsupported("its statistics are not float32");
  v1::Node node = NodeOf(op);
  node.set_epsilon(site.Float("epsilon", 1e-5F));
  return node;
}

Term LayerNorm(Site& site) {
  v1::Node node = Normalisation(site, site.op());
  node.set_axis(site.Int("axis", -1));
  if (site.op() == "RMSNormalization")
    return site.Apply(node, {site.In(0), site.In(1)}).Cast(site.In(1).dtype());
  return site.Apply(node, {site.In(0), site.In(1), site.Optional(2)},
                    std::min(site.output_count(), 3));
}

Term BatchNorm(Site& site) {
  site.Ignore("momentum");
  if (site.Int("training_mode", 0) != 0 || (site.opset() < 7 && site.Int("is_test", 0) == 0)) {
    throw Unsupported("it is in training mode");
  }
  if (site.Int("spatial", 1) != 1) throw Unsupported("its statistics are not by channel");
  return Term::Apply(Normalisation(site, site.op()), site.AllInputs());
}

Term GroupNorm(Site& site) {
  const Term x = site.In(0);
  const int64_t channels = Fixed(x.shape()[x.Axis(1)]);
  const int64_t groups = site.op() == "InstanceNormalization" ? channels : site.Int("num_groups");
  if (groups < 1) throw Invalid("it has ", groups, " groups");
  v1::Node node = Normalisation(site, "GroupNormalization");
  node.set_group(groups);
  // Before opset 21, the scale and the bias are by group.
  const auto by_channel = [&](size_t input) {
    const Term values = site.In(input);
    if (values.elements().Is(channels)) return values;
    return values.Reshape({groups, 1}).Expand({groups, channels / groups}).Reshape({channels});
  };
  return Term::Apply(node, {x, by_channel(1), by_channel(2)});
}

Term LpNorm(Site& site, const Term& x) {
  const Sizes axes = {x.Axis(site.Int("axis", -1))};
  const int64_t p = site.Int("p", 2);
  if (p != 1 && p != 2) throw Invalid("its p is ", p);
  const Term norm = p == 1 ? x.Then("Abs").Reduce("ReduceSum", axes)
                           : (x * x).Reduce("ReduceSum", axes).Then("Sqrt");
  return Choose("Equal", norm, 0, x.Like(0), x / norm);
}

// The mean square of neighbouring channels is a pooling along that axis.
Term LocalResponseNorm(Site& site, const Term& x) {
  const int64_t size = site.Int("size");
  if (size < 1 || x.rank() < 2) throw Invalid("it needs channels and a positive size");
  v1::Node pool = NodeOf("AveragePool");
  for (const int64_t extent : {size, int64_t{1}}) pool.add_kernel_shape(extent);
  for (const int64_t pad : Sizes{(size - 1) / 2, 0, size / 2, 0}) pool.add_pads(pad);
  pool.set_count_include_pad(true);
  const Shape& shape = x.shape();
  const Shape planes = {shape[0], 1, shape[1], model::ElementsIn({shape.begin() + 2, shape.end()})};
  const Term mean = Term::Apply(pool, {(x * x).Reshape(planes)}).Reshape(shape);
  const Term base = mean * site.Float("alpha", 1e-4F) + site.Float("bias", 1);
  return x / Term::Apply("Pow", {base, x.Like(site.Float("beta", 0.75F))});
}

void AddNormalisations(Expansions& table) {
  table["Softmax"] = table["LogSoftmax"] = Softmax;
  table["LayerNormalization"] = table["RMSNormalization"] = LayerNorm;
  table["LpNormalization"] = Composite(LpNorm);
  table["LRN"] = Composite(LocalResponseNorm);
  table["BatchNormalization"] = BatchNorm;
  table["InstanceNormalization"] = table["GroupNormalization"] = GroupNorm;
  table["MeanVarianceNormalization"] = Composite([](Site& site, const Term& x) {
    const Sizes axes = site.Ints("axes").value_or(Sizes{0, 2, 3});
    const Term centred = x - x.Reduce("ReduceMean", axes);
    return centred / ((centred * centred).Reduce("ReduceMean", axes).Then("Sqrt") + 1e-9);
  });
}

}  // namespace

void AddMathExpansions(Expansions& table) {
  AddElementwise(table);
  AddActivations(table);
  AddReductions(table);
  AddNormalisations(table);
}

}  // namespace tilesmith::importer

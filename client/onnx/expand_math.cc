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
  return Term::Apply("Where", {Term::Apply(test, {x, x.Like(bound)}), yes, no});
}

Term Elu(const Term& x, double alpha) {
  return Choose("Less", x, 0, (x.Then("Exp") + -1) * alpha, x);
}

Term HardSigmoid(const Term& x, double alpha, double beta) {
  return Term::Apply("Clip", {x * alpha + beta, x.Like(0), x.Like(1)});
}

// In the form whose exponential cannot overflow.
Term Softplus(const Term& x) {
  return x.Then("Relu") + (x.Then("Abs").Then("Neg").Then("Exp") + 1).Then("Log");
}

Term SumOfInputs(Site& site) {
  const std::vector<Term> terms = site.AllInputs();
  Term sum = terms[0].Widened();
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i].Widened();
  return site.op() == "Mean" ? sum / sum.Like(static_cast<double>(terms.size())) : sum;
}

// Lines a value for each channel up with axis 1 of `x`. A vector has one channel.
Term PerChannel(const Term& values, const Term& x) {
  if (x.rank() == 1) return values.Cast(x.dtype()).Reshape({1});
  Sizes shape(x.rank() - x.Axis(1), 1);
  shape[0] = values.elements();
  return values.Cast(x.dtype()).Reshape(shape);
}

Term Clip(Site& site) {
  Term x = site.In(0);
  const auto bound = [&](const std::string& op, const std::string& attribute, size_t input) {
    if (const auto* fixed = site.Find(attribute, onnx::AttributeProto::FLOAT)) {
      x = Term::Apply(op, {x, x.Like(fixed->f())});
    }
    if (!site.Has(input)) return;
    Term limit = site.In(input);
    if (const auto bytes = site.network().StorageOf(limit.id()).bytes) {
      limit = Term::Constant(site.network(), {limit.dtype(), limit.shape(), *bytes});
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

// A scale or a zero point, which is one value or one for each index of the node's axis.
Term QuantisationParameter(Site& site, size_t input) {
  const Term values = site.In(input).Cast(DType::kFloat32);
  const int64_t axis = site.Int("axis", 1);
  if (values.elements() == 1) return values.Reshape({});
  if (values.rank() != 1) throw Unsupported("it quantises in blocks");
  Sizes shape(site.In(0).rank() - site.In(0).Axis(axis), 1);
  shape[0] = values.elements();
  return values.Reshape(shape);
}

// The last cast saturates.
Term Quantize(Site& site) {
  site.Ignore("saturate");  // It is for 8-bit floats.
  const Term steps =
      (site.In(0).Cast(DType::kFloat32) / QuantisationParameter(site, 1)).Then("Round");
  if (!site.Has(2)) return steps.Cast(DType::kUint8);
  return (steps + QuantisationParameter(site, 2)).Cast(site.In(2).dtype());
}

Term Dequantize(Site& site) {
  Term steps = site.In(0).Cast(DType::kFloat32);
  if (site.Has(2)) steps = steps - QuantisationParameter(site, 2);
  return (steps * QuantisationParameter(site, 1)).Cast(site.In(1).dtype());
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
  table["QuantizeLinear"] = Quantize;
  table["DequantizeLinear"] = Dequantize;
}

void AddActivations(Expansions& table) {
  table["LeakyRelu"] = [](Site& site) {
    v1::Node node;
    node.set_op("LeakyRelu");
    node.set_alpha(site.Float("alpha", 0.01F));
    return Term::Apply(node, {site.In(0)});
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
    return Choose("Less", x, 0, x * (per_channel ? PerChannel(site.In(1), x) : site.In(1)), x);
  };
  table["ThresholdedRelu"] = Composite([](Site& site, const Term& x) {
    return Choose("Greater", x, site.Float("alpha", 1), x, x.Like(0));
  });
  table["Shrink"] = Composite([](Site& site, const Term& x) {
    const double bias = site.Float("bias", 0);
    const double edge = site.Float("lambd", 0.5F);
    return Choose("Less", x, -edge, x + bias, Choose("Greater", x, edge, x + -bias, x.Like(0)));
  });
  table["Elu"] =
      Composite([](Site& site, const Term& x) { return Elu(x, site.Float("alpha", 1)); });
  table["Selu"] = Composite([](Site& site, const Term& x) {
    return Elu(x, site.Float("alpha", 1.67326319F)) * site.Float("gamma", 1.05070102F);
  });
  table["Celu"] = Composite([](Site& site, const Term& x) {
    const double alpha = site.Float("alpha", 1);
    return Choose("Less", x, 0, ((x / x.Like(alpha)).Then("Exp") + -1) * alpha, x);
  });
  table["HardSigmoid"] = Composite([](Site& site, const Term& x) {
    return HardSigmoid(x, site.Float("alpha", 0.2F), site.Float("beta", 0.5F));
  });
  table["HardSwish"] =
      Composite([](Site& /*site*/, const Term& x) { return x * HardSigmoid(x, 1.0 / 6, 0.5); });
  table["Softplus"] = Composite([](Site& /*site*/, const Term& x) { return Softplus(x); });
  table["Softsign"] =
      Composite([](Site& /*site*/, const Term& x) { return x / (x.Then("Abs") + 1); });
  table["Mish"] =
      Composite([](Site& /*site*/, const Term& x) { return x * Softplus(x).Then("Tanh"); });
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
  const int64_t last = x.shape()[axis] - 1;
  const Term reversed = x.Slice(axis, last, -last - 2, -1);
  const Term from_end = reversed.Reduce("ArgMax", {axis}, keep_dims);
  return from_end.Like(static_cast<double>(last)) - from_end;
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

Term Softmax(Site& site, const Term& x) {
  // Before opset 13 it spans every axis from `axis` on.
  const bool spans = site.opset() < 13;
  const int64_t axis = x.Axis(site.Int("axis", spans ? 1 : -1));
  if (x.elements() == 0) return x;
  const Sizes axes = AxesBetween(axis, spans ? x.rank() : axis + 1);
  const Term shifted = x - x.Reduce("ReduceMax", axes);
  const Term powers = shifted.Then("Exp");
  const Term sum = powers.Reduce("ReduceSum", axes);
  return site.op() == "Softmax" ? powers / sum : shifted - sum.Then("Log");
}

Term RootMeanSquare(const Term& x, const Sizes& axes, double epsilon) {
  return ((x * x).Reduce("ReduceMean", axes) + epsilon).Then("Sqrt");
}

Term LayerNorm(Site& site, const Term& x) {
  if (site.Int("stash_type", 1) != 1) throw Unsupported("its statistics are not float32");
  const Sizes axes = AxesBetween(x.Axis(site.Int("axis", -1)), x.rank());
  const Term mean = x.Reduce("ReduceMean", axes);
  const Term centred = x - mean;
  const Term deviation = RootMeanSquare(centred, axes, site.Float("epsilon", 1e-5F));
  site.Give(1, mean.Cast(DType::kFloat32));
  site.Give(2, deviation.Then("Reciprocal").Cast(DType::kFloat32));
  const Term scaled = centred / deviation * site.In(1).Widened();
  return site.Has(2) ? scaled + site.In(2).Widened() : scaled;
}

Term RmsNorm(Site& site) {
  if (site.Int("stash_type", 1) != 1) throw Unsupported("its statistics are not float32");
  const Term x = site.In(0).Widened();
  const Sizes axes = AxesBetween(x.Axis(site.Int("axis", -1)), x.rank());
  const Term unit = x / RootMeanSquare(x, axes, site.Float("epsilon", 1e-5F));
  return (unit * site.In(1).Cast(x.dtype())).Cast(site.In(1).dtype());
}

Term BatchNorm(Site& site, const Term& x) {
  site.Ignore("momentum");
  if (site.Int("training_mode", 0) != 0 || (site.opset() < 7 && site.Int("is_test", 0) == 0)) {
    throw Unsupported("it is in training mode");
  }
  if (site.Int("spatial", 1) != 1) throw Unsupported("its statistics are not by channel");
  const auto input = [&](size_t index) { return PerChannel(site.In(index), x); };
  return (x - input(3)) / (input(4) + site.Float("epsilon", 1e-5F)).Then("Sqrt") * input(1) +
         input(2);
}

void AddNormalisations(Expansions& table) {
  table["Softmax"] = table["LogSoftmax"] = Composite(Softmax);
  table["LayerNormalization"] = Composite(LayerNorm);
  table["RMSNormalization"] = RmsNorm;
  table["BatchNormalization"] = Composite(BatchNorm);
  table["InstanceNormalization"] = Composite([](Site& site, const Term& x) {
    const Sizes axes = AxesBetween(2, x.rank());
    const Term centred = x - x.Reduce("ReduceMean", axes);
    return centred / RootMeanSquare(centred, axes, site.Float("epsilon", 1e-5F)) *
               PerChannel(site.In(1), x) +
           PerChannel(site.In(2), x);
  });
  table["MeanVarianceNormalization"] = Composite([](Site& site, const Term& x) {
    const Sizes axes = site.Ints("axes").value_or(Sizes{0, 2, 3});
    const Term centred = x - x.Reduce("ReduceMean", axes);
    return centred / (RootMeanSquare(centred, axes, 0) + 1e-9);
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

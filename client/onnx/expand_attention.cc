// The two ops of opset 23 that transformers are made of.
#include <cmath>
#include <optional>
#include <utility>

#include "client/onnx/fold.h"
#include "client/onnx/site.h"
#include "core/expr/simplify.h"

namespace tilesmith::importer {
namespace {

// From [B, S, H * D] to [B, H, S, D], unless it has that form.
Term SplitHeads(const Term& x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1)
    throw Invalid("it needs inputs of rank 4, or of rank 3 and a number of heads");
  const Shape& shape = x.shape();
  return x.Reshape({shape[0], shape[1], heads, Quotient({shape[2]}, {heads})})
      .Transpose({0, 2, 1, 3});
}

// Back to the rank of `like`.
Term JoinHeads(const Term& x, const Term& like) {
  if (like.rank() == 4) return x;
  const Shape& shape = x.shape();
  return x.Transpose({0, 2, 1, 3})
      .Reshape({shape[0], shape[2], model::ElementsIn({shape[1], shape[3]})});
}

// Also hides from query i the keys after `past` + i.
Term CausalMask(const std::optional<Term>& mask, const Expr& queries, const Expr& keys,
                const Expr& past, Translation& translation) {
  const Term rows = Term::Iota(translation, queries).Reshape({queries, 1});
  const Term seen =
      Term::Apply("LessOrEqual", {Term::Iota(translation, keys), rows + rows.LikeSize(past)});
  if (!mask) return seen;
  return mask->dtype() == DType::kBool ? Term::Apply("And", {*mask, seen})
                                       : Where(seen, *mask, mask->Like(-HUGE_VAL));
}

// The keys past the end of a short mask are hidden.
Term OverAllKeys(const Term& mask, const Expr& keys) {
  Shape rest = mask.shape();
  const Expr own = std::exchange(rest.back(), Simplify(keys - mask.shape().back()));
  if (own.Is(1) || mask.translation().SizeOf(rest.back()) <= 0) return mask;
  return Term::Concat({mask, mask.Like(IsFloat(mask.dtype()) ? -HUGE_VAL : 0).Expand(rest)}, -1);
}

// For what the service's Attention lacks: a cap on the scores, and an output of them.
Term SpeltOut(Site& site, const Term& q, const Term& k, const Term& v,
              const std::optional<Term>& mask) {
  const auto for_each_head = [&](const Term& x) {
    const Shape& own = x.shape();
    return x.Reshape({own[0], own[1], 1, own[2], own[3]})
        .Expand({own[0], own[1], Quotient({q.shape()[1]}, {own[1]}), own[2], own[3]})
        .Reshape({own[0], q.shape()[1], own[2], own[3]});
  };
  v1::Node product = NodeOf("MatMul");
  if (BytesOf(q.dtype()) == 2) product.set_to("float32");
  const auto* scale = site.Find("scale", onnx::AttributeProto::FLOAT);
  // In the order of qk_matmul_output_mode.
  std::vector<Term> stages = {Term::Apply(product, {q, for_each_head(k).Transpose({0, 1, 3, 2})}) *
                              (scale != nullptr ? scale->f() : 1 / std::sqrt(Fixed(q.shape()[3])))};
  const double cap = site.Float("softcap", 0);
  const Term capped = cap > 0 ? (stages[0] * (1 / cap)).Then("Tanh") * cap : stages[0];
  const Term masked = !mask                           ? capped
                      : mask->dtype() == DType::kBool ? Where(*mask, capped, capped.Like(-HUGE_VAL))
                                                      : capped + mask->Cast(capped.dtype());
  // A query that sees no key gives 0, as in the service's.
  const Term sees_none =
      Term::Apply("Equal", {masked.Reduce("ReduceMax", {-1}), masked.Like(-HUGE_VAL)});
  const Term weights = Where(sees_none, masked.Like(0), masked.Then("Softmax"));
  stages.insert(stages.end(), {capped, masked, weights});
  const int64_t stage = site.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    throw Invalid("its qk_matmul_output_mode is ", stage);
  site.Give(3, stages[stage].Cast(q.dtype()));
  return Term::Apply("MatMul", {weights.Cast(v.dtype()), for_each_head(v)}).Cast(q.dtype());
}

Term Attention(Site& site) {
  site.Ignore("softmax_precision");  // It is always float32.
  site.Ignore("qk_matmul_output_mode");
  if (site.Has(6)) throw Unsupported("it takes the number of keys in each sequence");
  const int64_t key_heads = site.Int("kv_num_heads", 0);
  const Term q = SplitHeads(site.In(0), site.Int("q_num_heads", 0));
  Term k = SplitHeads(site.In(1), key_heads);
  Term v = SplitHeads(site.In(2), key_heads);
  if (site.Has(4)) k = Term::Concat({site.In(4), k}, 2);
  if (site.Has(5)) v = Term::Concat({site.In(5), v}, 2);
  site.Give(1, k);
  site.Give(2, v);
  std::optional<Term> mask = site.Optional(3);
  if (mask && IsInteger(mask->dtype())) mask = mask->Cast(DType::kFloat32);
  if (mask && mask->rank() > 0) mask = OverAllKeys(*mask, k.shape()[2]);
  const bool is_spelt_out = site.Float("softcap", 0) > 0 || site.IsWanted(3);
  v1::Node node = NodeOf("Attention");
  if (const auto* scale = site.Find("scale", onnx::AttributeProto::FLOAT))
    node.set_scale(scale->f());
  if (site.Int("is_causal", 0) != 0) {
    node.set_is_causal(!site.Has(4) && !is_spelt_out);
    const Expr past = site.Has(4) ? site.In(4).shape()[2] : 0;
    if (!node.is_causal())
      mask = CausalMask(mask, q.shape()[2], k.shape()[2], past, site.translation());
  }
  if (is_spelt_out) return JoinHeads(SpeltOut(site, q, k, v, mask), site.In(0));
  return JoinHeads(site.Apply(node, {q, k, v, mask}), site.In(0));
}

Term RotaryEmbedding(Site& site) {
  const Term x = SplitHeads(site.In(0), site.Int("num_heads", 0));
  const int64_t width = Fixed(x.shape()[3]);
  int64_t rotated = site.Int("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = width;
  if (rotated < 0 || rotated > width || rotated % 2 != 0)
    throw Invalid("it rotates ", rotated, " of ", width, " values");
  const int64_t half = rotated / 2;
  const auto angles = [&](size_t input) {
    const Term table = site.Has(3) ? site.In(input).Gather(site.In(3), 0) : site.In(input);
    if (table.rank() != 3)
      throw Invalid("its input ", input, " is not [batch, sequence, half] once it is looked up");
    return table.Slice(2, 0, half).Reshape({table.shape()[0], 1, table.shape()[1], half}).Widened();
  };
  const Term cos = angles(1);
  const Term sin = angles(2);
  const bool interleaved = site.Int("interleaved", 0) != 0;
  const Term first = (interleaved ? x.Slice(3, 0, rotated, 2) : x.Slice(3, 0, half)).Widened();
  const Term second =
      (interleaved ? x.Slice(3, 1, rotated, 2) : x.Slice(3, half, rotated)).Widened();
  std::vector<Term> parts = {(first * cos - second * sin).Cast(x.dtype()),
                             (first * sin + second * cos).Cast(x.dtype())};
  if (interleaved) {
    Shape shape = parts[0].shape();
    shape.emplace_back(1);
    parts = {Term::Concat({parts[0].Reshape(shape), parts[1].Reshape(shape)}, 4)
                 .Reshape({shape[0], shape[1], shape[2], rotated})};
  }
  if (rotated < width) parts.push_back(x.Slice(3, rotated, width));
  return JoinHeads(Term::Concat(parts, 3), site.In(0));
}

}  // namespace

void AddAttentionExpansions(Expansions& table) {
  table["Attention"] = Attention;
  table["RotaryEmbedding"] = RotaryEmbedding;
}

}  // namespace tilesmith::importer

// RNN, GRU and LSTM, unrolled over their steps.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "client/onnx/site.h"
#include "core/base/names.h"

namespace tilesmith::importer {
namespace {

// Each step is some dozens of a model's ops.
constexpr int64_t kMaxSteps = 512;

Term Pick(const Term& x, int64_t index) {
  return x.Gather(Term::Integers(x.translation(), {index}, {}), 0);
}

// One direction of a layer. It computes in float32.
class Cell {
 public:
  Cell(Site& site, int64_t direction, int64_t width)
      : op_(site.op()),
        width_(width),
        recurrent_(Pick(site.In(2), direction).Transpose({1, 0})),
        resets_after_(op_ == "GRU" && site.Int("linear_before_reset", 0) != 0) {
    activations_ = op_ == "RNN"   ? std::vector<std::string>{"Tanh"}
                   : op_ == "GRU" ? std::vector<std::string>{"Sigmoid", "Tanh"}
                                  : std::vector<std::string>{"Sigmoid", "Tanh", "Tanh"};
    const auto* given = site.Find("activations", onnx::AttributeProto::STRINGS);
    const int count = static_cast<int>(activations_.size());
    for (int i = 0; given != nullptr && i < count; ++i) {
      const int place = static_cast<int>(direction) * count + i;
      if (place >= given->strings_size()) throw Invalid("it has too few activations");
      const std::string& name = activations_[i] = given->strings(place);
      if (name != "Sigmoid" && name != "Tanh" && name != "Relu")
        throw Unsupported("its activation is ", Quote(name));
    }
    if (!site.Has(3)) return;
    const Term biases = Pick(site.In(3), direction).Widened();
    input_bias_ = biases.Narrow(0, 0, gates() * width);
    recurrent_bias_ = biases.Narrow(0, gates() * width, gates() * width);
  }

  // What the input adds to the gates, for all steps in one product.
  Term FromInput(const Term& x, const Term& weights) const {
    const Term sums = Times(x, weights.Transpose({1, 0}));
    return input_bias_ ? sums + *input_bias_ : sums;
  }

  // `memory` is an LSTM's cell state.
  void Step(const Term& input, Term& hidden, Term& memory) const {
    if (op_ == "GRU") {
      const Term own = FromState(hidden, 0, resets_after_ ? 3 : 2);
      const Term update = (Gates(input, 0) + Gates(own, 0)).Then(activations_[0]);
      const Term reset = (Gates(input, 1) + Gates(own, 1)).Then(activations_[0]);
      const Term kept = resets_after_ ? reset * Gates(own, 2) : FromState(reset * hidden, 2, 1);
      const Term fresh = (Gates(input, 2) + kept).Then(activations_[1]);
      hidden = (update.Like(1) - update) * fresh + update * hidden;
      return;
    }
    const Term sums = input + FromState(hidden, 0, gates());
    if (op_ == "RNN") {
      hidden = sums.Then(activations_[0]);
      return;
    }
    // The order is input, output, forget and cell.
    const auto gate = [&](int64_t place) { return Gates(sums, place).Then(activations_[0]); };
    const Term added = gate(0) * Gates(sums, 3).Then(activations_[1]);
    memory = gate(2) * memory + added;
    const Term shown = memory.Then(activations_[2]);
    hidden = gate(1) * shown;
  }

 private:
  int64_t gates() const { return op_ == "RNN" ? 1 : op_ == "GRU" ? 3 : 4; }

  Term Gates(const Term& all, int64_t first, int64_t count = 1) const {
    return all.Narrow(-1, first * width_, count * width_);
  }

  static Term Times(const Term& x, const Term& weights) {
    v1::Node product = NodeOf("MatMul");
    product.set_to("float32");
    return Term::Apply(product, {x.Cast(weights.dtype()), weights});
  }

  Term FromState(const Term& state, int64_t first, int64_t count) const {
    const Term sums = Times(state, Gates(recurrent_, first, count));
    return recurrent_bias_ ? sums + Gates(*recurrent_bias_, first, count) : sums;
  }

  std::string op_;
  int64_t width_;
  Term recurrent_;
  bool resets_after_;
  std::vector<std::string> activations_;
  std::optional<Term> input_bias_;
  std::optional<Term> recurrent_bias_;
};

Term Recurrent(Site& site) {
  if (site.In(0).rank() != 3 || site.In(1).rank() != 3 || site.In(2).rank() != 3)
    throw Invalid("its first three inputs are not all of rank 3");
  const DType dtype = site.In(0).dtype();
  if (dtype == DType::kFloat64) throw Unsupported("its input is float64");
  const bool batch_first = site.Int("layout", 0) != 0;
  const auto reorder = [&](const Term& x) { return batch_first ? x.Transpose({1, 0, 2}) : x; };
  const Term x = reorder(site.In(0));
  const int64_t steps = Fixed(x.shape()[0]);
  if (steps < 1 || steps > kMaxSteps)
    throw Unsupported("it has ", steps, " steps, and only 1 to ", kMaxSteps, " are unrolled");
  const int64_t width = Fixed(site.In(2).shape()[2]);
  if (site.Int("hidden_size", width) != width) throw Invalid("its hidden_size is not ", width);
  if (site.Int("input_forget", 0) != 0) throw Unsupported("it couples two gates");
  const std::string way = site.Text("direction", "forward");
  if (way != "forward" && way != "reverse" && way != "bidirectional")
    throw Invalid("its direction is ", Quote(way));

  std::vector<Term> histories;
  std::vector<Term> last_hidden;
  std::vector<Term> last_memory;
  for (int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    const Cell cell(site, direction, width);
    const Term inputs = cell.FromInput(x, Pick(site.In(1), direction));
    const auto initial = [&](size_t input) {
      return site.Has(input) ? Pick(reorder(site.In(input)), direction).Widened()
                             : inputs.Like(0).Expand({x.shape()[1], width});
    };
    Term hidden = initial(5);
    Term memory = initial(6);
    const bool is_backward = way == "reverse" || direction == 1;
    std::vector<Term> history;
    for (int64_t i = 0; i < steps; ++i) {
      cell.Step(Pick(inputs, is_backward ? steps - 1 - i : i), hidden, memory);
      history.push_back(hidden.Cast(dtype));
    }
    if (is_backward) std::ranges::reverse(history);
    histories.push_back(Term::Stack(history, 0));
    last_hidden.push_back(hidden.Cast(dtype));
    last_memory.push_back(memory.Cast(dtype));
  }
  site.Give(1, reorder(Term::Stack(last_hidden, 0)));
  if (site.op() == "LSTM") site.Give(2, reorder(Term::Stack(last_memory, 0)));
  const Term all = Term::Stack(histories, 1);
  return batch_first ? all.Transpose({2, 0, 1, 3}) : all;
}

}  // namespace

void AddRecurrentExpansions(Expansions& table) {
  table["RNN"] = table["GRU"] = table["LSTM"] = Recurrent;
}

}  // namespace tilesmith::importer

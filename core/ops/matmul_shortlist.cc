// The builder goes from the outside in: the core grid, the loop order, the base block, then L1. A
// member is a variable only where there is a trade to weigh. Otherwise it is a formula of the
// earlier choices, which keeps a search to a few hundred candidates.
#include "core/ops/matmul_shortlist.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/search/compiled_kernel.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// The order in which the search settles the choices.
enum ShortlistStage : int {
  kCoresStage,
  kGridStage,
  kLoopStage,
  kWidthStage,
  kHeightStage,
  kBaseKStage,
  kChunkStage,
  kAlignStage,
};

constexpr int64_t kWidestBlock = 512;
constexpr int64_t kShortBlockRows = 128;
// Along K: of a base block, and of one load into L1.
constexpr int64_t kDeepestBlockBytes = 1024;
constexpr int64_t kShortestChunkBytes = 128;
constexpr int64_t kLongestChunkBytes = 8192;
constexpr int64_t kMostChunksInLoad = 8;

// The largest of least, 2 * least ... most that is at most `limit`; `least` if none is.
Expr PowerOfTwoWithin(const Expr& limit, int64_t least, int64_t most) {
  Expr power = least;
  for (int64_t next = 2 * least; next <= most; next *= 2) {
    power = Select(LessEqual(next, limit), next, power);
  }
  return power;
}

// One of `parts` equal parts, in whole fractals.
Expr EvenPart(const Expr& extent, const Expr& parts) {
  return Align(CeilDiv(extent, Max(parts, 1)), kFractalRows);
}

class ShortlistBuilder {
 public:
  ShortlistBuilder(const MatmulProblem& problem, MatmulTemplate kind, const MatmulPins& pins,
                   Buffering buffering, const Chip& chip)
      : problem_(problem),
        kind_(kind),
        pins_(pins),
        chip_(chip),
        usual_(buffering == Buffering::kUsual),
        element_bytes_(BytesOf(problem.dtype)),
        k_unit_(std::max(kFractalRows, FractalColumns(problem.dtype))),
        sums_(chip.l0c_bytes / kSumBytes),
        m_(Max(problem.m, 1)),
        n_(Max(problem.n, 1)),
        k_(Max(problem.k, 1)),
        padded_k_(Align(k_, k_unit_)) {}

  Variant Build() && {
    ChooseGrid();
    ChooseLoops();
    ChooseL0Copies();
    if (usual_) {
      // Any baseK that is a power of two divides a multiple of the deepest.
      const Expr chunk = Choose({.name = "chunk",
                                 .min = Min(padded_k_, kShortestChunkBytes / element_bytes_),
                                 .max = Min(padded_k_, kLongestChunkBytes / element_bytes_),
                                 .multiple_of = kDeepestBlockBytes / element_bytes_,
                                 .steps = Steps::kLadder,
                                 .alike = Alike::kAlways,
                                 .stage = kChunkStage});
      DeriveBaseBlock(chunk);
      DeriveL1(chunk);
    } else {
      ChooseBaseBlock();
      ChooseL1();
    }
    const bool one_sum = pins_.buffer_copies == 1 || kind_ == MatmulTemplate::kNorm;
    tiling_.l0c_copies = PinOr("dbL0C", one_sum ? 1 : 1 + LessEqual(a_.base * b_.base, sums_ / 2));
    Variant variant = MatmulVariant(problem_, tiling_, kind_, chip_);
    variant.space.variables = std::move(variables_);
    variant.space.constraints = std::move(constraints_);
    return variant;
  }

 private:
  bool IsPinned(const std::string& member) const { return pins_.members.contains(member); }

  Expr PinOr(const std::string& member, const Expr& otherwise) const {
    return IsPinned(member) ? pins_.members.at(member) : otherwise;
  }

  // The pin of that name, or a new variable. The $ keeps it apart from the caller's dims.
  Expr Choose(Variable variable) {
    if (IsPinned(variable.name)) return pins_.members.at(variable.name);
    variable.name = absl::StrCat("$", variable.name);
    return Expr::Symbol(variables_.emplace_back(std::move(variable)).name);
  }

  // The powers of two from `least` that are below `most`, and `most` itself.
  Expr ChooseOnLadder(const char* name, int64_t least, const Expr& most, int stage,
                      Alike alike = Alike::kAlways) {
    return Choose({.name = name,
                   .min = Min(least, most),
                   .max = most,
                   .multiple_of = int64_t{1} << 32,
                   .steps = Steps::kLadder,
                   .alike = alike,
                   .stage = stage});
  }

  // A core's part as it is, or rounded up to keep rows aligned at the price of balance.
  std::pair<Expr, Expr> ChooseRounding(const char* name, const Expr& part, const Expr& unit,
                                       const Expr& extent, int stage) {
    const Expr rounds =
        Choose({.name = name, .min = 0, .max = 1, .alike = Alike::kAlways, .stage = stage});
    const Expr rounded = Min(Align(part, unit), extent);
    Prefer(Or(Not(rounds), Less(part, rounded)));
    return {Select(rounds, rounded, part), rounds};
  }

  void Require(const Expr& condition) {
    constraints_.push_back({condition, "it is on the shortlist"});
  }

  // The tilings that break it are valid, but repeat or lose to others on the list.
  void Prefer(const Expr& condition) {
    Require(condition);
    constraints_.back().only_prunes = true;
  }

  void ChooseGrid() {
    // Launching a core takes time, so a small product may do better on down to an eighth of them.
    const bool free =
        !IsPinned("usedCoreNum") && !(IsPinned("singleCoreM") && IsPinned("singleCoreN"));
    const Expr divisor = free ? ChooseOnLadder("fewer", 1, 8, kCoresStage, Alike::kIfEqual) : 1;
    const Expr cores = PinOr("usedCoreNum", CeilDiv(MaxCoresOption(), divisor));
    if (IsPinned("singleCoreM") || IsPinned("singleCoreN")) {
      const Expr parts = cores / CeilDiv(n_, PinOr("singleCoreN", 1));
      a_.single = PinOr("singleCoreM", Min(EvenPart(m_, parts), m_));
    } else {
      SplitM(cores);
    }
    SplitN(cores / CeilDiv(m_, a_.single));
    if (IsPinned("usedCoreNum")) Require(Equal(UsedCores(problem_, tiling_), cores));
    const Expr used = CeilDiv(m_, a_.single) * CeilDiv(n_, b_.single);
    if (free) Prefer(Or(Equal(divisor, 1), Less(cores / 2, used)));
  }

  // One side of the grid is at most the root of the cores, and the other takes what that leaves.
  void SplitM(const Expr& cores) {
    const auto root = static_cast<int64_t>(std::sqrt(chip_.cube_cores));
    const Expr tall = Choose({.name = "tall", .min = 0, .max = 1, .stage = kCoresStage});
    const Expr narrow = Choose({.name = "narrow", .max = root, .stage = kGridStage});
    const Expr wide = cores / narrow;
    Prefer(LessEqual(narrow + tall, wide));
    // The next smaller number of parts must not already give each fractal its own.
    Prefer(Less(Select(tall, cores / (narrow + 1), narrow - 1), CeilDiv(m_, kFractalRows)));
    a_.single = Min(EvenPart(m_, Select(tall, wide, narrow)), m_);
    if (problem_.transpose_a) {
      const int64_t unit = std::max(kShortBlockRows, 256 / element_bytes_);
      a_.single = ChooseRounding("round_m", a_.single, unit, m_, kGridStage).first;
    }
  }

  // With K contiguous in both operands, loads do not mind an odd width, and are fewest for the
  // squarest block that fills L0C. That choice takes the place of the narrowest `width`.
  Expr OrSquarest(const Expr& width, int64_t narrowest, const Expr& widest) {
    if (problem_.transpose_a || !problem_.transpose_b || IsPinned("baseN")) return width;
    const Expr square = Choose({.name = "square", .min = 0, .max = 1, .stage = kLoopStage});
    const int64_t side = std::max(static_cast<int64_t>(std::sqrt(sums_)), kFractalRows);
    const Expr rows = PinOr("baseM", EvenPart(a_.single, (a_.single + side / 2) / side));
    const Expr columns = Max(sums_ / kFractalRows / rows, 1) * kFractalRows;
    // Where not even `narrowest` fits, the list must stay empty, so that the longer one is
    // searched.
    const Expr is_in_range = And(LessEqual(narrowest, columns), Less(columns, widest));
    Prefer(Or(Not(square), And(LessEqual(width, narrowest), is_in_range)));
    return Select(square, columns, width);
  }

  // N is contiguous in C, so baseN is usually a power of two unless it covers a core's whole part.
  void SplitN(const Expr& parts) {
    int64_t widest = std::min(kWidestBlock, chip_.l0b_bytes / (k_unit_ * element_bytes_));
    if (problem_.bias) widest = std::min(widest, chip_.bt_bytes / kSumBytes);
    widest = std::max<int64_t>(widest / kFractalRows, 1) * kFractalRows;
    const int64_t narrowest = usual_ ? 2 * kFractalRows : kFractalRows;
    b_.single = PinOr("singleCoreN", Min(EvenPart(n_, parts), n_));
    const Expr columns = Align(b_.single, kFractalRows);
    const Expr width =
        OrSquarest(ChooseOnLadder("baseN", narrowest, Min(Align(n_, kFractalRows), widest),
                                  kWidthStage, Alike::kIfEqual),
                   narrowest, Min(columns, widest));
    b_.base = PinOr("baseN", Min(width, columns));
    if (!IsPinned("baseN")) Prefer(Or(Less(width, 2 * columns), LessEqual(width, narrowest)));
    if (!IsPinned("singleCoreN")) {
      const auto [single, rounds] = ChooseRounding("round_n", b_.single, width, n_, kAlignStage);
      b_.single = single;
      b_.base = PinOr("baseN", Select(rounds, width, b_.base));
    }
    b_.cost_base = b_.base;
  }

  // Which operand the outer loop walks, and whether L1 holds all of its K.
  void ChooseLoops() {
    const Expr order = Choose({.name = "iterateOrder", .min = 0, .max = 1, .stage = kLoopStage});
    holds_ = Choose({.name = "held", .min = 0, .max = 1, .stage = kLoopStage});
    tiling_.iterate_order = order;
    a_.held = And(holds_, order);
    b_.held = And(holds_, Not(order));
  }

  void ChooseL0Copies() {
    Expr copies = 2;
    if (IsPinned("dbL0A") || IsPinned("dbL0B") || pins_.buffer_copies != 0) {
      copies = PinOr("dbL0A", PinOr("dbL0B", pins_.buffer_copies));
    } else if (!usual_) {
      copies = Choose({.name = "dbL0", .max = 2, .alike = Alike::kAlways, .stage = kLoopStage});
    }
    a_.l0_copies = copies;
    b_.l0_copies = PinOr("dbL0B", copies);
  }

  // What the bias leaves for the operands.
  int64_t L1Elements() const {
    return (chip_.l1_bytes - (problem_.bias ? kWidestBlock * kSumBytes : 0)) / element_bytes_;
  }

  // The most of K that L0A and L0B both take.
  Expr DeepestBlock() const {
    return Min(chip_.l0a_bytes / element_bytes_ / a_.l0_copies / a_.base,
               chip_.l0b_bytes / element_bytes_ / b_.l0_copies / b_.base);
  }

  // A taller block reloads B less often; a short one lets its store overlap the next block.
  Expr DeriveBaseM(const Expr& chunk) {
    const Expr height = Choose({.name = "height", .min = 0, .max = 2, .stage = kHeightStage});
    const Expr tallest = sums_ / PinOr("dbL0C", 1) / b_.base;
    const Expr low = Min(sums_ / 2 / b_.base, kShortBlockRows);
    const Expr middle = Min(tallest, 2 * kShortBlockRows);
    const int64_t least_copies = std::max<int64_t>(pins_.buffer_copies, 1);
    const auto l1_k = [&](const SideTiling& side) {
      return Select(side.held, least_copies * padded_k_, 2 * chunk);
    };
    const Expr l1_rows = Max(L1Elements() - b_.base * l1_k(b_), 0) / l1_k(a_);
    const Expr l0a_rows = chip_.l0a_bytes / element_bytes_ / a_.l0_copies / PinOr("baseK", k_unit_);
    const Expr most =
        Min(Min(Select(height, Select(Less(1, height), tallest, middle), low), l1_rows), l0a_rows);
    Require(LessEqual(kFractalRows, most));

    const Expr rows = Align(a_.single, kFractalRows);
    const Expr fitting = Max(most / kFractalRows, 1) * kFractalRows;
    // Aligned blocks where M is contiguous, and else equal ones.
    Expr base = problem_.transpose_a ? Min(PowerOfTwoWithin(most, kFractalRows, kWidestBlock), rows)
                                     : Min(EvenPart(rows, CeilDiv(rows, fitting)), fitting);
    Prefer(Less(Select(height, Select(Less(1, height), middle, low), 0), base));
    return base;
  }

  // A deeper block only saves calls, so baseK is the deepest that fits and divides the chunk.
  void DeriveBaseBlock(const Expr& chunk) {
    a_.cost_base = a_.base = IsPinned("baseM") ? pins_.members.at("baseM") : DeriveBaseM(chunk);
    const Expr deepest = DeepestBlock();
    const Expr power = PowerOfTwoWithin(deepest, k_unit_, kDeepestBlockBytes / element_bytes_);
    tiling_.cost_base_k = tiling_.base_k =
        PinOr("baseK", Min(chunk, Select(LessEqual(padded_k_, deepest), padded_k_, power)));
  }

  // How many chunks one load of A takes, and one of B. Rows along K that start off a boundary each
  // move an extra piece, so it can pay to give one operand longer loads than both have room for.
  std::pair<Expr, Expr> ChooseLongerLoads(const Expr& chunk) {
    const bool a_may = !problem_.transpose_a;
    const bool b_may = problem_.transpose_b;
    const Expr is_ragged = k_ * element_bytes_ % kShortestChunkBytes;
    if (kind_ == MatmulTemplate::kNorm || (!a_may && !b_may) || is_ragged.Is(0)) return {1, 1};
    const Expr times = Choose({.name = "times",
                               .max = Select(is_ragged, kMostChunksInLoad, 1),
                               .alike = Alike::kAlways,
                               .stage = kAlignStage});
    const Expr divides = Equal(CeilDiv(k_, chunk) % CeilDiv(k_, chunk * times), 0);
    Require(Or(Equal(times, 1), And(And(Not(holds_), Less(chunk * times, k_)), divides)));
    const Expr goes_to_a = a_may && b_may ? Less(b_.base, a_.base) : Expr(a_may ? 1 : 0);
    return {Select(goes_to_a, times, 1), Select(goes_to_a, 1, times)};
  }

  // Meets L1Rules by construction.
  void DeriveL1(const Expr& wanted_chunk) {
    const Expr k_steps = CeilDiv(k_, tiling_.base_k);
    Expr step_k = CeilDiv(wanted_chunk, tiling_.base_k);
    Expr chunk = wanted_chunk;
    if (IsPinned("baseK")) {
      step_k = Min(step_k, k_steps);
      chunk = step_k * tiling_.base_k;
    }
    const Expr& order = tiling_.iterate_order;
    const Expr several_m = Less(a_.base, a_.single);
    const Expr several_n = Less(b_.base, b_.single);
    // The held operand gets a second copy if there is a next block to load, and room for it.
    const Expr one_each = Select(order, a_.base, b_.base) * Align(k_, tiling_.base_k) +
                          Select(order, b_.base, a_.base) * chunk;
    const Expr held_copies =
        pins_.buffer_copies == 2
            ? 2
            : 1 + And(Select(order, several_m, several_n), LessEqual(one_each, L1Elements() / 2));
    const auto [a_times, b_times] = ChooseLongerLoads(chunk);
    for (SideTiling* side : {&a_, &b_}) {
      const Expr& times = side == &a_ ? a_times : b_times;
      side->step = 1;
      side->step_k = Select(side->held, k_steps, step_k * times);
      side->l1_copies = Select(side->held, held_copies, 2);
      side->depth = side->step_k * side->l1_copies;
      side->cost_chunk = Select(side->held, k_, chunk * times);
    }

    // Holding pays if the inner loop has several blocks, or if the operand is so thin that its
    // calls count.
    // Where nothing is reused, the order only decides which operand L2 must keep: the smaller.
    const Expr streams = Less(chunk, k_);
    const Expr usual_order = IsPinned("iterateOrder") ? 1 : Equal(order, Less(n_, m_));
    Prefer(Or(holds_, And(streams, usual_order)));
    const Expr is_thin = LessEqual(Select(order, a_.single, b_.single), kFractalRows);
    const Expr pays = Or(Select(order, several_n, several_m), And(is_thin, streams));
    Prefer(Or(Or(Not(holds_), pays), And(Not(streams), usual_order)));
  }

  // Each cost_ member is capped by the room that the earlier choices leave. That changes nothing in
  // a plan that fits, and stops an open range from promising more than it can keep.
  void ChooseBaseBlock() {
    a_.base = Choose({.name = "baseM",
                      .min = kFractalRows,
                      .max = Align(m_, kFractalRows),
                      .multiple_of = kFractalRows,
                      .alike = Alike::kWithinOctave,
                      .feasible_max = chip_.l0a_bytes / 32,
                      .stage = kHeightStage});
    if (!IsPinned("baseM")) Require(LessEqual(a_.base, Align(a_.single, kFractalRows)));
    a_.cost_base = Max(Min(a_.base, sums_ / b_.base), 1);
    tiling_.base_k =
        ChooseOnLadder("baseK", problem_.BaseKUnit(),
                       Min(padded_k_, kDeepestBlockBytes / element_bytes_), kBaseKStage);
    tiling_.cost_base_k = Max(Min(tiling_.base_k, DeepestBlock()), 1);
  }

  void ChooseL1() {
    const Expr k_steps = CeilDiv(k_, tiling_.base_k);
    ChooseL1Side(kANames, k_steps, a_);
    ChooseL1Side(kBNames, k_steps, b_);
    const Expr outer_step_k = Select(tiling_.iterate_order, a_.step_k, b_.step_k);
    Require(Equal(holds_, LessEqual(k_steps, outer_step_k)));
    for (const Constraint& rule : L1Rules(problem_, tiling_, kind_)) constraints_.push_back(rule);
  }

  void ChooseL1Side(const SideNames& names, const Expr& k_steps, SideTiling& side) {
    side.l1_copies = pins_.buffer_copies != 0
                         ? pins_.buffer_copies
                         : Choose({.name = absl::StrCat("copies_", names.depth),
                                   .max = 2,
                                   .alike = Alike::kAlways,
                                   .stage = kLoopStage});
    // MDL takes several blocks along M or N only with all of K.
    const bool all_of_k =
        kind_ == MatmulTemplate::kMdl && !PinOr(names.step, 1).Is(1) && !IsPinned(names.depth);
    side.step_k =
        all_of_k
            ? PinOr(names.step_k, k_steps)
            : Choose({.name = names.step_k,
                      .max = PinOr(names.depth, CeilDiv(k_, PinOr("baseK", problem_.BaseKUnit()))),
                      .alike = Alike::kAlways,
                      .feasible_max = chip_.l1_bytes / (32 * kFractalRows),
                      .stage = kChunkStage});
    const Expr blocks = side.step_k * side.l1_copies;
    side.step =
        PinOr(names.step, IsPinned(names.depth) ? Max(PinOr(names.depth, 0) / blocks, 1) : 1);
    side.depth = PinOr(names.depth, side.step * blocks);
    if (IsPinned(names.depth)) {
      Require(Equal(side.step * blocks, side.depth));
    } else if (!IsPinned(names.step_k)) {
      Require(LessEqual(side.step_k, k_steps));
    }
    const Expr room = chip_.l1_bytes / element_bytes_ / side.l1_copies / side.base;
    side.cost_chunk = Max(Min(side.step_k * tiling_.cost_base_k, room), Select(side.held, k_, 1));
  }

  const MatmulProblem& problem_;
  MatmulTemplate kind_;
  const MatmulPins& pins_;
  const Chip& chip_;
  bool usual_;
  int64_t element_bytes_;
  int64_t k_unit_;
  int64_t sums_;  // That L0C takes.
  Expr m_;
  Expr n_;
  Expr k_;
  Expr padded_k_;

  MatmulTiling tiling_;
  SideTiling& a_ = tiling_.a;
  SideTiling& b_ = tiling_.b;
  // Whether the outer loop's operand is held.
  Expr holds_;
  std::vector<Variable> variables_;
  std::vector<Constraint> constraints_;
};

}  // namespace

Buffering BufferingFor(const MatmulPins& pins) {
  for (const SideNames& names : {kANames, kBNames}) {
    for (const char* member : {names.step, names.step_k, names.depth}) {
      if (pins.members.contains(member)) return Buffering::kAny;
    }
  }
  return pins.buffer_copies == 1 ? Buffering::kAny : Buffering::kUsual;
}

Variant Shortlist(const MatmulProblem& problem, MatmulTemplate kind, const MatmulPins& pins,
                  Buffering buffering, const Chip& chip) {
  return ShortlistBuilder(problem, kind, pins, buffering, chip).Build();
}

}  // namespace tilesmith

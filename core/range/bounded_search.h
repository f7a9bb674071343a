/* The search of a tiling function whose recipes may miss the best plan. This file is C, since it is
 * both pasted into such functions and compiled into Tilesmith, which measures them. */
#ifndef TILESMITH_TILING_SEARCH_1
#define TILESMITH_TILING_SEARCH_1
/* NOLINTBEGIN(modernize-*,google-*,readability-implicit-bool-conversion) */
#include <stdint.h>

enum { TSM_MULTIPLES, TSM_POWERS_OF_TWO, TSM_LADDER };
enum { TSM_MAX_VARIABLES = 32, TSM_MAX_SPLITS = 4096 };

typedef struct {
  int64_t low, high, width; /* Of the box in hand. */
  int64_t steps, unit, stage;
  int64_t gain, halved, gain_per_width; /* Of its recent splits. */
} tsm_variable;

/* Branch and bound over one variant at a time. It drops a box of plans once none in it can be an
 * eighth cheaper than the best so far. */
typedef struct tsm_search tsm_search;
struct tsm_search {
  const int64_t* dims;
  void* context;
  /* No valid plan in the box costs less. INT64_MAX if there is none. */
  int64_t (*bound)(const tsm_search*);
  /* Of the one plan in the box. INT64_MIN if it is not valid. */
  int64_t (*price)(const tsm_search*);
  int64_t variant, count, splits;
  tsm_variable of[TSM_MAX_VARIABLES];
  /* The best plan so far. Its variant is -1 until one beats the cost that the search began with. */
  int64_t cost, best_variant, best[TSM_MAX_VARIABLES];
};

static inline int tsm_counts_units(const tsm_variable* v, int64_t value) {
  return v->steps == TSM_MULTIPLES || (v->steps == TSM_LADDER && value >= v->unit);
}

/* The variable's last step up to `value`, which is not negative, and the step after that. */
static inline int64_t tsm_step_up_to(const tsm_variable* v, int64_t value) {
  int64_t power = 1;
  if (tsm_counts_units(v, value)) return value - value % v->unit;
  while (power <= value) power *= 2;
  return power / 2;
}
static inline int64_t tsm_step_after(const tsm_variable* v, int64_t value) {
  const int64_t step = tsm_step_up_to(v, value);
  const int64_t power = step == 0 ? 1 : 2 * step;
  if (tsm_counts_units(v, value)) return step + v->unit;
  return v->steps == TSM_LADDER && power > v->unit ? v->unit : power;
}

/* The width is about 16 log2(high / low). Only a single value has none. */
static inline void tsm_narrow(tsm_variable* v, int64_t low, int64_t high) {
  int64_t ratio = 16 + 16 * (high - low) / (low > 0 ? low : 1);
  v->low = low;
  v->high = high;
  for (v->width = 0; ratio >= 32; ratio /= 2) v->width += 16;
  v->width += ratio - 16 + (low < high);
}

/* What a variable's splits have lately done for the bound decides when it is split again. */
static inline void tsm_learn(tsm_variable* v, int64_t gain, int64_t width) {
  v->gain += gain - v->gain / 8;
  v->halved += 16 * width - v->halved / 8;
  v->gain_per_width = 4096 * (v->gain + 64) / (v->halved + 128);
}

static inline int tsm_may_gain(const tsm_search* s, int64_t bound) {
  return bound < s->cost &&
         (uint64_t)s->cost - (uint64_t)bound > (uint64_t)(s->cost < 0 ? -s->cost : s->cost) / 8;
}

/* In 65,536ths of the best cost, and at most a tenth of it. */
static inline int64_t tsm_rise(const tsm_search* s, int64_t from, int64_t to) {
  const uint64_t unit = (uint64_t)(s->cost < 0 ? -s->cost : s->cost) / 4096 + 1;
  const uint64_t rise = to > from ? (uint64_t)to - (uint64_t)from : 0;
  return rise >= 410 * unit ? 6560 : (int64_t)(16 * rise / unit);
}

/* Null if the box is a single plan. */
static inline tsm_variable* tsm_next_to_split(tsm_search* s) {
  tsm_variable* next = 0;
  tsm_variable* v;
  for (v = s->of; v < s->of + s->count; ++v) {
    if (v->width == 0 || (next && v->stage > next->stage)) continue;
    if (!next || v->stage < next->stage ||
        v->width * v->gain_per_width > next->width * next->gain_per_width)
      next = v;
  }
  return next;
}

static inline void tsm_offer(tsm_search* s) {
  const int64_t cost = s->price(s);
  int i;
  if (cost == INT64_MIN || cost >= s->cost) return;
  s->cost = cost;
  s->best_variant = s->variant;
  for (i = 0; i < s->count; ++i) s->best[i] = s->of[i].low;
}

static inline void tsm_explore(tsm_search* s, int64_t bound) {
  tsm_variable* const v = tsm_next_to_split(s);
  int64_t ends[2][2];
  int64_t bounds[2];
  int64_t middle;
  int64_t width;
  int first;
  int i;
  if (!v) tsm_offer(s);
  if (!v || ++s->splits > TSM_MAX_SPLITS) return;
  /* Sizes act by their ratios, so a wide range is halved by ratio. */
  width = v->width;
  middle = v->low > 0 && width > 32 ? v->low << width / 32 : (v->low + v->high) / 2;
  ends[0][0] = v->low;
  ends[0][1] = tsm_step_up_to(v, middle);
  ends[1][0] = tsm_step_after(v, middle) < v->high ? tsm_step_after(v, middle) : v->high;
  ends[1][1] = v->high;
  for (i = 0; i < 2; ++i) {
    v->low = ends[i][0];
    v->high = ends[i][1];
    bounds[i] = s->bound(s);
  }
  first = bounds[1] <= bounds[0];
  tsm_learn(v, (5 * tsm_rise(s, bound, bounds[first]) + tsm_rise(s, bound, bounds[!first])) / 6,
            width);
  for (i = 0; i < 2 && tsm_may_gain(s, bounds[first ^ i]); ++i) {
    tsm_narrow(v, ends[first ^ i][0], ends[first ^ i][1]);
    tsm_explore(s, bounds[first ^ i]);
  }
  v->low = ends[0][0];
  v->high = ends[1][1];
  v->width = width;
}

/* Adds the variant's next variable. An end is from 0 to 2^40, or negative if there is no value. */
static inline void tsm_range(tsm_search* s, int64_t low, int64_t high, int64_t steps, int64_t unit,
                             int64_t stage, int64_t weight) {
  tsm_variable* const v = &s->of[s->count++];
  v->steps = steps;
  v->unit = unit;
  v->stage = stage;
  v->gain = v->halved = 0;
  tsm_learn(v, 320 * weight, 8);
  v->low = 1;
  v->high = 0;
  if (low < 0 || high < low) return;
  v->low = tsm_step_up_to(v, low) == low ? low : tsm_step_after(v, low);
  v->high = steps == TSM_LADDER ? high : tsm_step_up_to(v, high);
  if (steps == TSM_LADDER && v->low > high) v->low = high;
}

/* Searches the variables that were added, and then forgets them. */
static inline void tsm_run(tsm_search* s, int64_t variant, int64_t (*bound)(const tsm_search*)) {
  tsm_variable* v = s->of;
  for (; v < s->of + s->count && v->low <= v->high; ++v) tsm_narrow(v, v->low, v->high);
  s->variant = variant;
  s->bound = bound;
  s->splits = 0;
  if (v == s->of + s->count) {
    const int64_t least = s->bound(s);
    if (tsm_may_gain(s, least)) tsm_explore(s, least);
  }
  s->count = 0;
}
/* NOLINTEND(modernize-*,google-*,readability-implicit-bool-conversion) */
#endif

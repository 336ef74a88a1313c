// The pairs between two leaves that lie under one edge, counted on a CPU: each twig of leaf a meets
// the points of leaf b.
#pragma once
#include "pairs/cpu/coarse_leaves.h"

typedef struct {
  const Leaf *a, *b;
  const SubsetSums *subsets;  // of a
  Geometry geometry;
  LeafFloats term_a, term_b;
  float least_a[TWIGS], greatest_a[TWIGS];
  u64 all_under[TWIGS];  // points of b that have the whole twig under the last edge that was tried
} LeafPair;

INLINE void pair_leaves(const Plan *plan, LeafPair *pair) {
  const Leaf *a = pair->a, *b = pair->b;
  const Geometry geometry = pair->geometry = geometry_of(plan, &a->extent, &b->extent);
  for (int v = 0; v < VECTORS; v++) {
    vfloat term_a = a->squared_length.vectors[v], term_b = b->squared_length.vectors[v];
    for (int axis = 0; axis < 3; axis++) {
      term_a = vfma(splat(geometry.twice_apart[axis]), a->xyz[axis].vectors[v], term_a);
      term_b = vfma(splat(-geometry.twice_apart[axis]), b->xyz[axis].vectors[v], term_b);
    }
    pair->term_a.vectors[v] = term_a;
    pair->term_b.vectors[v] = term_b;
  }
  for (int twig = 0; twig < TWIGS; twig++) {
    const vfloat *terms = pair->term_a.vectors + twig * TWIG_VECTORS;
    vfloat low = terms[0], high = low;
    for (int v = 1; v < TWIG_VECTORS; v++) low = vmin(low, terms[v]), high = vmax(high, terms[v]);
    pair->least_a[twig] = -greatest(-low), pair->greatest_a[twig] = greatest(high);
    pair->all_under[twig] = 0;
  }
  for (int i = a->size; i < LEAF; i++) pair->term_a.each[i] = INFINITY;  // never under an edge
}

INLINE bool is_one_leaf(const LeafPair *pair) { return pair->a->start == pair->b->start; }

// Which points of a twig pair with point j of b. Within one leaf, only those before it do.
INLINE u32 partners_of(const LeafPair *pair, int twig, int j) {
  return low_bits(is_one_leaf(pair) ? j : pair->a->size) >> twig * TWIG;
}

// Which points of b pair with any of a twig.
INLINE u64 partners_of_twig(const LeafPair *pair, int twig) {
  return low_bits(pair->b->size) & ~low_bits(is_one_leaf(pair) ? twig * TWIG + 1 : 0);
}

// The pairs with low <= d2 < high, by the definition.
static Tally settle_twig(const Plan *shared_plan, const LeafPair *pair, int twig, u64 points,
                         double low, double high) {
  const Plan copy = *shared_plan, *plan = &copy;  // which the compiler knows that no store changes
  Tally tally = {0};
  for (; points; points &= points - 1) {
    const i64 first = pair->a->start + twig * TWIG, j = pair->b->start + lowest_bit(points);
    u64 mask = 0;
#pragma GCC unroll 1
    for (u64 i = 0; i < TWIG; i++) {  // the arrays are padded for a short leaf
      const double d2 = squared_distance(plan, first + i, j, plan->settings.periodic);
      mask |= (u64)((d2 >= low) & (d2 < high)) << i;
    }
    mask &= partners_of(pair, twig, lowest_bit(points));
    tally.count += __builtin_popcountll(mask);
    if (plan->settings.weighted)
      tally.weighted += plan->weights[j] * subset_sum(pair->subsets, twig, mask);
  }
  return tally;
}

INLINE Tally add_tallies(Tally one, Tally other) {
  return (Tally){one.count + other.count, one.weighted + other.weighted, 0};
}

// Leaves out the points of `all_under`, which must be those for `low`, or none.
static Tally pairs_between(const Plan *plan, const LeafPair *pair, double low, double high) {
  Tally tally = {0};
  for (int twig = 0; twig * TWIG < pair->a->size; twig++) {
    const u64 points = partners_of_twig(pair, twig) & ~pair->all_under[twig];
    tally = add_tallies(tally, settle_twig(plan, pair, twig, points, low, high));
  }
  return tally;
}

// The filter's values for one edge.
typedef struct {
  double limit;  // the squared edge
  float doubt;
  LeafFloats raised_b, slack;  // slack is the most that the cross term and roundings can add
} Edge;

// Most points of b see the whole of a twig on one side of the edge. This tallies their pairs, and
// leaves the others in `straddling`.
INLINE Tally sift_points(LeafPair *pair, int twig, const Edge *edge, u64 *straddling,
                         bool weighted) {
  u64 all_under = 0, none_under = 0;
  vdouble weights = {0};
  for (int v = 0; v < VECTORS; v++) {
    const vfloat raised = edge->raised_b.vectors[v], slack = edge->slack.vectors[v];
    const vfloat most = raised + slack + pair->greatest_a[twig];
    const vfloat spare = slack - raised + (edge->doubt - pair->least_a[twig]);
    all_under |= (u64)sign_bits((vint)most) << v * LANES;
    none_under |= (u64)sign_bits((vint)spare) << v * LANES;
    if (weighted) weights += sum_where_negative(most, pair->b->weights[v]);
  }
  if (is_one_leaf(pair)) all_under = 0, weights = (vdouble){0};
  pair->all_under[twig] = all_under;
  *straddling = partners_of_twig(pair, twig) & ~(all_under | none_under);
  const int size = MIN(TWIG, pair->a->size - twig * TWIG);
  return (Tally){size * __builtin_popcountll(all_under & low_bits(pair->b->size)),
                 weighted ? total_of(weights) * subset_sum(pair->subsets, twig, ~0u) : 0, 0};
}

// By the filter or, if that leaves any pair in doubt, by the definition.
INLINE Tally count_twig(const Plan *plan, const LeafPair *pair, int twig, const Edge *edge,
                        u64 points, bool weighted, bool one_leaf) {
  const Leaf *b = pair->b;
  vfloat held[TWIG_VECTORS][4];
  vint index[TWIG_VECTORS];
  for (int v = 0; v < TWIG_VECTORS; v++) {
    for (int axis = 0; axis < 3; axis++)
      held[v][axis] = -2 * pair->a->xyz[axis].vectors[twig * TWIG_VECTORS + v];
    held[v][3] = pair->term_a.vectors[twig * TWIG_VECTORS + v];
    index[v] = lane_numbers() + (twig * TWIG + v * LANES);
  }
  Tally tally = {0};
  vuint closest = ~(vuint){0};  // as unsigned integers, negative floats are the largest
  for (u64 left = points; left; left &= left - 1) {
    const i64 j = lowest_bit(left);
    u64 mask = 0;
    for (int v = 0; v < TWIG_VECTORS; v++) {
      vfloat value = held[v][3] + edge->raised_b.each[j];
      for (int axis = 0; axis < 3; axis++)
        value = vfma(held[v][axis], splat(b->xyz[axis].each[j]), value);
      if (one_leaf) value = (vfloat)vselect(index[v] < (i32)j, (vint)value, (vint)splat(INFINITY));
      mask |= (u64)sign_bits((vint)value) << v * LANES;
      closest = vmin_unsigned(closest, (vuint)value);
    }
    tally.count += __builtin_popcountll(mask);
    if (weighted)
      tally.weighted = multiply_add(plan->weights[b->start + j],
                                    subset_sum(pair->subsets, twig, mask), tally.weighted);
  }
  const bool in_doubt = sign_bits((vint)(closest <= float_bits(edge->doubt)));
  return in_doubt ? settle_twig(plan, pair, twig, points, 0, edge->limit) : tally;
}

INLINE Tally pairs_under(const Plan *plan, LeafPair *pair, double limit, bool weighted) {
  if (!pair->geometry.filtered) return pairs_between(plan, pair, 0, limit);
  const Threshold threshold = threshold_of(plan, &pair->geometry, limit);
  const float diameter = (float)(2 * pair->a->extent.radius);
  Edge edge;
  edge.limit = limit, edge.doubt = threshold.doubt;
  for (int v = 0; v < VECTORS; v++) {
    edge.raised_b.vectors[v] = pair->term_b.vectors[v] + threshold.raised;
    edge.slack.vectors[v] = pair->b->length.vectors[v] * diameter + threshold.doubt;
  }
  // All the twigs are sifted first, so that a mispredicted loop holds up as little as it can.
  const int twigs = CEIL_DIV(pair->a->size, TWIG);
  u64 points[TWIGS];
  Tally tally = {0};
  for (int twig = 0; twig < twigs; twig++)
    tally = add_tallies(tally, sift_points(pair, twig, &edge, points + twig, weighted));
  for (int twig = 0; twig < twigs; twig++) {
    if (!points[twig]) continue;
    const Tally under = is_one_leaf(pair)
                            ? count_twig(plan, pair, twig, &edge, points[twig], weighted, true)
                            : count_twig(plan, pair, twig, &edge, points[twig], weighted, false);
    tally = add_tallies(tally, under);
  }
  return tally;
}

// The pairs between two leaves that lie under one edge, counted on a CPU: each twig of leaf a meets
// the points of leaf b.
#pragma once
#include "pairs/cpu/coarse_leaves.h"

typedef struct {
  const Leaf *a, *b;
  const SubsetSums *subsets;  // of a, for each term
  Point shift;
  bool same;
  Geometry geometry;
  LeafFloats term_a, term_b;
  float least_a[TWIGS], greatest_a[TWIGS];
} LeafPair;

INLINE void pair_leaves(const Query *query, LeafPair *pair) {
  const Leaf *a = pair->a, *b = pair->b;
  const Geometry geometry = pair->geometry =
      geometry_of(query, &a->extent, &b->extent, pair->shift);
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
  }
  for (int i = a->size; i < LEAF; i++) pair->term_a.each[i] = INFINITY;  // never under an edge
}

// Which points of a twig pair with point j of b. Within one leaf, only those before it do.
INLINE u32 partners_of(const LeafPair *pair, int twig, int j) {
  return low_bits(pair->same ? j : pair->a->size) >> twig * WIDE_TWIG;
}

// Which points of b pair with any of a twig.
INLINE u64 partners_of_twig(const LeafPair *pair, int twig) {
  return low_bits(pair->b->size) & ~low_bits(pair->same ? twig * WIDE_TWIG + 1 : 0);
}

// Sums over some pairs.
typedef struct {
  i64 count;
  Wide weights[WEIGHINGS];
} Under;

// Adds the pairs of point j of b with those points of a twig whose bits are set.
INLINE void add_subset(Under *under, const LeafPair *pair, int twig, int j, u32 mask,
                       int weighings) {
  under->count += count_bits(mask);
  for (int term = 0; term < weighings; term++)
    under->weights[term] +=
        (Wide)pair->b->weights[term].each[j] * subset_sum(pair->subsets + term, twig, mask);
}

INLINE void add_under(Under *under, Under more, int weighings) {
  under->count += more.count;
  for (int term = 0; term < weighings; term++) under->weights[term] += more.weights[term];
}

// The pairs with d2 < limit, by the definition.
static Under recheck_twig(const Query *query, const LeafPair *pair, int twig, u64 points,
                          double limit) {
  Under under = {0};
  for (; points; points &= points - 1) {
    const i64 first = pair->a->start + twig * WIDE_TWIG, j = lowest_bit(points);
    u64 mask = 0;
#pragma GCC unroll 1
    for (u64 i = 0; i < WIDE_TWIG; i++)  // the arrays are padded for a short leaf
      mask |= (u64)(squared_distance(query, first + i, pair->b->start + j, pair->shift) < limit)
              << i;
    add_subset(&under, pair, twig, j, mask & partners_of(pair, twig, j),
               count_bits(query->settings.form.terms));
  }
  return under;
}

// The filter's values for one edge.
typedef struct {
  double limit;  // the squared edge
  float margin;
  LeafFloats raised_b, slack;  // slack is the most that the cross term and roundings can add
} Edge;

// Most points of b see the whole of a twig on one side of the edge. This tallies their pairs, and
// returns the others.
INLINE u64 sift_points(const LeafPair *pair, int twig, const Edge *edge, Under *under,
                       int weighings) {
  u64 all_under = 0, none_under = 0;
  vdouble weights[WEIGHINGS] = {0};
  for (int v = 0; v < VECTORS; v++) {
    const vfloat raised = edge->raised_b.vectors[v], slack = edge->slack.vectors[v];
    const vfloat most = raised + slack + pair->greatest_a[twig];
    const vfloat spare = slack - raised + (edge->margin - pair->least_a[twig]);
    all_under |= (u64)sign_bits((vint)most) << v * LANES;
    none_under |= (u64)sign_bits((vint)spare) << v * LANES;
    for (int term = 0; term < weighings; term++)
      weights[term] += sum_where_negative(most, pair->b->weights[term].vectors[v]);
  }
  if (pair->same) return partners_of_twig(pair, twig) & ~none_under;
  const int size = MIN(WIDE_TWIG, pair->a->size - twig * WIDE_TWIG);
  under->count += size * count_bits64(all_under & low_bits(pair->b->size));
  for (int term = 0; term < weighings; term++)
    under->weights[term] +=
        (Wide)(i64)total_of(weights[term]) * subset_sum(pair->subsets + term, twig, ~0u);
  return partners_of_twig(pair, twig) & ~(all_under | none_under);
}

// By the filter or, if that leaves any pair to recheck, by the definition.
INLINE Under count_twig(const Query *query, const LeafPair *pair, int twig, const Edge *edge,
                        u64 points, int weighings, bool one_leaf) {
  const Leaf *b = pair->b;
  vfloat held[TWIG_VECTORS][4];
  vint index[TWIG_VECTORS];
  for (int v = 0; v < TWIG_VECTORS; v++) {
    for (int axis = 0; axis < 3; axis++)
      held[v][axis] = -2 * pair->a->xyz[axis].vectors[twig * TWIG_VECTORS + v];
    held[v][3] = pair->term_a.vectors[twig * TWIG_VECTORS + v];
    index[v] = lane_numbers() + (twig * WIDE_TWIG + v * LANES);
  }
  Under under = {0};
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
    add_subset(&under, pair, twig, j, mask, weighings);
  }
  const bool near_edge = sign_bits((vint)(closest <= float_bits(edge->margin)));
  return near_edge ? recheck_twig(query, pair, twig, points, edge->limit) : under;
}

INLINE Under pairs_under(const Query *query, LeafPair *pair, double limit, int weighings) {
  const int twigs = CEIL_DIV(pair->a->size, WIDE_TWIG);
  Under under = {0};
  if (!pair->geometry.filtered) {
    for (int twig = 0; twig < twigs; twig++)
      add_under(&under, recheck_twig(query, pair, twig, partners_of_twig(pair, twig), limit),
                weighings);
    return under;
  }
  const Threshold threshold = threshold_of(query, &pair->geometry, limit);
  const float diameter = (float)(2 * pair->a->extent.radius);
  Edge edge;
  edge.limit = limit, edge.margin = threshold.margin;
  for (int v = 0; v < VECTORS; v++) {
    edge.raised_b.vectors[v] = pair->term_b.vectors[v] + threshold.raised;
    edge.slack.vectors[v] = pair->b->length.vectors[v] * diameter + threshold.margin;
  }
  // All the twigs are sifted first, so that a mispredicted loop holds up as little as it can.
  u64 points[TWIGS];
  for (int twig = 0; twig < twigs; twig++)
    points[twig] = sift_points(pair, twig, &edge, &under, weighings);
  for (int twig = 0; twig < twigs; twig++) {
    if (!points[twig]) continue;
    const Under more = pair->same
                           ? count_twig(query, pair, twig, &edge, points[twig], weighings, true)
                           : count_twig(query, pair, twig, &edge, points[twig], weighings, false);
    add_under(&under, more, weighings);
  }
  return under;
}

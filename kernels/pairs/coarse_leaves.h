// The pairs between two leaves that lie under one edge, counted on a CPU by a float32 filter.
//
// With D between the leaves' centres, and u and v two points about those centres,
//   d2 - edge = (D.D - edge) + (u.u + 2 D.u) + (v.v - 2 D.v) - 2 u.v.
// The brackets are found once for each point, which leaves an add and three multiply-adds a pair.
// All four terms are small where an edge is near, so that float32 leaves few pairs in doubt.
#pragma once
#include "common/simd.h"
#include "pairs/cpu_run.h"

#define VECTORS (LEAF / LANES)

typedef union { vfloat vectors[VECTORS]; float each[LEAF]; } LeafFloats;

typedef struct {
  i64 start;
  int size;
  double centre[3], half_side[3];
  double weight, absolute_weight;
  double radius;  // this and the rest are scaled
  LeafFloats xyz[3], minus_twice[3], squared_length, length;  // a short leaf repeats its last point
} Leaf;

// The sum of any subset of a leaf's weights, looked up by the bytes of its bit mask.
typedef struct { double sums[LEAF / 8][256]; } SubsetSums;

typedef struct {
  const Leaf *a, *b;
  const SubsetSums *subsets;  // of a
  bool filtered;
  double centres_d2, magnitude, float64_error;
  LeafFloats term_a, term_b;
  float least_a, greatest_a;
} LeafPair;

static void load_leaf(const Plan *plan, const Block *block, int index, Leaf *leaf) {
  Bounds bounds = leaf_bounds(plan, block->first_leaf + index);
  leaf->start = block->start + index * LEAF;
  leaf->size = MIN(LEAF, block->size - index * LEAF);
  for (int axis = 0; axis < 3; axis++) {
    const double middle = leaf->centre[axis] = centre(bounds, axis), scale = plan->settings.scale;
    leaf->half_side[axis] = MAX(bounds.high[axis] - middle, middle - bounds.low[axis]);
    float *local = leaf->xyz[axis].each;
    for (int i = 0; i < leaf->size; i++) local[i] = (coordinate(plan, axis, leaf->start + i) - middle) * scale;
    for (int i = leaf->size; i < LEAF; i++) local[i] = local[leaf->size - 1];
  }
  vfloat longest = {0};
  for (int v = 0; v < VECTORS; v++) {
    vfloat x = leaf->xyz[0].vectors[v], y = leaf->xyz[1].vectors[v], z = leaf->xyz[2].vectors[v];
    for (int axis = 0; axis < 3; axis++) leaf->minus_twice[axis].vectors[v] = -2 * leaf->xyz[axis].vectors[v];
    leaf->squared_length.vectors[v] = vfma(z, z, vfma(y, y, x * x));
    leaf->length.vectors[v] = vsqrt(leaf->squared_length.vectors[v]);
    longest = vmax(longest, leaf->length.vectors[v]);
  }
  leaf->radius = greatest(longest) * 1.0001 + 0x1p-60;  // squares of less than that underflow
  leaf->weight = leaf_weight(plan, block->first_leaf + index);
  leaf->absolute_weight = leaf_absolute_weight(plan, block->first_leaf + index);
}

static void tabulate_subsets(const Plan *plan, const Leaf *leaf, SubsetSums *subsets) {
  for (int byte = 0; byte < LEAF / 8; byte++) {
    double *sums = subsets->sums[byte];
    sums[0] = 0;
#pragma GCC unroll 8
    for (int bit = 0; bit < 8; bit++) {
      int i = 8 * byte + bit;
      double weight = i < leaf->size ? plan->weights[leaf->start + i] : 0;
      for (int subset = 0; subset < 1 << bit; subset++) sums[subset + (1 << bit)] = sums[subset] + weight;
    }
  }
}

INLINE double subset_sum(const SubsetSums *subsets, u64 mask) {
  double part[8];
  for (int byte = 0; byte < 8; byte++) part[byte] = subsets->sums[byte][mask >> 8 * byte & 255];
  return ((part[0] + part[1]) + (part[2] + part[3])) + ((part[4] + part[5]) + (part[6] + part[7]));
}

INLINE void pair_leaves(const Plan *plan, LeafPair *pair) {
  const Leaf *a = pair->a, *b = pair->b;
  const double scale = plan->settings.scale;
  double sides = 0;
  float twice[3];
  pair->filtered = scale > 0;
  pair->centres_d2 = 0;
  for (int axis = 0; axis < 3; axis++) {
    double d = a->centre[axis] - b->centre[axis], side = plan->settings.box[axis];
    if (plan->settings.periodic) {
      d += d > 0.5 * side ? -side : d < -0.5 * side ? side : 0;
      // The filter needs one image of b to be the nearest for all the pairs.
      pair->filtered &= fabs(d) + a->half_side[axis] + b->half_side[axis] < 0.4999 * side;
      sides += side * scale;
    }
    pair->centres_d2 += (d * scale) * (d * scale);
    twice[axis] = 2 * d * scale;
  }
  double apart = sqrt(pair->centres_d2), radii = a->radius + b->radius;
  pair->magnitude = (2 * apart + radii) * radii;
  pair->float64_error = 0x1p-48 * (apart + radii) * (apart + radii + sides) + 0x1p-110;
  pair->filtered &= pair->magnitude + pair->centres_d2 < 0x1p100;

  vfloat low = splat(INFINITY), high = -low;
  for (int v = 0; v < VECTORS; v++) {
    vfloat term_a = a->squared_length.vectors[v], term_b = b->squared_length.vectors[v];
    for (int axis = 0; axis < 3; axis++) {
      term_a = vfma(splat(twice[axis]), a->xyz[axis].vectors[v], term_a);
      term_b = vfma(splat(-twice[axis]), b->xyz[axis].vectors[v], term_b);
    }
    pair->term_a.vectors[v] = term_a;
    pair->term_b.vectors[v] = term_b;
    low = vmin(low, term_a);
    high = vmax(high, term_a);
  }
  pair->least_a = -greatest(-low);
  pair->greatest_a = greatest(high);
}

// Which points of leaf a lie within sqrt(limit) of point j of leaf b, by the definition.
static u64 partners_under(const Plan *plan, const LeafPair *pair, int j, double limit) {
  const Plan copy = *plan;
  u64 mask = 0;
  for (u64 i = 0; i < LEAF; i++) {  // the arrays are padded for a short leaf
    double d2 = squared_distance(&copy, pair->a->start + i, pair->b->start + j, copy.settings.periodic);
    mask |= (u64)(d2 < limit) << i;
  }
  return mask;
}

// Within one leaf, a point pairs only with those before it.
INLINE void add_partners(const Plan *plan, const LeafPair *pair, int j, u64 mask, Tally *tally, bool weighted) {
  mask &= low_bits(pair->a->start == pair->b->start ? j : pair->a->size);
  tally->count += __builtin_popcountll(mask);
  if (weighted) tally->weighted += plan->weights[pair->b->start + j] * subset_sum(pair->subsets, mask);
}

// The pairs with low <= d2 < high, by the definition.
static Tally pairs_between(const Plan *plan, const LeafPair *pair, double low, double high) {
  Tally tally = {0};
  for (int j = 0; j < pair->b->size; j++) {
    u64 mask = partners_under(plan, pair, j, high);
    if (mask && low > 0) mask &= ~partners_under(plan, pair, j, low);
    add_partners(plan, pair, j, mask, &tally, plan->settings.weighted);
  }
  return tally;
}

INLINE Tally pairs_under(const Plan *plan, const LeafPair *pair, double limit, bool weighted) {
  if (!pair->filtered) return pairs_between(plan, pair, 0, limit);
  const Leaf *a = pair->a, *b = pair->b;
  double excess = pair->centres_d2 - limit * plan->settings.scale * plan->settings.scale;
  // No term goes through more than 18 roundings of half an ulp, even without fused multiply-adds.
  double error = 20 * 0x1p-24 * (pair->magnitude + fabs(excess)) + pair->float64_error;
  // Raised by its error, a negative value is surely under, and one past `doubt` surely not.
  const float raised = excess + error, doubt = 2 * error;

  // Most points of b see the whole of a on one side of the edge.
  u64 all_under = 0, none_under = 0;
  for (int v = 0; v < VECTORS; v++) {
    vfloat middle = pair->term_b.vectors[v] + raised;
    vfloat slack = b->length.vectors[v] * (float)(2 * a->radius) + doubt;
    all_under |= (u64)sign_bits((vint)(middle + pair->greatest_a + slack)) << v * LANES;
    none_under |= (u64)sign_bits((vint)(slack + doubt - (middle + pair->least_a))) << v * LANES;
  }
  all_under &= a->start == b->start ? 0 : low_bits(b->size);
  Tally tally = {a->size * __builtin_popcountll(all_under), 0, 0};
  if (weighted) {
    for (u64 left = all_under; left; left &= left - 1) tally.weighted += plan->weights[b->start + lowest_bit(left)];
    tally.weighted *= a->weight;
  }

  // Two points at a time halve the loads of a.
  for (u64 left = low_bits(b->size) & ~(all_under | none_under); left; left &= left - 1) {
    int j[2] = {lowest_bit(left), lowest_bit(left)};
    left &= left - 1;
    if (left) j[1] = lowest_bit(left);
    vfloat point[2][4];
    for (int k = 0; k < 2; k++) {
      for (int axis = 0; axis < 3; axis++) point[k][axis] = splat(b->minus_twice[axis].each[j[k]]);
      point[k][3] = splat(pair->term_b.each[j[k]] + raised);
    }
    u64 under[2] = {0, 0};
    vuint closest = ~(vuint){0};  // as unsigned integers, negative floats are the largest
#pragma GCC unroll 16
    for (int v = 0; v < VECTORS; v++)
      for (int k = 0; k < 2; k++) {
        vfloat value = pair->term_a.vectors[v] + point[k][3];
        for (int axis = 0; axis < 3; axis++) value = vfma(a->xyz[axis].vectors[v], point[k][axis], value);
        under[k] |= (u64)sign_bits((vint)value) << v * LANES;
        closest = vmin_unsigned(closest, (vuint)value);
      }
    if (__builtin_expect(sign_bits((vint)(closest <= float_bits(doubt))), 0))
      for (int k = 0; k < 2; k++) under[k] = partners_under(plan, pair, j[k], limit);
    add_partners(plan, pair, j[0], under[0], &tally, weighted);
    add_partners(plan, pair, j[1], left ? under[1] : 0, &tally, weighted);
  }
  return tally;
}

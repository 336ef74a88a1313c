// The pairs between two leaves that lie under one edge, counted on a CPU.
#pragma once
#include "common/simd.h"
#include "pairs/coarse.h"
#include "pairs/cpu_run.h"

#define VECTORS (LEAF / LANES)

typedef union {
  vfloat vectors[VECTORS];
  float each[LEAF];
} LeafFloats;

typedef struct {
  i64 start;
  int size;
  double weight, absolute_weight;
  Extent extent;
  LeafFloats xyz[3], minus_twice[3], squared_length, length;  // a short leaf repeats its last point
} Leaf;

// The sum of any subset of a leaf's weights, looked up by the bytes of its bit mask.
typedef struct {
  double sums[LEAF / 8][256];
} SubsetSums;

typedef struct {
  const Leaf *a, *b;
  const SubsetSums *subsets;  // of a
  Geometry geometry;
  LeafFloats term_a, term_b;
  float least_a, greatest_a;
} LeafPair;

static void load_leaf(const Plan *plan, const Block *block, int index, Leaf *leaf) {
  const Extent extent = extent_of(plan, leaf_bounds(plan, block->first_leaf + index));
  const i64 start = leaf->start = block->start + index * LEAF;
  const int size = leaf->size = MIN(LEAF, block->size - index * LEAF);
  for (int axis = 0; axis < 3; axis++) {
    float *moved = leaf->xyz[axis].each;
    for (int i = 0; i < LEAF; i++) moved[i] = about_centre(plan, &extent, axis, start + i);
    for (int i = size; i < LEAF; i++) moved[i] = moved[size - 1];
  }
  vfloat longest = {0};
  for (int v = 0; v < VECTORS; v++) {
    vfloat x = leaf->xyz[0].vectors[v], y = leaf->xyz[1].vectors[v], z = leaf->xyz[2].vectors[v];
    for (int axis = 0; axis < 3; axis++)
      leaf->minus_twice[axis].vectors[v] = -2 * leaf->xyz[axis].vectors[v];
    leaf->squared_length.vectors[v] = vfma(z, z, vfma(y, y, x * x));
    leaf->length.vectors[v] = vsqrt(leaf->squared_length.vectors[v]);
    longest = vmax(longest, leaf->length.vectors[v]);
  }
  leaf->extent = extent;
  leaf->extent.radius = greatest(longest) * 1.0001 + 0x1p-60;  // tighter than the box's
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
      for (int subset = 0; subset < 1 << bit; subset++)
        sums[subset + (1 << bit)] = sums[subset] + weight;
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
  pair->geometry = geometry_of(plan, &a->extent, &b->extent);
  vfloat low = splat(INFINITY), high = -low;
  for (int v = 0; v < VECTORS; v++) {
    vfloat term_a = a->squared_length.vectors[v], term_b = b->squared_length.vectors[v];
    for (int axis = 0; axis < 3; axis++) {
      term_a = vfma(splat(pair->geometry.twice_apart[axis]), a->xyz[axis].vectors[v], term_a);
      term_b = vfma(splat(-pair->geometry.twice_apart[axis]), b->xyz[axis].vectors[v], term_b);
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
    double d2 =
        squared_distance(&copy, pair->a->start + i, pair->b->start + j, copy.settings.periodic);
    mask |= (u64)(d2 < limit) << i;
  }
  return mask;
}

// Within one leaf, a point pairs only with those before it.
INLINE void add_partners(const Plan *plan, const LeafPair *pair, int j, u64 mask, Tally *tally,
                         bool weighted) {
  mask &= low_bits(pair->a->start == pair->b->start ? j : pair->a->size);
  tally->count += __builtin_popcountll(mask);
  if (weighted)
    tally->weighted += plan->weights[pair->b->start + j] * subset_sum(pair->subsets, mask);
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

// Writes the filter's masks for the listed points of b, and returns whether any is in doubt.
// As many points of a as fit in registers meet the whole list at a time.
INLINE bool filter_partners(const LeafPair *pair, const LeafFloats *raised_b, const u8 *listed,
                            int count, float doubt, u64 *masks) {
  enum { HELD = LANES == 16 ? 4 : 2 };
  vuint closest = ~(vuint){0};  // as unsigned integers, negative floats are the largest
  for (int first = 0; first < VECTORS; first += HELD) {
    vfloat held[HELD][4];
    for (int v = 0; v < HELD; v++) {
      for (int axis = 0; axis < 3; axis++) held[v][axis] = pair->a->xyz[axis].vectors[first + v];
      held[v][3] = pair->term_a.vectors[first + v];
    }
    for (int k = 0; k < count; k++) {
      const i64 j = listed[k];
      u64 under = 0;
      for (int v = 0; v < HELD; v++) {
        vfloat value = held[v][3] + raised_b->each[j];
        for (int axis = 0; axis < 3; axis++)
          value = vfma(held[v][axis], splat(pair->b->minus_twice[axis].each[j]), value);
        under |= (u64)sign_bits((vint)value) << v * LANES;
        closest = vmin_unsigned(closest, (vuint)value);
      }
      memcpy((u8 *)(masks + k) + first * LANES / 8, &under, HELD * LANES / 8);
    }
  }
  return sign_bits((vint)(closest <= float_bits(doubt)));
}

INLINE Tally pairs_under(const Plan *plan, const LeafPair *pair, double limit, bool weighted) {
  if (!pair->geometry.filtered) return pairs_between(plan, pair, 0, limit);
  const Leaf *a = pair->a, *b = pair->b;
  const Threshold threshold = threshold_of(plan, &pair->geometry, limit);

  // Many points of b see the whole of a on one side of the edge.
  LeafFloats raised_b;
  u64 all_under = 0, none_under = 0;
  for (int v = 0; v < VECTORS; v++) {
    vfloat raised = raised_b.vectors[v] = pair->term_b.vectors[v] + threshold.raised;
    vfloat slack = b->length.vectors[v] * (float)(2 * a->extent.radius) + threshold.doubt;
    all_under |= (u64)sign_bits((vint)(raised + pair->greatest_a + slack)) << v * LANES;
    none_under |= (u64)sign_bits((vint)(slack + threshold.doubt - (raised + pair->least_a)))
                  << v * LANES;
  }
  all_under &= a->start == b->start ? 0 : low_bits(b->size);
  Tally tally = {a->size * __builtin_popcountll(all_under), 0, 0};
  if (weighted) {
    for (u64 left = all_under; left; left &= left - 1)
      tally.weighted += plan->weights[b->start + lowest_bit(left)];
    tally.weighted *= a->weight;
  }

  u8 listed[LEAF];
  int count = 0;
  for (u64 left = low_bits(b->size) & ~(all_under | none_under); left; left &= left - 1)
    listed[count++] = lowest_bit(left);
  u64 masks[LEAF];
  if (filter_partners(pair, &raised_b, listed, count, threshold.doubt, masks))
    for (int k = 0; k < count; k++)
      if (filter_partners(pair, &raised_b, listed + k, 1, threshold.doubt, masks + k))
        masks[k] = partners_under(plan, pair, listed[k], limit);
  for (int k = 0; k < count; k++) add_partners(plan, pair, listed[k], masks[k], &tally, weighted);
  return tally;
}

// A leaf, as the coarse kernel keeps it on a CPU.
#pragma once
#include "dialect/simd.h"
#include "pairs/policies/coarse.h"
#include "pairs/cpu/range.h"

#define VECTORS (LEAF / LANES)
// Here a twig is as much of a leaf as stays in registers.
#define WIDE_TWIG (LANES == 16 ? 2 * TWIG : TWIG)
#define TWIGS (LEAF / WIDE_TWIG)
#define TWIG_VECTORS (WIDE_TWIG / LANES)

typedef union {
  vfloat vectors[VECTORS];
  float each[LEAF];
} LeafFloats;

typedef struct {
  i64 start;
  int size;
  Extent extent;
  LeafFloats xyz[3], squared_length, length;  // a short leaf repeats its last point
  struct {
    i64 total, each[LEAF];
    vdouble vectors[VECTORS][2];  // as `sum_where_negative` takes them, and 0 past the end
  } weights[WEIGHINGS];
} Leaf;

// The sum of any subset of a leaf's weights, looked up by the bytes of its bit mask.
typedef struct {
  i64 sums[LEAF / 8][256];
} SubsetSums;

static void load_leaf(const Query *query, const Points *points, const Block *block, int index,
                      Leaf *leaf) {
  const Extent extent = extent_of(query, leaf_bounds(points, block->first_leaf + index));
  const i64 start = leaf->start = block->start + index * LEAF;
  const int size = leaf->size = MIN(LEAF, block->size - index * LEAF);
  for (int axis = 0; axis < 3; axis++) {
    float *moved = leaf->xyz[axis].each;
    for (int i = 0; i < LEAF; i++) moved[i] = about_centre(query, points, &extent, axis, start + i);
    for (int i = size; i < LEAF; i++) moved[i] = moved[size - 1];
  }
  vfloat longest = {0};
  for (int v = 0; v < VECTORS; v++) {
    vfloat x = leaf->xyz[0].vectors[v], y = leaf->xyz[1].vectors[v], z = leaf->xyz[2].vectors[v];
    leaf->squared_length.vectors[v] = vfma(z, z, vfma(y, y, x * x));
    leaf->length.vectors[v] = vsqrt(leaf->squared_length.vectors[v]);
    longest = vmax(longest, leaf->length.vectors[v]);
  }
  leaf->extent = extent;
  leaf->extent.radius = greatest(longest) * 1.0001 + 0x1p-60;  // tighter than the box's
  for (int term = 0; term < count_bits(query->settings.form.terms); term++) {
    double weights[LEAF];
    for (int i = 0; i < LEAF; i++) weights[i] = raised(weight_at(points, start + i), term);
    for (int i = size; i < LEAF; i++) weights[i] = 0;
    for (int i = 0; i < LEAF; i++)
      leaf->weights[term].each[i] = double_bits(weights[i] + ROUNDER) - double_bits(ROUNDER);
#pragma GCC unroll 64
    for (int i = 0; i < LEAF; i++)
      leaf->weights[term].vectors[i / LANES][i % 2][i % LANES / 2] = weights[i];
    leaf->weights[term].total = (i64)leaf_weight(points, block->first_leaf + index, term);
  }
}

// Of the pairs within a leaf.
static Wide weight_within(const i64 *weights) {
  Wide sum = 0;
  for (i64 i = 0, before = 0; i < LEAF; before += weights[i++]) sum += (Wide)weights[i] * before;
  return sum;
}

static void tabulate_subsets(const i64 *weights, SubsetSums *subsets) {
  for (int byte = 0; byte < LEAF / 8; byte++) {
    i64 *sums = subsets->sums[byte];
    sums[0] = 0;
#pragma GCC unroll 8
    for (int bit = 0; bit < 8; bit++) {
      const i64 weight = weights[8 * byte + bit];
      for (int subset = 0; subset < 1 << bit; subset++)
        sums[subset + (1 << bit)] = sums[subset] + weight;
    }
  }
}

// The weights of those points of a twig whose bits are set.
INLINE i64 subset_sum(const SubsetSums *subsets, int twig, u32 mask) {
  const i64(*sums)[256] = subsets->sums + twig * (WIDE_TWIG / 8);
  i64 sum = sums[0][mask & 255];
  for (int byte = 1; byte < WIDE_TWIG / 8; byte++) sum += sums[byte][mask >> 8 * byte & 255];
  return sum;
}

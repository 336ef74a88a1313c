// A leaf, as the coarse kernel keeps it on a CPU.
#pragma once
#include "dialect/simd.h"
#include "pairs/policies/coarse.h"
#include "pairs/cpu/range.h"

#define VECTORS (LEAF / LANES)
// A twig is as much of a leaf as stays in registers. For a CPU, the sort makes twigs compact too.
#define TWIG (LANES == 16 ? 32 : 16)
#define TWIGS (LEAF / TWIG)
#define TWIG_VECTORS (TWIG / LANES)

typedef union {
  vfloat vectors[VECTORS];
  float each[LEAF];
} LeafFloats;

typedef struct {
  i64 start;
  int size;
  double weight, absolute_weight;
  bool signs_differ;  // among its weights
  Extent extent;
  LeafFloats xyz[3], squared_length, length;  // a short leaf repeats its last point
  vdouble weights[VECTORS][2];  // as `sum_where_negative` takes them, and 0 past the end
} Leaf;

// The sum of any subset of a leaf's weights, looked up by the bytes of its bit mask.
typedef struct {
  double sums[LEAF / 8][256];
} SubsetSums;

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
    leaf->squared_length.vectors[v] = vfma(z, z, vfma(y, y, x * x));
    leaf->length.vectors[v] = vsqrt(leaf->squared_length.vectors[v]);
    longest = vmax(longest, leaf->length.vectors[v]);
  }
  leaf->extent = extent;
  leaf->extent.radius = greatest(longest) * 1.0001 + 0x1p-60;  // tighter than the box's
  leaf->weight = leaf_weight(plan, block->first_leaf + index);
  leaf->absolute_weight = leaf_absolute_weight(plan, block->first_leaf + index);
  if (!plan->settings.weighted) return;
  const double *weights = plan->weights + start;
#pragma GCC unroll 64
  for (int i = 0; i < LEAF; i++) leaf->weights[i / LANES][i % 2][i % LANES / 2] = weights[i];
  for (int i = size; i < LEAF; i++) leaf->weights[i / LANES][i % 2][i % LANES / 2] = 0;
  i64 negative = 0, positive = 0;
  for (int i = 0; i < size; i++) negative |= weights[i] < 0, positive |= weights[i] > 0;
  leaf->signs_differ = negative && positive;
}

// Of the pairs within a leaf.
static double weight_within(const Plan *plan, const Leaf *leaf) {
  double sum = 0, before = 0;
  for (i64 i = leaf->start; i < leaf->start + leaf->size; i++)
    sum += plan->weights[i] * before, before += plan->weights[i];
  return sum;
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

// The weights of those points of a twig whose bits are set.
INLINE double subset_sum(const SubsetSums *subsets, int twig, u32 mask) {
  const double (*sums)[256] = subsets->sums + twig * (TWIG / 8);
  double sum = sums[0][mask & 255];
  for (int byte = 1; byte < TWIG / 8; byte++) sum += sums[byte][mask >> 8 * byte & 255];
  return sum;
}

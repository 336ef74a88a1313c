// The fine kernel's pairs on a CPU, through the float32 filter.
#pragma once
#include "dialect/simd.h"
#include "pairs/cpu/fine_private.h"

#define VECTORS (CHUNK / LANES)
// Each lane notes its doubts in the bits of its own mask, so a vector of masks serves this many.
#define MASKED MIN(VECTORS, 32)
#define WORDS (VECTORS / MASKED * LANES / 2)  // of two masks each, for one point against a chunk

// Points about the centre of their box, in widths.
typedef struct {
  Bounds bounds;
  vfloat xyz[3][VECTORS], squared_length[VECTORS];
} Chunk;

typedef union {
  vuint masks[LEAF][VECTORS / MASKED];
  u64 words[LEAF * WORDS];
} Doubts;

// Returns its squared length.
INLINE float local_point(const Plan *plan, const Chunk *chunk, i64 point, bool periodic,
                         float xyz[3]) {
  double squared = 0;
  for (int axis = 0; axis < 3; axis++) {
    const double x = local_coordinate(plan, axis, point, centre(chunk->bounds, axis), periodic);
    xyz[axis] = (float)x, squared += x * x;
  }
  return (float)squared;
}

static void load_chunk(const Plan *plan, const Block *block, int start, int size, Chunk *chunk) {
  chunk->bounds = bounds_of(plan, block, start, start + size);
  for (int j = 0; j < CEIL_DIV(size, LANES) * LANES; j++) {
    float xyz[3];
    chunk->squared_length[j / LANES][j % LANES] =
        local_point(plan, chunk, block->start + start + MIN(j, size - 1), false, xyz);
    for (int axis = 0; axis < 3; axis++) chunk->xyz[axis][j / LANES][j % LANES] = xyz[axis];
  }
}

// Settles the pairs whose bits are set. Each sweep takes one bit from every word that has any
// left, since a loop over one word's few bits would be mispredicted at every word.
INLINE void settle_doubts(const Plan *plan, u32 *counts, Patch patch, u64 *doubts, bool periodic) {
  int words[LEAF * WORDS], left = 0;
  for (int word = 0; word < patch.size_a * WORDS; word++) {
    words[left] = word;
    left += doubts[word] != 0;
  }
  while (left) {
    const int sweep = left;
    double d2[LEAF * WORDS];
    left = 0;
    for (int k = 0; k < sweep; k++) {
      const u32 word = words[k], bit = lowest_bit(doubts[word]), mask = word % WORDS * 2 + bit / 32;
      const u32 j = (mask / LANES * MASKED + bit % 32) * LANES + mask % LANES;
      d2[k] = squared_distance(plan, patch.a + word / WORDS, patch.b + j, periodic);
      words[left] = word;
      left += (doubts[word] &= doubts[word] - 1) != 0;
    }
    int edges[LEAF * WORDS], below[LEAF * WORDS], ties = 0;
    for (int k = 0; k < sweep; k++) {
      const Verdict verdict = judge(plan, d2[k]);
      edges[k] = verdict.edge, below[k] = verdict.below, ties |= verdict.tied;
    }
    for (int k = 0; ties && k < sweep; k++) below[k] = d2[k] < plan->squared_edges[edges[k]];
    for (int k = 0; k < sweep; k++) counts[edges[k] + 1] -= below[k], counts[edges[k]] += below[k];
  }
}

INLINE vfloat squared_in_float32(const Chunk *chunk, int v, const float point[3], float squared,
                                 const float sides[3], bool periodic, int form) {
  vfloat sum = form == APART ? chunk->squared_length[v] : (vfloat){0};
  for (int axis = 0; axis < 3; axis++) {
    if (form == APART) {
      sum = vfma(splat(-2 * point[axis]), chunk->xyz[axis][v], sum);
    } else {
      vfloat d = point[axis] - chunk->xyz[axis][v];
      if (periodic) d = vmin(vabs(d), sides[axis] - vabs(d));
      sum = axis ? vfma(d, d, sum) : d * d;
    }
  }
  return form == APART ? squared + sum : sum;
}

INLINE void count_filtered(const Plan *plan, u32 *counts, Patch patch, const Chunk *chunk,
                           Filter filter, bool exact, bool periodic, int form) {
  const int vectors = form == RAGGED ? CEIL_DIV(patch.size_b, LANES) : VECTORS;
  const u32 fraction = (1u << filter.fraction_bits) - 1;
  // Slots are counted from the filter's origin, which saves a subtraction for each vector.
  u32 *const from_origin = (u32 *)((intptr_t)counts - 4 * (intptr_t)filter.origin);
  const u32 waste = filter.origin + plan->settings.bins + 2;
  float sides[3];
  for (int axis = 0; axis < 3; axis++)
    sides[axis] = (float)(plan->settings.box[axis] * plan->settings.per_width);

  // The increments of one point's pairs overlap the arithmetic of the next point's.
  union {
    vuint vectors[VECTORS];
    u32 each[CHUNK];
    u64 twos[CHUNK / 2];  // a core has more room for shifts than for loads
  } slots;
  for (int v = 0; v < vectors; v++) slots.vectors[v] = (vuint){0} + waste;
  Doubts doubts;

  for (int i = 0; i < patch.size_a; i++) {
    float point[3];
    const float squared = local_point(plan, chunk, patch.a + i, periodic, point);
    const int first = first_partner(patch, i);
    for (int part = 0; part < VECTORS / MASKED; part++) {
      vuint masks = {0}, bit = masks + 1;
#pragma GCC unroll 2
      for (int v = part * MASKED; v < MIN(vectors, (part + 1) * MASKED); v++, bit += bit) {
        vfloat shifted =
            vsqrt(squared_in_float32(chunk, v, point, squared, sides, periodic, form)) +
            filter.shift;
        if (form != APART)
          shifted = vmin(vmax(shifted, splat(filter.lowest)), splat(filter.highest));
        vuint slot = (vuint)shifted >> filter.fraction_bits;
        vuint doubtful = (vuint)((vint)((vuint)shifted & fraction) < (i32)filter.doubt);
        if (form == RAGGED) {
          const vint j = lane_numbers() + v * LANES;
          const vuint absent = (vuint)((j < first) | (j >= patch.size_b));
          doubtful &= ~absent;
          slot = (slot & ~absent) | (waste & absent);
        }
        masks |= doubtful & bit;
#pragma GCC unroll 16
        for (int k = 0; k < LANES / 2; k++) {
          const u64 two = ((volatile u64 *)slots.twos)[v * LANES / 2 + k];
          from_origin[(u32)two]++, from_origin[two >> 32]++;
        }
        slots.vectors[v] = slot;
      }
      if (exact) doubts.masks[i][part] = masks;
    }
  }
  for (int j = 0; j < vectors * LANES; j++) from_origin[slots.each[j]]++;
  if (exact) settle_doubts(plan, counts, patch, doubts.words, periodic);
}

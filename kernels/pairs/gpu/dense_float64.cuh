// The dense kernel's pairs on a GPU, where the float32 filter does not serve.
#pragma once
#include "pairs/gpu/dense_window.cuh"

// Beside the filter this path is seldom taken, and must not cost it registers.
#define HELD_DOUBLES (OFFSETS && !WEIGHTS ? HELD : 2)
#define DOUBLE_BAND (HELD_DOUBLES * TEAM)

// Within a few ulp, with no branch: the rough root, mended by three terms of a series.
INLINE double smooth_sqrt(double value) {
  const double inverse = rough_rsqrt(value), root = value * inverse;
  const double error = fma(-root, inverse, 1.0);
  return fma(root * error, fma(error, 0.375, 0.5), root);
}

// A whole band against a whole leaf, with every pair in a bin of the window, and not at 0.
// Returns a mask of the leaf's points that it left out, since they were near an edge.
INLINE u64 count_inner_leaf(const Query *query, Window window, i64 i, i64 first_j) {
  Point held[HELD_DOUBLES];
  for (int r = 0; r < HELD_DOUBLES; r++) held[r] = point_at(&query->a, i + r * TEAM);
  const double at_zero =
      FIRST_EDGE - query->settings.first.first_edge * query->settings.first.per_width;
  u64 left_out = 0;
#pragma unroll 4
  for (int j = 0; j < LEAF; j++) {
    const Point point = point_at(&query->b, first_j + j);
    Binned pairs[HELD_DOUBLES];
    bool near_edge = false;
#pragma unroll
    for (int r = 0; r < HELD_DOUBLES; r++) {
      const Point d = difference(held[r], point, no_shift());
      const double distance =
          smooth_sqrt(fma(d.at[2], d.at[2], fma(d.at[1], d.at[1], d.at[0] * d.at[0])));
      pairs[r] = double_bits(fma(distance, query->settings.first.per_width, at_zero));
      near_edge |= is_near_edge(query, pairs[r]);
    }
    if (near_edge) {
      left_out |= (u64)1 << j;
      continue;
    }
#pragma unroll
    for (int r = 0; r < HELD_DOUBLES; r++)
      add_to_window(query, window, pairs[r], i + r * TEAM, first_j + j);
  }
  return left_out;
}

// Counts the pairs that fall in the window or, if it is empty, all of them straight into the rows.
// It goes leaf by leaf, since few leaves reach any one window of a wide tile.
INLINE void count_band(const Query *query, Target target, Slots slots, Window window, Patch patch,
                       int band) {
  const int stop = window.size ? window.first + window.size : slots.last + 1;
  const int stop_i = MIN(band + DOUBLE_BAND, patch.a->size);
  const double low = window.first ? query->tables[window.first - 1] : 0;
  const double high = query->tables[MIN(stop - 1, query->settings.first.bins)];
  const i64 a = patch.a->start, b = patch.b->start;
  i64 outside = 0;
  for (int first_j = patch.first_j; first_j < patch.stop_j; first_j += LEAF) {
    const Reach span =
        reach(bounds_of(&query->a, patch.a, band, stop_i),
              leaf_bounds(&query->b, patch.b->first_leaf + first_j / LEAF), no_shift());
    if (span.far < low || (stop <= slots.last && span.near >= high)) continue;
    const bool whole =
        band + DOUBLE_BAND <= (patch.same ? first_j : stop_i) && first_j + LEAF <= patch.stop_j;
    u64 left = ~(u64)0 >> (LEAF - MIN(LEAF, patch.stop_j - first_j));
    if (window.size && whole && span.near >= MAX(low, query->tables[1]) && span.far < high)
      left = count_inner_leaf(query, window, a + band + THREAD % TEAM, b + first_j);
    for (; left; left &= left - 1) {
      const int j = first_j + lowest_bit(left);
      for (int i = band + THREAD % TEAM; i < (patch.same ? MIN(stop_i, j) : stop_i); i += TEAM) {
        const double d2 = squared_distance(query, a + i, b + j, no_shift());
        const Binned pair = bin_exactly(query, d2);
        if (slot_of(pair) < window.first || slot_of(pair) >= stop) continue;
        if (window.size) add_to_window(query, window, pair, a + i, b + j);
        else if (is_bin(query, slot_of(pair)))
          deposit_slot(query, target, slot_of(pair), tally_of_pair(query, pair, a + i, b + j));
        else outside++;
      }
    }
  }
  add_outside(query, outside);
}

INLINE void count_in_float64(const Query *query, Target target, Slots slots, Window window,
                             Patch patch) {
  for (int band = patch.band; band < MIN(patch.band + BAND, patch.a->size); band += DOUBLE_BAND)
    count_band(query, target, slots, window, patch, band);
}

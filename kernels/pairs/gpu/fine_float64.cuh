// The fine kernel's pairs on a GPU, where the float32 filter does not serve.
#pragma once
#include "pairs/gpu/fine_window.cuh"

// Beside the filter this path is seldom taken, and must not cost it registers.
#define HELD_DOUBLES (WEIGHTED || OFFSETS || !EQUAL ? HELD : 2)
#define DOUBLE_BAND (HELD_DOUBLES * TEAM)

// Within a few ulp, with no branch: the rough root, mended by three terms of a series.
INLINE double smooth_sqrt(double value) {
  const double inverse = rough_rsqrt(value), root = value * inverse;
  const double error = fma(-root, inverse, 1.0);
  return fma(root * error, fma(error, 0.375, 0.5), root);
}

// A whole band against a whole leaf, with every pair in an equal bin of the window, and not at 0.
// Returns a mask of the leaf's points that it left out, since they were near an edge.
INLINE u64 count_inner_leaf(const Plan *plan, const Sums *sums, Rows rows, Window window, i64 i,
                            i64 first_j) {
  Point held[HELD_DOUBLES];
  for (int r = 0; r < HELD_DOUBLES; r++) held[r] = point_at(plan, i + r * TEAM);
  const double at_zero = FIRST_EDGE - plan->settings.first_edge * plan->settings.per_width;
  u64 left_out = 0;
#pragma unroll 4
  for (int j = 0; j < LEAF; j++) {
    const Point point = point_at(plan, first_j + j);
    Binned pairs[HELD_DOUBLES];
    bool near_edge = false;
#pragma unroll
    for (int r = 0; r < HELD_DOUBLES; r++) {
      const double dx = separation(plan, 0, held[r].x, point.x, PERIODIC);
      const double dy = separation(plan, 1, held[r].y, point.y, PERIODIC);
      const double dz = separation(plan, 2, held[r].z, point.z, PERIODIC);
      const double distance = smooth_sqrt(fma(dz, dz, fma(dy, dy, dx * dx)));
      pairs[r] = double_bits(fma(distance, plan->settings.per_width, at_zero));
      near_edge |= is_near_edge(plan, pairs[r]);
    }
    if (near_edge) {
      left_out |= (u64)1 << j;
      continue;
    }
#pragma unroll
    for (int r = 0; r < HELD_DOUBLES; r++)
      add_to_window(plan, sums, rows, window, pairs[r],
                    pair_weight(plan, i + r * TEAM, first_j + j));
  }
  return left_out;
}

// Counts the pairs that fall in the window or, if it is empty, all of them straight into the rows.
// It goes leaf by leaf, since few leaves reach any one window of a wide tile.
INLINE void count_band(const Plan *plan, const Sums *sums, Rows rows, Slots slots, Window window,
                       Patch patch, int band) {
  const int stop = window.size ? window.first + window.size : slots.last + 1;
  const int stop_i = MIN(band + DOUBLE_BAND, patch.a->size);
  const double low = window.first ? plan->squared_edges[window.first - 1] : 0;
  const double high = plan->squared_edges[MIN(stop - 1, plan->settings.bins)];
  const i64 a = patch.a->start, b = patch.b->start;
  i64 outside = 0;
  for (int first_j = patch.first_j; first_j < patch.stop_j; first_j += LEAF) {
    const Reach span = reach(plan, bounds_of(plan, patch.a, band, stop_i),
                             leaf_bounds(plan, patch.b->first_leaf + first_j / LEAF), PERIODIC);
    if (span.far < low || (stop <= slots.last && span.near >= high)) continue;
    const bool whole =
        band + DOUBLE_BAND <= (a == b ? first_j : stop_i) && first_j + LEAF <= patch.stop_j;
    u64 left = ~(u64)0 >> (LEAF - MIN(LEAF, patch.stop_j - first_j));
    if (EQUAL && window.size && whole && span.near >= MAX(low, plan->squared_edges[1]) &&
        span.far < high)
      left = count_inner_leaf(plan, sums, rows, window, a + band + THREAD % TEAM, b + first_j);
    for (; left; left &= left - 1) {
      const int j = first_j + lowest_bit(left);
      for (int i = band + THREAD % TEAM; i < (a == b ? MIN(stop_i, j) : stop_i); i += TEAM) {
        const double d2 = squared_distance(plan, a + i, b + j, PERIODIC);
        const Binned pair = bin_exactly(plan, slots, d2, EQUAL);
        if (slot_of(pair) < window.first || slot_of(pair) >= stop) continue;
        const Tally tally = {1, pair_weight(plan, a + i, b + j), offset_of(fraction_of(pair), 1)};
        if (window.size) add_to_window(plan, sums, rows, window, pair, tally.weighted);
        else if (is_bin(plan, slot_of(pair))) deposit(plan, sums, rows, slot_of(pair), tally);
        else outside++;
      }
    }
  }
  if (outside) global_add_count(sums->outside, outside);
}

INLINE void count_in_float64(const Plan *plan, const Sums *sums, Rows rows, Slots slots,
                             Window window, Patch patch) {
  for (int band = patch.band; band < MIN(patch.band + BAND, patch.a->size); band += DOUBLE_BAND)
    count_band(plan, sums, rows, slots, window, patch, band);
}

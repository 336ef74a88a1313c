// The slots that a group of a GPU keeps on chip, and the pairs that a team adds to them at a time.
#pragma once
#include "pairs/fine.h"
#include "pairs/gpu_run.h"

#define BAND (HELD * TEAM)  // the driver defines HELD, the points in a thread's registers

typedef struct {
  LOCAL u32 *counts, *fractions;
  LOCAL double *weighted;
  int first, size;   // slots
  LOCAL u32 *waste;  // counts the pairs that do not exist
  LOCAL u32 *queue;  // this team's pairs in doubt
} Window;

// A band of the first block against some points of the second.
typedef struct {
  GLOBAL const Block *a, *b;
  int band, first_j, stop_j;
} Patch;

INLINE void add_to_window(const Plan *plan, const Sums *sums, Rows rows, Window window, Binned pair,
                          double weight) {
  const int place = pair.slot - window.first;
  const u32 count = local_add_u32(window.counts + place, 1u) + 1;
  if (OFFSETS &&
      local_add_u32(window.fractions + place, pair.fraction) + pair.fraction < pair.fraction) {
    Tally carry = {0, 0, offset_of(0x1p32, 0)};
    deposit(plan, sums, rows, pair.slot, carry);
  }
  if (WEIGHTED && is_bin(plan, pair.slot)) {
    local_add_double(window.weighted + place, weight);
    if (count % STAGE == 0) {
      Tally stage = {0, local_take_double(window.weighted + place), 0};
      deposit(plan, sums, rows, pair.slot, stage);
    }
  }
}

// Leaves the window zeroed for its next use.
INLINE void flush(const Plan *plan, const Sums *sums, Rows rows, Window window) {
  for (int place = THREAD; place < window.size; place += GROUP_SIZE) {
    Tally tally = {window.counts[place], 0, 0};
    if (!tally.count) continue;
    window.counts[place] = 0;
    if (WEIGHTED) tally.weighted = window.weighted[place], window.weighted[place] = 0;
    if (OFFSETS)
      tally.offset = offset_of(window.fractions[place], tally.count), window.fractions[place] = 0;
    deposit(plan, sums, rows, window.first + place, tally);
  }
}

// Counts the pairs that fall in the window or, if it is empty, all of them straight into the rows.
// It goes leaf by leaf, since few pairs of leaves reach any one window of a wide tile.
INLINE void count_in_float64(const Plan *plan, const Sums *sums, Rows rows, Slots slots,
                             Window window, Patch patch) {
  const int stop = window.size ? window.first + window.size : slots.last + 1;
  const int size_a = patch.a->size;
  const double low = window.first > slots.first ? plan->squared_edges[window.first - 1] : 0;
  const double high = stop <= slots.last ? plan->squared_edges[stop - 1] : 0;
  const i64 a = patch.a->start, b = patch.b->start;
  i64 outside = 0;
  for (int first_i = patch.band; first_i < MIN(patch.band + BAND, size_a); first_i += LEAF) {
    const int i = first_i + THREAD % TEAM;
    // The arrays are padded for a short leaf.
    const Point held[2] = {point_at(plan, a + i), point_at(plan, a + i + TEAM)};
    for (int first_j = patch.first_j; first_j < patch.stop_j; first_j += LEAF) {
      const Reach span = reach(plan, leaf_bounds(plan, patch.a->first_leaf + first_i / LEAF),
                               leaf_bounds(plan, patch.b->first_leaf + first_j / LEAF), PERIODIC);
      if (span.far < low || (stop <= slots.last && span.near >= high)) continue;
      for (int j = first_j; j < MIN(first_j + LEAF, patch.stop_j); j++) {
        const Point point = point_at(plan, b + j);
        double d2[2];
        Binned pairs[2];
        for (int r = 0; r < 2; r++) {
          d2[r] = squared_distance_between(plan, held[r], point, PERIODIC);
          pairs[r] = EQUAL ? bin_equally(plan, d2[r])
                           : bin_in_slot(plan, search_slot(plan, slots, d2[r]), d2[r]);
        }
#pragma unroll
        for (int r = 0; r < 2; r++) {
          const Binned pair =
              EQUAL && is_near_edge(plan, pairs[r]) ? bin_at_edge(plan, pairs[r], d2[r]) : pairs[r];
          if (i + r * TEAM >= (a == b ? j : size_a) || pair.slot < window.first ||
              pair.slot >= stop)
            continue;
          const double weight =
              WEIGHTED ? plan->weights[a + i + r * TEAM] * plan->weights[b + j] : 0;
          const Tally tally = {1, weight, offset_of(pair.fraction, 1)};
          if (window.size) add_to_window(plan, sums, rows, window, pair, weight);
          else if (is_bin(plan, pair.slot)) deposit(plan, sums, rows, pair.slot, tally);
          else outside++;
        }
      }
    }
  }
  if (outside) global_add_count(sums->outside, outside);
}

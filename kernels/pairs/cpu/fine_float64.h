// The fine kernel's pairs on a CPU, where the float32 filter does not serve.
#pragma once
#include "pairs/cpu/fine_private.h"

// Each step is a loop of its own, so that all but the last use vectors or overlap their loads.
INLINE void bin_equal_partners(const Plan *plan, Patch patch, int i, bool periodic, Binned *pairs) {
  const int first = first_partner(patch, i);
  const i64 margin = edge_margin(plan);
  // Negative if any pair `is_near_edge`. That itself would narrow the lanes, and slow the loop.
  i64 near_edges = 0;
  for (int j = first; j < patch.size_b; j++) {
    pairs[j] = bin_equally(plan, squared_distance(plan, patch.a + i, patch.b + j, periodic));
    near_edges |= (pairs[j] + margin) % WHOLE_BIN - (2 * margin + 1);
  }
  for (int j = first; near_edges < 0 && j < patch.size_b; j++)
    if (is_near_edge(plan, pairs[j]))
      pairs[j] =
          bin_at_edge(plan, pairs[j], squared_distance(plan, patch.a + i, patch.b + j, periodic));
}

// The bisection of `search_slot`, for all the pairs in step.
INLINE void bin_unequal_partners(const Plan *plan, Patch patch, int i, Binned *pairs) {
  const int first = first_partner(patch, i);
  double d2[CHUNK];
  int slots[CHUNK];
  for (int j = first; j < patch.size_b; j++) {
    d2[j] = squared_distance(plan, patch.a + i, patch.b + j, plan->settings.periodic);
    slots[j] = patch.slots.first;
  }
  for (int edges = patch.slots.last - patch.slots.first; edges; edges /= 2) {
    const int step = (edges + 1) / 2;
    for (int j = first; j < patch.size_b; j++)
      slots[j] += step & -(int)(plan->squared_edges[slots[j] + step - 1] <= d2[j]);
  }
  for (int j = first; j < patch.size_b; j++) pairs[j] = bin_in_slot(plan, slots[j], d2[j]);
}

INLINE void add_partners(const Plan *plan, const Sums *sums, Private *own, Patch patch, int i,
                         const Binned *pairs, bool weighted, bool offsets) {
  const Private arrays = *own;
  const double weight = weighted ? plan->weights[patch.a + i] : 0, *weights = plan->weights;
#pragma GCC unroll 4
  for (int j = first_partner(patch, i); j < patch.size_b; j++) {
    const i64 slot = slot_of(pairs[j]);
    if (weighted) arrays.weighted[slot] += weight * weights[patch.b + j];
    if (offsets ? (i64)(arrays.counts_and_fractions[slot] += ONE_PAIR + fraction_of(pairs[j])) < 0
                : ++arrays.counts[slot] % MOST_TERMS == 0)
      spill(plan, sums, own, slot);
  }
}

static void count_in_float64(const Plan *plan, const Sums *sums, Private *own, Patch patch) {
  const Plan copy = *plan;  // which the compiler knows that no store changes
  const bool weighted = plan->settings.weighted, offsets = plan->settings.offsets;
  Binned pairs[CHUNK];
  for (int i = 0; i < patch.size_a; i++) {
    if (!copy.settings.per_width) bin_unequal_partners(&copy, patch, i, pairs);
    else if (copy.settings.periodic) bin_equal_partners(&copy, patch, i, true, pairs);
    else bin_equal_partners(&copy, patch, i, false, pairs);
    if (!is_in_use(plan, own)) {
      for (int j = first_partner(patch, i); j < patch.size_b; j++) {
        Tally tally = {1, pair_weight(plan, patch.a + i, patch.b + j),
                       offset_of(fraction_of(pairs[j]), 1)};
        deposit(plan, sums, own->rows, slot_of(pairs[j]), tally);
      }
    } else if (weighted) {
      add_partners(plan, sums, own, patch, i, pairs, true, offsets);
    } else if (offsets) {
      add_partners(plan, sums, own, patch, i, pairs, false, true);
    } else {
      add_partners(plan, sums, own, patch, i, pairs, false, false);
    }
  }
}

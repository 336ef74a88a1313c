// A device's 64-bit sums, which all its threads add to.
#pragma once
#include "pairs/tiles.h"

typedef struct {
  GLOBAL i64 *counts;  // [row][bin], like the next three
  GLOBAL double *weighted, *weighted_error, *offsets;
  GLOBAL i64 *outside;  // pairs in no bin
} Sums;

// Sums over some pairs of one slot.
typedef struct {
  i64 count;
  double weighted, offset;
} Tally;

// A plain float64 sum takes this many terms at most, which keeps its error under 1e-11.
#define MOST_TERMS 0x10000u

INLINE void add_to_cell(const Plan *plan, const Sums *sums, i64 cell, Tally tally) {
  if (tally.count) global_add_count(sums->counts + cell, tally.count);
  if (plan->settings.offsets) global_add_double(sums->offsets + cell, tally.offset);
  if (plan->settings.weighted) {
    // Knuth's two-sum recovers what the addition rounded away, however many stages arrive.
    double before = global_add_double(sums->weighted + cell, tally.weighted);
    double after = before + tally.weighted, taken = after - before;
    double lost = (before - (after - taken)) + (tally.weighted - taken);
    if (lost != 0) global_add_double(sums->weighted_error + cell, lost);
  }
}

INLINE bool is_bin(const Plan *plan, int slot) { return slot > 0 && slot <= plan->settings.bins; }

INLINE void deposit(const Plan *plan, const Sums *sums, Rows rows, int slot, Tally tally) {
  if (!is_bin(plan, slot)) {
    global_add_count(sums->outside, tally.count);
    return;
  }
  add_to_cell(plan, sums, rows.first * plan->settings.bins + slot - 1, tally);
  if (rows.second >= 0)
    add_to_cell(plan, sums, rows.second * plan->settings.bins + slot - 1, tally);
}

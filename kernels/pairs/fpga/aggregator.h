// The aggregator adds the units' tallies to the 64-bit rows. It alone writes them, so it needs no
// atomics. Tallies reach it through the board's memory, so that no unit ever waits for it.
#pragma once
#include "pairs/fpga/tasks.h"

PIPELINE(aggregator)(IN(Task) tasks, int task_count, IN(Tally) tallies, int bins, int with_weights, int with_offsets,
                     OUT(long) counts, OUT(double) weighted, OUT(double) weighted_error, OUT(double) offsets,
                     OUT(long) outside) {
  long missed = 0;
  for (int number = 0; number < task_count; number++) {
    const Task task = tasks[number];
    // What else lies outside the window belongs to another task.
    if (task.first_bin == 0) missed += tallies[task.first_tally].count;
    if (task.first_bin + task.bins == bins) missed += tallies[task.first_tally + task.bins + 1].count;

    for (int side = 0; side < (task.rows[1] < 0 ? 1 : 2); side++) {
      const long first = task.rows[side] * bins + task.first_bin;
      APART(CELLS) for (int from = 0; from < task.bins; from += AGGREGATED) {
        UNROLLED for (int k = 0; k < AGGREGATED; k++) {
          if (from + k >= task.bins) continue;
          const Tally tally = tallies[task.first_tally + 1 + from + k];
          const long cell = first + from + k;
          counts[cell] += tally.count;
#if WEIGHTS
          if (with_weights) {  // Knuth's two-sum
            double before = weighted[cell], after = before + tally.weighted, taken = after - before;
            weighted[cell] = after;
            weighted_error[cell] += (before - (after - taken)) + (tally.weighted - taken);
          }
#endif
#if OFFSETS
          if (with_offsets) offsets[cell] += tally.fraction * FRACTION_UNIT - 0.5 * tally.count;
#endif
        }
      }
    }
  }
  *outside += missed;
}

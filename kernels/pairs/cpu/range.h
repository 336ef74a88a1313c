// How the threads of a CPU share out a range of tiles.
#pragma once
#include "pairs/policies/sums.h"

// One thread's way through a range.
typedef struct {
  Range *range;
  i64 next, stop, strip;
  i64 dismissed;  // pairs of the tiles passed over
} Cursor;

// Finds this thread's next tile that reaches the bins. At the end, it hands in the pairs of the
// others.
INLINE bool next_tile(const Plan *plan, const Sums *sums, Cursor *cursor, Tile *tile, Reach *span) {
  Range *range = cursor->range;
  while (!__atomic_load_n(&range->cancelled, __ATOMIC_RELAXED)) {
    if (cursor->next >= cursor->stop) {
      // Take many tiles at a time while they are plentiful, since most may be dismissed at once.
      i64 left = range->stop - __atomic_load_n(&range->next, __ATOMIC_RELAXED);
      i64 batch = 1 + MIN(MAX(left, 0) / (64 * range->threads), 255);
      cursor->next = __atomic_fetch_add(&range->next, batch, __ATOMIC_RELAXED);
      cursor->stop = MIN(cursor->next + batch, range->stop);
      if (cursor->next >= cursor->stop) break;
      cursor->strip = strip_of(plan, cursor->next);
    }
    while (plan->strips[cursor->strip + 1].first_tile <= cursor->next) cursor->strip++;
    *tile = tile_in(plan, cursor->strip, cursor->next++);
    *span = tile_reach(plan, *tile, plan->settings.periodic);
    if (!misses_bins(plan, *span)) return true;
    cursor->dismissed += tile_pairs(plan, *tile);
  }
  global_add_count(sums->outside, cursor->dismissed);
  return false;
}

INLINE u64 low_bits(int count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

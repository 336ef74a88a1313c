// How the threads of a CPU share out a range of tiles.
#pragma once
#include "pairs/policies/sums.h"

// One thread's way through a range.
typedef struct {
  Range *range;
  i64 next, stop, strip;
} Cursor;

// A thread takes many neighbouring tiles at a time while they are plentiful.
INLINE bool next_tile(const Query *query, Cursor *cursor, Tile *tile) {
  Range *range = cursor->range;
  if (__atomic_load_n(&range->cancelled, __ATOMIC_RELAXED)) return false;
  if (cursor->next >= cursor->stop) {
    const i64 left = range->stop - __atomic_load_n(&range->next, __ATOMIC_RELAXED);
    const i64 batch = 1 + MIN(MAX(left, 0) / (8 * range->threads - 7), 63);
    cursor->next = __atomic_fetch_add(&range->next, batch, __ATOMIC_RELAXED);
    cursor->stop = MIN(cursor->next + batch, range->stop);
    if (cursor->next >= cursor->stop) return false;
    cursor->strip = strip_of(query, cursor->next);
  }
  while (query->strips[cursor->strip + 1].first_tile <= cursor->next) cursor->strip++;
  *tile = tile_in(query, cursor->strip, cursor->next++);
  return true;
}

INLINE u64 low_bits(int count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

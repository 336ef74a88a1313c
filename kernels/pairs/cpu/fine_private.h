// A CPU thread's private histogram, and the pairs that it adds to it at a time.
#pragma once
#include "pairs/cpu/range.h"
#include "pairs/policies/fine.h"

// A leaf meets a chunk of this many points at a time. The chunk is compact, so the slots that one
// point reaches in it stay in L1.
#define CHUNK 256

// With offsets, one word holds a slot's count above the sum of its fractions, so that one addition
// serves both. Its sign bit is set when it has MOST_TERMS pairs.
#define ONE_PAIR ((1ull << 63) / MOST_TERMS)

// One thread's sums for the rows that it is working on. They last from run to run.
typedef struct {
  double *weighted;  // [slot]
  union {
    u32 *counts;  // [slot], and one more that the filter throws idle lanes into
    u64 *counts_and_fractions;
  };
  Rows rows;
  i64 pairs;  // since the last flush
  double arrays[];
} Private;

// A leaf of the first block against a chunk of the second.
typedef struct {
  i64 a, b;
  int size_a, size_b;
  Slots slots;
} Patch;

// Within one block, a point meets only those after it.
INLINE int first_partner(Patch patch, int i) {
  i64 after = patch.a + i + 1 - patch.b;
  return patch.a >= patch.b && patch.a < patch.b + patch.size_b ? (int)after : 0;
}

// Whether the thread's private sums are in use. With too few pairs to pay for a flush, it adds
// straight into the 64-bit rows.
INLINE bool is_in_use(const Plan *plan, const Private *own) {
  return own->pairs * 16 >= plan->settings.bins;
}

static void spill(const Plan *plan, const Sums *sums, Private *own, int slot) {
  Tally tally = {0};
  if (plan->settings.offsets) {
    tally.count = own->counts_and_fractions[slot] / ONE_PAIR;
    tally.offset = offset_of(own->counts_and_fractions[slot] % ONE_PAIR, tally.count);
    own->counts_and_fractions[slot] = 0;
  } else {
    tally.count = own->counts[slot], own->counts[slot] = 0;
  }
  if (plan->settings.weighted) tally.weighted = own->weighted[slot], own->weighted[slot] = 0;
  deposit(plan, sums, own->rows, slot, tally);
}

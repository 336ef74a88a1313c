// The slots that a group of a GPU keeps on chip, and the pairs that a team adds to them at a time.
#pragma once
#include "pairs/policies/dense.h"
#include "pairs/gpu/range.cuh"

#define OFFSETS (FORM_TERMS >> OFFSET & 1)
#define WEIGHTS (FORM_TERMS >> WEIGHT & 1)
#define SLOT_WORDS (FORM_TERMS ? 2 * (OFFSETS + WEIGHTS) : 1)
#define SINGLE FORM_SINGLE
#define BAND (HELD * TEAM)  // the driver defines HELD, the points in a thread's registers

// The pairs of one thread's step that the filter left near an edge.
typedef struct __attribute__((aligned(8))) {
  u32 bits;   // [staged point][held point], from the top bit down
  u32 first;  // the top bit's places in the two blocks, as i << 16 | j
} Rechecks;

// Threads of a warp that add to one bank of on-chip memory wait for each other: 3.5 turns for
// random slots. So a window has as many copies of each slot as fit, side by side, and threads with
// different copies never meet in a bank. Eight copies take 3 turns, sixteen 2, and thirty-two 1.
typedef struct {
  LOCAL u32 *counts, *fractions;  // [slot][copy]
  LOCAL u32 *low, *high;          // the same, of weights
  LOCAL const Target *target;     // which is looked at only seldom
  int first, size;                // slots
  int copies;                     // a power of two
  LOCAL Rechecks *queue;          // this team's pairs to recheck
} Window;

INLINE int place_of(Window window, int slot) {
  return (slot - window.first) * window.copies + (THREAD & (window.copies - 1));
}

// A band of the first block against some points of the second.
typedef struct {
  GLOBAL const Block *a, *b;
  int band, first_j, stop_j;
  bool same;
} Patch;

// Finds this thread's copy of a slot from a number that is `origin` at slot 0, with one
// multiply-add. The sums wrap.
typedef struct {
  LOCAL u32 *words;
  u32 stride, offset;  // in bytes
} Addressing;

INLINE Addressing address_slots(Window window, LOCAL u32 *words, u32 origin) {
  const u32 stride = 4 * window.copies;
  const Addressing addressing = {words, stride, 4 * place_of(window, 0) - origin * stride};
  return addressing;
}

// Returns the word as it was before.
INLINE u32 add_to_slot(Addressing at, u32 number, u32 value) {
#ifdef TEAMS_ARE_WARPS
  // Left to itself, NVIDIA's compiler takes three instructions over the address.
  u32 before;
  PTX("{ .reg .u32 at; mad.lo.u32 at, %1, %2, %3; atom.shared.add.u32 %0, [at], %4; }"
      : "=r"(before)
      : "r"(number), "r"(at.stride), "r"(local_address(at.words) + at.offset), "r"(value));
  return before;
#else
  return local_add_u32(at.words + (number * at.stride + at.offset) / 4, value);
#endif
}

// With offsets, the low bits of a count take the carries out of its sum of fractions.
#define ONE_PAIR (OFFSETS ? 1u << 11 : 1u)
#if FORM_TERMS > 1 && STAGED * BLOCK_LEAVES * LEAF > 1 << 20  // 1 is the weights alone
#error "a stage has too many pairs for these counts"
#endif

// Each on-chip addition costs as much as the rest of a pair, so two words serve its count and its
// weight. Its term is raised by BIAS to be positive, and the top of the high word counts. Whoever
// makes the sum carry into that count, or the count wrap, sets it right in the device's sums.
#define BIAS ((i64)1 << PRODUCT_BITS)
#define HIGH_SUM_BITS 22
#define ONE_WEIGHTED (1u << HIGH_SUM_BITS)

INLINE void deposit_weights(const Query *query, Window window, int slot, i64 pairs, i64 biased) {
  deposit_slot(query, *window.target, slot, weighted_tally(query, pairs, biased - pairs * BIAS));
}

// After a high word that was `before` has gained so many pairs, and `amount` of their sum.
INLINE void mend_carries(const Query *query, Window window, int slot, u32 before, int pairs,
                         i32 amount) {
  const i32 carry = ((i32)(before % ONE_WEIGHTED) + amount) >> HIGH_SUM_BITS;
  const i32 wraps = ((i32)(before / ONE_WEIGHTED) + pairs + carry) >> (32 - HIGH_SUM_BITS);
  if (carry | wraps)
    deposit_weights(query, window, slot, wraps * (1 << (32 - HIGH_SUM_BITS)) - carry,
                    carry * ((i64)ONE_WEIGHTED << 32));
}

// Adds a pair to a slot and, if it was counted `above`, takes it out of the next.
INLINE void add_weight(const Query *query, Window window, int slot, i64 term, bool above) {
  const int place = place_of(window, slot);
  u32 before[2];
  i32 amounts[2];
#define EACH_SLOT UNROLLED for (int k = 0, sign = 1; k <= above; k++, sign = -1)
  EACH_SLOT before[k] =
      local_add_u32(window.low + place + k * window.copies, (u32)(sign * (term + BIAS)));
  EACH_SLOT {
    amounts[k] = (i32)((sign * (term + BIAS) + before[k]) >> 32);
    before[k] =
        local_add_u32(window.high + place + k * window.copies, sign * ONE_WEIGHTED + amounts[k]);
  }
  EACH_SLOT mend_carries(query, window, slot + k, before[k], sign, amounts[k]);
}

// Adds a pair of each held point, with their additions overlapped. A pair that does not
// exist adds nothing, to a slot of the window. `numbers` are `origin` at slot 0.
INLINE void add_weights(const Query *query, Window window, u32 origin, const u32 numbers[HELD],
                        const double products[HELD], const bool exists[HELD]) {
  const Addressing low = address_slots(window, window.low, origin),
                   high = address_slots(window, window.high, origin);
  u64 amounts[HELD];
  u32 before[HELD], added[HELD], fallen = 0;
  UNROLLED for (int r = 0; r < HELD; r++) {
    const u64 one = BIAS + ((u64)ONE_WEIGHTED << 32);
    amounts[r] = exists[r] ? terms_of_product(query, products[r]).of[WEIGHT] + one : 0;
    before[r] = add_to_slot(low, numbers[r], (u32)amounts[r]);
  }
  UNROLLED for (int r = 0; r < HELD; r++) {
    added[r] = (u32)((amounts[r] + before[r]) >> 32);
    before[r] = add_to_slot(high, numbers[r], added[r]);
  }
  UNROLLED for (int r = 0; r < HELD; r++) fallen |= before[r] & ~(before[r] + added[r]);
  if (!(fallen & (1u << 31 | ONE_WEIGHTED / 2))) return;
  ROLLED for (int turn = 0; turn < HELD; turn++) {
    u32 number = numbers[0], was = before[0], more = added[0];
    UNROLLED for (int r = 1; r < HELD; r++) if (turn == r) number = numbers[r], was = before[r],
                                                           more = added[r];
    if (more) mend_carries(query, window, number - origin, was, 1, more - ONE_WEIGHTED);
  }
}

// Of points i of a and j of b.
INLINE void add_to_window(const Query *query, Window window, Binned pair, i64 i, i64 j) {
  if (WEIGHTS) add_weight(query, window, slot_of(pair), weight_term(query, i, j), false);
  if (WEIGHTS && !OFFSETS) return;
  const u32 number = (u32)(pair >> FRACTION_BITS), origin = (u32)(start_of(0) >> FRACTION_BITS);
  u32 added = ONE_PAIR;
  if (OFFSETS) {
    const Addressing fractions = address_slots(window, window.fractions, origin);
    const u32 before = add_to_slot(fractions, number, fraction_of(pair));
    added = (((u64)ONE_PAIR << 32 | before) + fraction_of(pair)) >> 32;
  }
  const Addressing counts = address_slots(window, window.counts, origin);
  add_to_slot(counts, number, added);
}

// Leaves the window zeroed for its next use.
INLINE void flush(const Query *query, Window window) {
  const int copies = window.copies;
  for (int slot = THREAD; slot < window.size; slot += GROUP_SIZE) {
    u32 count = 0;  // wraps, since a pair to recheck may be taken from a copy that never had it
    u64 fractions = 0, weighted = 0, biased = 0;
    for (int turn = 0; turn < copies; turn++) {
      // Neighbouring threads start at different copies, and so in different banks.
      const int place = slot * copies + ((turn + slot * copies / TEAM) & (copies - 1));
      if (OFFSETS || !WEIGHTS) count += window.counts[place], window.counts[place] = 0;
      if (OFFSETS) fractions += window.fractions[place], window.fractions[place] = 0;
      if (!WEIGHTS) continue;
      const u32 high = window.high[place];
      weighted += high / ONE_WEIGHTED,
          biased += (u64)(high % ONE_WEIGHTED) << 32 | window.low[place];
      window.low[place] = window.high[place] = 0;
    }
    fractions += (u64)(count % ONE_PAIR) << 32, count /= ONE_PAIR;
    if (count) deposit_slot(query, *window.target, window.first + slot, tally_of(count, fractions));
    if (weighted | biased) deposit_weights(query, window, window.first + slot, weighted, biased);
  }
}

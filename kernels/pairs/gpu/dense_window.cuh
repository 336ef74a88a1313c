// The slots that a group of a GPU keeps on chip, and the pairs that a team adds to them at a time.
#pragma once
#include "pairs/policies/dense.h"
#include "pairs/gpu/range.cuh"

#define OFFSETS (FORM_TERMS >> OFFSET & 1)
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
#if FORM_TERMS && STAGED * BLOCK_LEAVES * LEAF > 1 << 20
#error "a stage has too many pairs for these counts"
#endif

INLINE void add_to_window(Window window, Binned pair) {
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
INLINE void flush(const Query *query, Target target, Window window) {
  const int copies = window.copies;
  for (int slot = THREAD; slot < window.size; slot += GROUP_SIZE) {
    u32 count = 0;  // wraps, since a pair to recheck may be taken from a copy that never had it
    u64 fractions = 0;
    for (int turn = 0; turn < copies; turn++) {
      // Neighbouring threads start at different copies, and so in different banks.
      const int place = slot * copies + ((turn + slot * copies / TEAM) & (copies - 1));
      count += window.counts[place], window.counts[place] = 0;
      if (OFFSETS) fractions += window.fractions[place], window.fractions[place] = 0;
    }
    fractions += (u64)(count % ONE_PAIR) << 32, count /= ONE_PAIR;
    if (count) deposit_slot(query, target, window.first + slot, tally_of(count, fractions));
  }
}

// The last accumulator: a device's sums, which all its threads add to. They are whole numbers of as
// many words as they need, so the order of additions leaves no trace.
#pragma once
#include "dialect/wide.h"
#include "pairs/policies/payload.h"

// Sums over some pairs of one cell.
typedef struct {
  i64 count;
  Wide of[TERMS];
} Tally;

INLINE Tally no_pairs(void) {
  Tally tally;
  tally.count = 0;
  for (int term = 0; term < TERMS; term++) tally.of[term] = widened(0);
  return tally;
}

INLINE Tally one_pair(Terms terms) {
  Tally tally;
  tally.count = 1;
  for (int term = 0; term < TERMS; term++) tally.of[term] = widened(terms.of[term]);
  return tally;
}

INLINE void add_outside(const Query *query, i64 pairs) {
  if (pairs) global_add(query->sums, (u64)pairs);
}

// Adds value * 2^shift. Each thread passes on the carries that its own additions cause.
INLINE void add_to_channel(const Query *query, Channel channel, i64 cell, Wide value, int shift) {
  const bool negative = (i64)high_word(value) < 0;
  u64 low = low_word(value), high = high_word(value), carry = 0, spilled = 0;
  if (negative) low = -low, high = ~high + !low;
  ROLLED for (int word = shift / 64; word < channel.words && (low | high | spilled | carry);
              word++) {
    const u64 part = low << shift % 64 | spilled, amount = part + carry;
    spilled = low >> 1 >> (63 - shift % 64), low = high, high = 0, carry = amount < part;
    if (!amount) continue;
    GLOBAL u64 *sum = query->sums + channel.start + word * query->settings.cells + cell;
    const u64 before = global_add(sum, negative ? -amount : amount);
    carry += negative ? before < amount : before + amount < amount;
  }
}

// Into the rows of a target's pairs as they are (side 0), or of their mirror images.
INLINE void deposit_side(const Query *query, Target target, int side, int cell, Tally tally) {
  ROLLED for (int k = 0; k < 2; k++) {
    const i64 row = side ? (k ? target.rows[1][1] : target.rows[1][0])
                         : (k ? target.rows[0][1] : target.rows[0][0]);
    if (row < 0) return;
    const i64 place = row * row_cells(query) + cell;
    if (tally.count) global_add(query->sums + 1 + place, (u64)tally.count);
    UNROLLED for (int term = 0; term < TERMS; term++) {
      const Channel channel = query->settings.channels[term];
      if (has_term(query->settings.form, term))
        add_to_channel(query, channel, place, tally.of[term], channel.power * target.exponent);
    }
  }
}

INLINE bool is_mirrored(const Query *query, Target target) {
  return query->settings.form.axes != ONE_AXIS && target.rows[1][0] >= 0;
}

INLINE void deposit(const Query *query, Target target, int cell, Tally tally) {
  ROLLED for (int side = 0; side <= is_mirrored(query, target); side++)
      deposit_side(query, target, side, side ? mirrored_cell(query, cell) : cell, tally);
}

INLINE void deposit_slot(const Query *query, Target target, int slot, Tally tally) {
  if (is_bin(query, slot)) deposit(query, target, slot - 1, tally);
  else add_outside(query, tally.count);
}

// The pruned kernel's accumulator on a GPU: the cells of a window of bins, on chip.
#pragma once
#include "pairs/gpu/range.cuh"
#include "pairs/policies/filter.h"

// Only additions of 32 bits are quick on chip, so a cell has one word for its count and two for
// each term. Threads with different copies of a cell never meet in a bank of memory.
typedef struct {
  LOCAL u32 *words;  // [word][cell][copy]
  Window window;
  int copies;  // a power of two, or 0 if pairs go straight into the device's sums
  int size;    // of each word's array
} Cells;

INLINE int first_cell(const Query *query, Cells cells) {
  return cells.window.first * second_bins(query, query->settings.form);
}

// `target` is looked at only seldom, so it stays on chip.
INLINE void add_pair(const Query *query, Cells cells, LOCAL const Target *target, u32 cell,
                     Terms terms) {
  if (DIRECT) return deposit(query, *target, first_cell(query, cells) + cell, one_pair(terms));
  LOCAL u32 *word = cells.words + (cell * cells.copies + (THREAD & (cells.copies - 1)));
  local_add_u32(word, 1u);
  UNROLLED for (int term = 0; term < TERMS; term++) {
    if (!has_term(query->settings.form, term)) continue;
    const u32 low_before = local_add_u32(word += cells.size, (u32)terms.of[term]);
    const u32 high = (u32)(((u64)terms.of[term] + low_before) >> 32);
    const u32 before = local_add_u32(word += cells.size, high), after = before + high;
    if ((i32)((before ^ after) & (high ^ after)) < 0) {  // the signed sum has wrapped
      Tally lost = no_pairs();
      lost.of[term] = from_words(0, (i32)high < 0 ? ~(u64)0 : 1);
      deposit(query, *target, first_cell(query, cells) + cell, lost);
    }
  }
}

// Leaves the cells zeroed. Every thread of the group must call it.
INLINE void flush_cells(const Query *query, Cells cells, Target target) {
  const int copies = cells.copies;
  group_barrier();
  for (int cell = THREAD; cell * copies < cells.size; cell += GROUP_SIZE) {
    Tally tally = no_pairs();
    for (int turn = 0; turn < copies; turn++) {
      // Neighbouring threads start at different copies, and so in different banks.
      LOCAL u32 *word =
          cells.words + cell * copies + ((turn + cell * copies / TEAM) & (copies - 1));
      if (!*word) continue;
      tally.count += *word, *word = 0;
      UNROLLED for (int term = 0; term < TERMS; term++) {
        if (!has_term(query->settings.form, term)) continue;
        const u64 sum = word[cells.size] | (u64)word[2 * cells.size] << 32;
        tally.of[term] = wide_sum(tally.of[term], widened(sum));
        word[cells.size] = word[2 * cells.size] = 0, word += 2 * cells.size;
      }
    }
    if (tally.count) deposit(query, target, first_cell(query, cells) + cell, tally);
  }
  group_barrier();
}

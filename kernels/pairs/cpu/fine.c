// The fine kernel on a CPU: every pair is visited, and increments a thread's private histogram.
#include "pairs/cpu/fine_filter.h"
#include "pairs/cpu/fine_float64.h"

i64 fine_workspace_bytes(const Plan *plan) {
  const Settings *settings = &plan->settings;
  return sizeof(Private) +
         (settings->bins + 3) * (i64)(4 + 8 * settings->weighted + 4 * settings->offsets);
}

static void place_arrays(const Settings *settings, Private *own) {
  own->weighted = own->arrays;
  own->counts = (u32 *)(own->weighted + settings->weighted * (settings->bins + 3));
}

void flush_fine(const Plan *plan, const Sums *sums, Private *own) {
  if (is_in_use(plan, own))
    for (int slot = 0; slot < plan->settings.bins + 2; slot++)
      if (plan->settings.offsets ? own->counts_and_fractions[slot] : own->counts[slot])
        spill(plan, sums, own, slot);
  own->pairs = 0;
}

static void count_patch(const Plan *plan, const Sums *sums, Private *own, Patch patch,
                        const Chunk *chunk, Reach span) {
  const Settings *settings = &plan->settings;
  if (!settings->per_width || settings->weighted || settings->offsets || !is_in_use(plan, own))
    return count_in_float64(plan, sums, own, patch);
  const bool whole = patch.size_b == CHUNK && !first_partner(patch, 0), exact = !settings->single;
  const Filter filter = make_filter(plan, patch.slots, span, chunk->bounds, whole, FINEST_FRACTION);
  if (!filter.usable) return count_in_float64(plan, sums, own, patch);

  // Constant arguments give each common case a loop of its own.
#define COUNT(...) count_filtered(plan, own->counts, patch, chunk, filter, __VA_ARGS__)
  if (!whole) COUNT(exact, settings->periodic, RAGGED);
  else if (settings->periodic) COUNT(exact, true, CLAMPED);
  else if (!filter.apart) COUNT(exact, false, CLAMPED);
  else if (exact) COUNT(true, false, APART);
  else COUNT(false, false, APART);
}

static void count_tile(const Plan *plan, const Sums *sums, Private *own, Tile tile, Slots slots) {
  const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const bool counts_only = !plan->settings.weighted && !plan->settings.offsets;
  i64 outside = 0;
  Chunk chunk;
  for (int j = 0; j < b->size; j += CHUNK) {
    int size_b = MIN(CHUNK, b->size - j), stop_a = a == b ? j + size_b : a->size;
    load_chunk(plan, b, j, size_b, &chunk);
    for (int i = 0; i < stop_a; i += LEAF) {
      Bounds leaf = leaf_bounds(plan, a->first_leaf + i / LEAF);
      Reach span = reach(plan, leaf, chunk.bounds, plan->settings.periodic);
      Patch patch = {a->start + i, b->start + j, MIN(LEAF, stop_a - i), size_b,
                     fine_slots_reached(plan, slots, span, plan->settings.per_width)};
      int first = first_partner(patch, 0);
      i64 pairs = patch.size_a * (size_b - first) - (first ? pair_count(patch.size_a, 0, true) : 0);
      if (misses_bins(plan, span)) outside += pairs;
      else if (counts_only && patch.slots.first == patch.slots.last)
        deposit(plan, sums, tile.rows, patch.slots.first, (Tally){pairs, 0, 0});
      else count_patch(plan, sums, own, patch, &chunk, span);
    }
  }
  if (outside) global_add_count(sums->outside, outside);
}

void count_fine(const Plan *plan, const Sums *sums, Private *own, Range *range) {
  place_arrays(&plan->settings, own);
  Cursor cursor = {.range = range};
  Tile tile;
  Reach span;
  while (next_tile(plan, sums, &cursor, &tile, &span)) {
    i64 pairs = tile_pairs(plan, tile);
    bool same_rows = tile.rows.first == own->rows.first && tile.rows.second == own->rows.second;
    if (!same_rows || own->pairs + pairs > UINT32_MAX) flush_fine(plan, sums, own);
    own->rows = tile.rows;
    own->pairs += pairs;
    count_tile(plan, sums, own, tile, slots_reached(plan, every_slot(plan), span));
  }
}

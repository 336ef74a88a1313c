// The fine kernel on a CPU: every pair is visited, and increments a thread's private histogram.
#include "pairs/fine.h"

#include "common/simd.h"
#include "pairs/cpu_run.h"

// A leaf meets a chunk of this many points at a time. The chunk is compact, so the slots that one
// point reaches in it stay in L1.
#define CHUNK 256
#define VECTORS (CHUNK / LANES)
#define WORDS (CHUNK / 64)

// One thread's sums for the rows that it is working on. They last from run to run.
typedef struct {
  double *weighted;  // [slot]
  u64 *fractions;    // [slot]
  u32 *counts;       // [slot], and one more that the filter throws idle lanes into
  Rows rows;
  i64 pairs;  // since the last flush
  double arrays[];
} Private;

i64 fine_workspace_bytes(const Plan *plan) {
  const Settings *settings = &plan->settings;
  return sizeof(Private) +
         (settings->bins + 3) * (i64)(4 + 8 * (settings->weighted + settings->offsets));
}

static void place_arrays(const Settings *settings, Private *own) {
  own->weighted = own->arrays;
  own->fractions = (u64 *)(own->weighted + settings->weighted * (settings->bins + 3));
  own->counts = (u32 *)(own->fractions + settings->offsets * (settings->bins + 3));
}

// A leaf of the first block against a chunk of the second.
typedef struct {
  i64 a, b;
  int size_a, size_b;
  Slots slots;
} Patch;

typedef struct {
  Bounds bounds;
  vfloat xyz[3][VECTORS];
} Chunk;

// Whether the thread's private sums are in use. With too few pairs to pay for a flush, it adds
// straight into the 64-bit rows.
INLINE bool is_in_use(const Plan *plan, const Private *own) {
  return own->pairs * 16 >= plan->settings.bins;
}

static void spill(const Plan *plan, const Sums *sums, Private *own, int slot) {
  Tally tally = {own->counts[slot], 0, 0};
  own->counts[slot] = 0;
  if (plan->settings.weighted) tally.weighted = own->weighted[slot], own->weighted[slot] = 0;
  if (plan->settings.offsets)
    tally.offset = offset_of(own->fractions[slot], tally.count), own->fractions[slot] = 0;
  deposit(plan, sums, own->rows, slot, tally);
}

void flush_fine(const Plan *plan, const Sums *sums, Private *own) {
  if (is_in_use(plan, own))
    for (int slot = 0; slot < plan->settings.bins + 2; slot++)
      if (own->counts[slot]) spill(plan, sums, own, slot);
  own->pairs = 0;
}

// Within one block, a point meets only those after it.
INLINE int first_partner(Patch patch, int i) {
  i64 after = patch.a + i + 1 - patch.b;
  return patch.a >= patch.b && patch.a < patch.b + patch.size_b ? (int)after : 0;
}

// Each stage is a loop of its own, so that all but the last use vectors or overlap their loads.
INLINE void bin_partners(const Plan *plan, Patch patch, int i, int first, bool equal, int *slots,
                         u32 *fractions) {
  double d2[CHUNK];
  const bool periodic = plan->settings.periodic;
  for (int j = first; j < patch.size_b; j++)
    d2[j] = squared_distance(plan, patch.a + i, patch.b + j, periodic);
  if (equal) {
    int near_edges = 0;
    for (int j = first; j < patch.size_b; j++) {
      Binned pair = bin_equally(plan, d2[j]);
      slots[j] = pair.slot, fractions[j] = pair.fraction;
      near_edges += is_near_edge(plan, pair);
    }
    for (int j = first; near_edges; j++) {
      Binned pair = {slots[j], fractions[j]};
      if (!is_near_edge(plan, pair)) continue;
      pair = bin_at_edge(plan, pair, d2[j]);
      slots[j] = pair.slot, fractions[j] = pair.fraction;
      near_edges--;
    }
    return;
  }
  // The bisection of `search_slot`, for all the pairs in step.
  for (int j = first; j < patch.size_b; j++) slots[j] = patch.slots.first;
  for (int edges = patch.slots.last - patch.slots.first; edges; edges /= 2) {
    const int step = (edges + 1) / 2;
    for (int j = first; j < patch.size_b; j++)
      slots[j] += step & -(int)(plan->squared_edges[slots[j] + step - 1] <= d2[j]);
  }
  for (int j = first; j < patch.size_b; j++)
    fractions[j] = bin_in_slot(plan, slots[j], d2[j]).fraction;
}

INLINE void count_in_float64(const Plan *shared_plan, const Sums *sums, Private *own, Patch patch,
                             bool equal) {
  const Plan copy = *shared_plan, *plan = &copy;  // which the compiler knows that no store changes
  const bool weighted = plan->settings.weighted, offsets = plan->settings.offsets;
  const Private arrays = *own;
  int slots[CHUNK];
  u32 fractions[CHUNK];
  for (int i = 0; i < patch.size_a; i++) {
    const int first = first_partner(patch, i);
    bin_partners(plan, patch, i, first, equal, slots, fractions);
    const double weight = weighted ? plan->weights[patch.a + i] : 0;
    if (!is_in_use(plan, own)) {
      for (int j = first; j < patch.size_b; j++) {
        Tally tally = {1, weighted ? weight * plan->weights[patch.b + j] : 0,
                       offset_of(fractions[j], 1)};
        deposit(shared_plan, sums, own->rows, slots[j], tally);
      }
      continue;
    }
    for (int j = first; j < patch.size_b; j++) {
      if (weighted) arrays.weighted[slots[j]] += weight * plan->weights[patch.b + j];
      if (offsets) arrays.fractions[slots[j]] += fractions[j];
      if (++arrays.counts[slots[j]] % STAGE == 0) spill(shared_plan, sums, own, slots[j]);
    }
  }
}

// Settles the pairs whose bits are set. Each sweep takes one bit from every word that has any
// left, since a loop over one word's few bits would be mispredicted at every word.
INLINE void settle_doubts(const Plan *plan, u32 *counts, Patch patch, u64 *doubts, bool periodic) {
  int words[LEAF * WORDS], left = 0;
  for (int word = 0; word < patch.size_a * WORDS; word++) {
    words[left] = word;
    left += doubts[word] != 0;
  }
  while (left) {
    int sweep = left;
    left = 0;
    for (int k = 0; k < sweep; k++) {
      int word = words[k], j = word % WORDS * 64 + lowest_bit(doubts[word]);
      Verdict verdict =
          settle(plan, squared_distance(plan, patch.a + word / WORDS, patch.b + j, periodic));
      counts[verdict.slot] -= verdict.below;
      counts[verdict.slot - 1] += verdict.below;
      words[left] = word;
      left += (doubts[word] &= doubts[word] - 1) != 0;
    }
  }
}

// `ragged` patches have a short chunk, or overlap it.
INLINE void count_filtered(const Plan *plan, u32 *restrict counts, Patch patch, const Chunk *chunk,
                           Filter filter, bool exact, bool periodic, bool ragged) {
  const int waste = plan->settings.bins + 2;
  const int vectors = ragged ? CEIL_DIV(patch.size_b, LANES) : VECTORS;
  const u32 fraction = (1u << filter.fraction_bits) - 1;
  vint lane;
  for (int k = 0; k < LANES; k++) lane[k] = k;

  // The increments of one point's pairs overlap the arithmetic of the next point's.
  union {
    vint vectors[VECTORS];
    u32 each[CHUNK];
  } slots;
  for (int v = 0; v < vectors; v++) slots.vectors[v] = (vint){0} + waste;
  u64 doubts[LEAF * WORDS];

  for (int i = 0; i < patch.size_a; i++) {
    vfloat point[3], side[3];
    for (int axis = 0; axis < 3; axis++) {
      point[axis] =
          splat(local_coordinate(plan, axis, patch.a + i, centre(chunk->bounds, axis), periodic));
      side[axis] = splat((float)(plan->settings.box[axis] * plan->settings.per_width));
    }
    int first = first_partner(patch, i);
    for (int word = 0; word < WORDS; word++) {
      u64 doubt = 0;
#pragma GCC unroll 16
      for (int part = 0; part < 64 / LANES; part++) {
        int v = word * (64 / LANES) + part;
        if (v >= vectors) break;
        vfloat d[3];
        for (int axis = 0; axis < 3; axis++) {
          d[axis] = point[axis] - chunk->xyz[axis][v];
          if (periodic) d[axis] = vmin(vabs(d[axis]), side[axis] - vabs(d[axis]));
        }
        vfloat shifted = vsqrt(vfma(d[2], d[2], vfma(d[1], d[1], d[0] * d[0]))) + filter.shift;
        vuint fixed = (vuint)vmin(vmax(shifted, splat(filter.lowest)), splat(filter.highest));
        vint slot = (vint)((fixed >> filter.fraction_bits) - filter.origin);
        vint doubtful = exact ? (vint)(fixed & fraction) < (i32)filter.doubt : (vint){0};
        if (ragged) {
          vint absent = (lane + v * LANES < first) | (lane + v * LANES >= patch.size_b);
          doubtful &= ~absent;
          slot = (slot & ~absent) | (waste & absent);
        }
        if (exact) doubt |= (u64)sign_bits(doubtful) << part * LANES;
#pragma GCC unroll 16
        for (int k = 0; k < LANES; k++) counts[((volatile u32 *)slots.each)[v * LANES + k]]++;
        slots.vectors[v] = slot;
      }
      doubts[i * WORDS + word] = doubt;
    }
  }
  for (int j = 0; j < vectors * LANES; j++) counts[slots.each[j]]++;
  if (exact) settle_doubts(plan, counts, patch, doubts, periodic);
}

static void count_patch(const Plan *plan, const Sums *sums, Private *own, Patch patch,
                        const Chunk *chunk, Reach span) {
  const Settings *settings = &plan->settings;
  if (!settings->per_width) return count_in_float64(plan, sums, own, patch, false);
  Filter filter =
      make_filter(plan, patch.slots, difference_error(plan, radius_of(plan, chunk->bounds), span));
  if (settings->weighted || settings->offsets || !filter.usable || !is_in_use(plan, own))
    return count_in_float64(plan, sums, own, patch, true);

  // Constant arguments give each common case a loop of its own.
  bool ragged = patch.size_b < CHUNK || first_partner(patch, 0), exact = !settings->single;
  if (ragged)
    count_filtered(plan, own->counts, patch, chunk, filter, exact, settings->periodic, true);
  else if (settings->periodic)
    count_filtered(plan, own->counts, patch, chunk, filter, exact, true, false);
  else if (exact) count_filtered(plan, own->counts, patch, chunk, filter, true, false, false);
  else count_filtered(plan, own->counts, patch, chunk, filter, false, false, false);
}

static void load_chunk(const Plan *plan, const Block *block, int start, int size, Chunk *chunk) {
  chunk->bounds = leaf_bounds(plan, block->first_leaf + start / LEAF);
  for (int from = start + LEAF; from < start + size; from += LEAF) {
    Bounds leaf = leaf_bounds(plan, block->first_leaf + from / LEAF);
    for (int axis = 0; axis < 3; axis++) {
      chunk->bounds.low[axis] = MIN(chunk->bounds.low[axis], leaf.low[axis]);
      chunk->bounds.high[axis] = MAX(chunk->bounds.high[axis], leaf.high[axis]);
    }
  }
  for (int axis = 0; axis < 3; axis++)
    for (int j = 0; j < CEIL_DIV(size, LANES) * LANES; j++)
      chunk->xyz[axis][j / LANES][j % LANES] = local_coordinate(
          plan, axis, block->start + start + MIN(j, size - 1), centre(chunk->bounds, axis), false);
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
                     slots_reached(plan, slots, span)};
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

void count_fine(const Plan *plan, const Sums *sums, Private *own, Run *run) {
  place_arrays(&plan->settings, own);
  Cursor cursor = {.run = run};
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

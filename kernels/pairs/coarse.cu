// The coarse kernel on a GPU. A group takes a tile, and its boxes settle most pairs of leaves
// whole. The rest are compared edge by edge, so that every sum stays in registers.
#include "pairs/gpu_run.h"

#define HELD (LEAF / TEAM)  // points of a leaf in a thread's registers

typedef struct { unsigned char first, last; } LeafSlots;

// A thread's sums for the slots on either side of one edge.
typedef struct {
  u32 count[2];
  double weighted[2];
} Sides;

// The sums of a tile, by slot.
typedef struct {
  u32 counts[COARSE_BINS + 2];
  double weighted[COARSE_BINS + 2];
} Totals;

// Counts the pairs in [low, edge) and, if this is their last edge, those beyond it.
// `plain` leaves are whole, apart, and straddle no other edge.
INLINE void compare_leaves(const Plan *plan, i64 a, int size_a, i64 b, int size_b, double low, double edge,
                           bool last, bool plain, Sides *sides) {
  Point held[HELD];
  double weights[HELD][2];
  u32 under = 0, over = 0;
#pragma unroll
  for (int r = 0; r < HELD; r++) {
    held[r] = point_at(plan, a + r * TEAM + THREAD % TEAM);  // the arrays are padded
    weights[r][0] = weights[r][1] = 0;
  }
#pragma unroll 8
  for (int j = 0; j < (plain ? LEAF : size_b); j++) {
    Point point = point_at(plan, b + j);
    double weight = WEIGHTED ? plan->weights[b + j] : 0;
#pragma unroll
    for (int r = 0; r < HELD; r++) {
      double d2 = squared_distance_between(plan, held[r], point, PERIODIC);
      bool wanted = plain || r * TEAM + THREAD % TEAM < (a == b ? j : size_a);
      if (wanted && d2 < edge && (plain || d2 >= low)) under++, weights[r][0] += weight;
      if (wanted && !(d2 < edge) && last) over++, weights[r][1] += weight;
    }
  }
  sides->count[0] += under;
  sides->count[1] += plain ? HELD * LEAF - under : over;
#pragma unroll
  for (int r = 0; r < HELD * WEIGHTED; r++) {
    int i = r * TEAM + THREAD % TEAM;
    double weight = i < size_a ? plan->weights[a + i] : 0;
    sides->weighted[0] += weight * weights[r][0];
    sides->weighted[1] += weight * weights[r][1];
  }
}

INLINE void add_to_totals(LOCAL Totals *totals, int slot, u32 count, double weighted) {
  if (team_sum(&count, &weighted, WEIGHTED) && count) {
    local_add_u32(totals->counts + slot, count);
    if (WEIGHTED) local_add_double(totals->weighted + slot, weighted);
  }
}

// Counts one leaf of the first block against the whole second block.
INLINE void count_leaf(const Plan *plan, Tile tile, int leaf, Slots range, LOCAL const LeafSlots *reached,
                       LOCAL Totals *totals) {
  GLOBAL const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const int size_a = MIN(LEAF, a->size - leaf * LEAF), size_b = b->size;
  const int first = a == b ? leaf : 0, leaves = CEIL_DIV(size_b, LEAF);
  const i64 start_a = a->start + leaf * LEAF, start_b = b->start;

  Sides sides = {{0, 0}, {0, 0}};
  for (int slot = range.first; slot <= range.last; slot++) {
    const double low = slot ? plan->squared_edges[slot - 1] : 0;
    const double edge = plan->squared_edges[MIN(slot, plan->settings.bins)];
    for (int k = first + THREAD % TEAM; k < leaves; k += TEAM)
      if (reached[k].first == slot && reached[k].last == slot) {
        sides.count[0] += size_a * MIN(LEAF, size_b - k * LEAF);
        if (WEIGHTED) sides.weighted[0] += leaf_weight(plan, a->first_leaf + leaf) * leaf_weight(plan, b->first_leaf + k);
      }
    for (int k = first; k < (slot < range.last ? leaves : 0); k++) {
      const LeafSlots slots = reached[k];
      if (slot < slots.first || slot >= slots.last) continue;
      const i64 other = start_b + k * LEAF;
      const int size = MIN(LEAF, size_b - k * LEAF);
      if (slots.last - slots.first == 1 && size_a == LEAF && size == LEAF && start_a != other)
        compare_leaves(plan, start_a, LEAF, other, LEAF, low, edge, true, true, &sides);
      else
        compare_leaves(plan, start_a, size_a, other, size, low, edge, slot + 1 == slots.last, false, &sides);
    }
    add_to_totals(totals, slot, sides.count[0], sides.weighted[0]);
    sides.count[0] = sides.count[1], sides.weighted[0] = sides.weighted[1];
    sides.count[1] = 0, sides.weighted[1] = 0;
  }
}

// A leaf against itself is never settled whole, so it must seem to straddle an edge.
INLINE Slots widened(Slots slots) {
  if (slots.first == slots.last && slots.first) slots.first--;
  else if (slots.first == slots.last) slots.last++;
  return slots;
}

KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_coarse(RUN_PARAMETERS) {
  DECLARE_PLAN_AND_SUMS;
  SHARED Batch batch;
  SHARED Totals totals;
  SHARED LeafSlots reached[BLOCK_LEAVES][BLOCK_LEAVES];
  SHARED Slots ranges[BLOCK_LEAVES];

  for (int slot = THREAD; slot < COARSE_BINS + 2; slot += GROUP_SIZE) totals.counts[slot] = 0, totals.weighted[slot] = 0;
  select_tiles(&plan, &sums, first_tile, stop_tile, &batch);
  const int tiles = batch.count;

  for (int t = 0; t < tiles; t++) {
    const Tile tile = batch.tiles[t];
    GLOBAL const Block *a = blocks + tile.a, *b = blocks + tile.b;
    const int leaves_a = CEIL_DIV(a->size, LEAF), leaves_b = CEIL_DIV(b->size, LEAF);
    const Slots slots = batch.slots[t];
    if (slots.first == slots.last && a != b) {
      Tally whole = {tile_pairs(&plan, tile), a->weight * b->weight, 0};
      if (THREAD == 0) deposit(&plan, &sums, tile.rows, slots.first, whole);
      continue;
    }

    for (int leaf = THREAD; leaf < leaves_a; leaf += GROUP_SIZE) {
      Reach span = reach(&plan, leaf_bounds(&plan, a->first_leaf + leaf), b->bounds, PERIODIC);
      ranges[leaf] = slots_reached(&plan, slots, span);
      if (a == b) {
        ranges[leaf].first = MAX(ranges[leaf].first - 1, 0);
        ranges[leaf].last = MAX(ranges[leaf].last, 1);
      }
    }
    group_barrier();
    for (int pair = THREAD; pair < leaves_a * BLOCK_LEAVES; pair += GROUP_SIZE) {
      const int leaf = pair / BLOCK_LEAVES, other = pair % BLOCK_LEAVES;
      if (other >= leaves_b) continue;
      Slots range = ranges[leaf];
      if (range.first < range.last) {
        Bounds bounds = leaf_bounds(&plan, a->first_leaf + leaf);
        range = slots_reached(&plan, range, reach(&plan, bounds, leaf_bounds(&plan, b->first_leaf + other), PERIODIC));
      }
      if (a == b && leaf == other) range = widened(range);
      reached[leaf][other].first = range.first, reached[leaf][other].last = range.last;
    }
    group_barrier();
    for (int leaf = THREAD / TEAM; leaf < leaves_a; leaf += TEAMS)
      count_leaf(&plan, tile, leaf, ranges[leaf], reached[leaf], &totals);
    group_barrier();
    for (int slot = THREAD; slot < settings.bins + 2; slot += GROUP_SIZE) {
      Tally tally = {totals.counts[slot], totals.weighted[slot], 0};
      if (tally.count) deposit(&plan, &sums, tile.rows, slot, tally);
      totals.counts[slot] = 0, totals.weighted[slot] = 0;
    }
  }
}

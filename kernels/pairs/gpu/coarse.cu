// The coarse kernel on a GPU. A group takes a tile, and boxes settle most of its pairs of leaves
// whole. Teams compare the points of those that straddle an edge.
#include "pairs/gpu/coarse_leaves.cuh"

// Which pairs of a tile's leaves straddle edges, and which.
typedef struct {
  Slots ranges[BLOCK_LEAVES];       // of each first leaf against the whole second block
  u32 straddling[BLOCK_LEAVES][2];  // bit masks of second leaves
  u8 slots[BLOCK_LEAVES][BLOCK_LEAVES][2];
} Survey;

// Settles what boxes can into each thread's own sums, and notes the rest.
INLINE void survey_tile(const Plan *plan, Tile tile, Slots slots, LOCAL Survey *survey, u32 *counts,
                        double *weighted) {
  GLOBAL const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const int leaves_a = CEIL_DIV(a->size, LEAF), leaves_b = CEIL_DIV(b->size, LEAF);
  for (int leaf = THREAD; leaf < leaves_a; leaf += GROUP_SIZE) {
    Slots range = slots_reached(
        plan, slots, reach(plan, leaf_bounds(plan, a->first_leaf + leaf), b->bounds, PERIODIC));
    survey->ranges[leaf] = range;
    survey->straddling[leaf][0] = survey->straddling[leaf][1] = 0;
    if (range.first == range.last && a != b) {
      counts[range.first] += MIN(LEAF, a->size - leaf * LEAF) * b->size;
      if (WEIGHTED) weighted[range.first] += leaf_weight(plan, a->first_leaf + leaf) * b->weight;
    }
  }
  group_barrier();
  for (int pair = THREAD; pair < leaves_a * BLOCK_LEAVES; pair += GROUP_SIZE) {
    const int leaf = pair / BLOCK_LEAVES, other = pair % BLOCK_LEAVES;
    Slots range = survey->ranges[leaf];
    if (other >= leaves_b || (a == b ? other < leaf : range.first == range.last)) continue;
    const i64 first = a->first_leaf + leaf, second = b->first_leaf + other;
    range = slots_reached(
        plan, range, reach(plan, leaf_bounds(plan, first), leaf_bounds(plan, second), PERIODIC));
    if (range.first == range.last && first != second) {
      counts[range.first] += MIN(LEAF, a->size - leaf * LEAF) * MIN(LEAF, b->size - other * LEAF);
      if (WEIGHTED) weighted[range.first] += leaf_weight(plan, first) * leaf_weight(plan, second);
    } else {
      survey->slots[leaf][other][0] = range.first, survey->slots[leaf][other][1] = range.last;
      local_add_u32(&survey->straddling[leaf][other / 32], 1u << other % 32);
    }
  }
  group_barrier();
}

KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_coarse(RUN_PARAMETERS) {
  DECLARE_PLAN_AND_SUMS;
  SHARED Batch batch;
  SHARED Survey survey;
  SHARED Listed listed[TEAMS];
  SHARED u32 group_counts[MAX_SLOTS];
  SHARED double group_weighted[MAX_SLOTS];
  u32 own_counts[MAX_SLOTS];
  double own_weighted[WEIGHTED ? MAX_SLOTS : 1];

  for (int slot = THREAD; slot < MAX_SLOTS; slot += GROUP_SIZE)
    group_counts[slot] = 0, group_weighted[slot] = 0;
  select_tiles(&plan, &sums, first_tile, stop_tile, &batch);
  const int tiles = batch.count;

  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    const Slots slots = slots_reached(&plan, every_slot(&plan), tile_reach(&plan, tile, PERIODIC));
    for (int slot = slots.first; slot <= slots.last; slot++)
      own_counts[slot] = 0, own_weighted[WEIGHTED * slot] = 0;
    survey_tile(&plan, tile, slots, &survey, own_counts, own_weighted);

    for (int leaf = THREAD / TEAM; leaf * LEAF < blocks[tile.a].size; leaf += TEAMS) {
      u64 left = survey.straddling[leaf][0] | (u64)survey.straddling[leaf][1] << 32;
      if (!left) continue;
      const Leaf first = load_leaf(&plan, blocks + tile.a, leaf);
      for (; left; left &= left - 1) {
        const int other = lowest_bit(left);
        const Slots range = {survey.slots[leaf][other][0], survey.slots[leaf][other][1]};
        count_leaf_pair(&plan, &first, blocks + tile.b, other, range, listed + THREAD / TEAM,
                        own_counts, own_weighted);
      }
    }

    for (int slot = slots.first; slot <= slots.last; slot++) {
      u32 count = own_counts[slot];
      double sum = own_weighted[WEIGHTED * slot];
#ifdef TEAMS_ARE_WARPS
      count = (u32)team_total(count);
      if (WEIGHTED) sum = team_total(sum);
      if (THREAD % TEAM) count = 0;
#endif
      if (count) local_add_u32(group_counts + slot, count);
      if (count && WEIGHTED) local_add_double(group_weighted + slot, sum);
    }
    group_barrier();
    for (int slot = slots.first + THREAD; slot <= slots.last; slot += GROUP_SIZE) {
      Tally tally = {group_counts[slot], group_weighted[slot], 0};
      if (tally.count) deposit(&plan, &sums, tile.rows, slot, tally);
      group_counts[slot] = 0, group_weighted[slot] = 0;
    }
  }
}

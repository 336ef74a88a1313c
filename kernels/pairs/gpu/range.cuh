// How the groups of a GPU share out a run of tiles. The driver defines GROUP_SIZE, and WEIGHTED,
// OFFSETS, PERIODIC, SINGLE and EQUAL as 0 or 1.
#pragma once
#include "pairs/policies/sums.h"
#include "dialect/warps.h"

// Threads work in teams of 32, which are warps where there are any. Only code under
// TEAMS_ARE_WARPS depends on that.
#define TEAM 32
#define TEAMS (GROUP_SIZE / TEAM)

#define RUN_PARAMETERS                                                                            \
  Settings settings, GLOBAL const double *xyz, GLOBAL const double *weights,                      \
      GLOBAL const double *leaves, GLOBAL const Block *blocks, GLOBAL const Strip *strips,        \
      GLOBAL const double *squared_edges, GLOBAL i64 *counts, GLOBAL double *weighted,            \
      GLOBAL double *weighted_error, GLOBAL double *offsets, GLOBAL i64 *outside, i64 first_tile, \
      i64 stop_tile

#define DECLARE_PLAN_AND_SUMS                                                  \
  Plan plan = {settings, xyz, weights, leaves, blocks, strips, squared_edges}; \
  plan.settings.weighted = WEIGHTED, plan.settings.offsets = OFFSETS;          \
  plan.settings.periodic = PERIODIC, plan.settings.single = SINGLE;            \
  const Sums sums = {counts, weighted, weighted_error, offsets, outside}

// A group's tiles lie GROUPS apart, so that every group gets a like mix of near and far ones.
#define BATCH 64

typedef struct {
  Tile tiles[BATCH];
  u32 count, dismissed;
} Batch;

// Lists the group's tiles that reach the bins. One thread looks at each.
INLINE void select_tiles(const Plan *plan, const Sums *sums, i64 first, i64 stop,
                         LOCAL Batch *batch) {
  if (THREAD == 0) batch->count = batch->dismissed = 0;
  group_barrier();
  i64 number = first + GROUP + (i64)THREAD * GROUPS;
  if (THREAD < BATCH && number < stop) {
    Tile tile = tile_in(plan, strip_of(plan, number), number);
    if (misses_bins(plan, tile_reach(plan, tile, PERIODIC))) {
      local_add_u32(&batch->dismissed, (u32)tile_pairs(plan, tile));
    } else {
      batch->tiles[local_add_u32(&batch->count, 1u)] = tile;
    }
  }
  group_barrier();
  if (THREAD == 0 && batch->dismissed) global_add_count(sums->outside, batch->dismissed);
}

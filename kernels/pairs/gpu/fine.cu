// The fine kernel on a GPU. A group takes a tile at a time, in stages: the first block meets STAGED
// points of the second, which the driver defines. Those points are on chip, and so is the window of
// slots that the stage reaches.
#include "pairs/gpu/fine_filter.cuh"
#include "pairs/gpu/fine_float64.cuh"

#define MAX_PASSES 32  // over a stage whose window does not fit
// Bits, for any window of up to 8,192 slots. With a constant, a doubt takes one instruction less.
#define USUAL_FRACTION 10

typedef struct {
  Point origin;  // the centre of the staged points
  Slots slots;
  Filter filter;
} Stage;

INLINE Stage plan_stage(const Plan *plan, Tile tile, int first, int capacity) {
  GLOBAL const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const int stop = MIN(first + STAGED, b->size);
  const Bounds bounds = bounds_of(plan, b, first, stop);
  const Reach span = reach(plan, a->bounds, bounds, PERIODIC);
  Stage stage = {{centre(bounds, 0), centre(bounds, 1), centre(bounds, 2)},
                 fine_slots_reached(plan, every_slot(plan), span, EQUAL)};
  const bool whole = a->size % BAND == 0 && stop % STEP == 0;
  stage.filter = make_filter(plan, stage.slots, span, bounds, whole,
                             SINGLE ? FINEST_FRACTION : USUAL_FRACTION);
  const Slots window = stage.filter.window;
  stage.filter.usable &= EQUAL && !WEIGHTED && !OFFSETS && window.last - window.first < capacity;
  if (stage.filter.usable) stage.slots = window;
  return stage;
}

// Passes once over a stage.
INLINE void count_window(const Plan *plan, const Sums *sums, Tile tile, int first,
                         LOCAL const Stage *stage, Window window, LOCAL const float4 *staged) {
  Patch patch = {plan->blocks + tile.a, plan->blocks + tile.b, 0, 0, 0};
  const int size_a = patch.a->size, stop = MIN(first + STAGED, patch.b->size);
  const int bands = CEIL_DIV(size_a, BAND);
  // Where the first block has too few bands for the teams, they split the staged points.
  int share = STAGED;
  while (share > LEAF && bands * CEIL_DIV(stop - first, share) < TEAMS) share /= 2;

  for (int item = THREAD / TEAM; item < bands * CEIL_DIV(stop - first, share); item += TEAMS) {
    patch.band = item % bands * BAND;
    patch.first_j = first + item / bands * share;
    patch.stop_j = MIN(patch.first_j + share, stop);
    if (tile.a == tile.b && patch.band >= patch.stop_j) continue;
    const bool whole = patch.band + BAND <= (tile.a == tile.b ? patch.first_j : size_a) &&
                       patch.stop_j % STEP == 0;
    const Filter filter = stage->filter;
#define COUNT(...) count_filtered(plan, window, filter, patch, stage->origin, staged, __VA_ARGS__)
    if (!EQUAL || WEIGHTED || OFFSETS || !filter.usable)
      count_in_float64(plan, sums, tile.rows, stage->slots, window, patch);
    else if (!SINGLE && filter.apart && filter.fraction_bits == USUAL_FRACTION)
      COUNT(APART, USUAL_FRACTION);
    else if (filter.apart) COUNT(APART, filter.fraction_bits);
    else if (whole) COUNT(CLAMPED, filter.fraction_bits);
    else COUNT(RAGGED, filter.fraction_bits);
  }
}

// Every thread of the group must call it.
INLINE void count_stage(const Plan *plan, const Sums *sums, Tile tile, int first,
                        LOCAL const Stage *stage, Window window, int capacity,
                        LOCAL float4 *staged) {
  GLOBAL const Block *b = plan->blocks + tile.b;
  const int size = MIN(STAGED, b->size - first), pairs = plan->blocks[tile.a].size * size;
  const bool filtered = stage->filter.usable;
  for (int j = THREAD; filtered && j < CEIL_DIV(size, LEAF) * LEAF; j += GROUP_SIZE)
    staged[j] = local_point(plan, stage->origin, b->start + first + MIN(j, size - 1), false);

  const int width = stage->slots.last - stage->slots.first + 1;
  const bool direct = !filtered && (width > MAX_PASSES * capacity || width > pairs);
  // Copies must fit, and must have enough pairs to pay for their flush.
  window.copies = TEAM;
  while (window.copies > 1 && width > MIN(capacity, pairs / 16) / window.copies) window.copies /= 2;
  for (int done = 0; done < width; done += direct ? width : capacity) {
    window.first = stage->slots.first + done;
    window.size = direct ? 0 : MIN(capacity, width - done);
    group_barrier();
    count_window(plan, sums, tile, first, stage, window, staged);
    group_barrier();
    flush(plan, sums, tile.rows, window);
  }
}

// The scratch memory holds `capacity` slots, copies included.
KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_fine(RUN_PARAMETERS, int capacity SCRATCH_PARAMETER) {
  DECLARE_SCRATCH;
  DECLARE_PLAN_AND_SUMS;
  SHARED Batch batch;
  SHARED Stage stages[BLOCK_LEAVES * LEAF / STAGED];
  SHARED Doubts queues[TEAMS][TEAM];
  SHARED float4 staged[STAGED];

  Window window;
  window.queue = queues[THREAD / TEAM];
  window.weighted = scratch;
  window.counts = (LOCAL u32 *)(scratch + WEIGHTED * capacity);
  window.fractions = window.counts + capacity;
  select_tiles(&plan, &sums, first_tile, stop_tile, &batch);
  const int tiles = batch.count, words = tiles ? capacity * (1 + OFFSETS + 2 * WEIGHTED) : 0;
  for (int word = THREAD; word < words; word += GROUP_SIZE) ((LOCAL u32 *)scratch)[word] = 0;

  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    const int size = blocks[tile.b].size;
    if (THREAD * STAGED < size) stages[THREAD] = plan_stage(&plan, tile, THREAD * STAGED, capacity);
    group_barrier();
    for (int first = 0; first < size; first += STAGED)
      count_stage(&plan, &sums, tile, first, stages + first / STAGED, window, capacity, staged);
    group_barrier();
  }
}

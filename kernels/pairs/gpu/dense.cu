// The dense kernel on a GPU. A group takes a tile at a time, in stages: the first block meets
// STAGED points of the second, which the driver defines. Those points are on chip, and so is the
// window of slots that the stage reaches.
#include "pairs/gpu/dense_filter.cuh"
#include "pairs/gpu/dense_float64.cuh"

#define MAX_PASSES 32  // over a stage whose window does not fit
// Bits, for any window of up to 8,192 slots. With a constant, a recheck takes one instruction less.
#define USUAL_FRACTION 10

typedef struct {
  Point origin;  // the centre of the staged points
  Slots slots;
  Filter filter;
} Stage;

INLINE Stage plan_stage(const Query *query, Tile tile, int first, int capacity) {
  GLOBAL const Block *a = query->a.blocks + tile.a, *b = query->b.blocks + tile.b;
  const int stop = MIN(first + STAGED, b->size);
  const Bounds bounds = bounds_of(&query->b, b, first, stop);
  const Reach span = reach(a->bounds, bounds, no_shift());
  Stage stage = {centre_of(bounds), equal_slots_reached(query, span)};
  const bool whole = a->size % BAND == 0 && stop % STEP == 0;
  stage.filter = make_filter(query, stage.slots, span, bounds, whole,
                             SINGLE ? FINEST_FRACTION : USUAL_FRACTION);
  const Slots window = stage.filter.window;
  stage.filter.usable &= !OFFSETS && window.last - window.first < capacity;
  if (stage.filter.usable) stage.slots = window;
  return stage;
}

// Passes once over a stage.
INLINE void count_window(const Query *query, Tile tile, int first, LOCAL const Stage *stage,
                         Window window, LOCAL const Staged *staged) {
  Patch patch = {query->a.blocks + tile.a, query->b.blocks + tile.b, 0, 0, 0, tile.same};
  const int size_a = patch.a->size, stop = MIN(first + STAGED, patch.b->size);
  const int bands = CEIL_DIV(size_a, BAND);
  // Where the first block has too few bands for the teams, they split the staged points.
  int share = STAGED;
  while (share > LEAF && bands * CEIL_DIV(stop - first, share) < TEAMS) share /= 2;

  for (int item = THREAD / TEAM; item < bands * CEIL_DIV(stop - first, share); item += TEAMS) {
    patch.band = item % bands * BAND;
    patch.first_j = first + item / bands * share;
    patch.stop_j = MIN(patch.first_j + share, stop);
    if (tile.same && patch.band >= patch.stop_j) continue;
    const bool whole =
        patch.band + BAND <= (tile.same ? patch.first_j : size_a) && patch.stop_j % STEP == 0;
    const Filter filter = stage->filter;
#define COUNT(...) count_filtered(query, window, filter, patch, stage->origin, staged, __VA_ARGS__)
    if (OFFSETS || !filter.usable)
      count_in_float64(query, tile.target, stage->slots, window, patch);
    else if (!SINGLE && filter.apart && filter.fraction_bits == USUAL_FRACTION)
      COUNT(APART, USUAL_FRACTION);
    else if (filter.apart) COUNT(APART, filter.fraction_bits);
    else if (whole) COUNT(CLAMPED, filter.fraction_bits);
    else COUNT(RAGGED, filter.fraction_bits);
  }
}

// Every thread of the group must call it.
INLINE void count_stage(const Query *query, Tile tile, int first, LOCAL const Stage *stage,
                        Window window, int capacity, LOCAL Staged *staged) {
  GLOBAL const Block *b = query->b.blocks + tile.b;
  const int size = MIN(STAGED, b->size - first), pairs = query->a.blocks[tile.a].size * size;
  const bool filtered = stage->filter.usable;
  for (int j = THREAD; filtered && j < CEIL_DIV(size, LEAF) * LEAF; j += GROUP_SIZE) {
    const i64 point = b->start + first + MIN(j, size - 1);
    staged->points[j] = local_point4(query, stage->origin, point_at(&query->b, point));
    if (WEIGHTS) staged->weights[j] = weight_at(&query->b, point);
  }

  const int width = stage->slots.last - stage->slots.first + 1;
  const bool direct = !filtered && (width > MAX_PASSES * capacity || width > pairs);
  // Copies must fit, and must have enough pairs to pay for their flush.
  window.copies = TEAM;
  while (window.copies > 1 && width > MIN(capacity, pairs / 16) / window.copies) window.copies /= 2;
  for (int done = 0; done < width; done += direct ? width : capacity) {
    window.first = stage->slots.first + done;
    window.size = direct ? 0 : MIN(capacity, width - done);
    group_barrier();
    count_window(query, tile, first, stage, window, staged);
    group_barrier();
    flush(query, window);
  }
}

// The scratch memory holds `capacity` slots, copies included.
KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_dense(QUERY_PARAMETERS, int capacity SCRATCH_PARAMETER) {
  DECLARE_SCRATCH;
  DECLARE_QUERY;
  SHARED Batch batch;
  SHARED Stage stages[BLOCK_LEAVES * LEAF / STAGED];
  SHARED Rechecks queues[TEAMS][TEAM];
  SHARED Staged staged;

  Window window;
  window.queue = queues[THREAD / TEAM];
  window.counts = (LOCAL u32 *)scratch;
  window.fractions = window.counts + capacity;
  window.low = window.counts + 2 * OFFSETS * capacity, window.high = window.low + capacity;
  const int tiles = select_tiles(&query, first_tile, stop_tile, &batch),
            words = capacity * SLOT_WORDS;
  for (int word = THREAD; word < words; word += GROUP_SIZE) ((LOCAL u32 *)scratch)[word] = 0;

  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    window.target = &batch.tiles[k].target;
    const int size = query.b.blocks[tile.b].size;
    if (THREAD * STAGED < size)
      stages[THREAD] = plan_stage(&query, tile, THREAD * STAGED, capacity);
    group_barrier();
    for (int first = 0; first < size; first += STAGED)
      count_stage(&query, tile, first, stages + first / STAGED, window, capacity, &staged);
    group_barrier();
  }
}

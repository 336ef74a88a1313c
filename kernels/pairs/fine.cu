// The fine kernel on a GPU. A group takes a tile at a time, and keeps on chip the window of slots
// that the tile reaches. The driver defines STAGED, the points of the second block on chip.
#include "pairs/fine_window.cuh"

#define STEP (64 / HELD)  // staged points in one unrolled step: a 64-bit mask of doubts
#define MAX_PASSES 32     // over a tile whose window does not fit

// The filter's loop comes in three forms, each slower and more general than the one before.
enum {
  APART,    // blocks so far apart, and so well within the bins, that products do for differences
  CLAMPED,  // every pair of the patch exists
  RAGGED
};

// A pair that the filter left near an edge, as its places in the two blocks.
INLINE u32 doubt_at(int i, int j) { return i << 16 | j; }

INLINE void settle_doubt(const Plan *plan, Window window, Patch patch, u32 doubt) {
  const i64 i = patch.a->start + (doubt >> 16), j = patch.b->start + (doubt & 0xffff);
  const Verdict verdict = settle(plan, squared_distance(plan, i, j, PERIODIC));
  if (verdict.below) {
    local_add_u32(window.counts + (verdict.slot - window.first), ~0u);
    local_add_u32(window.counts + (verdict.slot - window.first - 1), 1u);
  }
}

// Takes the doubts of one step. Few threads have any, so a warp queues them until all its
// threads can settle one. Returns the length of the queue.
INLINE int take_doubts(const Plan *plan, Window window, Patch patch, int first_j, u64 bits,
                       int queued) {
  const u32 first = doubt_at(patch.band + THREAD % TEAM, first_j);
#ifdef TEAMS_ARE_WARPS
  for (u32 votes; (votes = team_ballot(bits != 0)); bits &= bits - 1) {
    const u32 bit = lowest_bit(bits);
    const u32 place = queued + count_bits(votes & ((1u << THREAD % TEAM) - 1));
    if (bits) window.queue[place] = first + doubt_at(bit % HELD * TEAM, bit / HELD);
    queued += count_bits(votes);
    if (queued < TEAM) continue;
    queued -= TEAM;
    team_barrier();
    settle_doubt(plan, window, patch, window.queue[queued + THREAD % TEAM]);
    team_barrier();
  }
#else
  for (; bits; bits &= bits - 1)
    settle_doubt(plan, window, patch,
                 first + doubt_at(lowest_bit(bits) % HELD * TEAM, lowest_bit(bits) / HELD));
#endif
  return queued;
}

// A point about the second block's centre, with its squared length.
INLINE float4 local_point(const Plan *plan, Patch patch, i64 point, bool periodic) {
  double x = local_coordinate(plan, 0, point, centre(patch.b->bounds, 0), periodic);
  double y = local_coordinate(plan, 1, point, centre(patch.b->bounds, 1), periodic);
  double z = local_coordinate(plan, 2, point, centre(patch.b->bounds, 2), periodic);
  float4 moved = {(float)x, (float)y, (float)z, (float)(x * x + y * y + z * z)};
  return moved;
}

INLINE float squared_in_float32(const Plan *plan, float4 u, float4 v, int form) {
  if (form == APART) return u.w + fma(u.z, v.z, fma(u.y, v.y, fma(u.x, v.x, v.w)));
  float d[3] = {u.x - v.x, u.y - v.y, u.z - v.z};
  for (int axis = 0; axis < 3 * PERIODIC; axis++)
    d[axis] = fmin(fabs(d[axis]),
                   (float)(plan->settings.box[axis] * plan->settings.per_width) - fabs(d[axis]));
  return fma(d[2], d[2], fma(d[1], d[1], d[0] * d[0]));
}

INLINE void count_filtered(const Plan *plan, Window window, Filter filter, Patch patch,
                           LOCAL const float4 *staged, int form) {
  const int i = patch.band + THREAD % TEAM, size_a = patch.a->size;
  const i64 a = patch.a->start, b = patch.b->start;
  float4 held[HELD];
#pragma unroll
  for (int r = 0; r < HELD; r++) {
    held[r] = local_point(
        plan, patch, a + (form == RAGGED ? MIN(i + r * TEAM, size_a - 1) : i + r * TEAM), PERIODIC);
    if (form == APART) held[r].x *= -2, held[r].y *= -2, held[r].z *= -2;
  }
  // Rounding the doubt up to a power of two makes its test a single instruction.
  u32 sure_bits = (1u << filter.fraction_bits) - 1;
  for (u32 bit = 1; bit < filter.doubt; bit *= 2) sure_bits &= ~bit;
  // Masks a slot's place in the window, already multiplied by the size of a count.
  const u32 whole_bytes = 4 * ((1u << (23 - filter.fraction_bits)) - 1);

  int queued = 0;
  for (int from = patch.first_j; from < patch.stop_j; from += STEP) {
    u32 doubts[2] = {0, 0};
    LOCAL const float4 *points = staged + (u32)from % STAGED;
#pragma unroll
    for (int j = 0; j < STEP; j++) {
      const float4 point = points[j];
      const int partners = from + j >= patch.stop_j ? 0 : a == b ? from + j : size_a;
#pragma unroll
      for (int r = 0; r < HELD; r++) {
        float shifted = quick_sqrt(squared_in_float32(plan, held[r], point, form)) + filter.shift;
        if (form != APART) shifted = fmin(fmax(shifted, filter.lowest), filter.highest);
        const u32 fixed = float_bits(shifted);
        const u32 bytes = fixed >> (filter.fraction_bits - 2) & whole_bytes;
        const bool exists = form != RAGGED || i + r * TEAM < partners;
        // An atomic under a condition would cost a branch.
        local_add_u32(exists ? (LOCAL u32 *)((LOCAL char *)window.counts + bytes) : window.waste,
                      1u);
        if (!SINGLE && exists && !(fixed & sure_bits))
          doubts[(j * HELD + r) / 32] |= 1u << (j * HELD + r) % 32;
      }
    }
    if (!SINGLE)
      queued = take_doubts(plan, window, patch, from, doubts[0] | (u64)doubts[1] << 32, queued);
  }
#ifdef TEAMS_ARE_WARPS
  team_barrier();
  if (THREAD % TEAM < queued) settle_doubt(plan, window, patch, window.queue[THREAD % TEAM]);
  team_barrier();
#endif
}

// Passes once over a tile. Every thread of the group must call it.
INLINE void count_window(const Plan *plan, const Sums *sums, Tile tile, Slots slots, Filter filter,
                         bool apart, Window window, LOCAL float4 *staged) {
  Patch patch = {plan->blocks + tile.a, plan->blocks + tile.b, 0, 0, 0};
  const int size_a = patch.a->size, size_b = patch.b->size, bands = CEIL_DIV(size_a, BAND);
  // Where the first block has too few bands for the teams, they split the staged points.
  int share = STAGED;
  while (share > LEAF &&
         (share >= 2 * size_b || bands * CEIL_DIV(MIN(size_b, STAGED), share) < TEAMS))
    share /= 2;

  for (int first = 0; first < size_b; first += STAGED) {
    const int stop = MIN(first + STAGED, size_b);
    group_barrier();
    for (int j = first + THREAD; filter.usable && j < CEIL_DIV(stop, LEAF) * LEAF; j += GROUP_SIZE)
      staged[j - first] = local_point(plan, patch, patch.b->start + MIN(j, size_b - 1), false);
    group_barrier();
    for (int item = THREAD / TEAM; item < bands * CEIL_DIV(stop - first, share); item += TEAMS) {
      patch.band = item % bands * BAND;
      patch.first_j = first + item / bands * share;
      patch.stop_j = MIN(patch.first_j + share, stop);
      if (tile.a == tile.b && patch.band >= patch.stop_j) continue;
      const bool whole = patch.band + BAND <= (tile.a == tile.b ? patch.first_j : size_a) &&
                         patch.stop_j % STEP == 0;
      if (!filter.usable) count_in_float64(plan, sums, tile.rows, slots, window, patch);
      else if (apart) count_filtered(plan, window, filter, patch, staged, APART);
      else if (whole) count_filtered(plan, window, filter, patch, staged, CLAMPED);
      else count_filtered(plan, window, filter, patch, staged, RAGGED);
    }
  }
  group_barrier();
  flush(plan, sums, tile.rows, window);
}

// The scratch memory holds `capacity` slots.
KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_fine(RUN_PARAMETERS, int capacity SCRATCH_PARAMETER) {
  DECLARE_SCRATCH;
  DECLARE_PLAN_AND_SUMS;
  SHARED Batch batch;
  SHARED u32 waste, queues[TEAMS][2 * TEAM];
  SHARED float4 staged[STAGED];

  Window window;
  window.waste = &waste;
  window.queue = queues[THREAD / TEAM];
  window.weighted = scratch;
  window.counts = (LOCAL u32 *)(scratch + WEIGHTED * capacity);
  window.fractions = window.counts + capacity;
  select_tiles(&plan, &sums, first_tile, stop_tile, &batch);
  const int tiles = batch.count, words = tiles ? capacity * (1 + OFFSETS + 2 * WEIGHTED) : 0;
  for (int word = THREAD; word < words; word += GROUP_SIZE) ((LOCAL u32 *)scratch)[word] = 0;

  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    Slots slots = batch.slots[k];
    const Reach span = tile_reach(&plan, tile, PERIODIC);
    const double radius = radius_of(&plan, blocks[tile.b].bounds);
    const double by_difference = difference_error(&plan, radius, span);
    const double by_product = product_error(&plan, radius, span);
    const bool apart = !PERIODIC && slots.first > 0 && slots.last <= settings.bins &&
                       by_product < 1.5 * by_difference && blocks[tile.a].size % BAND == 0 &&
                       blocks[tile.b].size % STEP == 0;
    Filter filter = make_filter(&plan, slots, apart ? by_product : by_difference);
    filter.usable &=
        EQUAL && !WEIGHTED && !OFFSETS && filter.window.last - filter.window.first < capacity;
    if (filter.usable) slots = filter.window;

    const int width = slots.last - slots.first + 1;
    const bool direct =
        !filter.usable && (width > MAX_PASSES * capacity || width > tile_pairs(&plan, tile));
    for (int done = 0; done < width; done += direct ? width : capacity) {
      window.first = slots.first + done;
      window.size = direct ? 0 : MIN(capacity, width - done);
      count_window(&plan, &sums, tile, slots, filter, apart, window, staged);
    }
  }
}

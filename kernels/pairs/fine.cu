// The fine kernel on a GPU. A group takes a tile at a time, and keeps on chip the window of slots
// that the tile reaches.
#include "pairs/fine.h"
#include "pairs/gpu_run.h"

#define HELD 4               // points of the first block in a thread's registers
#define BAND (HELD * TEAM)   // and in a team's
#define STAGED GROUP_SIZE    // points of the second block on chip
#define STEP 16              // of which this many are unrolled: a 64-bit mask of doubts
#define MAX_PASSES 12        // over a tile whose window does not fit

// Offsets are summed as integers, since on-chip float64 atomics are slow.
#define OFFSET_UNIT 0x1p-22

typedef struct {
  LOCAL u32 *counts, *offsets, *waste;
  LOCAL double *weighted;
  int first, size;  // slots
} Window;

// A team's share of a tile: a band of the first block against some staged points.
typedef struct {
  i64 a, b;            // the blocks' first points
  int size_a;
  int i;               // this thread's first point; its others follow TEAM apart
  int first_j, stop_j;
  bool diagonal;
} Patch;

INLINE bool is_pair(Patch patch, int i, int j) {
  return i < patch.size_a && j < patch.stop_j && !(patch.diagonal && i >= j);
}

// `ragged` patches have missing pairs, or slots to clamp to the window.
INLINE void count_filtered(const Plan *plan, Window window, Filter filter, Patch patch, const double *origin,
                           LOCAL const float4 *staged, bool ragged) {
  float held[HELD][3], side[3];
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    side[axis] = (float)(plan->settings.box[axis] * plan->settings.per_width);
#pragma unroll
    for (int r = 0; r < HELD; r++) {
      int i = ragged ? MIN(patch.i + r * TEAM, patch.size_a - 1) : patch.i + r * TEAM;
      held[r][axis] = local_coordinate(plan, axis, patch.a + i, origin[axis], PERIODIC);
    }
  }
  // Rounding the doubt up to a power of two makes its test a single instruction.
  u32 sure_bits = (1u << filter.fraction_bits) - 1;
  for (u32 bit = 1; bit < filter.doubt; bit *= 2) sure_bits &= ~bit;
  const u32 whole_bytes = 4 * ((1u << (23 - filter.fraction_bits)) - 1);

  for (int first = patch.first_j; first < patch.stop_j; first += 2 * STEP) {
    u64 earlier = 0, later = 0;  // doubts
#pragma unroll 1
    for (int from = first; from < first + 2 * STEP; from += STEP) {
      u32 doubts[2] = {0, 0};
      LOCAL const float4 *points = staged + (u32)from % STAGED;
#pragma unroll
      for (int j = 0; j < STEP; j++) {
        float4 point = points[j];
#pragma unroll
        for (int r = 0; r < HELD; r++) {
          float d[3] = {held[r][0] - point.x, held[r][1] - point.y, held[r][2] - point.z};
#pragma unroll
          for (int axis = 0; axis < 3 * PERIODIC; axis++) d[axis] = fmin(fabs(d[axis]), side[axis] - fabs(d[axis]));
          float shifted = quick_sqrt(fma(d[2], d[2], fma(d[1], d[1], d[0] * d[0]))) + filter.shift;
          if (ragged) shifted = fmin(fmax(shifted, filter.lowest), filter.highest);
          u32 fixed = float_bits(shifted), bytes = fixed >> (filter.fraction_bits - 2) & whole_bytes;
          bool wanted = !ragged || is_pair(patch, patch.i + r * TEAM, from + j);
          // An atomic under a condition would cost a branch.
          local_add_u32(wanted ? (LOCAL u32 *)((LOCAL char *)window.counts + bytes) : window.waste, 1u);
          if (!SINGLE && wanted && !(fixed & sure_bits)) doubts[(j * HELD + r) / 32] |= 1u << (j * HELD + r) % 32;
        }
      }
      earlier = later;
      later = doubts[0] | (u64)doubts[1] << 32;
    }
    // Settling the doubts of many pairs together keeps more of a team's threads busy.
    while (earlier | later) {
      u32 bit = lowest_bit(earlier ? earlier : later) + (earlier ? 0 : 64);
      if (earlier) earlier &= earlier - 1;
      else later &= later - 1;
      Verdict verdict = settle(plan, patch.a + (patch.i + bit % HELD * TEAM), patch.b + (first + bit / HELD), PERIODIC);
      if (verdict.below) {
        local_add_u32(window.counts + (verdict.slot - window.first), ~0u);
        local_add_u32(window.counts + (verdict.slot - window.first - 1), 1u);
      }
    }
  }
}

INLINE void add_to_window(const Plan *plan, const Sums *sums, Rows rows, Window window, Binned pair, double weight) {
  int place = pair.slot - window.first;
  u32 count = local_add_u32(window.counts + place, 1u) + 1;
  if (!is_bin(plan, pair.slot)) return;
  if (OFFSETS) {
    u32 units = (u32)fmax((float)pair.offset * (float)(1 / OFFSET_UNIT) + (float)(0.5 / OFFSET_UNIT + 0.5), 0.0f);
    Tally carry = {0, 0, 0x1p32 * OFFSET_UNIT};
    if (local_add_u32(window.offsets + place, units) + units < units) deposit(plan, sums, rows, pair.slot, carry);
  }
  if (WEIGHTED) {
    local_add_double(window.weighted + place, weight);
    if (count % STAGE == 0) {
      Tally stage = {0, local_take_double(window.weighted + place), 0};
      deposit(plan, sums, rows, pair.slot, stage);
    }
  }
}

// Counts the pairs that fall in the window or, if it is empty, all of them straight into the rows.
INLINE void count_in_float64(const Plan *plan, const Sums *sums, Rows rows, Slots slots, Window window, Patch patch) {
  const int stop = window.first + window.size;
  const bool last = !window.size || stop > slots.last;
  const double low = window.first > slots.first ? plan->squared_edges[window.first - 1] : 0;
  const double high = last ? 0 : plan->squared_edges[stop - 1];
  i64 outside = 0;
  for (int i = patch.i; i < MIN(patch.i + BAND, patch.size_a); i += TEAM) {
    const Point held = point_at(plan, patch.a + i);
#pragma unroll 2
    for (int j = patch.first_j; j < patch.stop_j; j++) {
      double d2 = squared_distance_between(plan, held, point_at(plan, patch.b + j), PERIODIC);
      if (!is_pair(patch, i, j) || d2 < low || (!last && d2 >= high)) continue;
      Binned pair = bin_exactly(plan, slots, d2, EQUAL ? place_of(plan, d2) : 0, EQUAL);
      Tally tally = {1, WEIGHTED ? plan->weights[patch.a + i] * plan->weights[patch.b + j] : 0, pair.offset};
      if (window.size) add_to_window(plan, sums, rows, window, pair, tally.weighted);
      else if (is_bin(plan, pair.slot)) deposit(plan, sums, rows, pair.slot, tally);
      else outside++;
    }
  }
  if (outside) global_add_count(sums->outside, outside);
}

// Leaves the window zeroed for its next use.
INLINE void flush(const Plan *plan, const Sums *sums, Rows rows, Window window) {
  for (int place = THREAD; place < window.size; place += GROUP_SIZE) {
    Tally tally = {window.counts[place], 0, 0};
    if (!tally.count) continue;
    window.counts[place] = 0;
    if (WEIGHTED) tally.weighted = window.weighted[place], window.weighted[place] = 0;
    if (OFFSETS) tally.offset = window.offsets[place] * OFFSET_UNIT - 0.5 * tally.count, window.offsets[place] = 0;
    deposit(plan, sums, rows, window.first + place, tally);
  }
}

// Passes once over a tile.
INLINE void count_window(const Plan *plan, const Sums *sums, Tile tile, Slots slots, Filter filter, Window window,
                         LOCAL float4 *staged) {
  GLOBAL const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const int size_b = b->size, bands = CEIL_DIV(a->size, BAND);
  const bool clamped = filter.window.first == 0 || filter.window.last > plan->settings.bins;
  // A small first block has too few bands for the teams, which then split the staged points.
  int share = STAGED;
  while (share > 2 * STEP && bands * (STAGED / share) < TEAMS) share /= 2;

  for (int first = 0; first < size_b; first += STAGED) {
    double origin[3] = {centre(b->bounds, 0), centre(b->bounds, 1), centre(b->bounds, 2)};
    group_barrier();
    if (filter.usable) {
      i64 j = b->start + MIN(first + THREAD, size_b - 1);
      staged[THREAD].x = local_coordinate(plan, 0, j, origin[0], false);
      staged[THREAD].y = local_coordinate(plan, 1, j, origin[1], false);
      staged[THREAD].z = local_coordinate(plan, 2, j, origin[2], false);
    }
    group_barrier();
    for (int item = THREAD / TEAM; item < bands * (STAGED / share); item += TEAMS) {
      int band = item % bands * BAND, from = first + item / bands * share;
      Patch patch = {a->start, b->start, a->size, band + THREAD % TEAM, from, MIN(from + share, size_b), a == b};
      if (from >= patch.stop_j || (patch.diagonal && band >= patch.stop_j)) continue;
      bool whole = band + BAND <= (patch.diagonal ? from : patch.size_a) && patch.stop_j % (2 * STEP) == 0;
      if (!filter.usable) count_in_float64(plan, sums, tile.rows, slots, window, patch);
      else if (whole && !clamped) count_filtered(plan, window, filter, patch, origin, staged, false);
      else count_filtered(plan, window, filter, patch, origin, staged, true);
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
  SHARED u32 waste;
  SHARED float4 staged[STAGED];

  Window window;
  window.waste = &waste;
  window.weighted = scratch;
  window.counts = (LOCAL u32 *)(scratch + WEIGHTED * capacity);
  window.offsets = window.counts + capacity;
  select_tiles(&plan, &sums, first_tile, stop_tile, &batch);
  const int tiles = batch.count, words = tiles ? capacity * (1 + OFFSETS + 2 * WEIGHTED) : 0;
  for (int word = THREAD; word < words; word += GROUP_SIZE) ((LOCAL u32 *)scratch)[word] = 0;

  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    Slots slots = batch.slots[k];
    Filter filter = make_filter(&plan, blocks[tile.b].bounds, tile_reach(&plan, tile, PERIODIC), slots, QUICK_SQRT_ERROR);
    filter.usable &= EQUAL && !WEIGHTED && !OFFSETS && filter.window.last - filter.window.first < capacity;
    if (filter.usable) slots = filter.window;

    const int width = slots.last - slots.first + 1;
    const bool direct = !filter.usable && (width > MAX_PASSES * capacity || width > tile_pairs(&plan, tile));
    for (int done = 0; done < width; done += direct ? width : capacity) {
      window.first = slots.first + done;
      window.size = direct ? 0 : MIN(capacity, width - done);
      count_window(&plan, &sums, tile, slots, filter, window, staged);
    }
  }
}

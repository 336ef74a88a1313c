// The fine kernel's pairs on a GPU, through the float32 filter.
#pragma once
#include "pairs/gpu/fine_window.cuh"

#define STEP (32 / HELD)  // staged points in one unrolled step: a mask of doubts

// Settles one of some doubts, and returns the rest.
INLINE Doubts settle_one(const Plan *plan, Window window, Patch patch, Doubts doubts) {
  const u32 bit = 31 - lowest_bit(doubts.bits);
  const i64 i = patch.a->start + ((doubts.first >> 16) + bit % HELD * TEAM);
  const i64 j = patch.b->start + ((doubts.first & 0xffff) + bit / HELD);
  const double d2 = squared_distance(plan, i, j, PERIODIC);
  const Verdict verdict = judge(plan, d2);
  if (verdict.tied ? d2 < plan->squared_edges[verdict.edge] : verdict.below) {
    local_add_u32(window.counts + place_of(window, verdict.edge + 1), ~0u);
    local_add_u32(window.counts + place_of(window, verdict.edge), 1u);
  }
  doubts.bits &= doubts.bits - 1;
  return doubts;
}

// Few threads have doubts in any one step, so a warp queues them until nearly all its threads can
// settle one. These functions take the length of the queue, and return the new one.
#ifdef TEAMS_ARE_WARPS
INLINE int enqueue(Window window, int queued, Doubts doubts, u32 votes) {
  if (doubts.bits) window.queue[queued + votes_before(votes)] = doubts;
  return queued + count_bits(votes);
}

INLINE int make_room(const Plan *plan, Window window, Patch patch, int queued, int room) {
  while (queued + room > TEAM) {
    Doubts doubts = {0, 0};
    team_barrier();
    if (THREAD % TEAM < queued)
      doubts = settle_one(plan, window, patch, window.queue[THREAD % TEAM]);
    team_barrier();
    queued = enqueue(window, 0, doubts, team_ballot(doubts.bits != 0));
  }
  return queued;
}

INLINE int take_doubts(const Plan *plan, Window window, Patch patch, int queued, Doubts doubts) {
  const u32 votes = team_ballot(doubts.bits != 0);
  return enqueue(window, make_room(plan, window, patch, queued, count_bits(votes)), doubts, votes);
}
#else
INLINE int take_doubts(const Plan *plan, Window window, Patch patch, int queued, Doubts doubts) {
  while (doubts.bits) doubts = settle_one(plan, window, patch, doubts);
  return queued;
}
#endif

// Shifts `bits` up, and appends whether a >= b. With b above 0, that is the carry of a + -b.
INLINE u32 append_if_at_least(u32 bits, u32 a, u32 b) {
#ifdef TEAMS_ARE_WARPS
  PTX("{ .reg .u32 sum; add.cc.u32 sum, %1, %2; addc.u32 %0, %0, %0; }"
      : "+r"(bits) : "r"(a), "r"(-b));
  return bits;
#else
  return 2 * bits + (a >= b);
#endif
}

// A point about `origin`, with its squared length.
INLINE float4 local_point(const Plan *plan, Point origin, i64 point, bool periodic) {
  double x = local_coordinate(plan, 0, point, origin.x, periodic);
  double y = local_coordinate(plan, 1, point, origin.y, periodic);
  double z = local_coordinate(plan, 2, point, origin.z, periodic);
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
                           Point origin, LOCAL const float4 *staged, int form, int fraction_bits) {
  const int i = patch.band + THREAD % TEAM, size_a = patch.a->size;
  const i64 a = patch.a->start, b = patch.b->start;
  float4 held[HELD];
#pragma unroll
  for (int r = 0; r < HELD; r++) {
    held[r] =
        local_point(plan, origin,
                    a + (form == RAGGED ? MIN(i + r * TEAM, size_a - 1) : i + r * TEAM), PERIODIC);
    if (form == APART) held[r].x *= -2, held[r].y *= -2, held[r].z *= -2;
  }
  const u32 doubt = filter.doubt << (32 - fraction_bits);
  const Addressing addressing = address_slots(window, window.counts, filter.origin);

  int queued = 0;
  LOCAL const float4 *points = staged + (u32)patch.first_j % STAGED;
  for (int from = patch.first_j; from < patch.stop_j; from += STEP, points += STEP) {
    u32 sure = 0;
#pragma unroll
    for (int j = 0; j < STEP; j++) {
      const float4 point = points[j];
      const int partners = from + j >= patch.stop_j ? 0 : a == b ? from + j : size_a;
#pragma unroll
      for (int r = 0; r < HELD; r++) {
        float shifted = quick_sqrt(squared_in_float32(plan, held[r], point, form)) + filter.shift;
        if (form != APART) shifted = fmin(fmax(shifted, filter.lowest), filter.highest);
        const u32 fixed = float_bits(shifted);
        const bool exists = form != RAGGED || i + r * TEAM < partners;
        if (exists) add_to_slot(addressing, fixed >> fraction_bits, 1);
        if (!SINGLE)
          sure = append_if_at_least(sure, exists ? fixed << (32 - fraction_bits) : ~0u, doubt);
      }
    }
    const Doubts doubts = {~sure, (u32)(i << 16 | from)};
    if (!SINGLE) queued = take_doubts(plan, window, patch, queued, doubts);
  }
#ifdef TEAMS_ARE_WARPS
  make_room(plan, window, patch, queued, TEAM);
#endif
}

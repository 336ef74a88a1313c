// The dense kernel's pairs on a GPU, through the float32 filter.
#pragma once
#include "pairs/gpu/dense_window.cuh"

#define STEP (32 / HELD)  // staged points in one unrolled step: a mask of rechecks

typedef struct {
  float4 points[STAGED];
  double weights[WEIGHTS ? STAGED : 2];
} Staged;

// Settles one of some rechecks, and returns the rest.
INLINE Rechecks recheck_one(const Query *query, Window window, Patch patch, Rechecks rechecks) {
  const u32 bit = 31 - lowest_bit(rechecks.bits);
  const i64 i = patch.a->start + ((rechecks.first >> 16) + bit % HELD * TEAM);
  const i64 j = patch.b->start + ((rechecks.first & 0xffff) + bit / HELD);
  const double d2 = squared_distance(query, i, j, no_shift());
  const i64 term = WEIGHTS ? weight_term(query, i, j) : 0;  // loaded beside the points
  const Verdict verdict = judge(query, d2);
  const bool below = verdict.tied ? d2 < query->tables[verdict.edge] : verdict.below;
  if (below && WEIGHTS) {
    add_weight(query, window, verdict.edge, term, true);
  } else if (below) {
    local_add_u32(window.counts + place_of(window, verdict.edge + 1), ~0u);
    local_add_u32(window.counts + place_of(window, verdict.edge), 1u);
  }
  rechecks.bits &= rechecks.bits - 1;
  return rechecks;
}

// Few threads have rechecks in any one step, so a warp queues them until nearly all its threads can
// settle one. These functions take the length of the queue, and return the new one.
#ifdef TEAMS_ARE_WARPS
INLINE int enqueue(Window window, int queued, Rechecks rechecks, u32 votes) {
  if (rechecks.bits) window.queue[queued + votes_before(votes)] = rechecks;
  return queued + count_bits(votes);
}

INLINE int make_room(const Query *query, Window window, Patch patch, int queued, int room) {
  while (queued + room > TEAM) {
    Rechecks rechecks = {0, 0};
    team_barrier();
    if (THREAD % TEAM < queued)
      rechecks = recheck_one(query, window, patch, window.queue[THREAD % TEAM]);
    team_barrier();
    queued = enqueue(window, 0, rechecks, team_ballot(rechecks.bits != 0));
  }
  return queued;
}

INLINE int take_rechecks(const Query *query, Window window, Patch patch, int queued,
                         Rechecks rechecks) {
  const u32 votes = team_ballot(rechecks.bits != 0);
  return enqueue(window, make_room(query, window, patch, queued, count_bits(votes)), rechecks,
                 votes);
}
#else
INLINE int take_rechecks(const Query *query, Window window, Patch patch, int queued,
                         Rechecks rechecks) {
  while (rechecks.bits) rechecks = recheck_one(query, window, patch, rechecks);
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
INLINE float4 local_point4(const Query *query, Point origin, Point point) {
  float xyz[3];
  const float squared = local_point(query, origin, point, xyz);
  const float4 moved = {xyz[0], xyz[1], xyz[2], squared};
  return moved;
}

INLINE float squared_in_float32(float4 u, float4 v, int form) {
  if (form == APART) return u.w + fma(u.z, v.z, fma(u.y, v.y, fma(u.x, v.x, v.w)));
  float d[3] = {u.x - v.x, u.y - v.y, u.z - v.z};
  return fma(d[2], d[2], fma(d[1], d[1], d[0] * d[0]));
}

INLINE void count_filtered(const Query *query, Window window, Filter filter, Patch patch,
                           Point origin, LOCAL const Staged *staged, int form, int fraction_bits) {
  const int i = patch.band + THREAD % TEAM, size_a = patch.a->size;
  const i64 a = patch.a->start;
  float4 held[HELD];
  double weights[HELD];
#pragma unroll
  for (int r = 0; r < HELD; r++) {
    const i64 own = a + (form == RAGGED ? MIN(i + r * TEAM, size_a - 1) : i + r * TEAM);
    held[r] = local_point4(query, origin, point_at(&query->a, own));
    if (WEIGHTS) weights[r] = weight_at(&query->a, own) * PRODUCT_SCALE;
    if (form == APART) held[r].x *= -2, held[r].y *= -2, held[r].z *= -2;
  }
  const u32 margin = filter.margin << (32 - fraction_bits);
  const Addressing addressing = address_slots(window, window.counts, filter.origin);

  int queued = 0;
  LOCAL const float4 *points = staged->points + (u32)patch.first_j % STAGED;
  for (int from = patch.first_j; from < patch.stop_j; from += STEP, points += STEP) {
    u32 sure = 0;
#pragma unroll
    for (int j = 0; j < STEP; j++) {
      const float4 point = points[j];
      const int partners = from + j >= patch.stop_j ? 0 : patch.same ? from + j : size_a;
      u32 numbers[HELD];
      double products[HELD];
      bool present[HELD];
#pragma unroll
      for (int r = 0; r < HELD; r++) {
        float shifted = quick_sqrt(squared_in_float32(held[r], point, form)) + filter.shift;
        if (form != APART) shifted = fmin(fmax(shifted, filter.lowest), filter.highest);
        const u32 fixed = float_bits(shifted);
        const bool exists = form != RAGGED || i + r * TEAM < partners;
        if (WEIGHTS) products[r] = weights[r] * staged->weights[(u32)from % STAGED + j];
        numbers[r] = fixed >> fraction_bits, present[r] = exists;
        if (exists && !WEIGHTS) add_to_slot(addressing, numbers[r], 1);
        if (!SINGLE)
          sure = append_if_at_least(sure, exists ? fixed << (32 - fraction_bits) : ~0u, margin);
      }
      if (WEIGHTS) add_weights(query, window, filter.origin, numbers, products, present);
    }
    const Rechecks rechecks = {~sure, (u32)(i << 16 | from)};
    if (!SINGLE) queued = take_rechecks(query, window, patch, queued, rechecks);
  }
#ifdef TEAMS_ARE_WARPS
  make_room(query, window, patch, queued, TEAM);
#endif
}

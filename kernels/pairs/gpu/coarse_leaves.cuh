// The pairs between two leaves, counted by a team of a GPU. Each thread holds two points of the
// first leaf: the driver defines HELD as 2.
#pragma once
#include "pairs/policies/coarse.h"
#include "pairs/gpu/range.cuh"

typedef struct {
  i64 start;
  int size;
  Extent extent;
  float xyz[HELD][3];  // this thread's points; a short leaf repeats its last
} Leaf;

// Sums over some partners of a thread's points.
typedef struct {
  u32 count[HELD];
  double weight[HELD];
} Partners;

// A team's on-chip list of points of the second leaf.
typedef struct {
  float4 points[LEAF];
  double weights[WEIGHTED ? LEAF : 1];
} Listed;

typedef struct {
  Geometry geometry;
  float term_a[HELD], term_b[HELD], length_b[HELD];
  float least_a, greatest_a;
} Terms;

INLINE int held_index(int r) { return r * TEAM + THREAD % TEAM; }

INLINE Leaf load_leaf(const Plan *plan, GLOBAL const Block *block, int index) {
  Leaf leaf;
  leaf.start = block->start + index * LEAF;
  leaf.size = MIN(LEAF, block->size - index * LEAF);
  leaf.extent = extent_of(plan, leaf_bounds(plan, block->first_leaf + index));
  for (int r = 0; r < HELD; r++)
    for (int axis = 0; axis < 3; axis++)
      leaf.xyz[r][axis] =
          about_centre(plan, &leaf.extent, axis, leaf.start + MIN(held_index(r), leaf.size - 1));
  return leaf;
}

// By the definition: the partners with low <= d2 < high or, if `endless`, all from low up.
// Within one leaf, a point's partners are those after it.
INLINE Partners partners_between(const Plan *plan, const Leaf *a, const Leaf *b, double low,
                                 double high, bool endless) {
  Partners found = {{0, 0}, {0, 0}};
  Point held[HELD];
  // The arrays are padded for a short leaf.
  for (int r = 0; r < HELD; r++) held[r] = point_at(plan, a->start + held_index(r));
  for (int j = 0; j < b->size; j++) {
    const Point point = point_at(plan, b->start + j);
    for (int r = 0; r < HELD; r++) {
      double d2 = squared_distance_between(plan, held[r], point, PERIODIC);
      if (d2 < low || !(endless || d2 < high) || (a->start == b->start && j <= held_index(r)))
        continue;
      found.count[r]++;
      if (WEIGHTED) found.weight[r] += plan->weights[b->start + j];
    }
  }
  return found;
}

#ifdef TEAMS_ARE_WARPS
INLINE Terms terms_of(const Plan *plan, const Leaf *a, const Leaf *b) {
  Terms terms;
  terms.geometry = geometry_of(plan, &a->extent, &b->extent);
  terms.geometry.filtered &= a->start != b->start;
  for (int r = 0; r < HELD; r++) {
    float squared_b = 0;
    terms.term_a[r] = terms.term_b[r] = 0;
    for (int axis = 0; axis < 3; axis++) {
      float u = a->xyz[r][axis], v = b->xyz[r][axis];
      float twice_apart = terms.geometry.twice_apart[axis];
      terms.term_a[r] = fma(u, u + twice_apart, terms.term_a[r]);
      terms.term_b[r] = fma(v, v - twice_apart, terms.term_b[r]);
      squared_b = fma(v, v, squared_b);
    }
    terms.length_b[r] = quick_sqrt(squared_b);
  }
  terms.least_a = -team_greatest(-fmin(terms.term_a[0], terms.term_a[1]));
  terms.greatest_a = team_greatest(fmax(terms.term_a[0], terms.term_a[1]));
  return terms;
}

// Returns false, on the whole team, if the filter leaves any pair in doubt.
INLINE bool filter_partners(const Plan *plan, const Leaf *a, const Leaf *b, const Terms *terms,
                            double limit, LOCAL Listed *listed, Partners *found) {
  const Threshold threshold = threshold_of(plan, &terms->geometry, limit);
  // Many points of b see the whole of a on one side of the edge. The others are listed.
  int count = 0, all_under = 0;
  double weight_under = 0;
  team_barrier();
  for (int r = 0; r < HELD; r++) {
    const float raised = terms->term_b[r] + threshold.raised;
    const float slack = terms->length_b[r] * (float)(2 * a->extent.radius) + threshold.doubt;
    const bool present = held_index(r) < b->size;
    const bool under = present && raised + terms->greatest_a + slack < 0;
    const bool straddles = present && !under && raised + terms->least_a <= slack + threshold.doubt;
    const double weight = WEIGHTED ? plan->weights[b->start + held_index(r)] : 0;
    const u32 votes = team_ballot(straddles);
    const int place = count + votes_before(votes);
    if (straddles) {
      float4 point = {-2 * b->xyz[r][0], -2 * b->xyz[r][1], -2 * b->xyz[r][2], raised};
      listed->points[place] = point;
      if (WEIGHTED) listed->weights[place] = weight;
    }
    count += count_bits(votes);
    all_under += count_bits(team_ballot(under));
    weight_under += under ? weight : 0;
  }
  if (WEIGHTED) weight_under = team_total(weight_under);
  team_barrier();

  u32 closest = ~0u;  // as unsigned integers, negative floats are the largest
  for (int r = 0; r < HELD; r++) found->count[r] = all_under, found->weight[r] = weight_under;
#pragma unroll 4
  for (int k = 0; k < count; k++) {
    const float4 point = listed->points[k];
    for (int r = 0; r < HELD; r++) {
      const float *u = a->xyz[r];
      u32 bits = float_bits(
          fma(u[2], point.z, fma(u[1], point.y, fma(u[0], point.x, terms->term_a[r] + point.w))));
      closest = MIN(closest, bits);
      found->count[r] += bits >> 31;
      if (WEIGHTED)
        found->weight[r] = fma(listed->weights[k], bits >> 31 ? 1.0 : 0.0, found->weight[r]);
    }
  }
  return !team_ballot(closest <= float_bits(threshold.doubt));
}
#endif

// Adds to a thread's own sums by slot. A slot's are the difference of those under its two edges.
INLINE void count_leaf_pair(const Plan *plan, const Leaf *a, GLOBAL const Block *block, int index,
                            Slots slots, LOCAL Listed *listed, u32 *counts, double *weighted) {
  const Leaf b = load_leaf(plan, block, index);
  GLOBAL const double *edges = plan->squared_edges;
  const double whole = WEIGHTED ? leaf_weight(plan, block->first_leaf + index) : 0;
  Partners upper = {{(u32)b.size, (u32)b.size}, {whole, whole}};
  if (a->start == b.start) upper = partners_between(plan, a, &b, 0, 0, true);
#ifdef TEAMS_ARE_WARPS
  const Terms terms = terms_of(plan, a, &b);
#endif
  for (int slot = slots.last; slot >= slots.first; slot--) {
    Partners lower = {{0, 0}, {0, 0}};
    bool known = slot == slots.first;
#ifdef TEAMS_ARE_WARPS
    known = known || !team_ballot(upper.count[0] | upper.count[1]);
    known = known || (terms.geometry.filtered &&
                      filter_partners(plan, a, &b, &terms, edges[slot - 1], listed, &lower));
#endif
    if (!known) lower = partners_between(plan, a, &b, 0, edges[slot - 1], false);

    u32 count = 0;
    double sums[HELD];
    bool cancelled = false;
    for (int r = 0; r < HELD; r++) {
      const u32 partners = held_index(r) < a->size ? upper.count[r] - lower.count[r] : 0;
      count += partners;
      sums[r] = partners ? upper.weight[r] - lower.weight[r] : 0;
      if (WEIGHTED && partners && lower.count[r])
        cancelled |=
            fabs(sums[r]) < CANCELLATION * leaf_absolute_weight(plan, block->first_leaf + index);
    }
    counts[slot] += count;
    if (WEIGHTED && count && is_bin(plan, slot)) {
      if (cancelled) upper = partners_between(plan, a, &b, edges[slot - 1], edges[slot], false);
      for (int r = 0; r < HELD && held_index(r) < a->size; r++)
        weighted[slot] +=
            plan->weights[a->start + held_index(r)] * (cancelled ? upper.weight[r] : sums[r]);
    }
    upper = lower;
  }
}

// The pairs between two leaves, counted by a team of a GPU. Each thread holds two points of the
// first leaf: the driver defines HELD as 2.
#pragma once
#include "pairs/policies/coarse.h"
#include "pairs/gpu/range.cuh"

#define WEIGHED ((FORM_TERMS & 1) + (FORM_TERMS >> 1 & 1))  // how many terms there are
#define EACH_TERM UNROLLED for (int term = 0; term < WEIGHED; term++)
#define TERM_ROOM MAX(WEIGHED, 1)

// A tile, with one image of its second block.
typedef struct {
  GLOBAL const Block *a, *b;
  Point shift;
  bool triangular;
} View;

// A thread's own sums, by slot.
typedef struct {
  u32 counts[MAX_SLOTS];
  Wide weights[TERM_ROOM][WEIGHED ? MAX_SLOTS : 1];
} Own;

typedef struct {
  i64 start;
  int size;
  Extent extent;
  float xyz[HELD][3];  // this thread's points; a short leaf repeats its last
} Leaf;

// Sums over some partners of a thread's points.
typedef struct {
  u32 count[HELD];
  double weights[TERM_ROOM][HELD];
} Partners;

// A team's on-chip list of points of the second leaf.
typedef struct {
  float4 points[LEAF];
  double weights[TERM_ROOM][WEIGHED ? LEAF : 1];
} Listed;

typedef struct {
  Geometry geometry;
  float term_a[HELD], term_b[HELD], length_b[HELD];
  float least_a, greatest_a;
} Brackets;

INLINE int held_index(int r) { return r * TEAM + THREAD % TEAM; }

INLINE Leaf load_leaf(const Query *query, const Points *points, GLOBAL const Block *block,
                      int index) {
  Leaf leaf;
  leaf.start = block->start + index * LEAF;
  leaf.size = MIN(LEAF, block->size - index * LEAF);
  leaf.extent = extent_of(query, leaf_bounds(points, block->first_leaf + index));
  for (int r = 0; r < HELD; r++)
    for (int axis = 0; axis < 3; axis++)
      leaf.xyz[r][axis] = about_centre(query, points, &leaf.extent, axis,
                                       leaf.start + MIN(held_index(r), leaf.size - 1));
  return leaf;
}

// By the definition: the partners with d2 < limit or, if `endless`, all. Within one leaf, a point's
// partners are those after it.
INLINE Partners partners_under(const Query *query, const Leaf *a, const Leaf *b, Point shift,
                               bool same, double limit, bool endless) {
  Partners found = {{0}, {{0}}};
  Point held[HELD];
  // The arrays are padded for a short leaf.
  for (int r = 0; r < HELD; r++) held[r] = point_at(&query->a, a->start + held_index(r));
  for (int j = 0; j < b->size; j++) {
    const Point point = point_at(&query->b, b->start + j);
    for (int r = 0; r < HELD; r++) {
      const Point d = difference(held[r], point, shift);
      if (!(endless || dot(d, d) < limit) || (same && j <= held_index(r))) continue;
      found.count[r]++;
      EACH_TERM found.weights[term][r] += raised(weight_at(&query->b, b->start + j), term);
    }
  }
  return found;
}

#ifdef TEAMS_ARE_WARPS
INLINE Brackets brackets_of(const Query *query, const Leaf *a, const Leaf *b, Point shift,
                            bool same) {
  Brackets terms;
  terms.geometry = geometry_of(query, &a->extent, &b->extent, shift);
  terms.geometry.filtered &= !same;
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

// Returns false, on the whole team, if the filter leaves any pair to recheck.
INLINE bool filter_partners(const Query *query, const Leaf *a, const Leaf *b, const Brackets *terms,
                            double limit, LOCAL Listed *listed, Partners *found) {
  const Threshold threshold = threshold_of(query, &terms->geometry, limit);
  // Many points of b see the whole of a on one side of the edge. The others are listed.
  int count = 0, all_under = 0;
  double weight_under[TERM_ROOM] = {0};
  team_barrier();
  for (int r = 0; r < HELD; r++) {
    const float shifted = terms->term_b[r] + threshold.raised;
    const float slack = terms->length_b[r] * (float)(2 * a->extent.radius) + threshold.margin;
    const bool present = held_index(r) < b->size;
    const bool under = present && shifted + terms->greatest_a + slack < 0;
    const bool straddles =
        present && !under && shifted + terms->least_a <= slack + threshold.margin;
    const double weight = WEIGHED ? weight_at(&query->b, b->start + held_index(r)) : 0;
    const u32 votes = team_ballot(straddles);
    const int place = count + votes_before(votes);
    if (straddles) {
      float4 point = {-2 * b->xyz[r][0], -2 * b->xyz[r][1], -2 * b->xyz[r][2], shifted};
      listed->points[place] = point;
      EACH_TERM listed->weights[term][place] = raised(weight, term);
    }
    count += count_bits(votes);
    all_under += count_bits(team_ballot(under));
    EACH_TERM weight_under[term] += under ? raised(weight, term) : 0;
  }
  EACH_TERM weight_under[term] = team_total(weight_under[term]);
  team_barrier();

  u32 closest = ~0u;  // as unsigned integers, negative floats are the largest
  for (int r = 0; r < HELD; r++) {
    found->count[r] = all_under;
    EACH_TERM found->weights[term][r] = weight_under[term];
  }
#pragma unroll 4
  for (int k = 0; k < count; k++) {
    const float4 point = listed->points[k];
    for (int r = 0; r < HELD; r++) {
      const float *u = a->xyz[r];
      u32 bits = float_bits(
          fma(u[2], point.z, fma(u[1], point.y, fma(u[0], point.x, terms->term_a[r] + point.w))));
      closest = MIN(closest, bits);
      found->count[r] += bits >> 31;
      EACH_TERM found->weights[term][r] =
          fma(listed->weights[term][k], bits >> 31 ? 1.0 : 0.0, found->weights[term][r]);
    }
  }
  return !team_ballot(closest <= float_bits(threshold.margin));
}
#endif

INLINE void add_product(Own *own, int term, int slot, i64 a, i64 b) {
  own->weights[term][slot] = wide_sum(own->weights[term][slot], wide_product(a, b));
}

// A slot's sums are the difference of those under its two edges.
INLINE void count_leaf_pair(const Query *query, View view, const Leaf *a, int index, Slots slots,
                            LOCAL Listed *listed, Own *own) {
  const Leaf b = load_leaf(query, &query->b, view.b, index);
  const bool same = view.triangular && a->start == b.start;
  Partners upper = {{(u32)b.size, (u32)b.size}, {{0}}};
  EACH_TERM upper.weights[term][0] = upper.weights[term][1] =
      leaf_weight(&query->b, view.b->first_leaf + index, term);
  if (same) upper = partners_under(query, a, &b, view.shift, true, 0, true);
#ifdef TEAMS_ARE_WARPS
  const Brackets terms = brackets_of(query, a, &b, view.shift, same);
#endif
  for (int slot = slots.last; slot >= slots.first; slot--) {
    Partners lower = {{0}, {{0}}};
    bool known = slot == slots.first;
#ifdef TEAMS_ARE_WARPS
    known = known || !team_ballot(upper.count[0] | upper.count[1]);
    known =
        known || (terms.geometry.filtered &&
                  filter_partners(query, a, &b, &terms, query->tables[slot - 1], listed, &lower));
#endif
    if (!known)
      lower = partners_under(query, a, &b, view.shift, same, query->tables[slot - 1], false);

    u32 count = 0;
    for (int r = 0; r < HELD; r++)
      count += held_index(r) < a->size ? upper.count[r] - lower.count[r] : 0;
    own->counts[slot] += count;
    if (count && is_bin(query, slot)) {
      UNROLLED for (int r = 0; r < HELD; r++) {
        const double weight =
            WEIGHED && held_index(r) < a->size ? weight_at(&query->a, a->start + held_index(r)) : 0;
        EACH_TERM add_product(own, term, slot, (i64)raised(weight, term),
                              (i64)(upper.weights[term][r] - lower.weights[term][r]));
      }
    }
    upper = lower;
  }
}

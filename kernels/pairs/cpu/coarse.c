// The coarse kernel on a CPU. Boxes settle most pairs whole: a leaf against a block, then against
// each of its leaves. Only leaves that straddle an edge have their points compared.
#include "pairs/cpu/coarse_twigs.h"

// One thread's memory. The leaves of the second block are loaded when first needed.
typedef struct {
  Leaf a, b[BLOCK_LEAVES];
  u64 loaded;
  SubsetSums subsets;
  i64 counts[MAX_SLOTS];
  double weighted[MAX_SLOTS];
} Workspace;

i64 coarse_workspace_bytes(const Plan *plan) { return (void)plan, sizeof(Workspace); }

// A slot's sums are the difference of those under its two edges.
INLINE void count_leaf_pair(const Plan *plan, Workspace *work, const Leaf *b, Slots slots,
                            bool weighted) {
  const Leaf *a = &work->a;
  const double *edges = plan->squared_edges;
  LeafPair pair;
  pair.a = a, pair.b = b, pair.subsets = &work->subsets;
  pair_leaves(plan, &pair);

  Tally upper = {pair_count(a->size, b->size, is_one_leaf(&pair)), a->weight * b->weight, 0};
  if (weighted && is_one_leaf(&pair)) upper.weighted = weight_within(plan, a);
  for (int slot = slots.last; upper.count; slot--) {
    Tally lower =
        slot > slots.first ? pairs_under(plan, &pair, edges[slot - 1], weighted) : (Tally){0};
    work->counts[slot] += upper.count - lower.count;
    if (weighted && upper.count > lower.count && is_bin(plan, slot)) {
      double sum = upper.weighted - lower.weighted;
      const double drawn_on = a->signs_differ || b->signs_differ
                                  ? a->absolute_weight * b->absolute_weight
                                  : fabs(upper.weighted);
      if (lower.count && fabs(sum) < CANCELLATION * drawn_on)
        sum = pairs_between(plan, &pair, edges[slot - 1], edges[slot]).weighted;
      work->weighted[slot] += sum;
    }
    upper = lower;
  }
}

INLINE void count_leaf(const Plan *plan, Workspace *work, Tile tile, int index, Slots range,
                       bool weighted) {
  const Block *a = plan->blocks + tile.a, *b = plan->blocks + tile.b;
  const bool periodic = plan->settings.periodic;
  const int first = a == b ? index : 0, leaves = CEIL_DIV(b->size, LEAF);
  const int size = MIN(LEAF, a->size - index * LEAF);
  const double weight = leaf_weight(plan, a->first_leaf + index);
  const Bounds bounds = leaf_bounds(plan, a->first_leaf + index);

  range = slots_reached(plan, range, reach(plan, bounds, b->bounds, periodic));
  if (range.first == range.last && a != b) {
    work->counts[range.first] += size * b->size;
    work->weighted[range.first] += weight * b->weight;
    return;
  }

  double near[BLOCK_LEAVES], far[BLOCK_LEAVES];
  i64 lowest[BLOCK_LEAVES], highest[BLOCK_LEAVES];
  for (int k = first; k < leaves; k++) {
    Reach span = reach(plan, bounds, leaf_bounds(plan, b->first_leaf + k), periodic);
    near[k] = span.near, far[k] = span.far;
    lowest[k] = highest[k] = range.first;
  }
  for (int edge = range.first; edge < range.last; edge++)
    for (int k = first; k < leaves; k++) {
      lowest[k] += plan->squared_edges[edge] <= near[k];
      highest[k] += plan->squared_edges[edge] <= far[k];
    }

  u64 straddling = 0;
  for (int k = first; k < leaves; k++) {
    bool whole = lowest[k] == highest[k] && !(a == b && k == index);
    straddling |= (u64)!whole << k;
    work->counts[lowest[k]] += whole * size * MIN(LEAF, b->size - k * LEAF);
    if (weighted)
      work->weighted[lowest[k]] += whole * weight * leaf_weight(plan, b->first_leaf + k);
  }
  if (!straddling) return;

  load_leaf(plan, a, index, &work->a);
  if (weighted) tabulate_subsets(plan, &work->a, &work->subsets);
  for (u64 left = straddling & ~work->loaded; left; left &= left - 1)
    load_leaf(plan, b, lowest_bit(left), work->b + lowest_bit(left));
  work->loaded |= straddling;
  for (u64 left = straddling; left; left &= left - 1) {
    int k = lowest_bit(left);
    count_leaf_pair(plan, work, work->b + k, (Slots){lowest[k], highest[k]}, weighted);
  }
}

void count_coarse(const Plan *plan, const Sums *sums, Workspace *work, Range *range) {
  Cursor cursor = {.range = range};
  Tile tile;
  Reach span;
  while (next_tile(plan, sums, &cursor, &tile, &span)) {
    Slots slots = slots_reached(plan, every_slot(plan), span);
    work->loaded = 0;
    for (int leaf = 0; leaf < CEIL_DIV(plan->blocks[tile.a].size, LEAF); leaf++)
      if (plan->settings.weighted) count_leaf(plan, work, tile, leaf, slots, true);
      else count_leaf(plan, work, tile, leaf, slots, false);

    for (int slot = slots.first; slot <= slots.last; slot++) {
      Tally tally = {work->counts[slot], work->weighted[slot], 0};
      if (tally.count) deposit(plan, sums, tile.rows, slot, tally);
      work->counts[slot] = 0, work->weighted[slot] = 0;
    }
  }
}

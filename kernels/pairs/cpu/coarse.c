// The coarse kernel on a CPU. Boxes settle most pairs whole: a leaf against a block, then against
// each of its leaves. Only leaves that straddle an edge have their points compared.
#include "pairs/cpu/coarse_twigs.h"

// One thread's memory. The leaves of the second block are loaded when first needed.
typedef struct {
  Leaf a, b[BLOCK_LEAVES];
  u64 loaded;
  SubsetSums subsets[WEIGHINGS];
  Under slots[MAX_SLOTS];
} Workspace;

// A tile, with one image of its second block.
typedef struct {
  const Block *a, *b;
  Point shift;
  bool triangular;
} View;

i64 coarse_workspace_bytes(const Query *query) { return (void)query, sizeof(Workspace); }

INLINE void count_leaf_pair(const Query *query, Workspace *work, const View *view, const Leaf *b,
                            Slots slots, int weighings) {
  const Leaf *a = &work->a;
  LeafPair pair;
  pair.a = a, pair.b = b, pair.subsets = work->subsets, pair.shift = view->shift;
  pair.same = view->triangular && a->start == b->start;
  pair_leaves(query, &pair);

  Under upper = {pair_count(a->size, b->size, pair.same), {0}};
  for (int term = 0; term < weighings; term++)
    upper.weights[term] = pair.same ? weight_within(a->weights[term].each)
                                    : (Wide)a->weights[term].total * b->weights[term].total;
  for (int slot = slots.last; upper.count; slot--) {
    const Under lower = slot > slots.first
                            ? pairs_under(query, &pair, query->tables[slot - 1], weighings)
                            : (Under){0};
    work->slots[slot].count += upper.count - lower.count;
    for (int term = 0; term < weighings; term++)
      work->slots[slot].weights[term] += upper.weights[term] - lower.weights[term];
    upper = lower;
  }
}

INLINE void count_leaf(const Query *query, Workspace *work, const View *view, int index,
                       Slots range, int weighings) {
  const Block *a = view->a, *b = view->b;
  const int first = view->triangular ? index : 0, leaves = CEIL_DIV(b->size, LEAF);
  const int size = MIN(LEAF, a->size - index * LEAF);
  const Bounds bounds = leaf_bounds(&query->a, a->first_leaf + index);
  i64 weights[WEIGHINGS];
  for (int term = 0; term < weighings; term++)
    weights[term] = (i64)leaf_weight(&query->a, a->first_leaf + index, term);

  range = slots_reached(query, range, reach(bounds, b->bounds, view->shift));
  if (range.first == range.last && !view->triangular) {
    work->slots[range.first].count += size * b->size;
    for (int term = 0; term < weighings; term++)
      work->slots[range.first].weights[term] += (Wide)weights[term] * b->weights[term];
    return;
  }

  double near[BLOCK_LEAVES], far[BLOCK_LEAVES];
  i64 lowest[BLOCK_LEAVES], highest[BLOCK_LEAVES];
  for (int k = first; k < leaves; k++) {
    Reach span = reach(bounds, leaf_bounds(&query->b, b->first_leaf + k), view->shift);
    near[k] = span.near, far[k] = span.far;
    lowest[k] = highest[k] = range.first;
  }
  for (int edge = range.first; edge < range.last; edge++)
    for (int k = first; k < leaves; k++) {
      lowest[k] += query->tables[edge] <= near[k];
      highest[k] += query->tables[edge] <= far[k];
    }

  u64 straddling = 0;
  for (int k = first; k < leaves; k++) {
    const i64 whole = lowest[k] == highest[k] && !(view->triangular && k == index);
    straddling |= (u64)!whole << k;
    work->slots[lowest[k]].count += whole * size * MIN(LEAF, b->size - k * LEAF);
    for (int term = 0; term < weighings; term++)
      work->slots[lowest[k]].weights[term] +=
          (Wide)(weights[term] & -whole) * (i64)leaf_weight(&query->b, b->first_leaf + k, term);
  }
  if (!straddling) return;

  load_leaf(query, &query->a, a, index, &work->a);
  for (int term = 0; term < weighings; term++)
    tabulate_subsets(work->a.weights[term].each, work->subsets + term);
  for (u64 left = straddling & ~work->loaded; left; left &= left - 1)
    load_leaf(query, &query->b, b, lowest_bit(left), work->b + lowest_bit(left));
  work->loaded |= straddling;
  for (u64 left = straddling; left; left &= left - 1) {
    int k = lowest_bit(left);
    count_leaf_pair(query, work, view, work->b + k, (Slots){lowest[k], highest[k]}, weighings);
  }
}

// Returns the pairs that it leaves out of the bins, less all that it looked at.
static i64 count_view(const Query *query, Workspace *work, Target target, const View *view) {
  const Slots slots =
      slots_reached(query, every_slot(query), reach(view->a->bounds, view->b->bounds, view->shift));
  const Form form = query->settings.form;
  for (int leaf = 0; leaf * LEAF < view->a->size; leaf++)
    if (has_term(form, SQUARE)) count_leaf(query, work, view, leaf, slots, 2);
    else if (has_term(form, WEIGHT)) count_leaf(query, work, view, leaf, slots, 1);
    else count_leaf(query, work, view, leaf, slots, 0);

  i64 outside = -pair_count(view->a->size, view->b->size, view->triangular);
  for (int slot = slots.first; slot <= slots.last; slot++) {
    const Under sums = work->slots[slot];
    if (!is_bin(query, slot)) outside += sums.count;
    else if (sums.count)
      deposit(query, target, slot - 1, (Tally){sums.count, {sums.weights[0], sums.weights[1]}});
    work->slots[slot] = (Under){0};
  }
  return outside;
}

void count_coarse(const Query *query, Workspace *work, Range *range) {
  Cursor cursor = {.range = range};
  i64 outside = 0;
  for (Tile tile; next_tile(query, &cursor, &tile);) {
    work->loaded = 0, outside += tile_pairs(query, tile);
    for (u32 images = images_of(query, tile); images; images &= images - 1) {
      const View view = {query->a.blocks + tile.a, query->b.blocks + tile.b,
                         tile_shift(query, tile, lowest_bit(images)),
                         tile.same && lowest_bit(images) == NO_IMAGE};
      outside += count_view(query, work, tile.target, &view);
    }
  }
  add_outside(query, outside);
}

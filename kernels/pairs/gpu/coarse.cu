// The coarse kernel on a GPU. A group takes a tile, and boxes settle most of its pairs of leaves
// whole. Teams compare the points of those that straddle an edge.
#include "pairs/gpu/coarse_leaves.cuh"

// Which pairs of a tile's leaves straddle edges, and which.
typedef struct {
  Slots ranges[BLOCK_LEAVES];       // of each first leaf against the whole second block
  u32 straddling[BLOCK_LEAVES][2];  // bit masks of second leaves
  u8 slots[BLOCK_LEAVES][BLOCK_LEAVES][2];
} Survey;

// A group adds up its threads' wide sums in pieces of this many bits, which float64 does exactly.
#define PIECE_BITS 40

typedef struct {
  u32 counts[MAX_SLOTS];
  double pieces[TERM_ROOM][3][WEIGHED ? MAX_SLOTS : 1];
} GroupSums;

// Settles what boxes can into each thread's own sums, and notes the rest.
INLINE void survey_tile(const Query *query, View view, Slots slots, LOCAL Survey *survey,
                        Own *own) {
  GLOBAL const Block *a = view.a, *b = view.b;
  const int leaves_a = CEIL_DIV(a->size, LEAF), leaves_b = CEIL_DIV(b->size, LEAF);
  for (int leaf = THREAD; leaf < leaves_a; leaf += GROUP_SIZE) {
    Slots range = slots_reached(
        query, slots, reach(leaf_bounds(&query->a, a->first_leaf + leaf), b->bounds, view.shift));
    survey->ranges[leaf] = range;
    survey->straddling[leaf][0] = survey->straddling[leaf][1] = 0;
    if (range.first == range.last && !view.triangular) {
      own->counts[range.first] += MIN(LEAF, a->size - leaf * LEAF) * b->size;
      EACH_TERM add_product(own, term, range.first,
                            (i64)leaf_weight(&query->a, a->first_leaf + leaf, term),
                            b->weights[term]);
    }
  }
  group_barrier();
  for (int pair = THREAD; pair < leaves_a * BLOCK_LEAVES; pair += GROUP_SIZE) {
    const int leaf = pair / BLOCK_LEAVES, other = pair % BLOCK_LEAVES;
    Slots range = survey->ranges[leaf];
    if (other >= leaves_b || (view.triangular ? other < leaf : range.first == range.last)) continue;
    const i64 first = a->first_leaf + leaf, second = b->first_leaf + other;
    range = slots_reached(
        query, range,
        reach(leaf_bounds(&query->a, first), leaf_bounds(&query->b, second), view.shift));
    if (range.first == range.last && !(view.triangular && leaf == other)) {
      own->counts[range.first] +=
          MIN(LEAF, a->size - leaf * LEAF) * MIN(LEAF, b->size - other * LEAF);
      EACH_TERM add_product(own, term, range.first, (i64)leaf_weight(&query->a, first, term),
                            (i64)leaf_weight(&query->b, second, term));
    } else {
      survey->slots[leaf][other][0] = range.first, survey->slots[leaf][other][1] = range.last;
      local_add_u32(&survey->straddling[leaf][other / 32], 1u << other % 32);
    }
  }
  group_barrier();
}

INLINE void add_to_group(LOCAL GroupSums *group, const Own *own, int slot) {
  u32 count = own->counts[slot];
#ifdef TEAMS_ARE_WARPS
  count = (u32)team_total(count);
  const bool adds = THREAD % TEAM == 0;
#else
  const bool adds = true;
#endif
  if (!count) return;
  if (adds) local_add_u32(group->counts + slot, count);
  EACH_TERM {
    const Wide sum = own->weights[term][slot];
    const u64 mask = ((u64)1 << PIECE_BITS) - 1;
    double pieces[3] = {(double)(sum.low & mask),
                        (double)((sum.low >> PIECE_BITS | sum.high << (64 - PIECE_BITS)) & mask),
                        (double)((i64)sum.high >> (2 * PIECE_BITS - 64))};
    UNROLLED for (int k = 0; k < 3; k++) {
#ifdef TEAMS_ARE_WARPS
      pieces[k] = team_total(pieces[k]);
#endif
      if (adds) local_add_double(&group->pieces[term][k][slot], pieces[k]);
    }
  }
}

INLINE Tally take_from_group(LOCAL GroupSums *group, int slot) {
  Tally tally = no_pairs();
  tally.count = group->counts[slot], group->counts[slot] = 0;
  EACH_TERM {
    i64 pieces[3];
    for (int k = 0; k < 3; k++)
      pieces[k] = (i64)group->pieces[term][k][slot], group->pieces[term][k][slot] = 0;
    const Wide ends = from_words(pieces[0], (u64)pieces[2] << (2 * PIECE_BITS - 64));
    tally.of[term] = wide_sum(ends, wide_product(pieces[1], (i64)1 << PIECE_BITS));
  }
  return tally;
}

// Every thread of the group must call it.
INLINE void count_view(const Query *query, Target target, View view, LOCAL Survey *survey,
                       LOCAL Listed *listed, LOCAL GroupSums *group) {
  const Slots slots =
      slots_reached(query, every_slot(query), reach(view.a->bounds, view.b->bounds, view.shift));
  Own own;
  for (int slot = slots.first; slot <= slots.last; slot++) {
    own.counts[slot] = 0;
    EACH_TERM own.weights[term][slot] = widened(0);
  }
  survey_tile(query, view, slots, survey, &own);

  for (int leaf = THREAD / TEAM; leaf * LEAF < view.a->size; leaf += TEAMS) {
    u64 left = survey->straddling[leaf][0] | (u64)survey->straddling[leaf][1] << 32;
    if (!left) continue;
    const Leaf first = load_leaf(query, &query->a, view.a, leaf);
    for (; left; left &= left - 1) {
      const int other = lowest_bit(left);
      const Slots range = {survey->slots[leaf][other][0], survey->slots[leaf][other][1]};
      count_leaf_pair(query, view, &first, other, range, listed, &own);
    }
  }

  for (int slot = slots.first; slot <= slots.last; slot++) add_to_group(group, &own, slot);
  group_barrier();
  for (int slot = slots.first + THREAD; slot <= slots.last; slot += GROUP_SIZE)
    if (group->counts[slot]) deposit_slot(query, target, slot, take_from_group(group, slot));
}

KERNEL(GROUP_SIZE, GROUPS_PER_UNIT) count_coarse(QUERY_PARAMETERS) {
  DECLARE_QUERY;
  SHARED Batch batch;
  SHARED Survey survey;
  SHARED Listed listed[TEAMS];
  SHARED GroupSums group;

  for (int slot = THREAD; slot < MAX_SLOTS; slot += GROUP_SIZE) {
    group.counts[slot] = 0;
    EACH_TERM for (int k = 0; k < 3; k++) group.pieces[term][k][slot] = 0;
  }
  const int tiles = select_tiles(&query, first_tile, stop_tile, &batch);
  for (int k = 0; k < tiles; k++) {
    const Tile tile = batch.tiles[k];
    i64 unseen = tile_pairs(&query, tile);  // below 0 where images overlap
    for (u32 images = FORM_PERIODIC ? images_of(&query, tile) : 1u << NO_IMAGE; images;
         images &= images - 1) {
      const int image = lowest_bit(images);
      const View view = {query.a.blocks + tile.a, query.b.blocks + tile.b,
                         tile_shift(&query, tile, image), tile.same && image == NO_IMAGE};
      unseen -= pair_count(view.a->size, view.b->size, view.triangular);
      count_view(&query, tile.target, view, &survey, listed + THREAD / TEAM, &group);
    }
    if (THREAD == 0) add_outside(&query, unseen);
  }
}

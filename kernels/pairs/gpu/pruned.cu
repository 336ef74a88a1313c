// The pruned kernel on a GPU. A group stays for the whole launch, and takes a few tiles at a time.
// A team holds a leaf of a tile's first block, two points to a thread, and meets those points of
// the second that are within its reach. The driver defines DIRECT, for cells that are not kept on
// chip.
#include "pairs/gpu/pruned_cells.cuh"

#define HELD (LEAF / TEAM)

// A team's list of partners, in its leaf's frame. `w` is a partner's place in its block.
typedef struct {
  float4 points[TEAM];
  double weights[FORM_TERMS ? TEAM : 1];
} Listed;

// A leaf against one image of a block.
typedef struct {
  LOCAL const Tile *tile;
  int image, first, size;  // `first` is the leaf's place in its block
  i64 start_a, start_b;    // of this thread's first point, and of the second block
  Frame frame;
  Held held[HELD];
  double weights[HELD];  // times PRODUCT_SCALE
  Surroundings around;
} Meeting;

INLINE void hold_leaf(const Query *query, Meeting *meeting, i64 start, Bounds bounds) {
  const Frame frame = meeting->frame =
      frame_at(query, *meeting->tile, point_at(&query->a, start + meeting->size / 2));
  meeting->start_a = start + THREAD % TEAM;
  UNROLLED for (int r = 0; r < HELD; r++) {
    const i64 point = start + MIN(r * TEAM + THREAD % TEAM, meeting->size - 1);
    const Holding one = holding_of(query, query->settings.form, &frame, point_at(&query->a, point));
    Held *held = meeting->held + r;
    for (int k = 0; k < 3; k++)
      held->at[k] = one.point.at[k], held->sight[k] = one.sight.at[k],
      held->direction[k] = one.direction.at[k];
    held->error = one.error, held->aligned = one.aligned;
    meeting->weights[r] = weight_at(&query->a, point) * PRODUCT_SCALE;
  }
  const Point low = {{bounds.low[0], bounds.low[1], bounds.low[2]}},
              high = {{bounds.high[0], bounds.high[1], bounds.high[2]}};
  meeting->around = surroundings_of(query, &frame, local_point(&frame, low, no_shift()),
                                    local_point(&frame, high, no_shift()));
}

// Adds this thread's pairs with a partner, and sets a bit of `unsure` for each that needs a
// recheck. Only the leaf's points before `met` pair with it. Returns the number added.
INLINE int meet(const Query *query, Cells cells, const Meeting *meeting, float4 partner,
                double weight, int met, u32 bit, u32 *unsure) {
  const Form form = query->settings.form;
  const Real point[3] = {partner.x, partner.y, partner.z};
  int added = 0;
  UNROLLED for (int r = 0; r < HELD; r++) {
    const Guess guess =
        guess_cell(query, form, &meeting->frame, cells.window, meeting->held + r, point);
    const bool exists = met >= LEAF || r * TEAM + THREAD % TEAM < met;
    if (guess.unsure && exists) unsure[r] |= bit;
    if (!(guess.inside && exists)) continue;
    const Terms terms =
        !needs_points(form)
            ? terms_of_product(query, meeting->weights[r] * weight)
            : terms_in_cell(query, form, *meeting->tile, meeting->start_a + r * TEAM,
                            meeting->start_b + float_bits(partner.w),
                            tile_shift(query, *meeting->tile, meeting->image),
                            first_cell(query, cells) + guess.cell);
    add_pair(query, cells, &meeting->tile->target, guess.cell, terms), added++;
  }
  return added;
}

// Returns the pairs that it finds in the window, in either order.
INLINE int recheck_pair(const Query *query, Cells cells, const Meeting *meeting, int r, int j) {
  Terms terms;
  int deposited = 0;
  const int cell =
      recheck(query, query->settings.form, *meeting->tile, meeting->image, cells.window,
              meeting->start_a + r * TEAM, meeting->start_b + j, &terms, &deposited);
  if (cell >= 0) add_pair(query, cells, &meeting->tile->target, cell, terms);
  return cell < 0 ? deposited : 1 + is_mirrored(query, meeting->tile->target);
}

// Returns whether point j of the second block is within reach.
INLINE bool find_partner(const Query *query, const Meeting *meeting, Point shift, int j,
                         float4 *partner) {
  const Local moved =
      local_point(&meeting->frame, point_at(&query->b, meeting->start_b + j), shift);
  partner->x = moved.at[0], partner->y = moved.at[1], partner->z = moved.at[2],
  partner->w = bits_float(j);
  return !is_beyond(&meeting->around, moved.at, true);
}

// Meets the second block's points from `first` to `stop`, which are a team's worth at most. If
// `own`, they are of the held leaf itself. Returns the pairs that this thread finds in the window.
INLINE int meet_points(const Query *query, Cells cells, const Meeting *meeting,
                       LOCAL Listed *listed, int first, int stop, bool own) {
  const Point shift = tile_shift(query, *meeting->tile, meeting->image);
  u32 unsure[HELD] = {0};
  int added = 0, rechecked = 0;
  float4 partner;
#ifdef TEAMS_ARE_WARPS
  const int j = first + THREAD % TEAM;  // the arrays are padded for a short leaf
  const bool near = find_partner(query, meeting, shift, j, &partner) && j < stop;
  const u32 votes = team_ballot(near);
  if (!votes) return 0;
  if (near) listed->points[votes_before(votes)] = partner;
  if (near && FORM_TERMS)
    listed->weights[votes_before(votes)] = weight_at(&query->b, meeting->start_b + j);
  team_barrier();
  const int count = count_bits(votes);
  u32 bit = 1;
  if (own || meeting->size < LEAF) {
#pragma unroll 1
    for (int k = 0; k < count; k++, bit += bit) {
      const int met = own ? (int)float_bits(listed->points[k].w) - meeting->first : meeting->size;
      added += meet(query, cells, meeting, listed->points[k], listed->weights[FORM_TERMS ? k : 0],
                    met, bit, unsure);
    }
  } else {
#pragma unroll 2
    for (int k = 0; k < count; k++, bit += bit)
      added += meet(query, cells, meeting, listed->points[k], listed->weights[FORM_TERMS ? k : 0],
                    LEAF, bit, unsure);
  }
#define PLACE_OF(k) (int)float_bits(listed->points[k].w)
#else
  for (int j = first; j < stop; j++)
    if (find_partner(query, meeting, shift, j, &partner))
      added += meet(query, cells, meeting, partner, weight_at(&query->b, meeting->start_b + j),
                    own ? j - meeting->first : meeting->size, 1u << (j - first), unsure);
#define PLACE_OF(k) (first + (k))
#endif
  for (u64 left = unsure[0] | (u64)unsure[1] << TEAM; left; left &= left - 1)
    rechecked += recheck_pair(query, cells, meeting, lowest_bit(left) / TEAM,
                              PLACE_OF(lowest_bit(left) % TEAM));
#ifdef TEAMS_ARE_WARPS
  team_barrier();
#endif
  return added * (1 + is_mirrored(query, meeting->tile->target)) + rechecked;
}

INLINE u64 leaves_in_reach(const Query *query, Bounds bounds, GLOBAL const Block *b, Point shift) {
  if (out_of_reach(&query->settings, bounds, b->bounds, shift)) return 0;
#define IS_NEAR(k)         \
  ((k) * LEAF < b->size && \
   !out_of_reach(&query->settings, bounds, leaf_bounds(&query->b, b->first_leaf + (k)), shift))
  u64 near = 0;
#ifdef TEAMS_ARE_WARPS
  for (int k = 0; k * LEAF < b->size; k += TEAM)
    near |= (u64)team_ballot(IS_NEAR(k + THREAD % TEAM)) << k;
#else
  for (int k = 0; k < BLOCK_LEAVES; k++) near |= (u64)IS_NEAR(k) << k;
#endif
  return near;
}

// Returns the pairs that this thread finds in the window.
INLINE int count_leaf(const Query *query, Cells cells, LOCAL const Tile *tile, u32 images,
                      int index, LOCAL Listed *listed) {
  GLOBAL const Block *a = query->a.blocks + tile->a, *b = query->b.blocks + tile->b;
  Meeting meeting;
  meeting.tile = tile, meeting.first = index * LEAF, meeting.start_b = b->start;
  meeting.size = MIN(LEAF, a->size - meeting.first);
  int found = 0;
  for (; images; images &= images - 1) {
    meeting.image = FORM_PERIODIC ? lowest_bit(images) : NO_IMAGE;
    const bool triangular = tile->same && meeting.image == NO_IMAGE;
    const Bounds bounds = leaf_bounds(&query->a, a->first_leaf + index);
    u64 left = leaves_in_reach(query, bounds, b, tile_shift(query, *tile, meeting.image));
    if (triangular) left = left >> index << index;
    if (left) hold_leaf(query, &meeting, a->start + meeting.first, bounds);
    for (; left; left &= left - 1) {
      const int leaf = lowest_bit(left), stop = MIN((leaf + 1) * LEAF, b->size);
#pragma unroll 1
      for (int first = leaf * LEAF; first < stop; first += TEAM)
        found += meet_points(query, cells, &meeting, listed, first, MIN(first + TEAM, stop),
                             triangular && leaf == index);
    }
  }
  return found;
}

// The tiles that a group has taken.
typedef struct {
  Batch batch;
  u32 images[BATCH];
  i64 first;
  int count;
  u32 next_leaf;
} Taken;

// Batches shrink towards the end, so that the groups finish together. `progress` counts the tiles
// that all groups have taken.
INLINE void take_tiles(const Query *query, i64 first, i64 stop, GLOBAL u64 *progress,
                       bool first_window, LOCAL Taken *taken) {
  group_barrier();
  if (THREAD == 0) {
    const i64 left = stop - first - (i64)global_add(progress, 0);
    const int size = (int)MIN(MAX(left / (3 * GROUPS), 1), BATCH);
    taken->first = first + (i64)global_add(progress, size);
    taken->count = (int)MIN(MAX(stop - taken->first, 0), size);
  }
  group_barrier();
  if (THREAD < taken->count) {
    const Tile tile = tile_in(query, strip_of(query, taken->first + THREAD), taken->first + THREAD);
    taken->batch.tiles[THREAD] = tile, taken->images[THREAD] = images_of(query, tile);
    if (first_window) add_outside(query, tile_pairs(query, tile));
  }
  group_barrier();
}

INLINE int next_leaf(LOCAL Taken *taken, int last) {
#ifdef TEAMS_ARE_WARPS
  return TEAMS + team_first(THREAD % TEAM ? 0 : local_add_u32(&taken->next_leaf, 1u));
#else
  return last + TEAMS;
#endif
}

KERNEL(GROUP_SIZE, GROUPS_PER_UNIT)
count_pruned(QUERY_PARAMETERS, GLOBAL u64 *progress, int first_bin, int bins,
             int copies SCRATCH_PARAMETER) {
  DECLARE_SCRATCH;
  DECLARE_QUERY;
  SHARED Taken taken;
  SHARED Listed listed[TEAMS];

  const Cells cells = {(LOCAL u32 *)scratch,
                       {first_bin, bins},
                       copies,
                       bins * second_bins(&query, query.settings.form) * copies};
  for (int word = THREAD; word < cells.size * (1 + 2 * count_bits((u32)FORM_TERMS));
       word += GROUP_SIZE)
    cells.words[word] = 0;
  SHARED Target target;  // of the cells
  int unflushed = 0;     // tiles, of which 255 cannot overflow a count
  i64 found = 0;
  while (take_tiles(&query, first_tile, stop_tile, progress, first_bin == 0, &taken), taken.count) {
    for (int first = 0, stop; first < taken.count; first = stop) {
      LOCAL const Tile *tiles = taken.batch.tiles + first;
      int leaves = 0;
      for (stop = first;
           stop < taken.count && same_target(taken.batch.tiles[stop].target, tiles->target); stop++)
        leaves = MAX(leaves, CEIL_DIV(query.a.blocks[taken.batch.tiles[stop].a].size, LEAF));
      if (unflushed && (unflushed + stop - first > 255 || !same_target(target, tiles->target)))
        flush_cells(&query, cells, target), unflushed = 0;
      unflushed += stop - first;
      group_barrier();
      if (THREAD == 0) target = tiles->target, taken.next_leaf = 0;
      group_barrier();
      for (int item = THREAD / TEAM; item < (stop - first) * leaves;
           item = next_leaf(&taken, item)) {
        const int k = item / leaves, leaf = item % leaves;
        if (leaf * LEAF < query.a.blocks[tiles[k].a].size)
          found += count_leaf(&query, cells, tiles + k, taken.images[first + k], leaf,
                              listed + THREAD / TEAM);
      }
    }
  }
  if (unflushed) flush_cells(&query, cells, target);
#ifdef TEAMS_ARE_WARPS
  found = (i64)team_total((double)found) * (THREAD % TEAM == 0);
#endif
  add_outside(&query, -found);
}

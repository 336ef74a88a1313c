// The points of an index, and the tiles that a query numbers among its blocks.
#pragma once
#include "pairs/policies/metric.h"

// Of a point that has none: 1, in a block whose exponent is 1 - WEIGHT_BITS.
#define UNIT_WEIGHT ((double)((i64)1 << (WEIGHT_BITS - 1)))

// Where a tile's pairs are summed. A row that it does not have is -1.
typedef struct {
  i64 rows[2][2];  // two for the pairs as they are, and two for their mirror images
  i64 exponent;    // of its two blocks' weights, above the query's lowest
} Target;

typedef struct {
  i32 a, b, order;
  bool same;  // the blocks are one
  Target target;
} Tile;

INLINE Point point_at(const Points *points, i64 index) {
  Point point;
  for (int axis = 0; axis < 3; axis++)
    point.at[axis] = points->xyz[axis * points->sizes.points + index];
  return point;
}

INLINE double weight_at(const Points *points, i64 index) {
  return points->sizes.weighted ? points->weights[index] : UNIT_WEIGHT;
}

INLINE GLOBAL const u64 *attributes_at(const Points *points, i64 index) {
  return points->attributes + index * points->sizes.attribute_words;
}

// A weight itself, or its square as another whole number of at most WEIGHT_BITS bits.
INLINE double raised(double weight, int term) {
  return term == WEIGHT ? weight : (weight * weight * (0.5 / UNIT_WEIGHT) + 0x1p52) - 0x1p52;
}

INLINE double squared_distance(const Query *query, i64 i, i64 j, Point shift) {
  const Point d = difference(point_at(&query->a, i), point_at(&query->b, j), shift);
  return dot(d, d);
}

INLINE Bounds leaf_bounds(const Points *points, i64 leaf) {
  Bounds bounds;
  for (int axis = 0; axis < 3; axis++) {
    bounds.low[axis] = points->leaves[axis * points->sizes.leaves + leaf];
    bounds.high[axis] = points->leaves[(3 + axis) * points->sizes.leaves + leaf];
  }
  return bounds;
}

// Of the leaves that hold a block's points from `start` to `stop`.
INLINE Bounds bounds_of(const Points *points, GLOBAL const Block *block, int start, int stop) {
  Bounds bounds = leaf_bounds(points, block->first_leaf + start / LEAF);
  for (int from = start + LEAF; from < stop; from += LEAF)
    bounds = joined(bounds, leaf_bounds(points, block->first_leaf + from / LEAF));
  return bounds;
}

// The sum of its weights, each `raised`.
INLINE double leaf_weight(const Points *points, i64 leaf, int term) {
  return points->leaves[(6 + term) * points->sizes.leaves + leaf];
}

INLINE i64 strip_of(const Query *query, i64 tile) {
  i64 low = 0, high = query->settings.strip_count;
  while (high - low > 1) {
    i64 middle = (low + high) / 2;
    if (query->strips[middle].first_tile <= tile) low = middle;
    else high = middle;
  }
  return low;
}

// From the labels of a pair's first point and its second.
INLINE void find_rows(const Query *query, Strip strip, i64 first, i64 second, i64 *rows) {
  rows[0] = strip.first_row, rows[1] = -1;
  if (query->settings.rows == ROWS_BY_LABEL) rows[0] += first * strip.row_width + second;
  if (query->settings.rows == ROWS_BY_REGION) {
    rows[0] += first == second ? first : strip.row_width + first;
    if (first != second) rows[1] = strip.first_row + 2 * strip.row_width + second;
  }
}

INLINE Tile tile_in(const Query *query, i64 strip_index, i64 number) {
  Strip strip = query->strips[strip_index];
  Tile tile = {strip.a,
               strip.first_b + (i32)(number - strip.first_tile),
               strip.order,
               false,
               {{{-1, -1}, {-1, -1}}, 0}};
  GLOBAL const Block *a = query->a.blocks + tile.a, *b = query->b.blocks + tile.b;
  const bool swapped =
      strip.order == A_SECOND || (strip.order == LOWER_FIRST && a->label > b->label);
  tile.same = query->settings.one_shard && tile.a == tile.b;
  tile.target.exponent = a->exponent + b->exponent - query->settings.lowest_exponent;
  find_rows(query, strip, (swapped ? b : a)->label, (swapped ? a : b)->label, tile.target.rows[0]);
  if (query->settings.form.axes != ONE_AXIS && strip.order == MIRRORED) {
    if (a->set != b->set) strip.first_row += 3 * strip.row_width;  // see Product.both_orders
    find_rows(query, strip, b->label, a->label, tile.target.rows[1]);
  }
  return tile;
}

INLINE bool same_target(Target one, Target other) {
  return one.rows[0][0] == other.rows[0][0] && one.rows[0][1] == other.rows[0][1] &&
         one.rows[1][0] == other.rows[1][0] && one.exponent == other.exponent;
}

INLINE i64 pair_count(i64 size_a, i64 size_b, bool same) {
  return same ? size_a * (size_a - 1) / 2 : size_a * size_b;
}

INLINE i64 tile_pairs(const Query *query, Tile tile) {
  const i64 pairs =
      pair_count(query->a.blocks[tile.a].size, query->b.blocks[tile.b].size, tile.same);
  return tile.order == MIRRORED ? 2 * pairs : pairs;
}

INLINE GLOBAL const Box *box_of(const Query *query, Tile tile) {
  return query->a.boxes + query->a.blocks[tile.a].set;
}

// The images of block b that a tile meets. A block's pairs with one image of itself are those with
// the opposite image, so it meets only half of them.
INLINE u32 images_of(const Query *query, Tile tile) {
  const u32 images =
      images_in_reach(&query->settings, box_of(query, tile), query->a.blocks[tile.a].bounds,
                      query->b.blocks[tile.b].bounds);
  return tile.same ? images >> NO_IMAGE << NO_IMAGE : images;
}

INLINE Point tile_shift(const Query *query, Tile tile, int image) {
  return query->settings.form.periodic ? shift_of(box_of(query, tile), image) : no_shift();
}

INLINE Reach tile_reach(const Query *query, Tile tile, Point shift) {
  return reach(query->a.blocks[tile.a].bounds, query->b.blocks[tile.b].bounds, shift);
}

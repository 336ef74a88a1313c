// A query's tiles as every device sees them, and the contract's arithmetic.
// Python reads these constants and structs from this file.
#pragma once
#include "dialect/dialect.h"

#define LEAF 64          // points in a leaf; the last of a block may have fewer
#define BLOCK_LEAVES 64  // leaves in the largest block
#define COARSE_BINS 128  // the most that a coarse kernel takes

enum { ROWS_TOTAL, ROWS_BY_LABEL, ROWS_BY_REGION };

typedef struct {
  double x, y, z;
} Point;
typedef struct {
  double low[3], high[3];
} Bounds;

typedef struct {
  Bounds bounds;
  double weight;
  i64 start, first_leaf;
  i32 size, label;
} Block;

// The tiles that pair block `a` with consecutive blocks, up to the next strip's first tile.
typedef struct {
  i64 first_tile, first_row;
  i32 a, first_b;
  i64 row_width;
} Strip;

typedef struct {
  double box[3];  // zeros in open space
  double first_edge;
  double per_width;   // 1 / width of equal bins, and 0 for unequal ones
  double unevenness;  // the farthest that an edge lies from its place among equal ones, in widths
  double scale;       // a power of two that brings the middle edge near 1; 0 if none is safe
  i64 point_stride, leaf_stride, strip_count;
  i32 bins, rows, single, weighted, offsets, periodic;
  i64 u16;  // coordinates, edges and the box are whole numbers, and coordinates fit 16 bits
} Settings;

typedef struct {
  Settings settings;
  GLOBAL const double *xyz;  // [axis][point]
  GLOBAL const double *weights;
  GLOBAL const double *leaves;  // [low x, y, z, high x, y, z, sum of w, sum of |w|][leaf]
  GLOBAL const Block *blocks;
  GLOBAL const Strip *strips;
  GLOBAL const double *squared_edges;
} Plan;

// A point while it is sorted. Any order gives the same counts, so float32 is good enough, and
// one vector move swaps it.
typedef struct {
  float xyz[3];
  u32 row;  // in its set
} Record;

// The caller's array, with its strides in bytes.
typedef struct {
  GLOBAL const char *data;
  i64 row_stride, axis_stride;
} Source;

// The tile range that a CPU's threads share out.
typedef struct {
  i64 next, stop, threads;
  i64 cancelled;  // set from Python, while the threads work
} Range;

// Where a tile's pairs are summed; `second` is -1 if there is only one row.
typedef struct {
  i64 first, second;
} Rows;

typedef struct {
  i32 a, b;
  Rows rows;
} Tile;

// Slot 0 is below the first edge, slot k + 1 is bin k, and slot bins + 1 is past the last edge.
typedef struct {
  int first, last;
} Slots;

// The least and the greatest squared distance between the points of two boxes.
typedef struct {
  double near, far;
} Reach;

INLINE i64 strip_of(const Plan *plan, i64 tile) {
  i64 low = 0, high = plan->settings.strip_count;
  while (high - low > 1) {
    i64 middle = (low + high) / 2;
    if (plan->strips[middle].first_tile <= tile) low = middle;
    else high = middle;
  }
  return low;
}

INLINE Tile tile_in(const Plan *plan, i64 strip_index, i64 number) {
  Strip strip = plan->strips[strip_index];
  Tile tile = {strip.a, strip.first_b + (i32)(number - strip.first_tile), {strip.first_row, -1}};
  i64 a = plan->blocks[tile.a].label, b = plan->blocks[tile.b].label;
  if (plan->settings.rows == ROWS_BY_LABEL) tile.rows.first += a * strip.row_width + b;
  if (plan->settings.rows == ROWS_BY_REGION) {
    tile.rows.first += a == b ? a : strip.row_width + a;
    if (a != b) tile.rows.second = strip.first_row + 2 * strip.row_width + b;
  }
  return tile;
}

INLINE i64 pair_count(i64 size_a, i64 size_b, bool same) {
  return same ? size_a * (size_a - 1) / 2 : size_a * size_b;
}

INLINE i64 tile_pairs(const Plan *plan, Tile tile) {
  return pair_count(plan->blocks[tile.a].size, plan->blocks[tile.b].size, tile.a == tile.b);
}

INLINE double coordinate(const Plan *plan, int axis, i64 point) {
  return plan->xyz[axis * plan->settings.point_stride + point];
}

INLINE double separation(const Plan *plan, int axis, double a, double b, bool periodic) {
  if (!periodic) return a - b;
  double direct = fabs(a - b), around = plan->settings.box[axis] - direct;
  return MIN(direct, around);
}

INLINE Point point_at(const Plan *plan, i64 index) {
  Point point = {coordinate(plan, 0, index), coordinate(plan, 1, index),
                 coordinate(plan, 2, index)};
  return point;
}

// The definition of a pair's squared distance.
INLINE double squared_distance_between(const Plan *plan, Point a, Point b, bool periodic) {
  double dx = separation(plan, 0, a.x, b.x, periodic);
  double dy = separation(plan, 1, a.y, b.y, periodic);
  double dz = separation(plan, 2, a.z, b.z, periodic);
  return (dx * dx + dy * dy) + dz * dz;
}

INLINE double squared_distance(const Plan *plan, i64 i, i64 j, bool periodic) {
  return squared_distance_between(plan, point_at(plan, i), point_at(plan, j), periodic);
}

INLINE double pair_weight(const Plan *plan, i64 i, i64 j) {
  return plan->settings.weighted ? plan->weights[i] * plan->weights[j] : 0;
}

INLINE Bounds leaf_bounds(const Plan *plan, i64 leaf) {
  Bounds bounds;
  for (int axis = 0; axis < 3; axis++) {
    bounds.low[axis] = plan->leaves[axis * plan->settings.leaf_stride + leaf];
    bounds.high[axis] = plan->leaves[(3 + axis) * plan->settings.leaf_stride + leaf];
  }
  return bounds;
}

// Of the leaves that hold a block's points from `start` to `stop`.
INLINE Bounds bounds_of(const Plan *plan, GLOBAL const Block *block, int start, int stop) {
  Bounds bounds = leaf_bounds(plan, block->first_leaf + start / LEAF);
  for (int from = start + LEAF; from < stop; from += LEAF) {
    Bounds leaf = leaf_bounds(plan, block->first_leaf + from / LEAF);
    for (int axis = 0; axis < 3; axis++) {
      bounds.low[axis] = MIN(bounds.low[axis], leaf.low[axis]);
      bounds.high[axis] = MAX(bounds.high[axis], leaf.high[axis]);
    }
  }
  return bounds;
}

INLINE double leaf_weight(const Plan *plan, i64 leaf) {
  return plan->leaves[6 * plan->settings.leaf_stride + leaf];
}

INLINE double leaf_absolute_weight(const Plan *plan, i64 leaf) {
  return plan->leaves[7 * plan->settings.leaf_stride + leaf];
}

INLINE double centre(Bounds bounds, int axis) {
  return 0.5 * bounds.low[axis] + 0.5 * bounds.high[axis];
}

// Far from the origin, rounding can put the centre well off the middle.
INLINE double half_side(Bounds bounds, int axis) {
  return MAX(bounds.high[axis] - centre(bounds, axis), centre(bounds, axis) - bounds.low[axis]);
}

// Rounding is monotonic, and these are the definition's operations in the definition's order.
// So the bounds hold for every pair's rounded distance, with no margin.
INLINE Reach reach(const Plan *plan, Bounds a, Bounds b, bool periodic) {
  Reach sum = {0, 0};
  for (int axis = 0; axis < 3; axis++) {
    double ahead = a.low[axis] - b.high[axis], behind = b.low[axis] - a.high[axis];
    double gap = MAX(ahead, behind), far = -MIN(ahead, behind), near = MAX(gap, 0.0);
    if (periodic) {
      double side = plan->settings.box[axis], near_around = side - far, far_around = side - near;
      near = MIN(near, near_around);
      far = MIN(far, far_around);
    }
    sum.near += near * near;
    sum.far += far * far;
  }
  return sum;
}

// The slot of a squared distance that is known to lie within `range`.
INLINE int search_slot(const Plan *plan, Slots range, double d2) {
  int slot = range.first, edges = range.last - range.first;
  for (; edges > 1; edges -= edges / 2)
    slot += edges / 2 & -(int)(plan->squared_edges[slot + edges / 2 - 1] <= d2);  // with no branch
  return slot + (edges && plan->squared_edges[slot] <= d2);
}

INLINE Slots every_slot(const Plan *plan) {
  Slots all = {0, plan->settings.bins + 1};
  return all;
}

INLINE Slots slots_reached(const Plan *plan, Slots range, Reach span) {
  Slots slots = {search_slot(plan, range, span.near), search_slot(plan, range, span.far)};
  return slots;
}

INLINE bool misses_bins(const Plan *plan, Reach span) {
  return span.near >= plan->squared_edges[plan->settings.bins] || span.far < plan->squared_edges[0];
}

INLINE Reach tile_reach(const Plan *plan, Tile tile, bool periodic) {
  return reach(plan, plan->blocks[tile.a].bounds, plan->blocks[tile.b].bounds, periodic);
}

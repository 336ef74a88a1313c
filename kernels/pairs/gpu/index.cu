// Sorts one set of points in k-d order on a GPU, and fills its blocks. Between launches the host
// has the keys sorted. A key's lowest bits are its point's row; above those are first the point's
// group, and then, level by level, the range that is being halved and the point's place across it.
#include "pairs/index/source.h"

#define SAMPLES 32  // tell a range's longest side

// The arrays are contiguous, and `given` has a bit each for weights, labels and attributes.
#define SET_PARAMETERS                                                                    \
  GLOBAL const char *xyz, GLOBAL const char *weights, GLOBAL const i32 *labels,           \
      GLOBAL const u64 *attributes, GLOBAL const i32 *classes, i64 rows, i64 class_count, \
      int given, int row_bits, GLOBAL u64 *keys
#define DECLARE_SOURCE                                 \
  const GivenSet source = {xyz,                        \
                           given & 1 ? weights : 0,    \
                           given & 2 ? labels : 0,     \
                           given & 4 ? attributes : 0, \
                           classes,                    \
                           rows,                       \
                           24,                         \
                           8,                          \
                           8,                          \
                           class_count}
#define ROW_OF(key) (i64)((key) & (((u64)1 << row_bits) - 1))

KERNEL(GROUP_SIZE, 1) key_by_group(SET_PARAMETERS) {
  DECLARE_SOURCE;
  const i64 row = (i64)GROUP * GROUP_SIZE + THREAD;
  if (row < rows) keys[row] = (u64)group_of(&source, row) << row_bits | row;
}

// How the points of a range are placed across it.
typedef struct {
  double low, per_length;
  u64 name;  // rises from range to range
  int axis;
} Ruler;

// A group takes a block. `groups` has, for each block, its group's first and last block.
KERNEL(GROUP_SIZE, 1)
key_by_place(SET_PARAMETERS, POINTS_PARAMETERS(shard_), i64 first_block, GLOBAL const i32 *groups,
             i64 block_size, int level, int place_bits, GLOBAL u64 *new_keys) {
  DECLARE_SOURCE;
  SHARED Ruler rulers[BLOCK_LEAVES];
  GLOBAL const Block *blocks = shard_blocks + first_block, *block = blocks + GROUP;
  GLOBAL const Block *first = blocks + groups[2 * GROUP], *last = blocks + groups[2 * GROUP + 1];
  GLOBAL const Box *box = shard_boxes + block->set;
  const double most = (double)(((u64)1 << place_bits) - 1);
  if (THREAD * LEAF < block->size) {
    i64 start = first->start, stop = last->start + last->size;
    for (int k = 0; k < level && stop - start > LEAF; k++) {
      const i64 middle = halfway(start, stop, block_size);
      if (block->start + THREAD * LEAF < middle) stop = middle;
      else start = middle;
    }
    Bounds bounds = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (int k = 0; k < SAMPLES; k++) {
      const Point at = point_in_box(
          &source, box,
          ROW_OF(keys[start - blocks->start + (stop - start) * (2 * k + 1) / (2 * SAMPLES)]));
      const Bounds one = {{at.at[0], at.at[1], at.at[2]}, {at.at[0], at.at[1], at.at[2]}};
      bounds = joined(bounds, one);
    }
    Ruler ruler = {
        0, 0, (u64)(first->first_leaf - blocks->first_leaf + (start - first->start) / LEAF), 0};
    double longest = 0;
    for (int axis = 0; axis < 3; axis++) {
      const double side = bounds.high[axis] - bounds.low[axis];
      if (side <= longest) continue;
      longest = side, ruler.axis = axis;  // with room for the points that the sample missed
      ruler.low = bounds.low[axis] - side / 2, ruler.per_length = most / 2 / side;
    }
    rulers[THREAD] = ruler;
  }
  group_barrier();
  for (int k = THREAD; k < block->size; k += GROUP_SIZE) {
    const i64 place = block->start - blocks->start + k, row = ROW_OF(keys[place]);
    const Ruler ruler = rulers[k / LEAF];
    const double x =
        (component(point_in_box(&source, box, row), ruler.axis) - ruler.low) * ruler.per_length;
    new_keys[place] =
        (ruler.name << place_bits | (u64)(x > 0 ? MIN(x, most) : 0)) << row_bits | row;
  }
}

KERNEL(GROUP_SIZE, 1)
fill_blocks(SET_PARAMETERS, POINTS_PARAMETERS(shard_), i64 first_block, GLOBAL u32 *order) {
  DECLARE_SOURCE;
  const Points points = POINTS_FROM(shard_);
  GLOBAL Block *block = (GLOBAL Block *)shard_blocks + first_block + GROUP;
  const Scaling scaling = scaling_of(block);
  for (i64 place = block->start + THREAD; place < block->start + block->size; place += GROUP_SIZE) {
    const i64 row = ROW_OF(keys[place - shard_blocks[first_block].start]);
    fill_point(&points, &source, shard_boxes + block->set, scaling, place, row);
    order[place] = (u32)row;
  }
  group_barrier();
  if (THREAD * LEAF < block->size) measure_leaf(&points, block, THREAD);
  group_barrier();
  if (THREAD == 0) measure_block(&points, block);
}

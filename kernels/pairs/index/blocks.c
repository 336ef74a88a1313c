// Cuts a set of points into blocks, and fills them once it is sorted.
#include "pairs/index/source.h"

void count_exponents(const GivenSet *source, i64 start, i64 stop, i64 *counts) {
  for (i64 row = start; row < stop; row++) counts[exponent_of(given_weight(source, row))]++;
}

void count_groups(const GivenSet *source, i64 start, i64 stop, i64 *counts) {
  for (i64 row = start; row < stop; row++) counts[group_of(source, row)]++;
}

void find_groups(const GivenSet *source, const u32 *rows, i64 count, i64 *groups) {
  for (i64 k = 0; k < count; k++) groups[k] = group_of(source, rows[k]);
}

void wrap_points(const GivenSet *source, const Box *box, double *xyz) {
  for (i64 row = 0; row < source->rows; row++) {
    const Point point = point_in_box(source, box, row);
    memcpy(xyz + 3 * row, &point, sizeof point);
  }
}

// Full blocks for each group of a set, then one for its remainder. `next` says where they start,
// and is left at the next set's. Returns their number.
i64 cut_blocks(const GivenSet *source, const i64 *sizes, i64 groups, const i32 *exponents,
               i64 block_size, Block *next, Block *blocks) {
  i64 count = 0;
  for (i64 group = 0; group < groups; group++)
    for (i64 left = sizes[group]; left > 0; left -= block_size) {
      next->size = (i32)MIN(left, block_size), next->label = (i32)(group / source->class_count);
      next->exponent = exponents[group % source->class_count];
      blocks[count++] = *next;
      next->start += next->size, next->first_leaf += CEIL_DIV(next->size, LEAF);
    }
  next->set++;
  return count;
}

// Writes some blocks of one set into a shard's own arrays: their points, weights and boxes.
void fill_blocks(const Points *shard, const GivenSet *given, const u32 *order, i64 first,
                 i64 stop) {
  const Points points = *shard;  // which the compiler knows that no store changes
  const GivenSet source = *given;
  for (Block *block = (Block *)points.blocks + first; block < points.blocks + stop; block++) {
    const i64 end = block->start + block->size;
    const Scaling scaling = scaling_of(block);
    const Box box = points.boxes[block->set];
    for (i64 k = block->start; k < end; k++) {
      const i64 soon = order[MIN(k + 24, end - 1)];
      __builtin_prefetch(source.xyz + soon * source.row_stride);
      if (source.weights) __builtin_prefetch(source.weights + soon * source.weight_stride);
      fill_point(&points, &source, &box, scaling, k, order[k]);
    }
    for (int leaf = 0; leaf * LEAF < block->size; leaf++) measure_leaf(&points, block, leaf);
    measure_block(&points, block);
  }
}

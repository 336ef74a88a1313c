// Cuts a set of points into blocks, and fills them once it is sorted.
#include "pairs/index/source.h"

void count_exponents(const Source *source, i64 start, i64 stop, i64 *counts) {
  for (i64 row = start; row < stop; row++) counts[exponent_of(given_weight(source, row))]++;
}

void count_groups(const Source *source, i64 start, i64 stop, i64 *counts) {
  for (i64 row = start; row < stop; row++) counts[group_of(source, row)]++;
}

void find_groups(const Source *source, const u32 *rows, i64 count, i64 *groups) {
  for (i64 k = 0; k < count; k++) groups[k] = group_of(source, rows[k]);
}

void wrap_points(const Source *source, const Box *box, double *xyz) {
  for (i64 row = 0; row < source->rows; row++) {
    const Point point = point_in_box(source, box, row);
    memcpy(xyz + 3 * row, &point, sizeof point);
  }
}

// Full blocks for each group of a set, then one for its remainder. `next` says where they start,
// and is left at the next set's. Returns their number.
i64 cut_blocks(const Source *source, const i64 *sizes, i64 groups, const i32 *exponents,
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

static void measure_block(const Points *points, Block *block) {
  const i64 stride = points->sizes.leaves, end = block->start + block->size;
  block->weights[WEIGHT] = block->weights[SQUARE] = 0;
  for (i64 start = block->start, leaf = block->first_leaf; start < end; start += LEAF, leaf++) {
    const i64 stop = MIN(start + LEAF, end);
    double *row = (double *)points->leaves + leaf;
    for (int axis = 0; axis < 3; axis++) {
      const double *values = points->xyz + axis * points->sizes.points;
      double least = values[start], most = least;
      for (i64 k = start; k < stop; k++) least = MIN(least, values[k]), most = MAX(most, values[k]);
      row[axis * stride] = least, row[(3 + axis) * stride] = most;
    }
    for (int term = WEIGHT; term <= SQUARE; term++) {
      double sum = points->sizes.weighted ? 0 : raised(UNIT_WEIGHT, term) * (stop - start);
      for (i64 k = start; points->sizes.weighted && k < stop; k++)
        sum += raised(points->weights[k], term);
      row[(6 + term) * stride] = sum, block->weights[term] += (i64)sum;
    }
  }
  block->bounds = bounds_of(points, block, 0, block->size);
}

// Writes some blocks of one set into a shard's own arrays: their points, weights and boxes.
void fill_blocks(const Points *points, const Source *source, const u32 *order, i64 first,
                 i64 stop) {
  const int words = points->sizes.bit_words;
  for (Block *block = (Block *)points->blocks + first; block < points->blocks + stop; block++) {
    const i64 end = block->start + block->size;
    for (i64 k = block->start; k < end; k++) {
      __builtin_prefetch(source->xyz + order[MIN(k + 16, end - 1)] * source->row_stride);
      const Point point = point_in_box(source, points->boxes + block->set, order[k]);
      for (int axis = 0; axis < 3; axis++)
        ((double *)points->xyz)[axis * points->sizes.points + k] = point.at[axis];
    }
    // In two steps, since the whole factor may be beyond float64.
    const double half = ldexp(1, -block->exponent / 2),
                 rest = ldexp(1, -block->exponent + block->exponent / 2);
    for (i64 k = block->start; points->sizes.weighted && k < end; k++)
      ((double *)points->weights)[k] =
          (given_weight(source, order[k]) * half * rest + 0x1.8p52) - 0x1.8p52;
    for (i64 k = block->start; words && k < end; k++)
      memcpy((u64 *)points->bits + k * words, source->bits + (i64)order[k] * words, 8 * words);
    measure_block(points, block);
  }
}

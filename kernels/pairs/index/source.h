// Reads a set of points as the caller holds it, and writes it into a shard, on a CPU or a GPU.
#pragma once
#include "pairs/tiles.h"

// Into [0, side).
INLINE double wrapped(double x, double side) {
  if (x >= 0 && x < side) return x;
  x = fmod(x, side);
  if (x < 0) x += side;
  return x < side ? x : 0;
}

// Whole vectors are taken away until a point is in the box, or all but. Once is enough unless it
// was some 1e12 boxes away.
INLINE Point wrapped_in_triclinic(Point point, GLOBAL const Box *box) {
  ROLLED for (int turn = 0; turn < 40; turn++) {
    Point steps = times(point, box->inverse);
    bool inside = true;
    for (int k = 0; k < 3; k++) {
      inside &= fabs(steps.at[k] - 0.5) < 0.5001;
      steps.at[k] = floor(steps.at[k]);
    }
    if (inside) return point;
    point = difference(times(steps, box->vectors), point, no_shift());
  }
  return no_shift();
}

INLINE Point point_in_box(const GivenSet *source, GLOBAL const Box *box, i64 row) {
  Point point;
  for (int axis = 0; axis < 3; axis++)
    point.at[axis] = *(GLOBAL const double *)(source->xyz + row * source->row_stride +
                                              axis * source->axis_stride);
  if (!box->periodic) return point;
  if (box->triclinic) return wrapped_in_triclinic(point, box);
  for (int axis = 0; axis < 3; axis++)
    point.at[axis] = wrapped(point.at[axis], box->vectors[axis][axis]);
  return point;
}

INLINE double given_weight(const GivenSet *source, i64 row) {
  return source->weights ? *(GLOBAL const double *)(source->weights + row * source->weight_stride)
                         : 1;
}

// The binary exponent plus EXPONENT_BIAS, or 0 for a weight of 0.
INLINE int exponent_of(double weight) {
  const int stored = double_bits(weight) >> 52 & 0x7ff;
  return stored ? stored - 1023 + EXPONENT_BIAS : weight != 0 ? ilogb(weight) + EXPONENT_BIAS : 0;
}

// Blocks never mix labels, nor classes of weights.
INLINE i64 group_of(const GivenSet *source, i64 row) {
  const i64 label = source->labels ? source->labels[row] : 0;
  if (source->class_count == 1) return label;
  return label * source->class_count + source->classes[exponent_of(given_weight(source, row))];
}

// Where a range of points is halved: at a whole number of blocks or, within one, at a power of two.
INLINE i64 halfway(i64 start, i64 stop, i64 block) {
  i64 unit = block;
  while (unit >= stop - start) unit /= 2;
  return start + CEIL_DIV(CEIL_DIV(stop - start, unit), 2) * unit;
}

// What makes whole numbers of a block's weights. It has two factors, since their product may be
// beyond float64.
typedef struct {
  double first, second;
} Scaling;

INLINE Scaling scaling_of(GLOBAL const Block *block) {
  const int half_way = block->exponent / 2;
  const Scaling scaling = {ldexp(1.0, -half_way), ldexp(1.0, half_way - block->exponent)};
  return scaling;
}

// Puts a row of the source at a place in the shard.
INLINE void fill_point(const Points *points, const GivenSet *source, GLOBAL const Box *box,
                       Scaling scaling, i64 place, i64 row) {
  const Point point = point_in_box(source, box, row);
  for (int axis = 0; axis < 3; axis++)
    ((GLOBAL double *)points->xyz)[axis * points->sizes.points + place] = point.at[axis];
  if (points->sizes.weighted) {
    const double weight = given_weight(source, row) * scaling.first * scaling.second;
    ((GLOBAL double *)points->weights)[place] = (weight + 0x1.8p52) - 0x1.8p52;
  }
  for (int words = points->sizes.attribute_words, word = 0; word < words; word++)
    ((GLOBAL u64 *)points->attributes)[place * words + word] =
        source->attributes ? source->attributes[row * words + word] : 0;
}

INLINE void measure_leaf(const Points *points, GLOBAL const Block *block, int index) {
  const i64 stride = points->sizes.leaves, start = block->start + index * LEAF;
  const int size = MIN(LEAF, block->size - index * LEAF);
  GLOBAL double *row = (GLOBAL double *)points->leaves + block->first_leaf + index;
  for (int axis = 0; axis < 3; axis++) {
    GLOBAL const double *values = points->xyz + axis * points->sizes.points + start;
    double least = values[0], most = least;
    for (int k = 0; k < size; k++) least = MIN(least, values[k]), most = MAX(most, values[k]);
    row[axis * stride] = least, row[(3 + axis) * stride] = most;
  }
  for (int term = WEIGHT; term <= SQUARE; term++) {
    double sum = points->sizes.weighted ? 0 : raised(UNIT_WEIGHT, term) * size;
    for (int k = 0; points->sizes.weighted && k < size; k++)
      sum += raised(points->weights[start + k], term);
    row[(6 + term) * stride] = sum;
  }
}

// Once its leaves have been.
INLINE void measure_block(const Points *points, GLOBAL Block *block) {
  block->bounds = bounds_of(points, block, 0, block->size);
  for (int term = WEIGHT; term <= SQUARE; term++) {
    i64 sum = 0;
    for (int leaf = 0; leaf * LEAF < block->size; leaf++)
      sum += (i64)leaf_weight(points, block->first_leaf + leaf, term);
    block->weights[term] = sum;
  }
}

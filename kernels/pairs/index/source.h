// Reads a set of points as the caller holds it.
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
static Point wrapped_in_triclinic(Point point, const Box *box) {
  for (int turn = 0; turn < 40; turn++) {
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

INLINE Point point_in_box(const Source *source, const Box *box, i64 row) {
  Point point;
  for (int axis = 0; axis < 3; axis++)
    point.at[axis] =
        *(const double *)(source->xyz + row * source->row_stride + axis * source->axis_stride);
  if (!box->periodic) return point;
  if (box->triclinic) return wrapped_in_triclinic(point, box);
  for (int axis = 0; axis < 3; axis++)
    point.at[axis] = wrapped(point.at[axis], box->vectors[axis][axis]);
  return point;
}

INLINE double given_weight(const Source *source, i64 row) {
  return source->weights ? *(const double *)(source->weights + row * source->weight_stride) : 1;
}

// The binary exponent plus EXPONENT_BIAS, or 0 for a weight of 0.
INLINE int exponent_of(double weight) {
  const int stored = double_bits(weight) >> 52 & 0x7ff;
  return stored ? stored - 1023 + EXPONENT_BIAS : weight ? ilogb(weight) + EXPONENT_BIAS : 0;
}

// Blocks never mix labels, nor classes of weights.
INLINE i64 group_of(const Source *source, i64 row) {
  const i64 label = source->labels ? source->labels[row] : 0;
  if (source->class_count == 1) return label;
  return label * source->class_count + source->classes[exponent_of(given_weight(source, row))];
}

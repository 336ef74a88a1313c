// Equally full parts of a sample, and sums by region.
#include "dialect/dialect.h"

typedef struct {
  double xyz[3];
} Point;

// Moves the points below `value` to the front, with no branch, and returns how many they are.
static i64 partition(Point *points, i64 count, int axis, double value) {
  i64 below = 0;
  for (i64 i = 0; i < count; i++) {
    const Point point = points[i];
    const int moves = points[i].xyz[axis] < value;
    points[i] = points[below];
    points[below] = point;
    below += moves;
  }
  return below;
}

// Moves the `wanted` lowest points along the axis to the front.
static void select_lowest(Point *points, i64 count, int axis, i64 wanted) {
  while (wanted > 0) {
    const double pivot = points[wanted].xyz[axis];
    i64 below = partition(points, count, axis, pivot);
    if (below > wanted) {
      count = below;
      continue;
    }
    if (!below) below = partition(points, count, axis, nextafter(pivot, INFINITY));
    if (below > wanted) return;  // the cut falls among equal values
    points += below, count -= below, wanted -= below;
  }
}

// Cuts the longest axis again and again, and labels each point with its part, from `first` on.
// The points, no fewer than the parts, are left in order of part.
void even_parts(Point *points, i64 count, i64 parts, i64 first, i32 *labels) {
  if (parts == 1) {
    for (i64 i = 0; i < count; i++) labels[i] = (i32)first;
    return;
  }
  Point low = points[0], high = points[0];
  for (i64 i = 1; i < count; i++)
    for (int axis = 0; axis < 3; axis++) {
      low.xyz[axis] = MIN(low.xyz[axis], points[i].xyz[axis]);
      high.xyz[axis] = MAX(high.xyz[axis], points[i].xyz[axis]);
    }
  int longest = 0;
  for (int axis = 1; axis < 3; axis++)
    if (high.xyz[axis] - low.xyz[axis] > high.xyz[longest] - low.xyz[longest]) longest = axis;

  const i64 left = parts / 2, cut = count * left / parts;
  select_lowest(points, count, longest, cut);
  even_parts(points, cut, left, first, labels);
  even_parts(points + cut, count - cut, parts - left, first + left, labels + cut);
}

// Adds each point's w and w² to its region's two sums. With no weights, w is 1.
void add_weights(const i32 *labels, const double *weights, i64 count, double (*sums)[2]) {
  for (i64 i = 0; i < count; i++) {
    const double weight = weights ? weights[i] : 1;
    sums[labels[i]][0] += weight;
    sums[labels[i]][1] += weight * weight;
  }
}

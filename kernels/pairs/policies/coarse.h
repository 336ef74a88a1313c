// What the coarse kernels of every device share: a float32 filter for the pairs of two leaves.
//
// With D between the leaves' centres, and u and v two points about those centres,
//   d2 - edge = (D.D - edge) + (u.u + 2 D.u) + (v.v - 2 D.v) - 2 u.v.
// The brackets are found once for each point, which leaves an add and three multiply-adds a pair.
// All four terms are small where an edge is near, so that float32 leaves few pairs to recheck.
#pragma once
#include "pairs/policies/sums.h"

#define MAX_SLOTS (COARSE_BINS + 2)

// Weights are whole numbers, so their sums and the products of those are exact. A slot's sums are
// then simply the difference of those under its two edges.
#define WEIGHINGS (SQUARE + 1)  // the terms that these kernels can sum

typedef struct {
  double centre[3];
  double radius;  // scaled, and no less than any point's distance from the centre
} Extent;

// Two leaves, in scaled units.
typedef struct {
  bool filtered;         // whether the filter holds for them
  float twice_apart[3];  // 2 D
  double centres_d2;     // D.D
  double magnitude;      // the most that the last three terms can come to, whatever their signs
  double float64_error;
} Geometry;

// With `raised` as its first term, a negative sum is surely under the edge, and one past `margin`
// surely is not.
typedef struct {
  float raised, margin;
} Threshold;

INLINE Extent extent_of(const Query *query, Bounds bounds) {
  Extent extent;
  float diagonal = 0;
  for (int axis = 0; axis < 3; axis++) {
    extent.centre[axis] = centre(bounds, axis);
    float side = (float)(half_side(bounds, axis) * query->settings.scale);
    diagonal += side * side;
  }
  extent.radius = quick_sqrt(diagonal) * 1.0001f + 0x1p-60f;  // squares of less than that underflow
  return extent;
}

INLINE float about_centre(const Query *query, const Points *points, const Extent *extent, int axis,
                          i64 point) {
  const double x = points->xyz[axis * points->sizes.points + point];
  return (float)((x - extent->centre[axis]) * query->settings.scale);
}

INLINE Geometry geometry_of(const Query *query, const Extent *a, const Extent *b, Point shift) {
  const double scale = query->settings.scale;
  Geometry geometry = {scale > 0, {0, 0, 0}, 0, 0, 0};
  double sides = 0;
  for (int axis = 0; axis < 3; axis++) {
    const double d = (a->centre[axis] - b->centre[axis]) + shift.at[axis];
    sides += fabs(shift.at[axis]) * scale;
    geometry.centres_d2 += (d * scale) * (d * scale);
    geometry.twice_apart[axis] = (float)(2 * (d * scale));
  }
  double apart = quick_sqrt((float)geometry.centres_d2) + 0x1p-60f, radii = a->radius + b->radius;
  geometry.magnitude = (2 * apart + radii) * radii;
  // The definition's own roundings, and whatever float32 loses to underflow.
  geometry.float64_error = 0x1p-48 * (apart + radii) * (apart + radii + sides) + 0x1p-100;
  geometry.filtered &= geometry.magnitude + geometry.centres_d2 < 0x1p100;
  return geometry;
}

INLINE Threshold threshold_of(const Query *query, const Geometry *geometry, double squared_edge) {
  double excess =
      geometry->centres_d2 - squared_edge * query->settings.scale * query->settings.scale;
  // No term goes through more than 14 roundings of half an ulp, even without fused multiply-adds.
  double error = 16 * 0x1p-24 * (geometry->magnitude + fabs(excess)) + geometry->float64_error;
  Threshold threshold = {(float)(excess + error), (float)(2 * error)};
  return threshold;
}

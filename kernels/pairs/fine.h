// What the fine kernels of every device share: finding a pair's slot, in float64 or through
// the float32 filter.
#pragma once
#include "pairs/sums.h"

// Where a distance lies among equal bins: its slot, plus the fraction of the way through it.
INLINE double place_of(const Plan *plan, double d2) {
  return (sqrt(d2) - plan->settings.first_edge) * plan->settings.per_width + 1;
}

typedef struct {
  int slot;
  double offset;  // from the centre of the bin, in its widths
} Binned;

// Bins a pair by the definition. `place` matters only for equal bins, where it spares most
// pairs a look at the edges.
INLINE Binned bin_exactly(const Plan *plan, Slots range, double d2, double place, bool equal) {
  Binned pair = {0, 0};
  if (equal) {
    double doubt = plan->settings.unevenness, top = plan->settings.bins + 1.5;
    place = MIN(MAX(place, 0.5), top);
    pair.slot = (int)place;
    if (fabs(place - pair.slot - 0.5) >= 0.5 - doubt) {
      int edge = (int)(place - 0.5);  // the nearest, which decides
      pair.slot = edge + (d2 >= plan->squared_edges[edge]);
    }
    pair.offset = place - pair.slot - 0.5;
  } else {
    pair.slot = search_slot(plan, range, d2);
    if (plan->settings.offsets && is_bin(plan, pair.slot)) {
      double low = sqrt(plan->squared_edges[pair.slot - 1]);
      double high = sqrt(plan->squared_edges[pair.slot]);
      pair.offset = (sqrt(d2) - low) / (high - low) - 0.5;
    }
  }
  return pair;
}

// The float32 filter measures in widths, from the centre of the second group of points.
// Adding `shift` to such a distance leaves a float whose bits are a fixed-point number:
// the slot, counted from `window.first`, above `fraction_bits` bits of fraction.
// The shift errs upwards, so a pair is surely in that slot unless its fraction is below `doubt`.
typedef struct {
  bool usable;
  Slots window;
  float shift;
  float lowest, highest;  // the middles of the window's end slots, shifted
  int fraction_bits;
  u32 origin;  // the fixed-point number's whole part at slot 0
  u32 doubt;
} Filter;

// `sqrt_error` is the relative error of the device's float32 root.
INLINE Filter make_filter(const Plan *plan, Bounds second, Reach span, Slots slots, double sqrt_error) {
  const double half_ulp = 0x1p-24, per_width = plan->settings.per_width;
  Filter filter;
  // In single precision, a pair can stray one slot past those that its boxes reach.
  filter.window.first = MAX(slots.first - 1, 0);
  filter.window.last = MIN(slots.last + 1, plan->settings.bins + 1);
  int width = filter.window.last - filter.window.first + 1, whole_bits = 4;
  while ((1 << whole_bits) < width) whole_bits++;
  filter.fraction_bits = 23 - whole_bits;

  double radius = 0, side = 0;
  for (int axis = 0; axis < 3; axis++) {
    double half_side = 0.5 * (second.high[axis] - second.low[axis]);
    radius += half_side * half_side;
    side = MAX(side, plan->settings.box[axis]);
  }
  radius = sqrt(radius) * per_width;
  // Pairs beyond the last edge by over a bin are clamped, whatever their error.
  double longest = sqrt(MIN(span.far, plan->squared_edges[plan->settings.bins])) * per_width + 2;
  // Rounding the two points moves them by half an ulp of at most longest + radius, and radius.
  // The difference adds one, the sum of squares 1.5 (portable code, unfused, too), then the root.
  double error = half_ulp * (3.5 * longest + 2 * radius) + sqrt_error * longest;
  // Going around the box rounds the side, which is then at most twice longest + 2 radius.
  if (plan->settings.periodic) error += half_ulp * 6 * (longest + 2 * radius) + 0x1p-50 * side * per_width;
  double one = (double)(1 << whole_bits), step = one * 0x1p-23;
  error = 1.001 * error + plan->settings.unevenness + step / 2;

  double shift = one + 1 - filter.window.first - plan->settings.first_edge * per_width;
  double margin = plan->settings.single ? 0 : error + half_ulp * (fabs(shift) + 1);
  filter.shift = (float)(shift + margin);
  filter.usable = error < 0.05 && whole_bits < 20;
  filter.doubt = filter.usable ? (u32)ceil(MAX(filter.shift - shift + error, 0.0) / step) : 0;
  filter.lowest = (float)(one + 0.5);
  filter.highest = (float)(one + width - 0.5);
  filter.origin = filter.usable ? (float_bits((float)one) >> filter.fraction_bits) - filter.window.first : 0;
  return filter;
}

// A coordinate for the filter. In a periodic box, it is that of the image nearest to the origin.
INLINE float local_coordinate(const Plan *plan, int axis, i64 point, double origin, bool periodic) {
  double moved = coordinate(plan, axis, point) - origin;
  if (periodic) {
    double side = plan->settings.box[axis];
    moved += moved > 0.5 * side ? -side : moved < -0.5 * side ? side : 0;
  }
  return (float)(moved * plan->settings.per_width);
}

// The filter counts a pair in doubt as if it were just above the edge that it is near.
typedef struct {
  int slot;    // where it was counted
  bool below;  // it belongs one slot lower
} Verdict;

INLINE Verdict settle(const Plan *plan, i64 i, i64 j, bool periodic) {
  double d2 = squared_distance(plan, i, j, periodic), per_width = plan->settings.per_width;
  float place = quick_sqrt((float)(d2 * (per_width * per_width)));
  int edge = (int)(place + (float)(0.5 - plan->settings.first_edge * per_width));
  Verdict verdict = {edge + 1, d2 < plan->squared_edges[edge]};
  return verdict;
}

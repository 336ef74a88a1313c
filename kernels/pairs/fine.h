// What the fine kernels of every device share: finding a pair's slot, in float64 or through
// the float32 filter.
#pragma once
#include "pairs/sums.h"

// How far through its bin a pair lies is kept in fixed point, so that offsets add up as integers.
#define FRACTION_BITS 22
#define WHOLE_BIN (1 << FRACTION_BITS)

typedef struct {
  int slot;
  u32 fraction;
} Binned;

// The offsets from the centre, in widths, of pairs whose fractions add up to `fractions`.
INLINE double offset_of(double fractions, i64 pairs) {
  return fractions * (1.0 / WHOLE_BIN) - 0.5 * pairs;
}

// Among equal bins, by float64 arithmetic. Adding 2^30 leaves the fixed-point number in its bits.
// The extra 1 turns a bin into a slot.
INLINE Binned bin_equally(const Plan *plan, double d2) {
  double place = (sqrt(d2) - plan->settings.first_edge) * plan->settings.per_width;
  double top = plan->settings.bins + 0.5;
  place = place < top ? place : top;
  u64 fixed = double_bits((place > -0.5 ? place : -0.5) + (0x1p30 + 1));
  Binned pair = {(int)(fixed >> FRACTION_BITS) & 0x3fffffff, (u32)fixed % WHOLE_BIN};
  return pair;
}

INLINE bool is_near_edge(const Plan *plan, Binned pair) {
  u32 margin = (u32)(plan->settings.unevenness * WHOLE_BIN) + 2;
  return (pair.fraction + margin) % WHOLE_BIN <= 2 * margin;
}

// What `bin_equally` found near an edge, put on the right side of it by the definition.
INLINE Binned bin_at_edge(const Plan *plan, Binned pair, double d2) {
  int edge = pair.slot - (pair.fraction < WHOLE_BIN / 2);
  int slot = edge + (d2 >= plan->squared_edges[edge]);
  if (slot != pair.slot) pair.fraction = slot > pair.slot ? 0 : WHOLE_BIN;
  pair.slot = slot;
  return pair;
}

// Among unequal bins, once a search has found the slot.
INLINE Binned bin_in_slot(const Plan *plan, int slot, double d2) {
  Binned pair = {slot, 0};
  if (plan->settings.offsets && is_bin(plan, slot)) {
    double low = sqrt(plan->squared_edges[slot - 1]), high = sqrt(plan->squared_edges[slot]);
    double through = high > low ? (sqrt(d2) - low) / (high - low) : 0;
    pair.fraction = (u32)(through * WHOLE_BIN + 0.5);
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

#define HALF_ULP 0x1p-24
#define INFINITE_ERROR 0x1p100

// No point of a box is farther than this from its centre. In widths, like the errors below.
INLINE double radius_of(const Plan *plan, Bounds bounds) {
  double squared = 0;
  for (int axis = 0; axis < 3; axis++) {
    double side = half_side(bounds, axis) * plan->settings.per_width;
    squared += side * side;
  }
  return sqrt(squared);
}

// The most by which |u - v| can err in float32, where |v| <= radius.
INLINE double difference_error(const Plan *plan, double radius, Reach span) {
  const Settings *settings = &plan->settings;
  // Pairs beyond the last edge by over a bin are clamped, whatever their error.
  double longest =
      sqrt(MIN(span.far, plan->squared_edges[settings->bins])) * settings->per_width + 2;
  // Rounding the two points moves them by half an ulp of at most longest + radius, and radius.
  // The difference adds one, the sum of squares 1.5 (fused or not), and then comes the root.
  double error = HALF_ULP * (3.5 * longest + 2 * radius) + QUICK_SQRT_ERROR * longest;
  if (!settings->periodic) return error;
  // Going around the box rounds the side, which is then at most twice longest + 2 radius.
  double side = MAX(MAX(settings->box[0], settings->box[1]), settings->box[2]);
  return error + HALF_ULP * 6 * (longest + 2 * radius) + 0x1p-50 * side * settings->per_width;
}

// The same for the root of u.u + (v.v - 2 u.v), where the squares are rounded from float64.
// Its square errs by half an ulp of u.u + d2 + 10 |u| |v| + 4 v.v, with |u| <= d + radius.
INLINE double product_error(const Plan *plan, double radius, Reach span) {
  double near = sqrt(span.near) * plan->settings.per_width;
  double far = sqrt(span.far) * plan->settings.per_width;
  // Any nearer, the error is not small beside the square, which can even round to less than 0.
  if (near < 1 || near < radius / 16) return INFINITE_ERROR;
  return HALF_ULP * (far + 6 * radius + 7.5 * radius * radius / near) + QUICK_SQRT_ERROR * far;
}

// For pairs that lie in `slots`, and whose float32 distances are within `error` of the truth.
INLINE Filter make_filter(const Plan *plan, Slots slots, double error) {
  Filter filter;
  // In single precision, a pair can stray one slot past those that its boxes reach.
  filter.window.first = MAX(slots.first - 1, 0);
  filter.window.last = MIN(slots.last + 1, plan->settings.bins + 1);
  int width = filter.window.last - filter.window.first + 1, whole_bits = 4;
  while ((1 << whole_bits) < width) whole_bits++;
  filter.fraction_bits = 23 - whole_bits;

  double one = (double)(1 << whole_bits), step = one * 0x1p-23;
  error = 1.001 * error + plan->settings.unevenness + step / 2;
  double first = plan->settings.first_edge * plan->settings.per_width;
  double shift = one + 1 - filter.window.first - first;
  // Whole steps keep the shift exact where the first edge is a whole number of widths.
  double margin = plan->settings.single ? 0 : ceil(error / step) * step;
  bool rounds_down = (float)(shift + margin) < shift + margin;
  if (rounds_down && !plan->settings.single) margin += 2 * HALF_ULP * (fabs(shift) + 1);
  filter.shift = (float)(shift + margin);
  // Doubt must stay well short of half a bin, for `settle` to find the edge again.
  filter.usable = error < 0.04 && whole_bits < 19;
  // Single precision never looks at the true edges, so they must be equal as far as it can tell.
  if (plan->settings.single)
    filter.usable &= plan->settings.unevenness <= HALF_ULP * (first + slots.last);
  filter.doubt = filter.usable ? (u32)ceil(MAX(filter.shift - shift + error, 0.0) / step) : 0;
  filter.lowest = (float)(one + 0.5);
  filter.highest = (float)(one + width - 0.5);
  filter.origin =
      filter.usable ? (float_bits((float)one) >> filter.fraction_bits) - filter.window.first : 0;
  return filter;
}

// A coordinate for the filter. In a periodic box, it is that of the image nearest to the origin.
INLINE double local_coordinate(const Plan *plan, int axis, i64 point, double origin,
                               bool periodic) {
  double moved = coordinate(plan, axis, point) - origin;
  if (periodic) {
    double side = plan->settings.box[axis];
    moved += moved > 0.5 * side ? -side : moved < -0.5 * side ? side : 0;
  }
  return moved * plan->settings.per_width;
}

// The filter counts a pair in doubt as if it were just above the edge that it is near.
typedef struct {
  int slot;    // where it was counted
  bool below;  // it belongs one slot lower
} Verdict;

INLINE Verdict settle(const Plan *plan, double d2) {
  const double per_width = plan->settings.per_width, first = plan->settings.first_edge * per_width;
  const double scaled = d2 * (per_width * per_width);
  const int edge = (int)(quick_sqrt((float)scaled) + (float)(0.5 - first));
  // The table of edges would crowd the histogram out of the cache, so it only breaks ties.
  const double ideal = first + edge, excess = scaled - ideal * ideal;
  Verdict verdict = {edge + 1, excess < 0};
  if (fabs(excess) <= 3 * plan->settings.unevenness * (ideal + 1))
    verdict.below = d2 < plan->squared_edges[edge];
  return verdict;
}

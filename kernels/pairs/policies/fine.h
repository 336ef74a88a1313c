// What the fine kernels of every device share: finding a pair's slot, in float64 or through
// the float32 filter.
#pragma once
#include "pairs/policies/sums.h"

// Where a pair lies: the bits of 2^30 plus its slot plus how far through that it is. They are a
// fixed-point number, so offsets add up as integers.
typedef u64 Binned;
#define FRACTION_BITS 22
#define WHOLE_BIN (1 << FRACTION_BITS)
#define FIRST_EDGE (0x1p30 + 1)  // where slot 1 starts

INLINE Binned start_of(int slot) { return double_bits(0x1p30) + ((u64)slot << FRACTION_BITS); }
INLINE i64 slot_of(Binned pair) { return (pair >> FRACTION_BITS) - (start_of(0) >> FRACTION_BITS); }
INLINE u32 fraction_of(Binned pair) { return (u32)pair % WHOLE_BIN; }

// The offsets from the centre, in widths, of pairs whose fractions add up to `fractions`.
INLINE double offset_of(double fractions, i64 pairs) {
  return fractions * (1.0 / WHOLE_BIN) - 0.5 * pairs;
}

// Among equal bins, by float64 arithmetic.
INLINE Binned bin_equally(const Plan *plan, double d2) {
  double place = (sqrt(d2) - plan->settings.first_edge) * plan->settings.per_width;
  double top = plan->settings.bins + 0.5;
  place = place < top ? place : top;
  return double_bits((place > -0.5 ? place : -0.5) + FIRST_EDGE);
}

// In steps of the fraction. The 3 covers this truncation, and the roundings to fixed point.
INLINE u32 edge_margin(const Plan *plan) {
  return (u32)(plan->settings.unevenness * WHOLE_BIN) + 3;
}

INLINE bool is_near_edge(const Plan *plan, Binned pair) {
  // At the top of a word, the fraction wraps from just below an edge to just above it.
  const u32 to_top = 1u << (32 - FRACTION_BITS), margin = edge_margin(plan) * to_top;
  return (u32)pair * to_top + margin <= 2 * margin;
}

// What `bin_equally` found near an edge, put on the right side of it by the definition.
INLINE Binned bin_at_edge(const Plan *plan, Binned pair, double d2) {
  const int above = slot_of(pair + WHOLE_BIN / 2);
  const Binned edge = start_of(above);
  return d2 >= plan->squared_edges[above - 1] ? MAX(pair, edge) : MIN(pair, edge - 1);
}

// Among unequal bins, once a search has found the slot.
INLINE Binned bin_in_slot(const Plan *plan, int slot, double d2) {
  if (!plan->settings.offsets || !is_bin(plan, slot)) return start_of(slot);
  const double low = sqrt(plan->squared_edges[slot - 1]), high = sqrt(plan->squared_edges[slot]);
  const double through = high > low ? (sqrt(d2) - low) / (high - low) : 0;
  return start_of(slot) + MIN((u32)(through * WHOLE_BIN + 0.5), WHOLE_BIN - 1u);
}

// By the definition, for a squared distance that is known to lie within `range`.
INLINE Binned bin_exactly(const Plan *plan, Slots range, double d2, bool equal) {
  if (!equal) return bin_in_slot(plan, search_slot(plan, range, d2), d2);
  const Binned pair = bin_equally(plan, d2);
  return is_near_edge(plan, pair) ? bin_at_edge(plan, pair, d2) : pair;
}

// As `slots_reached`, but equal bins need no search.
INLINE Slots fine_slots_reached(const Plan *plan, Slots range, Reach span, bool equal) {
  Slots slots = {(int)slot_of(bin_exactly(plan, range, span.near, equal)),
                 (int)slot_of(bin_exactly(plan, range, span.far, equal))};
  return slots;
}

// The float32 filter measures in widths, from the centre of the second group of points.
// Adding `shift` to such a distance leaves a float whose bits are a fixed-point number:
// the slot, counted from `window.first`, above `fraction_bits` bits of fraction.
// The sum is never in too low a slot, and is in the right one unless its fraction is below `doubt`.
typedef struct {
  bool usable;
  bool apart;  // the points are so far apart, and so well within the bins, that products will do
  Slots window;
  float shift;
  float lowest, highest;  // the middles of the window's end slots, shifted
  int fraction_bits;
  i32 origin;  // the fixed-point number's whole part at slot 0: below 0 for a distant window
  u32 doubt;
} Filter;

#define FINEST_FRACTION 19  // bits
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
// Its square errs by half an ulp of u.u + d2 + 12 |u| |v| + 4 v.v, fused or not, and |u| <= d +
// radius.
INLINE double product_error(const Plan *plan, double radius, Reach span) {
  double near = sqrt(span.near) * plan->settings.per_width;
  double far = sqrt(span.far) * plan->settings.per_width;
  // Any nearer, the error is not small beside the square, which can even round to less than 0.
  if (near < 1 || near < radius / 16) return INFINITE_ERROR;
  return HALF_ULP * (far + 7 * radius + 8.5 * radius * radius / near) + QUICK_SQRT_ERROR * far;
}

// For pairs that lie in `slots` and `span`, with their second points in `bounds`. Only a `whole`
// set of pairs, with no gaps, can be apart. A narrow window has room for `finest` bits of fraction.
INLINE Filter make_filter(const Plan *plan, Slots slots, Reach span, Bounds bounds, bool whole,
                          int finest) {
  Filter filter;
  const double radius = radius_of(plan, bounds), by_product = product_error(plan, radius, span);
  double error = difference_error(plan, radius, span);
  // More error costs only doubts, but in single precision it moves pairs.
  filter.apart = whole && !plan->settings.periodic && is_bin(plan, slots.first) &&
                 is_bin(plan, slots.last) &&
                 by_product < (plan->settings.single ? 1.5 : 2.5) * error;
  if (filter.apart) error = by_product;
  // In single precision, a pair can stray one slot past those that its boxes reach.
  filter.window.first = MAX(slots.first - 1, 0);
  filter.window.last = MIN(slots.last + 1, plan->settings.bins + 1);
  int width = filter.window.last - filter.window.first + 1, whole_bits = 23 - finest;
  while ((1 << whole_bits) < width) whole_bits++;
  filter.fraction_bits = 23 - whole_bits;

  double one = (double)(1 << whole_bits), step = one * 0x1p-23;
  error = 1.001 * error + plan->settings.unevenness;
  double first = plan->settings.first_edge * plan->settings.per_width;
  double shift = one + 1 - filter.window.first - first;
  // The addition rounds to the nearest step, which lifts a pair within half of one onto the edge.
  // Whole steps keep the shift exact where the first edge is a whole number of widths.
  double margin = plan->settings.single ? 0 : ceil(error / step - 0.5) * step;
  bool rounds_down = (float)(shift + margin) < shift + margin;
  if (rounds_down && !plan->settings.single) margin += 2 * HALF_ULP * (fabs(shift) + 1);
  filter.shift = (float)(shift + margin);
  error += step / 2;
  // Doubt must stay well short of half a bin, for `judge` to find the edge again.
  filter.usable = error < 0.04 && whole_bits < 19;
  // Single precision never looks at the true edges, so they must be equal as far as it can tell.
  if (plan->settings.single)
    filter.usable &= plan->settings.unevenness <= HALF_ULP * (first + slots.last);
  filter.doubt = filter.usable ? (u32)ceil(MAX(filter.shift - shift + error, 0.0) / step) : 0;
  filter.lowest = (float)(one + 0.5);
  filter.highest = (float)(one + width - 0.5);
  filter.origin = filter.usable
                      ? (i32)(float_bits((float)one) >> filter.fraction_bits) - filter.window.first
                      : 0;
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

// The filter's loop comes in three forms, each slower and more general than the one before.
enum {
  APART,
  CLAMPED,  // by differences, and kept to the window
  RAGGED    // and some of the pairs do not exist
};

// The filter counts a pair in doubt as if it were just above the edge that it is near.
typedef struct {
  int edge;
  int below;  // it belongs in the slot under the edge
  int tied;   // only the table of edges can tell, which would crowd the histogram out of the cache
} Verdict;

INLINE Verdict judge(const Plan *plan, double d2) {
  const double per_width = plan->settings.per_width, first = plan->settings.first_edge * per_width;
  const double scaled = d2 * (per_width * per_width);
  const int edge = (int)(quick_sqrt((float)scaled) + (float)(0.5 - first));
  const double ideal = first + edge, excess = scaled - ideal * ideal;
  Verdict verdict = {edge, excess < 0, fabs(excess) <= 3 * plan->settings.unevenness * (ideal + 1)};
  return verdict;
}

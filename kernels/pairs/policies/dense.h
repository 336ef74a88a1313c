// What the dense kernels of every device share. They visit every pair of a tile, so they suit equal
// bins that most pairs are in, in open space. A pair's slot comes from float64, or through a
// float32 filter.
#pragma once
#include "pairs/policies/sums.h"

// Where a pair lies: the bits of 2^30 plus its slot plus how far through that it is. They are a
// fixed-point number, so offsets add up as integers.
typedef u64 Binned;
#define WHOLE_BIN (1 << FRACTION_BITS)
#define FIRST_EDGE (0x1p30 + 1)  // where slot 1 starts

INLINE Binned start_of(int slot) { return double_bits(0x1p30) + ((u64)slot << FRACTION_BITS); }
INLINE i64 slot_of(Binned pair) { return (pair >> FRACTION_BITS) - (start_of(0) >> FRACTION_BITS); }
INLINE u32 fraction_of(Binned pair) { return (u32)pair % WHOLE_BIN; }

// Of pairs whose fractions add up to `fractions`.
INLINE Tally tally_of(i64 pairs, i64 fractions) {
  Tally tally = no_pairs();
  tally.count = pairs, tally.of[OFFSET] = widened(fractions - pairs * (WHOLE_BIN / 2));
  return tally;
}

// The term of the weights of points i of a and j of b, as the pruned kernels round it.
INLINE i64 weight_term(const Query *query, i64 i, i64 j) {
  const double product = weight_at(&query->a, i) * PRODUCT_SCALE * weight_at(&query->b, j);
  return terms_of_product(query, product).of[WEIGHT];
}

// Weights are summed with a count of their own, which is not needed where offsets have one.
INLINE Tally weighted_tally(const Query *query, i64 pairs, i64 weight) {
  Tally tally = no_pairs();
  tally.count = has_term(query->settings.form, OFFSET) ? 0 : pairs;
  tally.of[WEIGHT] = widened(weight);
  return tally;
}

// Of points i of a and j of b, with no accumulator between.
INLINE Tally tally_of_pair(const Query *query, Binned pair, i64 i, i64 j) {
  Tally tally = tally_of(1, fraction_of(pair));
  if (has_term(query->settings.form, WEIGHT)) tally.of[WEIGHT] = widened(weight_term(query, i, j));
  return tally;
}

// By float64 arithmetic.
INLINE Binned bin_equally(const Query *query, double d2) {
  double place = (sqrt(d2) - query->settings.first.first_edge) * query->settings.first.per_width;
  double top = query->settings.first.bins + 0.5;
  place = place < top ? place : top;
  return double_bits((place > -0.5 ? place : -0.5) + FIRST_EDGE);
}

// In steps of the fraction. The 3 covers this truncation, and the roundings to fixed point.
INLINE u32 edge_margin(const Query *query) {
  return (u32)(query->settings.first.unevenness * WHOLE_BIN) + 3;
}

INLINE bool is_near_edge(const Query *query, Binned pair) {
  // At the top of a word, the fraction wraps from just below an edge to just above it.
  const u32 to_top = 1u << (32 - FRACTION_BITS), margin = edge_margin(query) * to_top;
  return (u32)pair * to_top + margin <= 2 * margin;
}

// What `bin_equally` found near an edge, put on the right side of it by the definition.
INLINE Binned bin_at_edge(const Query *query, Binned pair, double d2) {
  const int above = slot_of(pair + WHOLE_BIN / 2);
  const Binned edge = start_of(above);
  return d2 >= query->tables[above - 1] ? MAX(pair, edge) : MIN(pair, edge - 1);
}

INLINE Binned bin_exactly(const Query *query, double d2) {
  const Binned pair = bin_equally(query, d2);
  return is_near_edge(query, pair) ? bin_at_edge(query, pair, d2) : pair;
}

// As `slots_reached`, with no search.
INLINE Slots equal_slots_reached(const Query *query, Reach span) {
  Slots slots = {(int)slot_of(bin_exactly(query, span.near)),
                 (int)slot_of(bin_exactly(query, span.far))};
  return slots;
}

// The float32 filter measures in widths, from the centre of the second group of points.
// Adding `shift` to such a distance leaves a float whose bits are a fixed-point number:
// the slot, counted from `window.first`, above `fraction_bits` bits of fraction.
// The sum is never in too low a slot, and is in the right one unless its fraction is below
// `margin`.
typedef struct {
  bool usable;
  bool apart;  // the points are so far apart, and so well within the bins, that products will do
  Slots window;
  float shift;
  float lowest, highest;  // the middles of the window's end slots, shifted
  int fraction_bits;
  i32 origin;  // the fixed-point number's whole part at slot 0: below 0 for a distant window
  u32 margin;
} Filter;

#define FINEST_FRACTION 19  // bits
#define HALF_ULP 0x1p-24
#define INFINITE_ERROR 0x1p100

// No point of a box is farther than this from its centre. In widths, like the errors below.
INLINE double radius_of(const Query *query, Bounds bounds) {
  double squared = 0;
  for (int axis = 0; axis < 3; axis++) {
    double side = half_side(bounds, axis) * query->settings.first.per_width;
    squared += side * side;
  }
  return sqrt(squared);
}

// The most by which |u - v| can err in float32, where |v| <= radius.
INLINE double difference_error(const Query *query, double radius, Reach span) {
  const Settings *settings = &query->settings;
  // Pairs beyond the last edge by over a bin are clamped, whatever their error.
  double longest =
      sqrt(MIN(span.far, query->tables[settings->first.bins])) * settings->first.per_width + 2;
  // Rounding the two points moves them by half an ulp of at most longest + radius, and radius.
  // The difference adds one, the sum of squares 1.5 (fused or not), and then comes the root.
  return HALF_ULP * (3.5 * longest + 2 * radius) + QUICK_SQRT_ERROR * longest;
}

// The same for the root of u.u + (v.v - 2 u.v), where the squares are rounded from float64.
// Its square errs by half an ulp of u.u + d2 + 12 |u| |v| + 4 v.v, fused or not, and |u| <= d +
// radius.
INLINE double product_error(const Query *query, double radius, Reach span) {
  double near = sqrt(span.near) * query->settings.first.per_width;
  double far = sqrt(span.far) * query->settings.first.per_width;
  // Any nearer, the error is not small beside the square, which can even round to less than 0.
  if (near < 1 || near < radius / 16) return INFINITE_ERROR;
  return HALF_ULP * (far + 7 * radius + 8.5 * radius * radius / near) + QUICK_SQRT_ERROR * far;
}

// For pairs that lie in `slots` and `span`, with their second points in `bounds`. Only a `whole`
// set of pairs, with no gaps, can be apart. A narrow window has room for `finest` bits of fraction.
INLINE Filter make_filter(const Query *query, Slots slots, Reach span, Bounds bounds, bool whole,
                          int finest) {
  Filter filter;
  const double radius = radius_of(query, bounds), by_product = product_error(query, radius, span);
  double error = difference_error(query, radius, span);
  // More error costs only rechecks, but in single precision it moves pairs.
  filter.apart = whole && is_bin(query, slots.first) && is_bin(query, slots.last) &&
                 by_product < (query->settings.form.single ? 1.5 : 2.5) * error;
  if (filter.apart) error = by_product;
  // In single precision, a pair can stray one slot past those that its boxes reach.
  filter.window.first = MAX(slots.first - 1, 0);
  filter.window.last = MIN(slots.last + 1, query->settings.first.bins + 1);
  int width = filter.window.last - filter.window.first + 1, whole_bits = 23 - finest;
  while ((1 << whole_bits) < width) whole_bits++;
  filter.fraction_bits = 23 - whole_bits;

  double one = (double)(1 << whole_bits), step = one * 0x1p-23;
  error = 1.001 * error + query->settings.first.unevenness;
  double first = query->settings.first.first_edge * query->settings.first.per_width;
  double shift = one + 1 - filter.window.first - first;
  // The addition rounds to the nearest step, which lifts a pair within half of one onto the edge.
  // Whole steps keep the shift exact where the first edge is a whole number of widths.
  double margin = query->settings.form.single ? 0 : ceil(error / step - 0.5) * step;
  bool rounds_down = (float)(shift + margin) < shift + margin;
  if (rounds_down && !query->settings.form.single) margin += 2 * HALF_ULP * (fabs(shift) + 1);
  filter.shift = (float)(shift + margin);
  error += step / 2;
  // The margin must stay well short of half a bin, for `judge` to find the edge again.
  filter.usable = error < 0.04 && whole_bits < 19;
  // Single precision never looks at the true edges, so they must be equal as far as it can tell.
  if (query->settings.form.single)
    filter.usable &= query->settings.first.unevenness <= HALF_ULP * (first + slots.last);
  filter.margin = filter.usable ? (u32)ceil(MAX(filter.shift - shift + error, 0.0) / step) : 0;
  filter.lowest = (float)(one + 0.5);
  filter.highest = (float)(one + width - 0.5);
  filter.origin = filter.usable
                      ? (i32)(float_bits((float)one) >> filter.fraction_bits) - filter.window.first
                      : 0;
  return filter;
}

// A point about `origin`, in widths. Returns its squared length.
INLINE float local_point(const Query *query, Point origin, Point point, float xyz[3]) {
  Point moved = difference(origin, point, no_shift());
  for (int axis = 0; axis < 3; axis++)
    xyz[axis] = (float)(moved.at[axis] *= query->settings.first.per_width);
  return (float)dot(moved, moved);
}

// The filter's loop comes in three forms, each slower and more general than the one before.
enum {
  APART,
  CLAMPED,  // by differences, and kept to the window
  RAGGED    // and some of the pairs do not exist
};

// The filter counts a pair to recheck as if it were just above the edge that it is near.
typedef struct {
  int edge;
  int below;  // it belongs in the slot under the edge
  int tied;   // only the table of edges can tell, which would crowd the histogram out of the cache
} Verdict;

INLINE Verdict judge(const Query *query, double d2) {
  const double per_width = query->settings.first.per_width,
               first = query->settings.first.first_edge * per_width;
  const double scaled = d2 * (per_width * per_width);
  const int edge = (int)(quick_sqrt((float)scaled) + (float)(0.5 - first));
  const double ideal = first + edge, excess = scaled - ideal * ideal;
  Verdict verdict = {edge, excess < 0,
                     fabs(excess) <= 3 * query->settings.first.unevenness * (ideal + 1)};
  return verdict;
}

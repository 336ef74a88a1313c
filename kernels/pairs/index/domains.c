// Finds each point's domain, packs the points of a shard, and tells which domains can pair.
#include "pairs/index/source.h"

#define AT_ONCE 64  // points, so that their loads overlap

// `planes` is a binary tree from node 1, with the children of node k at 2k and 2k + 1. The source's
// first row is `first_row` of its set.
void find_domains(const GivenSet *source, const Box *box, const Plane *planes, i64 depth,
                  i64 first_row, i64 start, i64 stop, uint16_t *domains, i64 *sizes) {
  for (; start < stop; start += AT_ONCE) {
    const int count = (int)MIN(AT_ONCE, stop - start);
    Point points[AT_ONCE];
    u32 nodes[AT_ONCE];
    for (int k = 0; k < count; k++) points[k] = point_in_box(source, box, start + k), nodes[k] = 1;
    for (int level = 0; level < depth; level++)
      for (int k = 0; k < count; k++) {
        const Plane *plane = planes + nodes[k];
        const double x = points[k].at[plane->axis];
        nodes[k] = 2 * nodes[k] + (x > plane->at);
        if (x == plane->at) nodes[k] += first_row + start + k >= plane->row;
      }
    for (int k = 0; k < count; k++) sizes[domains[start + k] = nodes[k] - (1u << depth)]++;
  }
}

// One step of a counting sort by `keys >> shift`. `next` holds the place of each key's next row.
void place_rows(const void *keys, i64 key_bytes, i64 shift, i64 start, i64 stop, i64 *next,
                u32 *order) {
  for (i64 row = start; row < stop; row++) {
    const u32 key = key_bytes == 1   ? ((const uint8_t *)keys)[row]
                    : key_bytes == 2 ? ((const uint16_t *)keys)[row]
                                     : ((const u32 *)keys)[row];
    order[next[key >> shift]++] = (u32)row;
  }
}

// Copies rows into contiguous columns, with labels that tell the domain too, among a shard's
// `each`.
void pack_points(const GivenSet *source, const uint16_t *domains, i64 each, i64 label_count,
                 i64 words, const u32 *rows, i64 start, i64 stop, const GivenSet *packed) {
  for (i64 place = start; place < stop; place++) {
    const i64 row = rows[place], ahead = rows[MIN(place + 16, stop - 1)];
    __builtin_prefetch(source->xyz + ahead * source->row_stride);
    if (source->weights) __builtin_prefetch(source->weights + ahead * source->weight_stride);
    __builtin_prefetch(domains + ahead);
    const char *xyz = source->xyz + row * source->row_stride;
    for (int axis = 0; axis < 3; axis++)
      memcpy((double *)packed->xyz + 3 * place + axis, xyz + axis * source->axis_stride, 8);
    if (source->weights) ((double *)packed->weights)[place] = given_weight(source, row);
    for (i64 word = 0; word < words; word++)
      ((u64 *)packed->attributes)[place * words + word] = source->attributes[row * words + word];
    ((i32 *)packed->labels)[place] = (i32)((domains[row] & (each - 1)) * label_count +
                                           (source->labels ? source->labels[row] : 0));
  }
}

// For a point spread evenly over each of two intervals, the chance that the second is not more than
// `ahead` past the first. The difference of the two is spread as a trapezium.
static double chance_within(Bounds a, Bounds b, int axis, double ahead, double least_side) {
  const double one = MAX(half_side(a, axis), least_side),
               other = MAX(half_side(b, axis), least_side);
  const double x = MIN(MAX(ahead - (centre(b, axis) - centre(a, axis)), -one - other), one + other);
  const double corners[3] = {x + one + other, MAX(x + one - other, 0), MAX(x - one + other, 0)};
  return (corners[0] * corners[0] - corners[1] * corners[1] - corners[2] * corners[2]) /
         (8 * one * other);
}

// About what share of the pairs of each two boxes a kernel looks at: those within reach, or within
// `margins` more. It is 0 only if none can be in a bin.
void shares_in_reach(const Settings *settings, const Box *box, const Bounds *a, const Bounds *b,
                     const double *margins, i64 count, double *shares) {
  for (i64 k = 0; k < count; k++) {
    shares[k] = 0;
    for (u32 images = images_in_reach(settings, box, a[k], b[k]); images; images &= images - 1) {
      const Point shift = shift_of(box, lowest_bit(images));
      const double far = sqrt(settings->outer) + margins[k];
      double share = 1;
      for (int axis = 0; axis < 3; axis++)
        share *= chance_within(a[k], b[k], axis, shift.at[axis] + far, 1e-4 * far) -
                 chance_within(a[k], b[k], axis, shift.at[axis] - far, 1e-4 * far);
      shares[k] += !(share <= 1) ? 1 : MAX(share, 1e-9);  // which takes in overflow
    }
  }
}

// Sorts points in k-d order, so that every block, chunk, leaf and twig is compact.
// Each leaf's points depend on the input alone: threads only share out ranges already apart.
#include <float.h>

#include "dialect/simd.h"
#include "pairs/index/source.h"

// A point while it is sorted. Any order gives the same sums, so float32 is good enough, and one
// vector move swaps it.
typedef struct {
  float xyz[3];
  u32 row;  // in its set
} Record;

// Float32 keys must not lose a distant model's detail, whatever its outliers. So they are taken
// about the median of a sample, and scaled by the median distance from that.
static double median(double *values, int count) {
  for (int k = 1; k < count; k++)
    for (int place = k; place && values[place] < values[place - 1]; place--) {
      const double held = values[place];
      values[place] = values[place - 1], values[place - 1] = held;
    }
  return values[count / 2];
}

static double find_origin(const GivenSet *source, const Box *box, Point *origin) {
  enum { SAMPLE = 15 };
  Point sample[SAMPLE];
  double values[SAMPLE];
  for (int k = 0; k < SAMPLE; k++) sample[k] = point_in_box(source, box, source->rows * k / SAMPLE);
  for (int axis = 0; axis < 3; axis++) {
    for (int k = 0; k < SAMPLE; k++) values[k] = sample[k].at[axis];
    origin->at[axis] = median(values, SAMPLE);
  }
  for (int k = 0; k < SAMPLE; k++) {
    values[k] = 0;
    for (int axis = 0; axis < 3; axis++)
      values[k] += fabs(sample[k].at[axis] / 8 - origin->at[axis] / 8);
  }
  const double spread = median(values, SAMPLE);
  return spread > 1e-290 ? ldexp(1, -ilogb(spread)) : 1;
}

// Records rows `start` to `stop`, group by group. `next` holds the place of each group's next.
void make_records(const GivenSet *source, const Box *box, i64 start, i64 stop, i64 *next,
                  Record *records) {
  Point origin;
  const double scale = find_origin(source, box, &origin);
  for (i64 row = start; row < stop; row++) {
    const Point point = point_in_box(source, box, row);
    Record record = {.row = (u32)row};
    for (int axis = 0; axis < 3; axis++) {
      const double x = (point.at[axis] - origin.at[axis]) * scale;
      record.xyz[axis] = (float)MIN(MAX(x, -FLT_MAX / 2), FLT_MAX / 2);
    }
    records[next[group_of(source, row)]++] = record;
  }
}

// Compares sixteen whole records at once, and keeps every fourth bit of the answer. The last
// multiplication gathers four groups of four bits at the top.
INLINE u64 below_mask_of_16(const Record *records, int axis, float pivot) {
  u64 bits = 0;
  for (int lane = 0; lane < 64; lane += LANES) {
    vfloat values;
    memcpy(&values, records + lane / 4, sizeof values);
    bits |= (u64)sign_bits((vint)(values < pivot)) << lane;
  }
  bits = bits >> axis & 0x1111111111111111;
  bits = (bits | bits >> 3) & 0x0303030303030303;
  bits = (bits | bits >> 6) & 0x000f000f000f000f;
  return bits * 0x0001001001001000 >> 48;
}

INLINE u64 below_mask(const Record *records, int axis, int count, float pivot) {
  u64 mask = 0;
  int k = 0;
  for (; k + 16 <= count; k += 16) mask |= below_mask_of_16(records + k, axis, pivot) << k;
  for (; k < count; k++) mask |= (u64)(records[k].xyz[axis] < pivot) << k;
  return mask;
}

// Moves the records below `pivot` to the front. Bit masks find the misplaced ones at both ends,
// so that no branch and no address waits for a comparison.
static i64 partition(Record *records, int axis, i64 left, i64 right, float pivot) {
  while (right - left > 1) {
    const int count =
        (int)(right - left < 32 ? (right - left) / 2 : MIN((right - left) / 32, 4) * 16);
    Record *front = records + left, *back = records + right - count;
    u64 late = ~below_mask(front, axis, count, pivot) << (64 - count) >> (64 - count);
    u64 early = below_mask(back, axis, count, pivot);
    for (; late && early; late &= late - 1) {
      const int i = lowest_bit(late), j = 63 - __builtin_clzll(early);
      const Record held = front[i];
      front[i] = back[j];
      back[j] = held;
      early ^= 1ull << j;
    }
    left += late ? lowest_bit(late) : count;
    right -= early ? count - 64 + __builtin_clzll(early) : count;
  }
  return left + (left < right && records[left].xyz[axis] < pivot);
}

// Estimates the key that belongs at `target` from a scattered sample.
static float choose_pivot(const Record *records, int axis, i64 start, i64 stop, i64 target) {
  float sample[127];
  i64 count = stop - start;
  int size = count > 32768 ? 127 : count > 2048 ? 31 : count > 96 ? 7 : count > 8 ? 3 : 1;
  u64 state = (u64)count;
  for (int taken = 0; taken < size; taken++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    float key = records[start + ((state >> 32) * count >> 32)].xyz[axis];
    for (int k = 0; k < taken; k++) {
      float lesser = MIN(sample[k], key);
      key = MAX(sample[k], key);
      sample[k] = lesser;
    }
    sample[taken] = key;
  }
  return sample[(target - start) * size / count];
}

static int longest_axis(const Record *records, i64 start, i64 stop) {
  Record low = records[start], high = low;
  for (i64 k = start; k < stop; k += 1 + (stop - start) / 64)
    for (int axis = 0; axis < 3; axis++) {
      low.xyz[axis] = MIN(low.xyz[axis], records[k].xyz[axis]);
      high.xyz[axis] = MAX(high.xyz[axis], records[k].xyz[axis]);
    }
  int longest = 0;
  for (int axis = 1; axis < 3; axis++)
    if (high.xyz[axis] - low.xyz[axis] > high.xyz[longest] - low.xyz[longest]) longest = axis;
  return longest;
}

// Halves a range across its longest side.
i64 split_range(Record *records, i64 start, i64 stop, i64 block) {
  const i64 target = halfway(start, stop, block);
  const int axis = longest_axis(records, start, stop);
  while (start < target && target < stop) {
    float pivot = choose_pivot(records, axis, start, stop, target);
    i64 boundary = partition(records, axis, start, stop, pivot);
    if (boundary == start) {  // the pivot is the least key: set its equals aside
      // A library built with -ffast-math can make the whole process take subnormals for 0.
      float next = MAX(nextafterf(pivot, INFINITY), pivot + FLT_MIN);
      start = partition(records, axis, start, stop, next);
    } else if (boundary <= target) {
      start = boundary;
    } else {
      stop = boundary;
    }
  }
  return target;
}

static void sort_range(Record *records, i64 start, i64 stop, i64 block, i64 finest) {
  if (stop - start <= finest) return;
  i64 middle = split_range(records, start, stop, block);
  sort_range(records, start, middle, block, finest);
  sort_range(records, middle, stop, block, finest);
}

// Sorts each range into groups of `finest` points, and notes its rows in `order`.
void sort_ranges(Record *records, const i64 (*ranges)[2], i64 count, i64 block, i64 finest,
                 u32 *order) {
  for (i64 k = 0; k < count; k++) {
    sort_range(records, ranges[k][0], ranges[k][1], block, finest);
    for (i64 place = ranges[k][0]; place < ranges[k][1]; place++) order[place] = records[place].row;
  }
}

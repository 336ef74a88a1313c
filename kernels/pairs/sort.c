// Sorts points in k-d order, so that every block, chunk and leaf is compact.
// The order depends on the points alone: threads only share out ranges that are already apart.
#include "pairs/tiles.h"

typedef struct {
  double *axis[3];
  u32 *order;  // each point's row in its set
} Points;

// Lists the rows label by label, if there are labels. `next` comes in holding each label's first place.
void group_by_label(const i32 *labels, i64 count, i64 *next, u32 *order) {
  for (i64 row = 0; row < count; row++) order[labels ? next[labels[row]]++ : row] = (u32)row;
}

// out[k] = column[order[k]], for a column whose values lie `stride` bytes apart.
void gather(const char *column, i64 stride, const u32 *order, i64 count, double *out) {
  for (i64 k = 0; k < count; k++) out[k] = *(const double *)(column + order[k] * stride);
}

#define SWAP(type, array, i, j) \
  do { type held = (array)[i]; (array)[i] = (array)[j]; (array)[j] = held; } while (0)

// Moves the points below `pivot` on the first axis to the front, with no branch on the data.
static i64 partition(Points points, i64 start, i64 stop, double pivot) {
  i64 boundary = start;
  for (i64 k = start; k < stop; k++) {
    bool below = points.axis[0][k] < pivot;
    for (int axis = 0; axis < 3; axis++) SWAP(double, points.axis[axis], k, boundary);
    SWAP(u32, points.order, k, boundary);
    boundary += below;
  }
  return boundary;
}

// Estimates the key that belongs at `target` from a scattered sample.
static double choose_pivot(const double *keys, i64 start, i64 stop, i64 target) {
  double sample[127];
  i64 count = stop - start;
  int size = count > 16384 ? 127 : count > 1024 ? 31 : count > 64 ? 7 : count > 8 ? 3 : 1;
  u64 state = (u64)count;
  for (int taken = 0; taken < size; taken++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    double key = keys[start + ((state >> 32) * count >> 32)];
    for (int k = 0; k < taken; k++) {
      double lesser = MIN(sample[k], key);
      key = MAX(sample[k], key);
      sample[k] = lesser;
    }
    sample[taken] = key;
  }
  return sample[(target - start) * size / count];
}

static void extent(const double *values, i64 start, i64 stop, i64 step, double *low, double *high) {
  double least = values[start], most = least;
  for (i64 k = start; k < stop; k += step) least = MIN(least, values[k]), most = MAX(most, values[k]);
  *low = least, *high = most;
}

// Halves a range across its longest side, at a whole number of blocks or, within one, of leaves.
i64 split_range(const Points *unturned, i64 start, i64 stop, i64 block) {
  i64 count = stop - start, unit = block;
  while (unit >= count) unit /= 2;
  i64 target = start + CEIL_DIV(CEIL_DIV(count, unit), 2) * unit;

  int longest = 0;
  double length = 0, low, high;
  for (int axis = 0; axis < 3; axis++) {
    extent(unturned->axis[axis], start, stop, 1 + count / 96, &low, &high);
    if (high - low > length) length = high - low, longest = axis;
  }
  Points points = *unturned;
  SWAP(double *, points.axis, 0, longest);

  while (start < target && target < stop) {
    double pivot = choose_pivot(points.axis[0], start, stop, target);
    i64 boundary = partition(points, start, stop, pivot);
    if (boundary == start) {  // the pivot is the least key: set its equals aside
      start = partition(points, start, stop, nextafter(pivot, INFINITY));
    } else if (boundary <= target) {
      start = boundary;
    } else {
      stop = boundary;
    }
  }
  return target;
}

static void sort_range(const Points *points, i64 start, i64 stop, i64 block) {
  if (stop - start <= LEAF) return;
  i64 middle = split_range(points, start, stop, block);
  sort_range(points, start, middle, block);
  sort_range(points, middle, stop, block);
}

void sort_ranges(const Points *points, const i64 (*ranges)[2], i64 count, i64 block) {
  for (i64 k = 0; k < count; k++) sort_range(points, ranges[k][0], ranges[k][1], block);
}

// Fills in the boxes and the weights of some blocks and of their leaves.
void measure_blocks(const Plan *plan, Block *blocks, i64 count, double *leaves) {
  const i64 stride = plan->settings.leaf_stride;
  for (Block *block = blocks; block < blocks + count; block++) {
    const i64 end = block->start + block->size, leaf_count = CEIL_DIV(block->size, LEAF);
    double *leaf = leaves + block->first_leaf, unused;
    block->weight = 0;
    for (i64 start = block->start; start < end; start += LEAF, leaf++) {
      i64 stop = MIN(start + LEAF, end);
      for (int axis = 0; axis < 3; axis++)
        extent(plan->xyz + axis * plan->settings.point_stride, start, stop, 1, leaf + axis * stride,
               leaf + (3 + axis) * stride);
      double sum = 0, absolute = 0;
      if (plan->settings.weighted)
        for (i64 k = start; k < stop; k++) sum += plan->weights[k], absolute += fabs(plan->weights[k]);
      leaf[6 * stride] = sum, leaf[7 * stride] = absolute;
      block->weight += sum;
    }
    for (int axis = 0; axis < 3; axis++) {
      i64 first = block->first_leaf, last = first + leaf_count;
      extent(leaves + axis * stride, first, last, 1, block->bounds.low + axis, &unused);
      extent(leaves + (3 + axis) * stride, first, last, 1, &unused, block->bounds.high + axis);
    }
  }
}

// Each point's nearest centre. Every build rounds alike, so regions do not depend on the machine.
#include "dialect/simd.h"

enum { WIDTH = LANES / 2, VECTORS = 2, BATCH = WIDTH * VECTORS, GROUP = 128, FEW_CENTRES = 96 };
typedef double vdouble __attribute__((vector_size(8 * WIDTH)));
typedef i64 vlong __attribute__((vector_size(8 * WIDTH)));

#if LANES > 4
INLINE vdouble lesser(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
#else
INLINE vdouble lesser(vdouble a, vdouble b) {
  return (vdouble)vselect((vint)(a < b), (vint)a, (vint)b);
}
#endif

typedef struct {
  double low[3], high[3];
} Bounds;

typedef struct {
  const double *points, *centres;  // rows of x, y, z
  i32 *nearest;
} Search;

// Numbers of points, or of centres in rising order.
typedef struct {
  i32 *numbers;
  i64 count;
} List;

INLINE Bounds bounds_of(const double *points, List rows) {
  Bounds box;
  for (int axis = 0; axis < 3; axis++)
    box.low[axis] = box.high[axis] = points[3 * (i64)rows.numbers[0] + axis];
  for (i64 i = 1; i < rows.count; i++)
    for (int axis = 0; axis < 3; axis++) {
      const double value = points[3 * (i64)rows.numbers[i] + axis];
      box.low[axis] = MIN(box.low[axis], value);
      box.high[axis] = MAX(box.high[axis], value);
    }
  return box;
}

// Those of the given centres that may be the nearest to some point in the box. Rounding is
// monotonic, so the bounds hold for the rounded distances too.
static List candidates_for(Bounds box, const double *centres, List given, i32 *room) {
  double reach = INFINITY;  // every point has a centre within this
  for (i64 k = 0; k < given.count; k++) {
    double far = 0;
    for (int axis = 0; axis < 3; axis++) {
      const double c = centres[3 * given.numbers[k] + axis];
      const double d = MAX(c - box.low[axis], box.high[axis] - c);
      far += d * d;
    }
    reach = MIN(reach, far);
  }

  List kept = {room, 0};
  for (i64 k = 0; k < given.count; k++) {
    double near = 0;
    for (int axis = 0; axis < 3; axis++) {
      const double c = centres[3 * given.numbers[k] + axis];
      const double d = c - MIN(MAX(c, box.low[axis]), box.high[axis]);
      near += d * d;
    }
    room[kept.count] = given.numbers[k];
    kept.count += near <= reach;
  }
  return kept;
}

// Tries every candidate, for up to GROUP points.
static void search_group(const Search *search, List rows, List given, i32 *room) {
  double axes[3][GROUP];
  for (int i = 0; i < GROUP; i++)
    for (int axis = 0; axis < 3; axis++)
      axes[axis][i] = search->points[3 * (i64)rows.numbers[MIN(i, rows.count - 1)] + axis];
  const List near = candidates_for(bounds_of(search->points, rows), search->centres, given, room);

  i64 found[GROUP];
  for (int first = 0; first < rows.count; first += BATCH) {
    vdouble xyz[3][VECTORS], least[VECTORS];
    vlong chosen[VECTORS] = {0}, place = {0};
    for (int axis = 0; axis < 3; axis++)
      __builtin_memcpy(xyz[axis], axes[axis] + first, sizeof xyz[axis]);
    for (int v = 0; v < VECTORS; v++) least[v] = INFINITY - (vdouble){0};
    for (i64 k = 0; k < near.count; k++, place += 1)
      for (int v = 0; v < VECTORS; v++) {
        const double *c = search->centres + 3 * near.numbers[k];
        const vdouble dx = xyz[0][v] - c[0], dy = xyz[1][v] - c[1], dz = xyz[2][v] - c[2];
        const vdouble d2 = (dx * dx + dy * dy) + dz * dz;
        const vlong nearer = (vlong)(d2 < least[v]);
        chosen[v] = (nearer & place) | (~nearer & chosen[v]);
        least[v] = lesser(d2, least[v]);
      }
    __builtin_memcpy(found + first, chosen, sizeof chosen);
  }
  for (int i = 0; i < rows.count; i++) search->nearest[rows.numbers[i]] = near.numbers[found[i]];
}

// Moves the rows below `value` to the front, with no branch, and returns how many they are.
static i64 partition_rows(const double *points, List rows, int axis, double value) {
  i64 below = 0;
  for (i64 i = 0; i < rows.count; i++) {
    const i32 row = rows.numbers[i];
    rows.numbers[i] = rows.numbers[below];
    rows.numbers[below] = row;
    below += points[3 * (i64)row + axis] < value;
  }
  return below;
}

// Halves the box that holds the rows until few centres are left to try.
static void search_box(const Search *search, List rows, Bounds box, List given, i32 *room) {
  int longest = 0;
  for (int axis = 1; axis < 3; axis++)
    if (box.high[axis] - box.low[axis] > box.high[longest] - box.low[longest]) longest = axis;
  const double middle = box.low[longest] / 2 + box.high[longest] / 2;

  if (given.count > FEW_CENTRES && rows.count > GROUP && middle > box.low[longest]) {
    const List kept = candidates_for(box, search->centres, given, room);
    if (4 * kept.count <= 3 * given.count) given = kept, room += kept.count;  // so room is bounded
    const i64 below = partition_rows(search->points, rows, longest, middle);
    Bounds lower = box, upper = box;
    lower.high[longest] = nextafter(middle, -INFINITY), upper.low[longest] = middle;
    search_box(search, (List){rows.numbers, below}, lower, given, room);
    search_box(search, (List){rows.numbers + below, rows.count - below}, upper, given, room);
    return;
  }
  for (i64 start = 0; start < rows.count; start += GROUP)
    search_group(search, (List){rows.numbers + start, MIN(rows.count - start, GROUP)}, given, room);
}

// Of two centres equally near, the first wins. `room` is for point_count + 5 * centre_count
// numbers.
void nearest_centres(const double *points, i64 point_count, const double *centres, i64 centre_count,
                     i32 *room, i32 *nearest) {
  if (!point_count) return;
  const List rows = {room, point_count}, all = {room + point_count, centre_count};
  for (i64 i = 0; i < point_count; i++) rows.numbers[i] = (i32)i;
  for (i64 k = 0; k < centre_count; k++) all.numbers[k] = (i32)k;
  const Search search = {points, centres, nearest};
  const Bounds box = centre_count > FEW_CENTRES ? bounds_of(points, rows) : (Bounds){0};
  search_box(&search, rows, box, all, all.numbers + centre_count);
}

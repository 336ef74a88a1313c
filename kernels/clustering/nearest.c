// Each point's nearest centre. Every build rounds alike, so regions do not depend on the machine.
#include "dialect/simd.h"

enum { WIDTH = LANES / 2, VECTORS = 2, BATCH = WIDTH * VECTORS, GROUP = 128 };
typedef double vdouble __attribute__((vector_size(8 * WIDTH)));
typedef i64 vlong __attribute__((vector_size(8 * WIDTH)));

#if LANES > 4
INLINE vdouble lesser(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
#else
INLINE vdouble lesser(vdouble a, vdouble b) {
  return (vdouble)vselect((vint)(a < b), (vint)a, (vint)b);
}
#endif

// Lists the centres that may be the nearest to some point in the group's box: few, if the points
// are in order of place. Rounding is monotonic, so the bounds hold for the rounded distances too.
static i64 list_candidates(double axes[3][GROUP], const double *centres, i64 centre_count,
                           i32 *candidates) {
  double low[3], high[3];
  for (int axis = 0; axis < 3; axis++) low[axis] = high[axis] = axes[axis][0];
  for (int i = 1; i < GROUP; i++)
    for (int axis = 0; axis < 3; axis++) {
      low[axis] = MIN(low[axis], axes[axis][i]);
      high[axis] = MAX(high[axis], axes[axis][i]);
    }

  double reach = INFINITY;  // every point has a centre within this
  for (i64 k = 0; k < centre_count; k++) {
    double far = 0;
    for (int axis = 0; axis < 3; axis++) {
      const double c = centres[3 * k + axis], d = MAX(c - low[axis], high[axis] - c);
      far += d * d;
    }
    reach = MIN(reach, far);
  }

  i64 count = 0;
  for (i64 k = 0; k < centre_count; k++) {
    double near = 0;
    for (int axis = 0; axis < 3; axis++) {
      const double c = centres[3 * k + axis], d = c - MIN(MAX(c, low[axis]), high[axis]);
      near += d * d;
    }
    candidates[count] = (i32)k;
    count += near <= reach;
  }
  return count;
}

// Points and centres are rows of x, y, z. Of two centres equally near, the first wins.
// `candidates` is room for as many numbers as there are centres.
void nearest_centres(const double *points, i64 point_count, const double *centres,
                     i64 centre_count, i32 *candidates, i32 *nearest) {
  for (i64 start = 0; start < point_count; start += GROUP) {
    const int size = MIN(point_count - start, GROUP);
    double axes[3][GROUP];
    for (int i = 0; i < GROUP; i++)
      for (int axis = 0; axis < 3; axis++)
        axes[axis][i] = points[3 * (start + MIN(i, size - 1)) + axis];
    const i64 count = list_candidates(axes, centres, centre_count, candidates);

    i64 found[GROUP];
    for (int first = 0; first < size; first += BATCH) {
      vdouble xyz[3][VECTORS], least[VECTORS];
      vlong chosen[VECTORS] = {0}, place = {0};
      for (int axis = 0; axis < 3; axis++)
        __builtin_memcpy(xyz[axis], axes[axis] + first, sizeof xyz[axis]);
      for (int v = 0; v < VECTORS; v++) least[v] = INFINITY - (vdouble){0};
      for (i64 k = 0; k < count; k++, place += 1)
        for (int v = 0; v < VECTORS; v++) {
          const double *c = centres + 3 * candidates[k];
          const vdouble dx = xyz[0][v] - c[0], dy = xyz[1][v] - c[1], dz = xyz[2][v] - c[2];
          const vdouble d2 = (dx * dx + dy * dy) + dz * dz;
          const vlong nearer = (vlong)(d2 < least[v]);
          chosen[v] = (nearer & place) | (~nearer & chosen[v]);
          least[v] = lesser(d2, least[v]);
        }
      __builtin_memcpy(found + first, chosen, sizeof chosen);
    }
    for (int i = 0; i < size; i++) nearest[start + i] = candidates[found[i]];
  }
}

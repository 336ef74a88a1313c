// Each point's nearest centre. Every build rounds alike, so regions do not depend on the machine.
#include "common/simd.h"

enum { WIDTH = LANES / 2, VECTORS = 2, BATCH = WIDTH * VECTORS };
typedef double vdouble __attribute__((vector_size(8 * WIDTH)));
typedef i64 vlong __attribute__((vector_size(8 * WIDTH)));

#if LANES > 4
INLINE vdouble lesser(vdouble a, vdouble b) { return X86(min_pd)(a, b); }
#else
INLINE vdouble lesser(vdouble a, vdouble b) {
  return (vdouble)vselect((vint)(a < b), (vint)a, (vint)b);
}
#endif

// Points and centres are rows of x, y, z. Of two centres equally near, the first wins.
void nearest_centres(const double *points, i64 point_count, const double *centres,
                     i64 centre_count, i32 *nearest) {
  for (i64 start = 0; start < point_count; start += BATCH) {
    const int size = MIN(point_count - start, BATCH);
    double axes[3][BATCH];
    for (int i = 0; i < BATCH; i++)
      for (int axis = 0; axis < 3; axis++)
        axes[axis][i] = points[3 * (start + MIN(i, size - 1)) + axis];

    vdouble xyz[3][VECTORS], least[VECTORS];
    vlong chosen[VECTORS] = {0}, index = {0};
    __builtin_memcpy(xyz, axes, sizeof xyz);
    for (int v = 0; v < VECTORS; v++) least[v] = INFINITY - (vdouble){0};
    for (const double *c = centres; c < centres + 3 * centre_count; c += 3, index += 1)
      for (int v = 0; v < VECTORS; v++) {
        const vdouble dx = xyz[0][v] - c[0], dy = xyz[1][v] - c[1], dz = xyz[2][v] - c[2];
        const vdouble d2 = (dx * dx + dy * dy) + dz * dz;
        const vlong nearer = (vlong)(d2 < least[v]);
        chosen[v] = (nearer & index) | (~nearer & chosen[v]);
        least[v] = lesser(d2, least[v]);
      }

    i64 found[BATCH];
    __builtin_memcpy(found, chosen, sizeof found);
    for (int i = 0; i < size; i++) nearest[start + i] = (i32)found[i];
  }
}

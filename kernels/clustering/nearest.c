/* Each point's nearest centre. Every build rounds alike, so regions do not depend on the machine. */
#include <math.h>
#include <stdint.h>

enum { BATCH = 64 }; /* points that meet each centre together, in vector lanes */

/* Points and centres are rows of x, y, z. Of two centres equally near, the first wins. */
void nearest_centres(const double *points, int64_t point_count, const double *centres,
                     int64_t centre_count, int32_t *nearest) {
  for (int64_t start = 0; start < point_count; start += BATCH) {
    const int size = point_count - start < BATCH ? (int)(point_count - start) : BATCH;
    double x[BATCH], y[BATCH], z[BATCH], least[BATCH], chosen[BATCH];
    for (int i = 0; i < BATCH; i++) {
      const double *point = points + 3 * (start + (i < size ? i : 0));
      x[i] = point[0], y[i] = point[1], z[i] = point[2];
      least[i] = INFINITY, chosen[i] = 0;
    }
    for (int64_t k = 0; k < centre_count; k++) {
      const double *centre = centres + 3 * k, index = (double)k;
      for (int i = 0; i < BATCH; i++) {
        const double dx = x[i] - centre[0], dy = y[i] - centre[1], dz = z[i] - centre[2];
        const double d2 = (dx * dx + dy * dy) + dz * dz;
        chosen[i] = d2 < least[i] ? index : chosen[i];
        least[i] = d2 < least[i] ? d2 : least[i];
      }
    }
    for (int i = 0; i < size; i++) nearest[start + i] = (int32_t)chosen[i];
  }
}

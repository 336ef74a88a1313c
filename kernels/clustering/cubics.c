// A table's values between its rows, by one fixed sequence of float64 operations.
#include "dialect/dialect.h"

enum { BATCH = 16 };

// `cubics` is [power, row], in x less the row's start. The first and last rows hold beyond the
// ends.
void piecewise_cubic(const double *starts, const double *cubics, i64 rows, const double *x,
                     i64 count, double *restrict values) {
  for (i64 first = 0; first < count; first += BATCH) {
    const i64 size = MIN(BATCH, count - first);
    i64 found[BATCH] = {0};  // searches in step do not wait for one another's loads
    for (i64 left = rows; left > 1; left -= left / 2)
      for (i64 k = 0; k < size; k++)
        found[k] += (starts[found[k] + left / 2] <= x[first + k]) * (left / 2);
    for (i64 k = 0; k < size; k++) {
      const double *c = cubics + found[k], t = x[first + k] - starts[found[k]];
      values[first + k] = ((c[3 * rows] * t + c[2 * rows]) * t + c[rows]) * t + c[0];
    }
  }
}

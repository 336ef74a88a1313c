// Sines and cosines by one fixed sequence of float64 operations, since those of C libraries differ
// in the last bit, and every rank must make the same unit vectors. Within ±1e5 radians they are off
// by less than 2e-16.
#include "dialect/dialect.h"

// π/2 in three parts. A whole number below 2^20 times either of the first two is exact.
#define QUARTER_HIGH 0x1.921fb544p0
#define QUARTER_MIDDLE 0x1.0b4611a6p-34
#define QUARTER_LOW 0x1.3198a2e037073p-69
#define ROUNDING 0x1.8p52

// Taylor's series to the 18th power, less its first term, over x^3 (odd) or x^2.
static inline double series(double square, int odd) {
  static const double factorials[] = {1,
                                      1,
                                      2,
                                      6,
                                      24,
                                      120,
                                      720,
                                      5040,
                                      40320,
                                      362880,
                                      3628800,
                                      39916800,
                                      479001600,
                                      6227020800,
                                      87178291200,
                                      1307674368000,
                                      20922789888000,
                                      355687428096000,
                                      6402373705728000};
  double sum = 0;
#pragma GCC unroll 9
  for (int power = 18 - odd; power > 1; power -= 2) sum = 1 / factorials[power] - sum * square;
  return sum;
}

void sines_and_cosines(const double *restrict radians, i64 count, double *restrict sines,
                       double *restrict cosines) {
  for (i64 k = 0; k < count; k++) {
    const double rounded = radians[k] * 0x1.45f306dc9c883p-1 + ROUNDING, turns = rounded - ROUNDING;
    const double x =
        ((radians[k] - turns * QUARTER_HIGH) - turns * QUARTER_MIDDLE) - turns * QUARTER_LOW;
    const double square = x * x;
    const double sine = x - x * square * series(square, 1), cosine = 1 - square * series(square, 0);
    const u64 quarter = double_bits(rounded);
    const double first = quarter & 1 ? cosine : sine, second = quarter & 1 ? sine : cosine;
    sines[k] = quarter & 2 ? -first : first;
    cosines[k] = (quarter + 1) & 2 ? -second : second;
  }
}

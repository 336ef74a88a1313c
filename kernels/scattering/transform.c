// The loops of distpairs/scattering/transform.py, which explains them, and of accuracy.py.
#include "scattering/transform.h"

// Adds Σ (weight / place) × (place − cell)^p to moments[cell][p], for places in units of a cell.
void add_moments(const double *r, const double *weights, i64 count, double cells_per_length,
                 double *restrict moments) {
  for (i64 k = 0; k < count; k++) {
    const double place = MAX(r[k] * cells_per_length, 1e-30);
    const i64 cell = (i64)(place + 0.5);
    const double x = place - (double)cell, square = x * x, fourth = square * square;
    const double powers[4] = {1, x, square, square * x};
    double term = weights[k] / place, *own = moments + TERMS * cell;
    for (int p = 0; p < TERMS; p += 4, term *= fourth)
      for (int j = 0; j < 4; j++) own[p + j] += term * powers[j];
  }
}

// samples[k] for k from 1, by Horner's rule for exp(−iqr), from the moments' spectra of `length`.
void sum_series(const double (*spectra)[TERMS][2], i64 length, i64 count, double *samples) {
  for (i64 k = 1; k < count; k++) {
    const double x = 6.283185307179586 / (double)length * (double)k;  // q × a cell
    double even = 0, odd = 0;
#pragma GCC unroll 12
    for (int p = TERMS - 2; p >= 0; p -= 2) {
      even = spectra[k][p][1] - even * (x * x * (1.0 / ((p + 1) * (p + 2))));
      odd = spectra[k][p + 1][0] - odd * (x * x * (1.0 / ((p + 2) * (p + 3))));
    }
    samples[k] = odd - even / x;
  }
}

// Each row of `samples` begins SIDE − 1 before 0. taps[d][t] is the coefficient of x^d in the
// weight of tap t, for x from −1 to 1 between two samples.
void interpolate(const double *samples, i64 rows, i64 length, const double (*taps)[2 * SIDE],
                 const double *places, i64 count, double *values) {
  for (i64 k = 0; k < count; k++) {
    const i64 whole = (i64)places[k];
    const double x = 2 * (places[k] - (double)whole) - 1;
    double weights[2 * SIDE] = {0};
    for (int d = TAP_DEGREE; d >= 0; d--)
      for (int t = 0; t < 2 * SIDE; t++) weights[t] = weights[t] * x + taps[d][t];
    for (i64 row = 0; row < rows; row++) {
      double sums[4] = {0};
      for (int t = 0; t < 2 * SIDE; t += 4)
        for (int j = 0; j < 4; j++)
          sums[j] += weights[t + j] * samples[row * length + whole + t + j];
      values[row * count + k] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
  }
}

// near[k] sums size^power before bin k, and far[k] sums (size / r)^power from it on.
void sum_both_ways(const double *sizes, const double *r, i64 count, i64 power, double *near,
                   double *far) {
  double before = near[0] = 0, after = far[count] = 0;
  for (i64 k = 0, back = count - 1; k < count; k++, back--) {
    const double size = sizes[k], damped = sizes[back] / MAX(r[back], 1e-30);
    near[k + 1] = before += power == 2 ? size * size : size;
    far[back] = after += power == 2 ? damped * damped : damped;
  }
}

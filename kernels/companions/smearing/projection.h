// The two projections onto SU(3). Neither branches or calls a trigonometric function, so both run
// on vectors and in a pipeline.
#pragma once
#include "companions/smearing/su3.h"

// The principal cube root of a number of modulus 1.
INLINE Complex cube_root_of_phase(Complex z) {
  // Half the angle, pulled towards 1, is within 0.06 of a third. Each round cubes that error.
  real half_re = root(larger(real_of(0), (1 + z.re) * (scalar)0.5f));
  real half_im = root(larger(real_of(0), (1 - z.re) * (scalar)0.5f));
  Complex guess = complex_of(half_re + (scalar)0.5f, with_sign_of(half_im, z.im));
  guess = scaled(guess, 1 / root(half_re + (scalar)1.25f));
  EACH(round) {
    real lag = times(z, conjugate(times(guess, times(guess, guess)))).im * ((scalar)1 / 3);
    guess = complex_of(fused(-lag, guess.im, guess.re), fused(lag, guess.re, guess.im));
    guess = scaled(guess, fused(plus_dot(real_of(0), guess, guess), real_of(-0.5f), real_of(1.5f)));
  }
  return guess;
}

// The polar factor of w, with its determinant's phase removed.
//
// Let s1, s2, s3 be the sum of w's singular values, of their products in pairs, and their product.
// By Cayley and Hamilton the factor is (w (s1² - s2 - w† w) + s1 c) / (s1 s2 - s3), where c is the
// conjugated cofactors times the determinant's phase. No small singular value is divided by.
INLINE void project_exactly(Matrix *result, const Matrix *w) {
  Matrix cofactors, square;
  EACH(i) EACH(j) cofactors.at[i][j] = cofactor(w, i, j);
  Complex det = times(w->at[0][0], cofactors.at[0][0]);
  EACH(j) if (j > 0) det = plus_product(det, w->at[0][j], cofactors.at[0][j]);
  real s3 = root(plus_dot(real_of(0), det, det));
  Complex phase = scaled(det, 1 / s3);

  // s1² = |w|² + 2 s2 and s2² = |c|² + 2 s1 s3. Newton's method descends on s1 from an upper bound.
  real norm = overlap(w, w), cofactor_norm = overlap(&cofactors, &cofactors);
  real s1 = root(norm + 2 * root(cofactor_norm + 2 * s3 * root(3 * norm))), s2;
  UNROLLED for (int round = 0; round < (sizeof(scalar) == 8 ? 4 : 3); round++) {
    s2 = fused(s1, s1, -norm) * (scalar)0.5f;
    s1 -= fused(s2, s2, fused(-2 * s3, s1, -cofactor_norm)) / (2 * fused(s1, s2, -s3));
  }
  s2 = fused(s1, s1, -norm) * (scalar)0.5f;

  gram(&square, w);
  EACH(i) square.at[i][i].re -= norm + s2;
  Complex weight = scaled(phase, -s1);
  EACH(i) EACH(j) result->at[i][j] = times(weight, conjugate(cofactors.at[i][j]));
  multiply(result, true, w, PLAIN, &square, PLAIN);
  Complex factor = scaled(conjugate(cube_root_of_phase(phase)), 1 / fused(-s1, s2, s3));
  EACH(i) EACH(j) result->at[i][j] = times(result->at[i][j], factor);
}

// After normalising, `rounds` times: X = W (3/2 - W† W / 2), and W = X (1 - (i/3) Im det X).
INLINE void project_iteratively(Matrix *result, const Matrix *w, int rounds) {
  real factor = root(3 / overlap(w, w));
  EACH(i) EACH(j) result->at[i][j] = scaled(w->at[i][j], factor);
#ifdef ROUNDS
  UNROLLED
#endif
  for (int round = 0; round < rounds; round++) {
    Matrix correction, x;
    gram(&correction, result);
    EACH(i) EACH(j) correction.at[i][j] = scaled(correction.at[i][j], real_of(-0.5f));
    EACH(i) correction.at[i][i].re += (scalar)1.5f;
    multiply(&x, false, result, PLAIN, &correction, PLAIN);
    real turn = determinant(&x).im * ((scalar)-1 / 3);
    EACH(i) EACH(j) {
      Complex z = x.at[i][j];
      result->at[i][j] = complex_of(fused(-turn, z.im, z.re), fused(turn, z.re, z.im));
    }
  }
}

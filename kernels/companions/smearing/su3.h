// Complex 3 x 3 matrices and their projection onto SU(3), for every device.
//
// The includer defines `real` (a scalar, or a vector of them), and for reals:
// fused(a, b, c) = a b + c, root, larger, with_sign_of and real_of(scalar).
#pragma once
#include "dialect/dialect.h"
#include "companions/smearing/storage.h"

#define EACH(index) UNROLLED for (int index = 0; index < 3; index++)

typedef struct {
  real re, im;
} Complex;

typedef struct {
  Complex at[3][3];
} Matrix;

INLINE Complex complex_of(real re, real im) {
  Complex z = {re, im};
  return z;
}

INLINE Complex conjugate(Complex z) { return complex_of(z.re, -z.im); }
INLINE Complex negative(Complex z) { return complex_of(-z.re, -z.im); }
INLINE Complex scaled(Complex z, real factor) { return complex_of(z.re * factor, z.im * factor); }
INLINE real plus_dot(real sum, Complex a, Complex b) { return fused(a.re, b.re, fused(a.im, b.im, sum)); }

INLINE Complex times(Complex a, Complex b) {
  return complex_of(fused(-a.im, b.im, a.re * b.re), fused(a.im, b.re, a.re * b.im));
}

INLINE Complex plus_product(Complex sum, Complex a, Complex b) {
  return complex_of(fused(-a.im, b.im, fused(a.re, b.re, sum.re)),
                    fused(a.im, b.re, fused(a.re, b.im, sum.im)));
}

enum { PLAIN, DAGGER };

INLINE Complex element(const Matrix *m, int form, int row, int column) {
  return form == DAGGER ? conjugate(m->at[column][row]) : m->at[row][column];
}

// result = a b, or with `add`, result += a b. The result is neither factor.
INLINE void multiply(Matrix *result, bool add, const Matrix *a, int a_form, const Matrix *b, int b_form) {
  EACH(i) {
    Complex row[3];
    EACH(k) EACH(j) {
      Complex left = element(a, a_form, i, k), right = element(b, b_form, k, j);
      row[j] = k > 0 ? plus_product(row[j], left, right)
               : add ? plus_product(result->at[i][j], left, right)
                     : times(left, right);
    }
    EACH(j) result->at[i][j] = row[j];
  }
}

// Re Tr(a b†)
INLINE real overlap(const Matrix *a, const Matrix *b) {
  real sums[3] = {real_of(0), real_of(0), real_of(0)};
  EACH(i) EACH(j) sums[j] = plus_dot(sums[j], a->at[i][j], b->at[i][j]);
  return sums[0] + sums[1] + sums[2];
}

// result = m† m, of which only half needs computing.
INLINE void gram(Matrix *result, const Matrix *m) {
  EACH(i) EACH(j) if (j >= i) {
    Complex sum = times(conjugate(m->at[0][i]), m->at[0][j]);
    EACH(k) if (k > 0) sum = plus_product(sum, conjugate(m->at[k][i]), m->at[k][j]);
    if (i == j) sum.im = real_of(0);
    result->at[j][i] = conjugate(sum);
    result->at[i][j] = sum;
  }
}

INLINE Complex cofactor(const Matrix *m, int i, int j) {
  int i1 = (i + 1) % 3, i2 = (i + 2) % 3, j1 = (j + 1) % 3, j2 = (j + 2) % 3;
  return plus_product(times(m->at[i1][j1], m->at[i2][j2]), negative(m->at[i1][j2]), m->at[i2][j1]);
}

INLINE Complex determinant(const Matrix *m) {
  Complex sum = times(m->at[0][0], cofactor(m, 0, 0));
  EACH(j) if (j > 0) sum = plus_product(sum, m->at[0][j], cofactor(m, 0, j));
  return sum;
}

// The square of the largest element of m† m - 1.
INLINE real squared_unitarity_error(const Matrix *m) {
  Matrix square;
  gram(&square, m);
  real worst = real_of(0);
  EACH(i) EACH(j) if (j >= i) {
    Complex error = square.at[i][j];
    if (i == j) error.re -= 1;
    worst = larger(worst, plus_dot(real_of(0), error, error));
  }
  return worst;
}

// The two projections onto SU(3). Neither branches or calls a trigonometric function, so both run
// on vectors and in a pipeline.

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

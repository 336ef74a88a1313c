// Complex 3 x 3 matrices, for every device.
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

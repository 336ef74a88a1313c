// Reals that are plain scalars, as a GPU's thread and an FPGA's pipeline have them.
#pragma once
#include "dialect/dialect.h"
#include "companions/smearing/storage.h"

typedef scalar real;
#define fused fma
#define root sqrt
#define larger fmax
#define with_sign_of copysign
#define real_of(value) ((real)(value))

#include "companions/smearing/ape.h"

typedef struct __attribute__((aligned(2 * sizeof(stored)))) {
  stored re, im;
} StoredComplex;

INLINE Complex unpacked(StoredComplex z) {
  Complex plain = complex_of(z.re, z.im);
  return FIXED_POINT ? scaled(plain, (scalar)1 / FIXED_ONE) : plain;
}

INLINE stored packed_real(real value) {
  return FIXED_POINT ? rint(fmin(fmax(value, real_of(-1)), real_of(1)) * FIXED_ONE) : value;
}

INLINE StoredComplex packed(Complex z) {
  StoredComplex result = {packed_real(z.re), packed_real(z.im)};
  return result;
}

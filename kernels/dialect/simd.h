// The widest float32 vectors of the instruction set being built. Arithmetic, shifts and
// comparisons are the compiler's own; only what they cannot say is spelled for each set.
#pragma once
#include "dialect/dialect.h"

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef i32 vint __attribute__((vector_size(4 * LANES)));
typedef u32 vuint __attribute__((vector_size(4 * LANES)));
typedef double vdouble __attribute__((vector_size(4 * LANES)));  // half as many
typedef i64 vlong __attribute__((vector_size(4 * LANES)));

INLINE vint vselect(vint first, vint a, vint b) { return (first & a) | (~first & b); }

#if LANES > 4
#include <immintrin.h>
#if LANES == 16
#define X86(name) _mm512_##name
typedef __m512i x86_int;
INLINE u32 sign_bits(vint v) { return _mm512_movepi32_mask((x86_int)v); }
#else
#define X86(name) _mm256_##name
typedef __m256i x86_int;
INLINE u32 sign_bits(vint v) { return _mm256_movemask_ps((vfloat)v); }
#endif
INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return X86(fmadd_ps)(a, b, c); }
#define multiply_add fma
INLINE vfloat vsqrt(vfloat v) { return X86(sqrt_ps)(v); }
INLINE vfloat vmin(vfloat a, vfloat b) { return X86(min_ps)(a, b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return X86(max_ps)(a, b); }
INLINE vuint vmin_unsigned(vuint a, vuint b) {
  return (vuint)X86(min_epu32)((x86_int)a, (x86_int)b);
}
#else
INLINE u32 sign_bits(vint v) {
  vint bits = (v >> 31) & (vint){1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}
INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return a * b + c; }
INLINE double multiply_add(double a, double b, double c) { return a * b + c; }
INLINE vfloat vsqrt(vfloat v) {
  return (vfloat){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}
INLINE vfloat vmin(vfloat a, vfloat b) { return (vfloat)vselect(a < b, (vint)a, (vint)b); }
INLINE vfloat vmax(vfloat a, vfloat b) { return (vfloat)vselect(a > b, (vint)a, (vint)b); }
INLINE vuint vmin_unsigned(vuint a, vuint b) { return (vuint)vselect(a < b, (vint)a, (vint)b); }
#endif

INLINE vfloat splat(float value) { return value - (vfloat){0}; }
INLINE vfloat vabs(vfloat v) { return (vfloat)((vint)v & 0x7fffffff); }

INLINE vint lane_numbers(void) {
  vint lanes;
  for (int k = 0; k < LANES; k++) lanes[k] = k;
  return lanes;
}

INLINE vdouble where_negative(vlong sign, vdouble v) {
#if LANES == 8
  return _mm256_blendv_pd((vdouble){0}, v, (vdouble)sign);
#else
  return (vdouble)(sign >> 63 & (vlong)v);
#endif
}

// `weights` are those of the even lanes, and of the odd ones, whose signs are a double's already.
INLINE vdouble sum_where_negative(vfloat signs, const vdouble weights[2]) {
  return where_negative((vlong)signs << 32, weights[0]) + where_negative((vlong)signs, weights[1]);
}

INLINE double total_of(vdouble v) {
  double total = v[0];
  for (int k = 1; k < LANES / 2; k++) total += v[k];
  return total;
}

INLINE float greatest(vfloat v) {
#if LANES == 16
  return _mm512_reduce_max_ps(v);
#elif LANES == 8
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return MAX(half[0], half[1]);
#else
  return MAX(MAX(v[0], v[1]), MAX(v[2], v[3]));
#endif
}

// OpenCL C 1.2. The host defines NVIDIA_PTX for NVIDIA's compiler, which takes inline assembly.
#pragma once
#pragma OPENCL FP_CONTRACT OFF

typedef uchar u8;
typedef int i32;
typedef long i64;
typedef uint u32;
typedef ulong u64;

#define ON_GPU
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#define INLINE static inline __attribute__((always_inline))

#if defined(NVIDIA_PTX) && defined(GROUPS_PER_UNIT)
// The host caps the registers instead, which a required size would overrule.
#define KERNEL(group_size, groups_per_unit) __kernel void
#else
#define KERNEL(group_size, groups_per_unit) \
  __kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) void
#endif

#define SCRATCH_PARAMETER , __local double *scratch
#define DECLARE_SCRATCH

#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define GROUPS ((int)get_num_groups(0))
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define float_bits as_uint
#define bits_float as_float
#define double_bits as_ulong
#define count_bits popcount
#define count_bits64 (int)popcount
#define nearest_whole convert_long_rte
#define high_product mul_hi
INLINE int lowest_bit(u64 mask) { return 63 - (int)clz(mask & -mask); }

#define local_address(pointer) ((u32)(size_t)(pointer))
#define local_add_u32 atomic_add

#ifdef NVIDIA_PTX
#define QUICK_SQRT_ERROR 0x1p-23
INLINE float quick_sqrt(float value) {
  float root;
  __asm__("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(value));
  return root;
}
INLINE float quick_rsqrt(float value) {
  float inverse;
  __asm__("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
  return inverse;
}
#else
// The standard allows `sqrt` 3 ulp, and puts no bound on `native_sqrt`.
#define QUICK_SQRT_ERROR 0x3p-23
INLINE float quick_sqrt(float value) { return sqrt(value); }
INLINE float quick_rsqrt(float value) { return rsqrt(value); }
#endif

// Kernels that use none of what follows run on devices that lack these extensions.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#ifdef NVIDIA_PTX
INLINE double rough_rsqrt(double value) {
  double inverse;
  __asm__("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(value));
  return inverse;
}
#else
#define rough_rsqrt rsqrt
#endif
#endif

#if defined(cl_khr_fp64) && defined(cl_khr_int64_base_atomics)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

// These return the sum as it was before.
INLINE u64 global_add(GLOBAL u64 *sum, u64 value) { return atom_add(sum, value); }

INLINE double local_add_double(LOCAL double *sum, double value) {
  u64 guess, seen = 0;  // a plain read would be a race
  do {
    guess = seen;
    seen = atom_cmpxchg((LOCAL u64 *)sum, guess, as_ulong(as_double(guess) + value));
  } while (seen != guess);
  return as_double(seen);
}
#endif

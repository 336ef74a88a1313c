// OpenCL C 1.2. The host defines NVIDIA_PTX for NVIDIA's compiler, which takes inline assembly.
#pragma once
#pragma OPENCL FP_CONTRACT OFF

typedef uchar u8;
typedef int i32;
typedef long i64;
typedef uint u32;
typedef ulong u64;

#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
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
#define double_bits as_ulong
#define count_bits popcount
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
#else
// The standard allows `sqrt` 3 ulp, and puts no bound on `native_sqrt`.
#define QUICK_SQRT_ERROR 0x3p-23
INLINE float quick_sqrt(float value) { return sqrt(value); }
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

// The first guess at the sum is 0, since a plain read of it would be a race.
#define DEFINE_ADD_DOUBLE(name, SPACE)                                                  \
  INLINE double name(SPACE double *sum, double value) {                                 \
    u64 guess, seen = 0;                                                                \
    do {                                                                                \
      guess = seen;                                                                     \
      seen = atom_cmpxchg((SPACE u64 *)sum, guess, as_ulong(as_double(guess) + value)); \
    } while (seen != guess);                                                            \
    return as_double(seen);                                                             \
  }

DEFINE_ADD_DOUBLE(local_add_double, LOCAL)
INLINE double local_take_double(LOCAL double *sum) {
  return as_double(atom_xchg((LOCAL u64 *)sum, 0ul));
}
INLINE void global_add_count(GLOBAL i64 *sum, i64 value) { atom_add(sum, value); }

#ifdef NVIDIA_PTX
INLINE double global_add_double(GLOBAL double *sum, double value) {
  double before;
  __asm__ volatile("atom.global.add.f64 %0, [%1], %2;"
                   : "=d"(before)
                   : "l"((u64)sum), "d"(value)
                   : "memory");
  return before;
}
#else
DEFINE_ADD_DOUBLE(global_add_double, GLOBAL)
#endif
#endif

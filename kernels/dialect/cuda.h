#pragma once

typedef unsigned char u8;
typedef int i32;
typedef long long i64;
typedef unsigned u32;
typedef unsigned long long u64;

#define ON_GPU
#define GLOBAL
#define LOCAL              // qualifies a pointer to on-chip memory
#define SHARED __shared__  // declares on-chip memory, in a kernel's outermost scope
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#define INLINE static __device__ __forceinline__
#define KERNEL(group_size, groups_per_unit) \
  extern "C" __global__ void __launch_bounds__(group_size, groups_per_unit)

// On-chip memory whose size is given at the launch: a last parameter, and a first statement.
#define SCRATCH_PARAMETER
#define DECLARE_SCRATCH extern __shared__ double scratch[]

#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define GROUPS ((int)gridDim.x)
#define group_barrier() __syncthreads()

#define float_bits __float_as_uint
#define bits_float __uint_as_float
#define double_bits (u64) __double_as_longlong
#define count_bits __popc
#define count_bits64 __popcll
#define nearest_whole __double2ll_rn
#define high_product __mul64hi
#define INFINITY __int_as_float(0x7f800000)
#define lowest_bit(mask) (__ffsll(mask) - 1)

// Within 2^-23 of the root, relatively.
#define QUICK_SQRT_ERROR 0x1p-23
INLINE float quick_sqrt(float value) {
  float root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(value));
  return root;
}

INLINE float quick_rsqrt(float value) {
  float inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
  return inverse;
}

// Within 2^-19, relatively, for normal numbers.
INLINE double rough_rsqrt(double value) {
  double inverse;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(value));
  return inverse;
}

#define local_address (u32) __cvta_generic_to_shared

// These return the sum as it was before.
#define local_add_u32 atomicAdd
#define local_add_double atomicAdd
#define global_add atomicAdd

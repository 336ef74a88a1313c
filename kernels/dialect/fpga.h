// One spelling for Intel's and Xilinx's OpenCL C. The host defines XILINX as 0 or 1, and
// FINGERPRINT, which ends every kernel's name so that a binary says what it was built from.
#pragma once
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define INLINE inline __attribute__((always_inline))
#define IN(type) __global const type *restrict
#define OUT(type) __global type *restrict
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

#define PRAGMA(text) _Pragma(#text)
#define PASTED(a, b) a##_##b
#define JOINED(a, b) PASTED(a, b)

// PIPELINE(name)  starts a kernel of one work-item
// UNROLLED        before a loop: a copy of its body for every iteration
// PIPELINED       before a loop: iterations overlap, as far as the compiler can prove that they may
// APART(n)        as PIPELINED, with the promise that iterations under n apart share no element
// PER_LANE(n, b)  after an array [..][n] of b-byte elements: n memories. n is a power of two
// REGISTERS       after an array: every element can be read at once
#if XILINX
#define PIPELINE(name) __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void JOINED(name, FINGERPRINT)
#define UNROLLED __attribute__((opencl_unroll_hint))
#define PIPELINED __attribute__((xcl_pipeline_loop(1)))
#define APART(n) PIPELINED
#define PER_LANE(n, bytes) __attribute__((xcl_array_partition(complete, 2)))
#define REGISTERS __attribute__((xcl_array_partition(complete, 1)))
#else
// Left to itself, aoc may round a memory's depth up to a power of two: 8194 words to 16384.
#define PIPELINE(name) __kernel __attribute__((max_global_work_dim(0))) void JOINED(name, FINGERPRINT)
#define UNROLLED PRAGMA(unroll)
#define PIPELINED
#define APART(n) PRAGMA(ivdep safelen(n))
#define PER_LANE(n, bytes) __attribute__((numbanks(n), bankwidth(bytes), force_pow2_depth(0)))
#define REGISTERS __attribute__((register))
#endif

// One spelling for C, CUDA and OpenCL, so that a kernel or a header is written once.
#pragma once

#if defined(__CUDACC__)
#include "dialect/cuda.h"
#elif defined(__OPENCL_VERSION__)
#include "dialect/opencl.h"
#else
#include "dialect/c.h"
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

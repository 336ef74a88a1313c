// How links are stored, by STORAGE_BITS. Half storage is fixed point, since no element of a unitary
// matrix exceeds 1: it is 16 times finer there than a 16-bit float. It is computed on in float.
#pragma once

#if STORAGE_BITS == 64
typedef double scalar;
typedef double stored;
#elif STORAGE_BITS == 32
typedef float scalar;
typedef float stored;
#else
typedef float scalar;
typedef short stored;
#endif

#define FIXED_POINT (STORAGE_BITS == 16)
#define FIXED_ONE 32767

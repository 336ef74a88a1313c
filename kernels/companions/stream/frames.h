// What the kernels of all tasks share. A batch is frames back to back, fewer than 2^31 values.
#pragma once
#include "dialect/dialect.h"

// The host names a type by its place in `frames.SAMPLE_TYPES`.
typedef float sample0;
typedef unsigned char sample1;
typedef signed char sample2;
typedef unsigned short sample3;
typedef short sample4;
typedef u32 sample5;
typedef i32 sample6;
typedef u64 sample7;
typedef i64 sample8;
#define SAMPLE_NUMBERED(number) sample##number
#define SAMPLE(number) SAMPLE_NUMBERED(number)

#define TASK_KERNEL KERNEL(GROUP_SIZE, 1)

// Visits 0 <= i < count over the whole launch, with neighbouring threads on neighbouring values.
#define FOR_EACH_VALUE(i, count)                                                                 \
  for (u32 turn = 0, i = (u32)GROUP * PER_THREAD * GROUP_SIZE + THREAD; turn < PER_THREAD; \
       turn++, i += GROUP_SIZE)                                                                  \
    if (i < (count))

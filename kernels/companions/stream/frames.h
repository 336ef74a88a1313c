// What the kernels of all tasks share. A batch is frames back to back, fewer than 2^31 values.
#pragma once
#include "dialect/dialect.h"

// The host names a type by its place here, which is also the number of its typedef.
enum { AS_FLOAT32, AS_UINT8, AS_INT8, AS_UINT16, AS_INT16, AS_UINT32, AS_INT32, AS_UINT64, AS_INT64 };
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

#include "companions/stream/frames.h"

// Along an axis of `length` values, which lie `stride` apart.
TASK_KERNEL moving_average(u32 count, GLOBAL float *out, GLOBAL const SAMPLE(IN0) *in, u32 length,
                           u32 stride, u32 before, u32 after) {
  FOR_EACH_VALUE(i, count) {
    u32 place = i / stride % length, back = MIN(before, place);
    u32 terms = back + 1 + MIN(after, length - 1 - place), first = i - back * stride;
    float sum = 0.0f;
    for (u32 k = 0; k < terms; k++) sum += (float)in[first + k * stride];
    out[i] = sum / (float)terms;
  }
}

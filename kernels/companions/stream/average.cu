#include "companions/stream/frames.h"

// Adds a batch to a running sum of frames. A thread has one pixel.
TASK_KERNEL average(GLOBAL double *sums, GLOBAL const SAMPLE(IN0) *in, u32 pixels, u32 frames) {
  u32 pixel = (u32)GROUP * GROUP_SIZE + THREAD;
  if (pixel >= pixels) return;
  double sum = sums[pixel];
#pragma unroll 8
  for (u32 frame = 0; frame < frames; frame++) sum += (double)in[frame * pixels + pixel];
  sums[pixel] = sum;
}

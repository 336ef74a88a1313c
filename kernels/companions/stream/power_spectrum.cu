#include "companions/stream/frames.h"

TASK_KERNEL power_spectrum(u32 count, GLOBAL float *out, GLOBAL const SAMPLE(IN0) *in) {
  FOR_EACH_VALUE(i, count) {
    float real = (float)in[2 * i], imaginary = (float)in[2 * i + 1];
    out[i] = real * real + imaginary * imaginary;
  }
}

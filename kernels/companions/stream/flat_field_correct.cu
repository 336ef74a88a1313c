#include "companions/stream/frames.h"

// An input that is a single row or frame repeats.
TASK_KERNEL flat_field_correct(u32 count, GLOBAL float *out, GLOBAL const SAMPLE(IN0) *in,
                               GLOBAL const SAMPLE(IN1) *darks, GLOBAL const SAMPLE(IN2) *flats,
                               u32 in_size, u32 dark_size, u32 flat_size, float dark_scale,
                               float flat_scale, i32 subtract_dark, i32 absorption, i32 fix) {
  FOR_EACH_VALUE(i, count) {
    float dark = (float)darks[i % dark_size] * dark_scale;
    float flat = (float)flats[i % flat_size] * flat_scale;
    float value = ((float)in[i % in_size] - dark) / (subtract_dark ? flat - dark : flat);
    if (absorption) value = -log(value);
    out[i] = fix && !isfinite(value) ? 0.0f : value;
  }
}

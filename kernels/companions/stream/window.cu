#include "companions/stream/frames.h"

// Copies the window at (left, top) of every frame, with zeros where it reaches past the frame.
// A pixel is IN_PARTS or OUT_PARTS values: 2 if complex. Only its real part is carried over.
TASK_KERNEL window(u32 count, GLOBAL SAMPLE(OUT) *out, GLOBAL const SAMPLE(IN0) *in, u32 height,
                   u32 width, u32 in_height, u32 in_width, u32 top, u32 left) {
  FOR_EACH_VALUE(i, count) {
    u32 row = i / width, frame = row / height;
    u32 x = i - row * width + left, y = row - frame * height + top;
    u32 source = ((frame * in_height + y) * in_width + x) * IN_PARTS;
    SAMPLE(OUT) value = x < in_width && y < in_height ? (SAMPLE(OUT))in[source] : 0;
#if OUT_PARTS == 2
    float2 pair;  // one store, not two
    pair.x = value;
    pair.y = 0.0f;
    ((GLOBAL float2 *)out)[i] = pair;
#else
    out[i] = value;
#endif
  }
}

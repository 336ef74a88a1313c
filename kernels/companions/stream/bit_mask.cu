#include "companions/stream/frames.h"

TASK_KERNEL bit_mask(u32 count, GLOBAL SAMPLE(OUT) *out, GLOBAL const SAMPLE(IN0) *in, u64 mask) {
  FOR_EACH_VALUE(i, count) out[i] = (SAMPLE(OUT))(in[i] & mask);
}

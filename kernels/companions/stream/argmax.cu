#include "companions/stream/frames.h"

#define PARTS (GROUP_SIZE / LINES)

// As in NumPy, a NaN is the greatest value.
INLINE bool greater(SAMPLE(IN0) a, SAMPLE(IN0) b) { return a > b || (a != a && b == b); }

// A group searches LINES rows or columns, with PARTS threads for each. The `length` values of a
// line lie `stride` apart, and either way neighbouring threads read neighbouring values.
TASK_KERNEL argmax(GLOBAL i32 *out, GLOBAL const SAMPLE(IN0) *in, u32 lines, u32 length, u32 stride) {
  SHARED SAMPLE(IN0) values[LINES][PARTS + 1];
  SHARED u32 places[LINES][PARTS + 1];
  u32 own = ALONG_ROWS ? THREAD / PARTS : THREAD % LINES;
  u32 part = ALONG_ROWS ? THREAD % PARTS : THREAD / LINES;
  u32 line = (u32)GROUP * LINES + own;
  if (line >= lines) line = 0;  // it must still reach the barrier
  u32 first = line / stride * stride * length + line % stride;

  u32 place = MIN(part, length - 1);
  SAMPLE(IN0) best = in[first + place * stride];
#pragma unroll 4
  for (u32 k = part + PARTS; k < length; k += PARTS) {
    SAMPLE(IN0) value = in[first + k * stride];
    if (greater(value, best)) best = value, place = k;
  }
  values[own][part] = best;
  places[own][part] = place;
  group_barrier();

  line = (u32)GROUP * LINES + THREAD;
  if (THREAD < LINES && line < lines) {
    best = values[THREAD][0], place = places[THREAD][0];
    for (u32 other = 1; other < PARTS; other++) {
      SAMPLE(IN0) value = values[THREAD][other];
      u32 k = places[THREAD][other];
      if (greater(value, best) || (!greater(best, value) && k < place)) best = value, place = k;
    }
    out[line] = place;
  }
}

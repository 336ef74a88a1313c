#include "companions/stream/frames.h"

// A group turns one square tile on chip, so that it both reads and writes whole rows.
TASK_KERNEL transpose(GLOBAL SAMPLE(OUT) *out, GLOBAL const SAMPLE(IN0) *in, u32 height, u32 width) {
  SHARED SAMPLE(OUT) tile[TILE][TILE + 1];  // the spare column spreads a column over all banks
  u32 across = CEIL_DIV(width, TILE), down = CEIL_DIV(height, TILE), group = GROUP;
  u32 left = group % across * TILE, top = group / across % down * TILE;
  u32 frame = group / across / down * height * width, a = THREAD % TILE;

#pragma unroll
  for (u32 turn = 0; turn < TILE; turn += GROUP_SIZE / TILE) {
    u32 b = turn + THREAD / TILE;
    if (top + b < height && left + a < width) tile[b][a] = in[frame + (top + b) * width + left + a];
  }
  group_barrier();
#pragma unroll
  for (u32 turn = 0; turn < TILE; turn += GROUP_SIZE / TILE) {
    u32 b = turn + THREAD / TILE;
    if (left + b < width && top + a < height) out[frame + (left + b) * height + top + a] = tile[a][b];
  }
}

// The design for many equal bins: a root finds each pair's bin.
#include "pairs/fpga/tasks.h"

#if COORDINATE_BITS == 64

// The root only names the nearest edge, and the exact square of that edge decides. Every lane has
// its own copy of the window's edges, since a memory serves one or two reads a cycle.
#define DECLARE_WINDOW Square edges[BINS + 1][LANE_ROOM] PER_LANE(LANE_ROOM, 8)
#define WINDOW edges

INLINE void load_edge(Square edges[][LANE_ROOM], int edge, Square square, double low, double high) {
  UNROLLED for (int lane = 0; lane < UNROLL; lane++) edges[edge][lane] = square;
}

INLINE Place locate(Square edges[][LANE_ROOM], int lane, const Geometry *geometry, const Task *task, Square d2) {
  double widths = (sqrt(d2) - geometry->first_edge) * geometry->per_width - task->first_bin;
  int nearest = (int)fmin(fmax(widths + 0.5, 0.0), (double)task->bins);
  int cell = nearest + (d2 >= edges[nearest][lane]);
  Place place = {cell, widths - (cell - 1)};
  return place;
}

#else

// Edges are whole numbers of steps, so the root rounded down is the answer, with no table.
#define DECLARE_WINDOW
#define WINDOW 0
#define ROOT_BITS (COORDINATE_BITS == 16 ? 17 : 32)

// A digit a stage, by shifts and subtractions alone.
INLINE ulong whole_root(ulong square) {
  ulong root = 0;
  UNROLLED for (int bit = ROOT_BITS - 1; bit >= 0; bit--) {
    ulong trial = root + (1ul << 2 * bit);
    bool fits = square >= trial;
    square -= fits ? trial : 0;
    root = (root >> 1) + (fits ? 1ul << 2 * bit : 0);
  }
  return root;
}

INLINE void load_edge(int none, int edge, Square square, double low, double high) {}

INLINE Place locate(int none, int lane, const Geometry *geometry, const Task *task, Square d2) {
  long beyond = (long)whole_root(d2) - (long)geometry->first_edge;
  long bin = beyond < 0 ? -1 : beyond >> geometry->shift;
  Place place = {(int)clamp(bin - task->first_bin + 1, 0l, task->bins + 1l), 0};
  if (OFFSETS) place.fraction = (sqrt((double)d2) - geometry->first_edge) * geometry->per_width - bin;
  return place;
}

#endif

#include "pairs/fpga/unit.h"
#include "pairs/fpga/aggregator.h"

// The design for tens of arbitrary edges, such as chords on the sky: a search finds each pair's bin.
#include "pairs/fpga/tasks.h"

#define DECLARE_WINDOW                   \
  Square edges[1 << SEARCH_STAGES] REGISTERS; \
  double lows[CELLS] REGISTERS;          \
  double per_widths[CELLS] REGISTERS
#define WINDOW edges, lows, per_widths
#define WINDOW_PARAMETERS Square *edges, double *lows, double *per_widths

INLINE void load_edge(WINDOW_PARAMETERS, int edge, Square square, double low, double high) {
  edges[edge] = square;
  if (OFFSETS) lows[edge + 1] = low, per_widths[edge + 1] = 1 / (high - low);
}

// A binary search, unrolled into one comparison for each stage of the pipeline.
INLINE Place locate(WINDOW_PARAMETERS, int lane, const Geometry *geometry, const Task *task, Square d2) {
  int cell = 0;
  UNROLLED for (int stage = SEARCH_STAGES - 1; stage >= 0; stage--) {
    int edge = cell + (1 << stage) - 1;
    if (edge <= task->bins && edges[edge] <= d2) cell = edge + 1;
  }
  Place place = {cell, 0};
  if (OFFSETS && cell) place.fraction = (sqrt((double)d2) - lows[cell]) * per_widths[cell];
  return place;
}

#include "pairs/fpga/unit.h"
#include "pairs/fpga/aggregator.h"

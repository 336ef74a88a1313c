// What `LiveCounts` calls.
#include "count/live.h"

// The points lie in `live->points` as the caller gave them.
void fill_buckets(Live *live) {
  for (i64 row = 0; row < live->size; row++) put_in(live, row, in_box(live, live->points[row]));
}

static void tally_pairs(Live *live, i64 row, Point point, int sign) {
  i64 *tallies = live->tallies + live->labels[row] * tally_cells(live);
  const u32 *found = live->found;
  const i64 count = find_pairs(live, point);
#pragma GCC unroll 8
  for (i64 k = 0; k < count; k++) tallies[found[k]] += sign;
}

// Moves them in turn, and leaves in `positions` where each was. Rows below 0 count from the end.
// Returns false, with nothing moved, if a row is out of range or a position is not finite.
bool move_points(Live *live, const i64 *rows, Point *positions, i64 count) {
  for (i64 k = 0; k < count; k++)
    for (int axis = 0; axis < 3; axis++)
      if (rows[k] < -live->size || rows[k] >= live->size || !isfinite(positions[k].at[axis]))
        return false;
  for (i64 k = 0; k < count; k++) {
    const i64 row = rows[k] < 0 ? rows[k] + live->size : rows[k];
    const Point from = live->points[row], to = in_box(live, positions[k]);
    take_out(live, row);
    tally_pairs(live, row, from, -1);
    tally_pairs(live, row, to, 1);
    put_in(live, row, to);
    positions[k] = from;
  }
  return true;
}

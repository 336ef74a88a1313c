// One cell of Yee's scheme, for every device. The includer defines `real`: float, or a vector.
//
// Both polarizations are a scalar u on the nodes and a vector on the edges between them:
//   TM: u = Ez, across = Hy, down = -Hx        TE: u = Hz, across = -Ey, down = Ex
// A cell owns the edges towards the next column and the next row. A step moves the edges by the
// gradient of u, and then u by their divergence. A gain is the time step over the permittivity,
// and 0 in metal. Nothing is fused or reordered, so that all devices round alike. Fusing would also
// break the ties of 0.7f × a small difference all one way, and the energy would drift.
#pragma once
#include "dialect/dialect.h"

// Fields are [row][plane][column], and so are gains, which have one plane for TM and two for TE.
enum { U, ACROSS, DOWN, PART };
#define FIELD_PLANES(absorbing) ((absorbing) ? 4 : 3)
#define GAIN_PLANES(te) ((te) ? 2 : 1)

typedef struct {
  real u, across, down;
  real part;  // of u, due to the change across. A perfectly matched layer damps each part apart
  real glow;  // H squared, summed over time
  real gain, second_gain;  // TM: of u. TE: across, and down
} Cell;

// What a step leaves of a field, at a node and at the edge after it. It is 1 outside the layers.
typedef struct {
  real node, edge;
} Damping;

typedef struct {
  bool te, absorbing;
  real time_step;
} Scheme;

// A step of a cell is these three, in this order.

INLINE void step_across(Cell *cell, real u_right, Damping column, Scheme scheme) {
  cell->glow += scheme.te ? cell->u * cell->u : cell->across * cell->across + cell->down * cell->down;
  cell->across += (scheme.te ? cell->gain : scheme.time_step) * (u_right - cell->u);
  if (scheme.absorbing) cell->across *= column.edge;
}

INLINE void step_down(Cell *cell, real u_below, Damping row, Scheme scheme) {
  cell->down += (scheme.te ? cell->second_gain : scheme.time_step) * (u_below - cell->u);
  if (scheme.absorbing) cell->down *= row.edge;
}

INLINE void step_node(Cell *cell, real across_left, real down_above, Damping column, Damping row,
                      Scheme scheme) {
  real gain = scheme.te ? scheme.time_step : cell->gain;
  real change_across = cell->across - across_left, change_down = cell->down - down_above;
  if (scheme.absorbing) {
    real rest = cell->u - cell->part;
    cell->part = column.node * (cell->part + gain * change_across);
    cell->u = cell->part + row.node * (rest + gain * change_down);
  } else {
    cell->u += gain * (change_across + change_down);
  }
}

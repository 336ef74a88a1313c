// Yee's energy: half the sum of eps E(n)^2 + H(n - 1/2) H(n + 1/2), which a step conserves.
#pragma once
typedef float real;
#include "companions/fdtd/yee.h"

INLINE double over_gain(double field, double gain) { return gain > 0 ? field * field / gain : 0; }

// A cell's share, in units of half the time step. In TM, the last two terms carry H half a step
// ahead. In TE, summed by parts over the grid, they carry H half a step back.
INLINE double cell_energy(GLOBAL const float *fields, GLOBAL const float *gains, int column,
                          int pitch, Scheme scheme) {
  double u = fields[U * pitch + column], u_right = fields[U * pitch + column + 1];
  double u_below = fields[(FIELD_PLANES(scheme.absorbing) + U) * pitch + column];
  double across = fields[ACROSS * pitch + column], down = fields[DOWN * pitch + column];
  double gain = fabs((double)gains[column]), per_step = 1 / (double)scheme.time_step;
  double squares =
      scheme.te ? u * u * per_step + over_gain(across, gain) + over_gain(down, gains[pitch + column])
                : over_gain(u, gain) + (across * across + down * down) * per_step;
  return squares + across * (u_right - u) + down * (u_below - u);
}

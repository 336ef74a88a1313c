#include "companions/fdtd/energy.h"

#define PARTS 16  // sums side by side, which the compiler may then put in vectors

INLINE void add_row(double *parts, const float *fields, const float *gains, int pitch, Scheme scheme) {
  for (int column = 0; column < pitch; column += PARTS)
#pragma GCC unroll 1
    for (int k = 0; k < PARTS; k++) parts[k] += cell_energy(fields + column, gains + column, k, pitch, scheme);
}

// Of rows [top, bottom), in units of half the time step. It reads row `bottom` too.
double energy(const float *fields, const float *gains, int pitch, int top, int bottom, int te,
              int absorbing, float time_step) {
  double parts[PARTS] = {0}, sum = 0;
  for (i64 row = top; row < bottom; row++) {
    const float *row_fields = fields + row * FIELD_PLANES(absorbing) * pitch;
    const float *row_gains = gains + row * GAIN_PLANES(te) * pitch;
    if (te)
      add_row(parts, row_fields, row_gains, pitch, (Scheme){true, absorbing, time_step});
    else
      add_row(parts, row_fields, row_gains, pitch, (Scheme){false, absorbing, time_step});
  }
  for (int k = 0; k < PARTS; k++) sum += parts[k];
  return sum;
}

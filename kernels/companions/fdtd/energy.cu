// The energy of rows [first, stop), as one partial sum for each group.
// Defines: TE, ABSORBING, GROUP_SIZE.
#include "companions/fdtd/energy.h"

KERNEL(GROUP_SIZE, 1)
energy(GLOBAL const float *fields, GLOBAL const float *gains, GLOBAL double *sums, int pitch,
       int first, int stop, float time_step) {
  SHARED double partial[GROUP_SIZE];
  Scheme scheme = {TE, ABSORBING, time_step};
  double sum = 0;
  for (i64 row = first + GROUP; row < stop; row += GROUPS)
    for (int column = THREAD; column < pitch - 1; column += GROUP_SIZE)
      sum += cell_energy(fields + row * FIELD_PLANES(ABSORBING) * pitch,
                         gains + row * GAIN_PLANES(TE) * pitch, column, pitch, scheme);
  partial[THREAD] = sum;
  group_barrier();
  if (THREAD == 0) {
    for (int other = 1; other < GROUP_SIZE; other++) sum += partial[other];
    sums[GROUP] = sum;
  }
}

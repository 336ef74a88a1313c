// Up to DEPTH time steps in one pass over memory, for CUDA and OpenCL.
//
// A group walks down a strip of columns, one thread to a column. Each row passes through a chain
// of DEPTH stages in registers, and each stage takes it one step on. Strips overlap by DEPTH
// columns on either side, and bands of rows likewise, since errors creep in by one cell a step.
//
// Defines: TE, ABSORBING, DEPTH, GROUP_SIZE, GROUPS_PER_UNIT.
typedef float real;
#include "companions/fdtd/yee.h"

#define PLANES FIELD_PLANES(ABSORBING)
#define STRIP (GROUP_SIZE - 2 * DEPTH)

INLINE Damping damping_at(GLOBAL const Damping *dampings, int index, int count) {
  Damping none = {1, 1};
  return ABSORBING ? dampings[MAX(0, MIN(index, count - 1))] : none;
}

INLINE Cell load_cell(GLOBAL const float *fields, GLOBAL const float *gains,
                      GLOBAL const float *glow, i64 row, int pitch, bool on_grid, bool own) {
  Cell cell = {0, 0, 0, 0, 0, 0, 0};
  if (on_grid) {
    fields += row * PLANES * pitch, gains += row * GAIN_PLANES(TE) * pitch;
    cell.u = fields[U * pitch], cell.across = fields[ACROSS * pitch], cell.down = fields[DOWN * pitch];
    if (ABSORBING) cell.part = fields[PART * pitch];
    cell.gain = gains[0];
    if (TE) cell.second_gain = gains[pitch];
  }
  if (own) cell.glow = glow[row * pitch];
  return cell;
}

// A tap is a cell that is driven and recorded. The host marks it by the sign of its gain.
KERNEL(GROUP_SIZE, GROUPS_PER_UNIT)
advance(GLOBAL const float *source, GLOBAL float *target, GLOBAL float *glow,
        GLOBAL const float *gains, GLOBAL const Damping *column_dampings,
        GLOBAL const Damping *row_dampings, GLOBAL const int *tap_cells, GLOBAL const float *drive,
        GLOBAL float *traces, int taps, int pitch, int rows, int first, int stop, int band,
        int step, int steps, float time_step) {
  SHARED float us[DEPTH][GROUP_SIZE], acrosses[DEPTH][GROUP_SIZE];
  Scheme scheme = {TE, ABSORBING, time_step};
  int strips = CEIL_DIV(pitch, STRIP), column = GROUP % strips * STRIP + THREAD - DEPTH;
  int top = first + GROUP / strips * band, bottom = MIN(top + band, stop);
  int left = MAX(THREAD - 1, 0), right = MIN(THREAD + 1, GROUP_SIZE - 1);
  bool on_grid = column >= 0 && column < pitch;
  bool own = on_grid && THREAD >= DEPTH && THREAD < DEPTH + STRIP;
  Damping column_damping = damping_at(column_dampings, column, pitch);
  source += column, target += column, glow += column, gains += column;

  Cell held[DEPTH], nothing = {0, 0, 0, 0, 0, 0, 0}, fetched = nothing;
  float down_above[DEPTH];
#pragma unroll
  for (int stage = 0; stage < DEPTH; stage++) held[stage] = nothing, down_above[stage] = 0;

  // `row` enters the chain, while the next one is on its way from memory.
  for (int row = MAX(top - steps, 0) - 1; row < bottom + DEPTH; row++) {
    Cell moving = fetched;
    fetched = load_cell(source, gains, glow, row + 1, pitch, on_grid && row + 1 < rows,
                        own && row + 1 >= top && row + 1 < bottom);
#pragma unroll
    for (int stage = 0; stage < DEPTH; stage++) us[stage][THREAD] = held[stage].u;
    group_barrier();
#pragma unroll
    for (int stage = 0; stage < DEPTH; stage++) {
      Cell cell = held[stage];
      cell.gain = fabs(cell.gain);
      if (stage < steps) step_across(&cell, us[stage][right], column_damping, scheme);
      acrosses[stage][THREAD] = held[stage].across = cell.across;
      held[stage].glow = cell.glow;
    }
    group_barrier();
#pragma unroll
    for (int stage = 0; stage < DEPTH; stage++) {
      Cell cell = held[stage];
      if (stage < steps) {
        int cell_row = row - 1 - stage;
        Damping row_damping = damping_at(row_dampings, cell_row, rows);
        cell.gain = fabs(cell.gain);
        step_down(&cell, moving.u, row_damping, scheme);
        step_node(&cell, acrosses[stage][left], down_above[stage], column_damping, row_damping, scheme);
        down_above[stage] = cell.down;
        cell.gain = held[stage].gain;
        if ((int)float_bits(cell.gain) < 0) {
          int tap = 0;
          while (tap_cells[2 * tap] != cell_row || tap_cells[2 * tap + 1] != column) tap++;
          i64 sample = (i64)(step + stage) * taps + tap;
          cell.u += drive[sample];
          if (own && cell_row >= top && cell_row < bottom) traces[sample] = cell.u;
        }
      }
      held[stage] = moving;
      moving = cell;
    }
    i64 done = row - DEPTH;
    if (own && done >= top) {
      GLOBAL float *fields = target + done * PLANES * pitch;
      fields[U * pitch] = moving.u, fields[ACROSS * pitch] = moving.across, fields[DOWN * pitch] = moving.down;
      if (ABSORBING) fields[PART * pitch] = moving.part;
      glow[done * pitch] = moving.glow;
    }
  }
}

// The FPGA design: read -> DEPTH stages, each one time step -> write, at a cell a cycle.
//
// A strip of at most WIDTH columns streams through row by row. A stage keeps one row, and steps a
// cell when the one below it arrives. Strips overlap, since errors creep in by one cell a step.
#include "companions/fpga_channels.h"
typedef float real;
#include "companions/fdtd/yee.h"

#define NARROWEST 16  // no strip has fewer columns

// Python reads this from here.
typedef struct {
  int top, bottom, left, right;  // the cells to finish
  int first_row, first_column, width;  // of those that stream through
  int rows, pitch, te, absorbing, taps, step, steps;
  float time_step;
} Strip;

typedef struct __attribute__((aligned(64))) {  // so that one fills a bank
  Cell cell;
  Damping column, row;
  short tap;  // -1 for most
  short own;  // among the cells to finish
} Item;

CHANNEL(Item, unstepped);
CHANNEL(Cell, stepped);

// DEPTH rows more flush the chain.
INLINE long stream_length(Strip strip) { return (long)(strip.bottom + DEPTH - strip.first_row) * strip.width; }

PIPELINE(read)(Strip strip, IN(float) source, IN(float) glow, IN(float) gains,
               IN(Damping) column_dampings, IN(Damping) row_dampings, IN(int) tap_cells) {
  int tap_rows[TAPS] REGISTERS, tap_columns[TAPS] REGISTERS;
  for (int tap = 0; tap < TAPS; tap++) {
    tap_rows[tap] = tap < strip.taps ? tap_cells[2 * tap] : -1;
    tap_columns[tap] = tap < strip.taps ? tap_cells[2 * tap + 1] : -1;
  }
  long row = strip.first_row, pitch = strip.pitch;
  int column = strip.first_column;
  PIPELINED for (long count = 0; count < stream_length(strip); count++) {
    Item item = {{0, 0, 0, 0, 0, 0, 0}, {1, 1}, {1, 1}, -1, false};
    if (row < strip.rows) {
      long fields = row * FIELD_PLANES(strip.absorbing) * pitch + column;
      long gain = row * GAIN_PLANES(strip.te) * pitch + column;
      item.cell.u = source[fields + U * pitch];
      item.cell.across = source[fields + ACROSS * pitch];
      item.cell.down = source[fields + DOWN * pitch];
      item.cell.gain = gains[gain];
      if (strip.te) item.cell.second_gain = gains[gain + pitch];
      if (ABSORBING && strip.absorbing) {
        item.cell.part = source[fields + PART * pitch];
        item.column = column_dampings[column], item.row = row_dampings[row];
      }
      item.own = row >= strip.top && row < strip.bottom && column >= strip.left && column < strip.right;
      if (item.own) item.cell.glow = glow[row * pitch + column];
      UNROLLED for (int tap = 0; tap < TAPS; tap++)
        if (tap_rows[tap] == row && tap_columns[tap] == column) item.tap = tap;
    }
    SEND(unstepped, item);
    if (++column == strip.first_column + strip.width) column = strip.first_column, row++;
  }
}

PIPELINE(chain)(Strip strip, IN(float) drive, OUT(float) traces) {
  Item held[WIDTH + 1][STAGE_ROOM] PER_LANE(STAGE_ROOM, 64);
  float downs_above[WIDTH][STAGE_ROOM] PER_LANE(STAGE_ROOM, 4), acrosses_left[DEPTH] REGISTERS;
  float driven[TAPS][STAGE_ROOM] PER_LANE(STAGE_ROOM, 4), traced[TAPS][STAGE_ROOM] PER_LANE(STAGE_ROOM, 4);
  const long first_sample = (long)strip.step * strip.taps;
  for (int k = 0; k < strip.steps * strip.taps; k++) {
    driven[k % strip.taps][k / strip.taps] = drive[first_sample + k];
    traced[k % strip.taps][k / strip.taps] = traces[first_sample + k];
  }

  const Scheme scheme = {strip.te, ABSORBING && strip.absorbing, strip.time_step};
  const Item nothing = {{0, 0, 0, 0, 0, 0, 0}, {1, 1}, {1, 1}, -1, false};
  int column = 0;
  APART(NARROWEST - 1) for (long count = 0; count < stream_length(strip); count++) {
    const bool primed = count >= strip.width, last = column == strip.width - 1;
    Item moving;
    RECEIVE(unstepped, moving);
    UNROLLED for (int stage = 0; stage < DEPTH; stage++) {
      Item item = primed ? held[column][stage] : nothing;
      if (stage < strip.steps) {
        float u_right = primed && !last ? held[column + 1][stage].cell.u : 0;
        step_across(&item.cell, u_right, item.column, scheme);
        step_down(&item.cell, moving.cell.u, item.row, scheme);
        step_node(&item.cell, column ? acrosses_left[stage] : 0, primed ? downs_above[column][stage] : 0,
                  item.column, item.row, scheme);
        acrosses_left[stage] = item.cell.across, downs_above[column][stage] = item.cell.down;
        if (item.tap >= 0) item.cell.u += driven[item.tap][stage];
        if (item.tap >= 0 && item.own) traced[item.tap][stage] = item.cell.u;
      }
      held[column][stage] = moving;
      moving = item;
    }
    if (moving.own) SEND(stepped, moving.cell);
    column = last ? 0 : column + 1;
  }

  for (int k = 0; k < strip.steps * strip.taps; k++) traces[first_sample + k] = traced[k % strip.taps][k / strip.taps];
}

PIPELINE(write)(Strip strip, OUT(float) target, OUT(float) glow) {
  long row = strip.top, pitch = strip.pitch;
  int column = strip.left;
  PIPELINED for (long count = 0; count < (long)(strip.bottom - strip.top) * (strip.right - strip.left); count++) {
    Cell cell;
    RECEIVE(stepped, cell);
    long fields = row * FIELD_PLANES(strip.absorbing) * pitch + column;
    target[fields + U * pitch] = cell.u;
    target[fields + ACROSS * pitch] = cell.across;
    target[fields + DOWN * pitch] = cell.down;
    if (ABSORBING && strip.absorbing) target[fields + PART * pitch] = cell.part;
    glow[row * pitch + column] = cell.glow;
    if (++column == strip.right) column = strip.left, row++;
  }
}

// Several time steps in one pass over memory, on a CPU.
//
// A strip of columns is copied row by row into a ring that stays in cache. A wavefront follows the
// newest row, each step one row behind the last, and finished rows are copied out. Strips overlap
// by DEPTH columns, and threads' bands by `steps` rows, since errors creep in by one cell a step.
#include "dialect/simd.h"
typedef vfloat real;
#include "companions/fdtd/yee.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define DEPTH 16   // a multiple of the widest vector
#define STRIP 528  // the most columns that a strip finishes
#define BEAT 2     // rows that each step takes in turn, so that the next finds some in the L1 cache
#define RING (DEPTH + BEAT + 1)
#define VECTORS ((STRIP + 2 * DEPTH) / LANES + 1)

// Python reads this, and DEPTH, from here.
typedef struct {
  const float *source;
  float *target, *glow;
  const float *gains, *column_dampings, *row_dampings;
  const i32 *tap_cells;  // [tap][row, column]
  const float *drive;    // [step][tap]
  float *traces;         // likewise
  i32 taps, pitch, rows, te, absorbing;
  float time_step;
} Grid;

typedef struct {
  vfloat fields[4][VECTORS], glow[VECTORS], gains[2][VECTORS];
} Row;

typedef struct {
  Row ring[RING];
  vfloat node_damping[VECTORS], edge_damping[VECTORS];
} Scratch;

int scratch_bytes(void) { return sizeof(Scratch); }

INLINE vfloat unaligned(const float *first) {
  vfloat v;
  memcpy(&v, first, sizeof v);
  return v;
}

// The last lane of `before`, then all but the last of `v`.
INLINE vfloat shifted_in(vfloat before, vfloat v) {
#if LANES == 16
  return (vfloat)_mm512_alignr_epi32((x86_int)v, (x86_int)before, 15);
#elif LANES == 8
  return (vfloat)_mm256_alignr_epi8((x86_int)v, (x86_int)_mm256_permute2f128_ps(before, v, 0x21), 12);
#else
  return (vfloat){before[3], v[0], v[1], v[2]};
#endif
}

INLINE void step_row(Row *restrict row, const Row *above, const Row *below, const Scratch *scratch,
                     int vectors, Damping row_damping, Scheme scheme) {
  vfloat across_before = {0};
  for (int k = 0; k < vectors; k++) {
    Damping column = {scratch->node_damping[k], scratch->edge_damping[k]};
    Cell cell = {row->fields[U][k], row->fields[ACROSS][k], row->fields[DOWN][k], row->fields[PART][k],
                 row->glow[k],      row->gains[0][k],       row->gains[1][k]};
    step_across(&cell, unaligned((float *)&row->fields[U][k] + 1), column, scheme);
    step_down(&cell, below->fields[U][k], row_damping, scheme);
    step_node(&cell, shifted_in(across_before, cell.across), above->fields[DOWN][k], column,
              row_damping, scheme);
    row->fields[U][k] = cell.u;
    row->fields[ACROSS][k] = across_before = cell.across;
    row->fields[DOWN][k] = cell.down;
    if (scheme.absorbing) row->fields[PART][k] = cell.part;
    row->glow[k] = cell.glow;
  }
}

// The cells that a call finishes, and the columns that it steps to do so.
typedef struct {
  int top, bottom, left, right, from, to;
} Strip;

static void copy_in(Row *row, const Grid *grid, Strip strip, i64 index) {
  i64 pitch = grid->pitch, bytes = (strip.to - strip.from) * sizeof(float);
  int planes = FIELD_PLANES(grid->absorbing), gains = GAIN_PLANES(grid->te);
  if (index < 0 || index >= grid->rows) {
    memset(row, 0, sizeof *row);
    return;
  }
  for (int k = 0; k < planes; k++)
    memcpy(row->fields[k], grid->source + (index * planes + k) * pitch + strip.from, bytes);
  row->fields[U][(strip.to - strip.from) / LANES] = splat(0);  // to the right of the last column
  for (int k = 0; k < gains; k++)
    memcpy(row->gains[k], grid->gains + (index * gains + k) * pitch + strip.from, bytes);
  if (index >= strip.top && index < strip.bottom)
    memcpy(row->glow, grid->glow + index * pitch + strip.from, bytes);
}

static void copy_out(const Row *row, const Grid *grid, Strip strip, i64 index) {
  i64 pitch = grid->pitch, bytes = (strip.right - strip.left) * sizeof(float);
  int planes = FIELD_PLANES(grid->absorbing), skipped = (strip.left - strip.from) / LANES;
  for (int k = 0; k < planes; k++)
    memcpy(grid->target + (index * planes + k) * pitch + strip.left, row->fields[k] + skipped, bytes);
  memcpy(grid->glow + index * pitch + strip.left, row->glow + skipped, bytes);
}

// Asks for a share of what `copy_in` and `copy_out` will next touch, while the stages work.
INLINE void prefetch(const Grid *grid, Strip strip, i64 index, int stage) {
  if (index >= grid->rows || index < DEPTH) return;
  i64 pitch = grid->pitch, planes = FIELD_PLANES(grid->absorbing), gains = GAIN_PLANES(grid->te);
  int lines = CEIL_DIV((strip.to - strip.from) / 16, DEPTH);
  for (int column = strip.from + stage * lines * 16, n = 0; n < lines && column < strip.to; n++, column += 16) {
    for (int k = 0; k < planes; k++) {
      __builtin_prefetch(grid->source + (index * planes + k) * pitch + column, 0, 2);
      __builtin_prefetch(grid->target + ((index - DEPTH) * planes + k) * pitch + column, 0, 2);
    }
    for (int k = 0; k < gains; k++) __builtin_prefetch(grid->gains + (index * gains + k) * pitch + column, 0, 2);
    __builtin_prefetch(grid->glow + index * pitch + column, 0, 2);
  }
}

INLINE void drive_taps(Row *row, const Grid *grid, Strip strip, int index, i64 step) {
  for (int tap = 0; tap < grid->taps; tap++) {
    int column = grid->tap_cells[2 * tap + 1];
    if (grid->tap_cells[2 * tap] != index || column < strip.from || column >= strip.to) continue;
    float *u = (float *)row->fields[U] + column - strip.from;
    *u += grid->drive[step * grid->taps + tap];
    if (index >= strip.top && index < strip.bottom && column >= strip.left && column < strip.right)
      grid->traces[step * grid->taps + tap] = *u;
  }
}

INLINE void sweep(const Grid *grid, Scratch *scratch, Strip strip, int step, int steps, bool te,
                  bool absorbing) {
  Scheme scheme = {te, absorbing, splat(grid->time_step)};
  int vectors = (strip.to - strip.from) / LANES;
  for (int column = strip.from; absorbing && column < strip.to; column++) {
    ((float *)scratch->node_damping)[column - strip.from] = grid->column_dampings[2 * column];
    ((float *)scratch->edge_damping)[column - strip.from] = grid->column_dampings[2 * column + 1];
  }
#define ROW(index) (&scratch->ring[((index) + 2 * RING) % RING])
  int start = MAX(strip.top - steps, 0);
  copy_in(ROW(start - 1), grid, strip, -1);
  for (int newest = start; newest < strip.bottom + steps; newest += BEAT) {
    for (int k = 0; k < BEAT; k++) copy_in(ROW(newest + k), grid, strip, newest + k);
    for (int stage = 0; stage < steps; stage++)
      for (int index = newest - 1 - stage; index < newest - 1 - stage + BEAT; index++) {
        prefetch(grid, strip, index + stage + 1 + BEAT, stage);
        if (index < (start ? start + stage : 0) || index >= grid->rows) continue;
        const float *damping = grid->row_dampings + 2 * index;
        step_row(ROW(index), ROW(index - 1), ROW(index + 1), scratch, vectors,
                 (Damping){splat(damping[0]), splat(damping[1])}, scheme);
        drive_taps(ROW(index), grid, strip, index, step + stage);
      }
    for (int done = MAX(newest - steps, strip.top); done < MIN(newest - steps + BEAT, strip.bottom); done++)
      copy_out(ROW(done), grid, strip, done);
  }
}

// Makes rows [top, bottom) of the target. The pitch is a multiple of DEPTH.
void advance(const Grid *grid, Scratch *scratch, int top, int bottom, int step, int steps) {
#if defined(__x86_64__)
  // Ahead of every wavefront lie subnormal numbers, which are slow.
  unsigned mode = _mm_getcsr(), flush_to_zero = 0x8040;
  _mm_setcsr(mode | flush_to_zero);
#endif
  int strips = CEIL_DIV(grid->pitch, STRIP), width = CEIL_DIV(grid->pitch / DEPTH, strips) * DEPTH;
  for (int left = 0; left < grid->pitch; left += width) {
    int right = MIN(left + width, grid->pitch);
    Strip strip = {top, bottom, left, right, MAX(left - DEPTH, 0), MIN(right + DEPTH, grid->pitch)};
    if (grid->te && grid->absorbing) sweep(grid, scratch, strip, step, steps, true, true);
    else if (grid->te) sweep(grid, scratch, strip, step, steps, true, false);
    else if (grid->absorbing) sweep(grid, scratch, strip, step, steps, false, true);
    else sweep(grid, scratch, strip, step, steps, false, false);
  }
#if defined(__x86_64__)
  _mm_setcsr(mode);
#endif
}

// Reverse Monte Carlo. Every sum has one order, whatever the width of a vector, and no multiply is
// fused, so that all instruction sets take the same course.
#include "scattering/refine/chain.h"

#define STRIP (ROW_BLOCK / LANES)  // the vectors of a block, which stay in registers
#define PARTIAL_SUMS 16

// An atom goes from one place to another. In a swap, its partner goes the other way.
typedef struct {
  i64 atom, partner;  // or -1
  i64 label, partner_label;
  Point from, to;
} Move;

static Move drawn_move(const Chain *chain, const Draw *draw) {
  const Live *live = chain->live;
  const i64 atom = (i64)(draw->atom * live->size), label = live->labels[atom];
  Move move = {atom, -1, label, live->label_count, live->points[atom], live->points[atom]};
  if (draw->partner < chain->swap_share) {
    const i64 after = chain->starts[label + 1], others = live->size - after + chain->starts[label];
    const i64 choice = MIN((i64)(draw->partner / chain->swap_share * others), others - 1);
    move.partner = chain->members[(after + choice) % live->size];
    move.partner_label = live->labels[move.partner], move.to = live->points[move.partner];
    return move;
  }
  Point direction;
  for (int k = 0; k < 3; k++) direction.at[k] = draw->direction[k] - 0.5;
  const double length = chain->max_shift * draw->length / sqrt(dot(direction, direction) + 1e-300);
  for (int k = 0; k < 3; k++) move.to.at[k] += direction.at[k] * length;
  move.to = in_box(live, move.to);
  return move;
}

// A swapped pair keeps its distance, so both atoms are out while their pairs are found.
static void lift(Live *live, const Move *move) {
  take_out(live, move->atom);
  if (move->partner >= 0) take_out(live, move->partner);
}

static void set_down(Live *live, const Move *move, bool moved) {
  put_in(live, move->atom, moved ? move->to : move->from);
  if (move->partner >= 0) put_in(live, move->partner, moved ? move->from : move->to);
}

// The overlap of the atom at a place, less that of its partner there.
static i64 overlap_at(const Chain *chain, const Move *move, Point place) {
  Live *near = chain->near;
  const i32 *own = chain->depths + move->label * tally_cells(near);
  const i32 *partners = chain->depths + move->partner_label * tally_cells(near);
  i64 overlap = 0;
  for (i64 k = find_pairs(near, place); k--;)
    overlap += own[near->found[k]] - partners[near->found[k]];
  return overlap;
}

static void count_pairs_at(const Chain *chain, Point place, int sign) {
  i32 *change = chain->change;
  const u32 *found = chain->live->found;
  const i64 count = find_pairs(chain->live, place);
#pragma GCC unroll 8
  for (i64 k = 0; k < count; k++) change[found[k]] += sign;
}

INLINE void sum_shells_of(const i32 *restrict bins, i64 shell_bins, i64 shells,
                          float *restrict sums) {
  for (i64 shell = 0; shell < shells; shell++) {
    i32 sum = 0;
    for (i64 k = 0; k < shell_bins; k++) sum += bins[shell * shell_bins + k];
    sums[shell] = sum;
  }
}

static void sum_shells(const Fit *fit, const i32 *bins, float *sums) {
  // Constants give the common widths loops of their own.
#define CASE(width) \
  if (fit->shell_bins == width) return sum_shells_of(bins, width, fit->shells, sums)
  CASE(1);
  CASE(2);
  CASE(3);
  CASE(4);
  CASE(5);
  CASE(6);
#undef CASE
  sum_shells_of(bins, fit->shell_bins, fit->shells, sums);
}

INLINE i64 padded(i64 count) { return CEIL_DIV(count, ROW_BLOCK) * ROW_BLOCK; }

// Adds the pairs with `count` labels, from `first` on, to the fit's change. Two share each load.
INLINE void add_labels(const Fit *fit, const Move *move, i64 labels, i64 first, int count) {
  const i64 stride = padded(fit->shells);
  const float *sums = fit->sums + first * stride, *last_sums = sums + (count - 1) * stride;
  i64 nearest = 0;  // the shells within the closest approach are empty
  while (fit->transform && nearest < fit->shells && !sums[nearest] && !last_sums[nearest])
    nearest++;
  for (i64 row = 0; row < fit->rows; row += ROW_BLOCK) {
    vfloat values[2][STRIP] = {{{0}}};
    if (fit->transform) {
      const float *from = fit->transform + row * fit->shells + nearest * ROW_BLOCK;
      for (i64 shell = nearest; shell < fit->shells; shell++, from += ROW_BLOCK)
        UNROLLED for (int k = 0; k < STRIP; k++) {
          const vfloat factors = ((const vfloat *)from)[k];
          UNROLLED for (int b = 0; b < count; b++) values[b][k] +=
              factors * sums[b * stride + shell];
        }
    }
    UNROLLED for (int b = 0; b < count; b++) {
      const float *own = fit->weights + (move->label * labels + first + b) * fit->rows;
      const float *partners = fit->weights + (move->partner_label * labels + first + b) * fit->rows;
      UNROLLED for (int k = 0; k < STRIP; k++) {
        const i64 at = row + k * LANES;
        if (!fit->transform) values[b][k] = *(const vfloat *)(sums + b * stride + at);
        *(vfloat *)(fit->change + at) +=
            (*(const vfloat *)(own + at) - *(const vfloat *)(partners + at)) * values[b][k];
      }
    }
  }
}

static void find_change(const Chain *chain, const Fit *fit, const Move *move) {
  const i64 labels = chain->live->label_count, bins = chain->live->query.settings.first.bins;
  for (i64 b = 0; b < labels; b++)
    sum_shells(fit, chain->change + b * bins + fit->first_bin, fit->sums + b * padded(fit->shells));
  memset(fit->change, 0, fit->rows * sizeof *fit->change);
  for (i64 b = 0; b + 1 < labels; b += 2) add_labels(fit, move, labels, b, 2);
  if (labels % 2) add_labels(fit, move, labels, labels - 1, 1);
}

// Of the changed model at its best scale, less the sum of the squares of what was measured.
static double misfit(const Fit *fit) {
  double squares[PARTIAL_SUMS] = {0}, products[PARTIAL_SUMS] = {0};
  for (i64 row = 0; row < fit->rows; row += PARTIAL_SUMS)
#pragma GCC unroll 1
    for (int k = 0; k < PARTIAL_SUMS; k++) {
      const double value = fit->model[row + k] + fit->change[row + k];
      squares[k] += value * value, products[k] += value * fit->measured[row + k];
    }
  for (int k = 1; k < PARTIAL_SUMS; k++) squares[0] += squares[k], products[0] += products[k];
  const double scale = MIN(MAX(products[0] / squares[0], fit->lowest_scale), fit->highest_scale);
  return scale * (scale * squares[0] - 2 * products[0]);
}

static void keep_changes(const Chain *chain, const Move *move) {
  const i64 cells = tally_cells(chain->live);
  const i32 *change = chain->change;
  i64 *own = chain->live->tallies + move->label * cells;
  for (i64 k = 0; k < cells; k++) own[k] += change[k];
  if (move->partner >= 0) {
    i64 *partners = chain->live->tallies + move->partner_label * cells;
    for (i64 k = 0; k < cells; k++) partners[k] -= change[k];
  }
  for (const Fit *fit = chain->fits; fit < chain->fits + chain->fit_count; fit++)
    for (i64 row = 0; row < fit->rows; row++) fit->model[row] += fit->change[row];
}

// Makes the move unless the misfit would then be above `allowed`. Returns whether it did.
static bool try_move(Chain *chain, const Move *move, double allowed, double *current) {
  lift(chain->live, move);
  memset(chain->change, 0, tally_cells(chain->live) * sizeof *chain->change);
  count_pairs_at(chain, move->from, -1);
  count_pairs_at(chain, move->to, 1);
  double tried = 0;
  for (const Fit *fit = chain->fits; fit < chain->fits + chain->fit_count; fit++)
    find_change(chain, fit, move), tried += misfit(fit);
  const bool accepted = tried <= allowed;
  if (accepted) keep_changes(chain, move), chain->chi_squared += tried - *current, *current = tried;
  set_down(chain->live, move, accepted);
  return accepted;
}

// A move that deepens the overlap is rejected, and one that lessens it is accepted. Any other is
// accepted with the probability exp(-rise / 2), for its rise in chi squared.
void make_moves(Chain *chain, const Draw *draws, i64 count) {
  double current = 0;
  for (const Fit *fit = chain->fits; fit < chain->fits + chain->fit_count; fit++)
    memset(fit->change, 0, fit->rows * sizeof *fit->change), current += misfit(fit);

  for (const Draw *draw = draws; draw < draws + count; draw++) {
    const Move move = drawn_move(chain, draw);
    i64 deeper = 0;
    if (chain->near) {
      lift(chain->near, &move);
      deeper = overlap_at(chain, &move, move.to);
      if (chain->overlap || move.partner >= 0) deeper -= overlap_at(chain, &move, move.from);
    }
    const double allowed = deeper < 0 ? INFINITY : current - 2 * log1p(-draw->chance);
    const bool accepted = deeper <= 0 && try_move(chain, &move, allowed, &current);
    chain->accepted += accepted, chain->overlap += accepted ? deeper : 0;
    if (chain->near) set_down(chain->near, &move, accepted);
  }
}

// What Python and the loop of reverse Monte Carlo share. Python reads these structs from this file.
#pragma once
#include "count/live.h"

#define ROW_BLOCK 32  // a fit's rows are padded with zeros to whole blocks

// The random numbers of one move, each even in [0, 1).
typedef struct {
  double atom, partner, direction[3], length, chance;
} Draw;

// One measurement, and the model of it. Values are in units of their row's sigma.
//
// The counted bins are summed into shells. For G(r) each shell is a row, and for S(q) the transform
// takes shells to rows. A pair then adds to each row with the weight of its two labels.
typedef struct {
  i64 first_bin, shell_bins, shells, rows;
  double lowest_scale, highest_scale;
  const float *transform;  // [block][shell][row], or none
  const float *weights;    // [a][b][row], with zeros for a = label_count
  const double *measured;
  double *model;  // at a scale of 1
  float *sums;    // [label][shell, padded as rows are]: of the change that a move would make
  float *change;  // to the model
} Fit;

typedef struct {
  Live *live;
  Live *near;          // the same atoms, in bins up to the longest closest approach; or none
  const i32 *depths;   // [a][b][bin of `near`]: how far within its limit a pair is; as `weights`
  const i32 *members;  // the atoms in the order of their labels
  const i32 *starts;   // of each label among those, and their end
  i32 *change;         // [label][bin]: what a move would add to the pairs of its first atom
  Fit *fits;
  i64 fit_count, accepted, overlap;  // `overlap` is the sum of all pairs' depths
  double max_shift, swap_share, chi_squared;
} Chain;

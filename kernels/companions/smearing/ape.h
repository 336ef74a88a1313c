// The APE step of one link, for every device. Directions 0 to 3 are x, y, z and t.
#pragma once
#include "companions/smearing/su3.h"

enum { TIME = 3, NOWHERE = -1 };

// Each plane through a link holds two staples, of three links each. `link` counts through all six:
// its direction, and the steps forward and back that lead to its site.
INLINE int staple_direction(int link, int mu, int nu) { return link % 3 == 1 ? mu : nu; }
INLINE int staple_forward(int link, int mu, int nu) { return link % 3 == 2 ? mu : link == 1 ? nu : NOWHERE; }
INLINE int staple_back(int link, int nu) { return link >= 3 ? nu : NOWHERE; }

// sum += U_nu(x) U_mu(x + nu) U_nu(x + mu)†
INLINE void add_upper_staple(Matrix *sum, const Matrix *a, const Matrix *b, const Matrix *c) {
  Matrix two;
  multiply(&two, false, a, PLAIN, b, PLAIN);
  multiply(sum, true, &two, PLAIN, c, DAGGER);
}

// sum += U_nu(x - nu)† U_mu(x - nu) U_nu(x - nu + mu)
INLINE void add_lower_staple(Matrix *sum, const Matrix *a, const Matrix *b, const Matrix *c) {
  Matrix two;
  multiply(&two, false, a, DAGGER, b, PLAIN);
  multiply(sum, true, &two, PLAIN, c, PLAIN);
}

// The planes of a link are 0 to planes(...) - 1. Spatial smearing leaves the links in time alone,
// and takes their staples only to measure the plaquette.
INLINE int planes(int mu, bool spatial) { return spatial && mu != TIME ? 2 : 3; }
INLINE int other_direction(int mu, int plane) { return plane + (plane >= mu); }
INLINE bool is_smeared(int mu, bool spatial) { return !(spatial && mu == TIME); }

INLINE void clear(Matrix *m) { EACH(i) EACH(j) m->at[i][j] = complex_of(real_of(0), real_of(0)); }

INLINE void mix_in(Matrix *staples, const Matrix *link, scalar link_weight, scalar staple_weight) {
  EACH(i) EACH(j) {
    Complex kept = scaled(link->at[i][j], real_of(link_weight)), added = staples->at[i][j];
    staples->at[i][j] = complex_of(fused(added.re, real_of(staple_weight), kept.re),
                                   fused(added.im, real_of(staple_weight), kept.im));
  }
}

// No rounds means exactly.
INLINE void project(Matrix *result, const Matrix *mixed, int rounds) {
  if (rounds)
    project_iteratively(result, mixed, rounds);
  else
    project_exactly(result, mixed);
}

// One APE step on a CPU, for the STORAGE_BITS of the file that includes this.
//
// Each row in x is cut into `lanes` pieces, and a vector holds one site of each piece. So a vector's
// neighbours are whole vectors, whose lanes only turn by one at the end of a piece. Links lie as
// [t][z][y][place in the piece][direction][element][re, im][lane]. Spare lanes repeat the others.
#pragma once
#include "dialect/simd.h"
#include "companions/smearing/storage.h"

#define WIDTH ((int)(sizeof(vfloat) / sizeof(scalar)))
typedef scalar real __attribute__((vector_size(sizeof(vfloat))));
typedef stored StoredReal __attribute__((vector_size(WIDTH * sizeof(stored))));
typedef __typeof__((real){0} < 0) Lanes;

INLINE real real_of(scalar value) { return value - (real){0}; }

INLINE real with_sign_of(real size, real sign) {
  return (real)((Lanes)size | ((Lanes)sign & (Lanes)real_of(-0.0)));
}

#if LANES > 4 && STORAGE_BITS == 64
#define fused X86(fmadd_pd)
#define root X86(sqrt_pd)
#define larger X86(max_pd)
#elif defined(NEON) && STORAGE_BITS == 64
INLINE real fused(real a, real b, real c) { return vfmaq_f64(c, a, b); }
#define root vsqrtq_f64
#define larger vmaxnmq_f64
#elif STORAGE_BITS < 64
#define fused vfma
#define root vsqrt
#define larger vmax
#else
INLINE real fused(real a, real b, real c) { return a * b + c; }
INLINE real root(real v) { return (real){sqrt(v[0]), sqrt(v[1])}; }
INLINE real larger(real a, real b) { return (real){MAX(a[0], b[0]), MAX(a[1], b[1])}; }
#endif

#include "companions/smearing/ape.h"

typedef struct {
  StoredReal at[3][3][2];
} StoredLink;

// Python reads this from here.
typedef struct {
  const StoredLink *source;
  StoredLink *target;  // NULL to measure only
  i32 extents[4];      // in vectors
  i32 lanes, spatial, rounds;
  double link_weight, staple_weight;
} Lattice;

// Clang lacks the first builtin, and GCC 8 the second.
#define BY_LANE(Type, value)                                       \
  ({                                                               \
    Type lanes_ = {0};                                             \
    for (int lane = 0; lane < WIDTH; lane++) lanes_[lane] = value; \
    lanes_;                                                        \
  })
#ifdef __clang__
#define shuffled(v, order) BY_LANE(real, (v)[(order)[lane]])
#else
#define shuffled __builtin_shuffle
#endif
#if defined(__clang__) || __GNUC__ > 8
#define converted __builtin_convertvector
#else
#define converted(v, Type) BY_LANE(Type, (v)[lane])
#endif

// The link where it lies if it can be used so, and otherwise in `room`.
INLINE const Matrix *loaded(const StoredLink *link, const Lanes *turn, Matrix *room) {
  if (!FIXED_POINT && !turn) return (const Matrix *)link;
  EACH(i) EACH(j) {
    Complex z = {converted(link->at[i][j][0], real), converted(link->at[i][j][1], real)};
    if (FIXED_POINT) z = scaled(z, real_of((scalar)1 / FIXED_ONE));
    if (turn) z = complex_of(shuffled(z.re, *turn), shuffled(z.im, *turn));
    room->at[i][j] = z;
  }
  return room;
}

INLINE StoredReal packed(real value) {
#if FIXED_POINT
  const float rounder = 0x1.8p23f;  // adding it drops the fraction
  value = vmin(vmax(value, real_of(-1)), real_of(1)) * FIXED_ONE + rounder - rounder;
  const vint whole = converted(value, vint);
  return converted(whole, StoredReal);
#else
  return value;
#endif
}

// Apart, these keep to the registers; inlined, the compiler would copy whole matrices about.
#define APART static __attribute__((noinline))
APART void upper(Matrix *sum, const Matrix *const *links) { add_upper_staple(sum, links[0], links[1], links[2]); }
APART void lower(Matrix *sum, const Matrix *const *links) { add_lower_staple(sum, links[0], links[1], links[2]); }

// From a vector to its neighbours. Index NOWHERE is no step.
typedef struct {
  i64 offset[5];
  const Lanes *turn[5];
} Steps;

INLINE void sum_staples(Matrix *sum, const StoredLink *here, int mu, const Steps *up, const Steps *back, bool spatial) {
  clear(sum);
  for (int plane = 0; plane < planes(mu, spatial); plane++) {
    int nu = other_direction(mu, plane);
    const Matrix *links[6];
    Matrix room[6];
    for (int k = 0; k < 6; k++) {
      int forward = staple_forward(k, mu, nu) - NOWHERE, backward = staple_back(k, nu) - NOWHERE;
      const StoredLink *link = here + up->offset[forward] + back->offset[backward] + staple_direction(k, mu, nu);
      links[k] = loaded(link, up->turn[forward] ? up->turn[forward] : back->turn[backward], &room[k]);
    }
    upper(sum, links);
    lower(sum, links + 3);
  }
}

#define NAMED(name, bits) NAMED_(name, bits)
#define NAMED_(name, bits) name##_##bits

// Smears vectors [first, stop). Adds to `measures` what the source's links give: the overlaps with
// their staples in space and in time, and the worst squared unitarity error.
void NAMED(smear, STORAGE_BITS)(const Lattice *lattice, i64 first, i64 stop, double *measures) {
  Lanes next, previous;
  for (int lane = 0; lane < WIDTH; lane++) {
    next[lane] = (lane + 1) % lattice->lanes;
    previous[lane] = (lane + lattice->lanes - 1) % lattice->lanes;
  }
  real worst = real_of(0);
  for (i64 site = first; site < stop; site++) {
    Steps up = {{0}, {NULL}}, back = up;
    for (i64 mu = 0, stride = 4, rest = site; mu < 4; mu++) {
      i64 length = lattice->extents[mu], at = rest % length;
      up.offset[mu - NOWHERE] = at == length - 1 ? -at * stride : stride;
      back.offset[mu - NOWHERE] = at == 0 ? (length - 1) * stride : -stride;
      if (mu == 0 && at == length - 1) up.turn[mu - NOWHERE] = &next;
      if (mu == 0 && at == 0) back.turn[mu - NOWHERE] = &previous;
      rest /= length, stride *= length;
    }
    real overlaps[2] = {real_of(0), real_of(0)};
    for (int mu = 0; mu < 4; mu++) {
      Matrix staples, room;
      sum_staples(&staples, lattice->source + 4 * site, mu, &up, &back, lattice->spatial);
      Matrix link = *loaded(lattice->source + 4 * site + mu, NULL, &room);
      overlaps[mu == TIME] += overlap(&link, &staples);
      worst = larger(worst, squared_unitarity_error(&link));
      if (!lattice->target) continue;
      mix_in(&staples, &link, lattice->link_weight, lattice->staple_weight);
      if (is_smeared(mu, lattice->spatial)) project(&link, &staples, lattice->rounds);
      StoredLink *out = lattice->target + 4 * site + mu;
      EACH(i) EACH(j) out->at[i][j][0] = packed(link.at[i][j].re), out->at[i][j][1] = packed(link.at[i][j].im);
    }
    for (int k = 0; k < 2; k++) {
      double sum = 0;
      for (int lane = 0; lane < lattice->lanes; lane++) sum += overlaps[k][lane];
      measures[k] += sum;
    }
  }
  for (int lane = 0; lane < lattice->lanes; lane++) measures[2] = MAX(measures[2], worst[lane]);
}

int NAMED(width, STORAGE_BITS)(void) { return WIDTH; }

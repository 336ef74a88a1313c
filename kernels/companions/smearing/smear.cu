// One APE step of some time slices, for CUDA and OpenCL. A thread takes one link at a time.
//
// Links lie as [block of 32 sites][direction][element][site in the block], so that loads coalesce
// and elements are constant offsets apart. A slice is padded to whole blocks. A group takes all
// four directions of the same sites, which share many of their staples' links through its cache.
//
// Defines: STORAGE_BITS, SPATIAL, ROUNDS, GROUP_SIZE, GROUPS_PER_UNIT.
#include "companions/smearing/one_site.h"

#define BLOCK 32
#define TILE (GROUP_SIZE / 4)  // sites

typedef struct {
  int x, y, z, t;
} Steps;

INLINE int along(Steps steps, int direction) {
  return direction == NOWHERE ? 0 : direction == 0 ? steps.x : direction == 1 ? steps.y : direction == 2 ? steps.z : steps.t;
}

INLINE int step_up(int at, int length, int stride) { return at == length - 1 ? -at * stride : stride; }
INLINE int step_back(int at, int length, int stride) { return at == 0 ? (length - 1) * stride : -stride; }

INLINE i64 place(u32 site, int direction) {
  return (i64)(site / BLOCK * 4 + direction) * (9 * BLOCK) + site % BLOCK;
}

INLINE void load(Matrix *link, GLOBAL const StoredComplex *first) {
  EACH(i) EACH(j) link->at[i][j] = unpacked(first[(3 * i + j) * BLOCK]);
}

// Adds to `measures` [pass][group][3] what the source's links give: the overlaps with their staples
// in space and in time, and the worst squared unitarity error. With no `smearing`, that is all.
KERNEL(GROUP_SIZE, GROUPS_PER_UNIT)
smear(GLOBAL const StoredComplex *__restrict source, GLOBAL StoredComplex *__restrict target,
      GLOBAL double *measures, int pass, int nx, int ny, int nz, int nt, int first, int stop,
      int column_tiles, int smearing, scalar link_weight, scalar staple_weight) {
  SHARED double overlaps[GROUP_SIZE], errors[GROUP_SIZE];
  int mu = THREAD / TILE, sites = nx * ny * nz, pitch = CEIL_DIV(sites, BLOCK) * BLOCK;
  overlaps[THREAD] = errors[THREAD] = 0;

  // Whole slices overflow the L2 cache, so time runs through one column of tiles after another.
  int items_in_column = column_tiles * (stop - first);
  int items = CEIL_DIV(sites, TILE * column_tiles) * items_in_column;
  for (int item = GROUP; item < items; item += GROUPS) {
    int t = first + item % items_in_column / column_tiles;
    int in_slice = (item / items_in_column * column_tiles + item % column_tiles) * TILE + THREAD % TILE;
    group_barrier();  // in step, the directions find each other's links in the cache
    if (in_slice < sites) {
      int x = in_slice % nx, y = in_slice / nx % ny, z = in_slice / nx / ny, site = t * pitch + in_slice;
      Steps up = {step_up(x, nx, 1), step_up(y, ny, nx), step_up(z, nz, nx * ny), step_up(t, nt, pitch)};
      Steps back = {step_back(x, nx, 1), step_back(y, ny, nx), step_back(z, nz, nx * ny), step_back(t, nt, pitch)};

      Matrix staples, link;
      clear(&staples);
#pragma unroll 1
      for (int plane = 0; plane < planes(mu, SPATIAL); plane++) {
        int nu = other_direction(mu, plane);
        Matrix links[6];
#pragma unroll
        for (int k = 0; k < 6; k++) {
          int there = site + along(up, staple_forward(k, mu, nu)) + along(back, staple_back(k, nu));
          load(&links[k], source + place(there, staple_direction(k, mu, nu)));
          if (k == 2) add_upper_staple(&staples, &links[0], &links[1], &links[2]);
        }
        add_lower_staple(&staples, &links[3], &links[4], &links[5]);
      }
      load(&link, source + place(site, mu));
      overlaps[THREAD] += overlap(&link, &staples);
      errors[THREAD] = fmax(errors[THREAD], (double)squared_unitarity_error(&link));
      if (smearing) {
        mix_in(&staples, &link, link_weight, staple_weight);
        if (is_smeared(mu, SPATIAL)) project(&link, &staples, ROUNDS);
        GLOBAL StoredComplex *out = target + place(site, mu);
        EACH(i) EACH(j) out[(3 * i + j) * BLOCK] = packed(link.at[i][j]);
      }
    }
  }

  group_barrier();
  if (THREAD == 0) {
    double space = 0, time = 0, worst = 0;
    for (int k = 0; k < GROUP_SIZE; k++) {
      if (k / TILE == TIME) time += overlaps[k]; else space += overlaps[k];
      worst = fmax(worst, errors[k]);
    }
    measures += 3 * ((i64)pass * GROUPS + GROUP);
    measures[0] += space, measures[1] += time, measures[2] = fmax(measures[2], worst);
  }
}

// Copies slices between that layout and the files' [site][direction][element]. A thread, a link.
KERNEL(GROUP_SIZE, 1)
reorder(GLOBAL StoredComplex *blocked, GLOBAL StoredComplex *plain, int sites, int first, int slices,
        int to_plain) {
  int site = GROUP * TILE + THREAD % TILE, mu = THREAD / TILE;
  if (site >= slices * sites) return;
  blocked += place((first + site / sites) * CEIL_DIV(sites, BLOCK) * BLOCK + site % sites, mu);
  plain += ((i64)site * 4 + mu) * 9;
  for (int k = 0; k < 9; k++)
    if (to_plain) plain[k] = blocked[k * BLOCK]; else blocked[k * BLOCK] = plain[k];
}

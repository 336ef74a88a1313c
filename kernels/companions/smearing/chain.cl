// The FPGA design: read -> CHAIN times (staple -> multiply -> project) -> write, link by link.
//
// A box of the lattice streams through in the files' order, with one layer around it for each step.
// So neighbours are fixed distances apart in the stream, and a cyclic buffer of two of the box's
// time slices holds all that a link's staples need. Nothing wraps around but the read kernel.
#include "companions/fpga_channels.h"
#include "companions/smearing/one_site.h"

#define SLACK 8  // sites between the newest in a buffer and the furthest that is read
#define RING (2 * SIDE * SIDE * SIDE + 2 * SLACK)
#define SUMS 16  // taken in turn, so that none waits for an addition; sum k has direction k % 4

// Python reads this, and SLACK, from here.
typedef struct {
  int lattice[4], corner[4], own[4];  // the slab's extents, and the sites to finish
  int margin, steps, spatial;
} Box;

typedef struct {
  StoredComplex at[3][3];
} StoredLink;

typedef struct {
  StoredLink link;
  int own;
} Item;

CHANNEL(Item, rough);
CHANNEL(Item, smooth);

INLINE int streamed(const Box *box, int mu) { return box->own[mu] + 2 * box->margin; }
INLINE int slice_sites(const Box *box) { return streamed(box, 0) * streamed(box, 1) * streamed(box, 2); }

// Moves on to the next site of a box, and says where it lies in the slab.
INLINE long next_site(int at[4], const Box *box, int margin) {
  long site = 0;
  UNROLLED for (int mu = 3; mu >= 0; mu--) {
    int length = box->lattice[mu];
    site = site * length + (box->corner[mu] + at[mu] + margin * (length - 1)) % length;
  }
  bool carry = true;
  UNROLLED for (int mu = 0; mu < 4; mu++) {
    at[mu] += carry;
    carry = at[mu] == box->own[mu] + 2 * margin;
    if (carry) at[mu] = 0;
  }
  return site;
}

PIPELINE(read)(Box box, IN(StoredLink) source) {
  int at[4] REGISTERS = {0, 0, 0, 0};
  PIPELINED for (int count = 0; count < slice_sites(&box) * streamed(&box, TIME); count++) {
    bool own = true;
    UNROLLED for (int mu = 0; mu < 4; mu++) own &= at[mu] >= box.margin && at[mu] < box.margin + box.own[mu];
    long site = next_site(at, &box, box.margin);
    for (int mu = 0; mu < 4; mu++) {
      Item item = {source[4 * site + mu], own};
      SEND(rough, item);
    }
  }
}

INLINE int around(int place) { return place + (place < 0 ? RING : place >= RING ? -RING : 0); }

INLINE void load(Matrix *m, const StoredLink *link) { EACH(i) EACH(j) m->at[i][j] = unpacked(link->at[i][j]); }

INLINE void staple(Matrix *sum, Item ring[RING][4], int centre, int mu, const int strides[5], bool spatial) {
  clear(sum);
  EACH(plane) if (plane < planes(mu, spatial)) {
    int nu = other_direction(mu, plane);
    Matrix links[6];
    UNROLLED for (int k = 0; k < 6; k++) {
      int away = strides[staple_forward(k, mu, nu) - NOWHERE] - strides[staple_back(k, nu) - NOWHERE];
      load(&links[k], &ring[around(centre + away)][staple_direction(k, mu, nu)].link);
    }
    add_upper_staple(sum, &links[0], &links[1], &links[2]);
    add_lower_staple(sum, &links[3], &links[4], &links[5]);
  }
}

// Adds to `measures` [step][3], from `step` on, what the links give before each step: the overlaps
// with their staples in space and in time, and the worst squared unitarity error.
PIPELINE(chain)(Box box, scalar link_weight, scalar staple_weight, int step, OUT(double) measures) {
  Item rings[CHAIN][RING][4];
  double overlaps[CHAIN][SUMS];
  real errors[CHAIN][SUMS];
  for (int k = 0; k < CHAIN * SUMS; k++) overlaps[k / SUMS][k % SUMS] = errors[k / SUMS][k % SUMS] = 0;
  const int strides[5] REGISTERS = {0, 1, streamed(&box, 0), streamed(&box, 0) * streamed(&box, 1), slice_sites(&box)};
  const int lag = slice_sites(&box) + SLACK, sites = slice_sites(&box) * streamed(&box, TIME);

  int newest = 0;
  EVERY(INTERVAL, SUMS) for (int count = 0; count < 4 * (sites + CHAIN * lag); count++) {
    const int mu = count % 4, centre = around(newest - lag);
    Item item = {.own = false};
    if (count < 4 * sites) RECEIVE(rough, item);
    UNROLLED for (int stage = 0; stage < CHAIN; stage++) {
      rings[stage][newest][mu] = item;
      item = rings[stage][centre][mu];
      item.own = item.own && count >= 4 * lag;
      if (stage >= box.margin) continue;
      Matrix link, staples;
      load(&link, &item.link);
      staple(&staples, rings[stage], centre, mu, strides, box.spatial);

      if (item.own) {
        overlaps[stage][count % SUMS] += overlap(&link, &staples);
        errors[stage][count % SUMS] = larger(errors[stage][count % SUMS], squared_unitarity_error(&link));
      }
      mix_in(&staples, &link, link_weight, staple_weight);

      project(&link, &staples, ROUNDS);
      if (is_smeared(mu, box.spatial)) EACH(i) EACH(j) item.link.at[i][j] = packed(link.at[i][j]);
    }
    if (item.own && box.steps) SEND(smooth, item);
    if (mu == TIME) newest = around(newest + 1);
  }

  for (int k = 0; k < box.margin * SUMS; k++) {
    __global double *row = measures + 3 * (step + k / SUMS);
    row[k % 4 == TIME] += overlaps[k / SUMS][k % SUMS];
    row[2] = fmax(row[2], (double)errors[k / SUMS][k % SUMS]);
  }
}

PIPELINE(write)(Box box, OUT(StoredLink) target) {
  int at[4] REGISTERS = {0, 0, 0, 0};
  const int sites = box.steps ? box.own[0] * box.own[1] * box.own[2] * box.own[3] : 0;
  PIPELINED for (int count = 0; count < sites; count++) {
    long site = next_site(at, &box, 0);
    for (int mu = 0; mu < 4; mu++) {
      Item item;
      RECEIVE(smooth, item);
      target[4 * site + mu] = item.link;
    }
  }
}

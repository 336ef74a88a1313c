// Points that move one at a time, and the pairs that each has with the others.
//
// Space is cut into cells, and cells are hashed to buckets. A bucket is a list of chunks, which
// hold each point as 32-bit fractions of the box. Their differences wrap to the nearest image by
// themselves, and feed the float32 filter. Open space is taken as a box far larger than the points'
// first extent. A stray, which has left the middle of it, has all its pairs rechecked.
#pragma once
#include "pairs/index/source.h"
#include "pairs/policies/filter.h"

#define CHUNK 16
#define STRAY (1u << 31)
#define FARTHEST_CELL 0x1p40  // on each axis of open space; what lies beyond shares that cell
#define BATCH_PLACES 1024
#define ALL_LANES ((1u << LANES) - 1)

typedef struct {
  u32 fractions[3][CHUNK];
  u32 tags[CHUNK];  // label * BATCH_PLACES, with the bit STRAY
} Chunk;

typedef struct {
  i64 visit;        // the last search that met it
  i32 first, size;  // only its first chunk may have empty places
} Bucket;

typedef struct {
  Query query;  // for its bins
  Box box;
  double origin[3], to_fractions[3][3];
  double cells[3], reach[3];  // along each vector: the number of cells, and the last edge in cells
  // The filter's vectors, for a step of one in a fraction. A distance d by them is good to
  // d * error_share + slack, and is in no bin if its square is above `outer`.
  float vectors[3][3], error_share, slack, outer;
  i64 size, label_count, bucket_mask, visits;
  i32 used_chunks, free_chunk;  // chunk 0 stands for none
  Point *points;                // in the box
  const i32 *labels;
  i64 *places;  // of each point: chunk * CHUNK + its place within
  i32 *rows;    // of the point at each place
  Chunk *chunks;
  i32 *next;  // of each chunk, in its bucket or among the free
  Bucket *buckets;
  u32 *found;    // room for what `find_pairs` lists
  i64 *tallies;  // [a][b][bin]: the pairs of two labels are the sum of [a][b] and [b][a]
} Live;

typedef struct {
  u32 fractions[3];
  bool stray;
  double cell[3];  // with the part of a cell
} Location;

// The points of some chunks, on their way to bins. Three short loops, which measure them, pack
// those that are near and bin these, run faster than one long one.
typedef struct {
  u32 squares[BATCH_PLACES + LANES];  // the bits of floats
  u32 tags[BATCH_PLACES + LANES];     // once packed, each plus its place among the chunks
  u32 near[BATCH_PLACES / LANES];     // the lanes of each vector that matter
  i64 chunks[BATCH_PLACES / CHUNK];
} Batch;

INLINE i64 tally_cells(const Live *live) {
  return live->label_count * live->query.settings.first.bins;
}

INLINE Point in_box(const Live *live, Point point) {
  const GivenSet source = {.xyz = (const char *)&point, .axis_stride = sizeof(double)};
  return point_in_box(&source, &live->box, 0);
}

INLINE Location location_of(const Live *live, Point point) {
  const Point origin = {{live->origin[0], live->origin[1], live->origin[2]}};
  const Point fractions = times(difference(origin, point, no_shift()), live->to_fractions);
  Location location = {{0, 0, 0}, false, {0, 0, 0}};
  for (int k = 0; k < 3; k++) {
    if (fabs(fractions.at[k]) < (live->box.periodic ? 2 : 0.249))
      location.fractions[k] = (u32)(i64)floor(fractions.at[k] * 0x1p32);
    else location.stray = true;
    const double cell = fractions.at[k] * live->cells[k];
    location.cell[k] = MIN(MAX(cell, -FARTHEST_CELL), FARTHEST_CELL);
  }
  return location;
}

// What a cell's number along one axis adds to its hash.
INLINE u64 axis_hash(const Live *live, int axis, i64 cell) {
  const u64 odd[3] = {0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f, 0xd6e8feb86659fd93};
  const i64 cells = (i64)live->cells[axis];
  if (live->box.periodic && (cell < 0 || cell >= cells)) cell = (cell % cells + cells) % cells;
  return (u64)cell * odd[axis];
}

INLINE Bucket *bucket_at(const Live *live, u64 hash) {
  return live->buckets + (hash >> 32 & live->bucket_mask);
}

INLINE Bucket *bucket_of(const Live *live, const Location *location) {
  u64 hash = 0;
  for (int k = 0; k < 3; k++) hash += axis_hash(live, k, (i64)floor(location->cell[k]));
  return bucket_at(live, hash);
}

// Puts a point that is out at `point`, which is in the box. This and `take_out` change no tally.
static void put_in(Live *live, i64 row, Point point) {
  const Location location = location_of(live, point);
  Bucket *bucket = bucket_of(live, &location);
  const int lane = bucket->size++ % CHUNK;
  if (!lane) {
    const i32 fresh = live->free_chunk ? live->free_chunk : ++live->used_chunks;
    live->free_chunk = live->next[fresh];
    live->next[fresh] = bucket->first, bucket->first = fresh;
  }
  Chunk *chunk = live->chunks + bucket->first;
  for (int k = 0; k < 3; k++) chunk->fractions[k][lane] = location.fractions[k];
  chunk->tags[lane] = live->labels[row] * BATCH_PLACES + STRAY * location.stray;
  live->points[row] = point, live->places[row] = (i64)bucket->first * CHUNK + lane;
  live->rows[live->places[row]] = (i32)row;
}

// The bucket's last point takes its place.
static void take_out(Live *live, i64 row) {
  const Location location = location_of(live, live->points[row]);
  Bucket *bucket = bucket_of(live, &location);
  const i32 first = bucket->first, lane = --bucket->size % CHUNK;
  const i64 place = live->places[row];
  Chunk *from = live->chunks + first, *to = live->chunks + place / CHUNK;
  for (int k = 0; k < 3; k++) to->fractions[k][place % CHUNK] = from->fractions[k][lane];
  to->tags[place % CHUNK] = from->tags[lane];
  live->rows[place] = live->rows[(i64)first * CHUNK + lane];
  live->places[live->rows[place]] = place;
  if (!lane) {
    bucket->first = live->next[first];
    live->next[first] = live->free_chunk, live->free_chunk = first;
  }
}

// Lists the buckets that hold all points within reach, each once. Returns their number.
static int buckets_near(Live *live, const Location *location, const Bucket **near) {
  u64 hashes[3][4];
  int counts[3] = {0, 0, 0}, count = 0;
  for (int k = 0; k < 3; k++) {
    const i64 last = (i64)floor(location->cell[k] + live->reach[k]);
    for (i64 cell = (i64)floor(location->cell[k] - live->reach[k]); cell <= last; cell++)
      hashes[k][counts[k]++] = axis_hash(live, k, cell);
  }
  const i64 visit = ++live->visits;
  for (int x = 0; x < counts[0]; x++)
    for (int y = 0; y < counts[1]; y++)
      for (int z = 0; z < counts[2]; z++) {
        Bucket *bucket = bucket_at(live, hashes[0][x] + hashes[1][y] + hashes[2][z]);
        near[count] = bucket, count += (bucket->visit != visit) & (bucket->size > 0);
        bucket->visit = visit;
      }
  return count;
}

INLINE vuint lanes_at(const u32 *values) {
  vuint lanes;
  memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

// Puts a chunk's points in the batch at `place`. Where float32 cannot tell, their square is NaN.
INLINE void measure_chunk(const Live *live, const Location *location, bool triclinic, i64 number,
                          u32 present, u32 place, Batch *batch) {
  const Chunk *chunk = live->chunks + number;
  for (int lane = 0; lane < CHUNK; lane += LANES) {
    vfloat steps[3], square = splat(location->stray ? NAN : TINY_SQUARE), longest = splat(0);
    for (int k = 0; k < 3; k++) {
      steps[k] = vfloat_of((vint)(lanes_at(chunk->fractions[k] + lane) - location->fractions[k]));
      longest = vmax(longest, vabs(steps[k]));
    }
    for (int k = 0; k < 3; k++) {
      vfloat d = steps[k] * live->vectors[k][k];
      for (int other = 0; triclinic && other < 3; other++)
        if (other != k) d = vfma(steps[other], splat(live->vectors[other][k]), d);
      square = vfma(d, d, square);
    }
    // Half a vector away, the two images of a skewed box are not equally far.
    const vuint tags = lanes_at(chunk->tags + lane);
    const vint unsure = triclinic ? (vint)(0.49999f * 0x1p32f - longest) : (vint)tags;
    square = (vfloat)((vint)square | unsure >> 31);
    memcpy(batch->squares + place + lane, &square, sizeof square);
    memcpy(batch->tags + place + lane, &tags, sizeof tags);
    batch->near[(place + lane) / LANES] =
        ~mask_bits(vbelow(splat(live->outer), square)) & present >> lane & ALL_LANES;
  }
}

// Packs the points that are near, and returns their number.
INLINE int sift(Batch *batch, int places) {
  int count = 0;
  vuint numbers = (vuint)lane_numbers();
  for (int k = 0; k < places / LANES; k++, numbers += LANES) {
    const u32 near = batch->near[k];
    const vuint squares = lanes_at(batch->squares + k * LANES);
    const vuint tags = lanes_at(batch->tags + k * LANES) + numbers;
    pack(batch->squares + count, squares, near), pack(batch->tags + count, tags, near);
    count += count_bits(near);
  }
  return count;
}

// By the definition; or -1.
static int exact_bin(const Live *live, Point point, Point other) {
  const int image = live->box.periodic ? nearest_image(&live->box, point, other) : NO_IMAGE;
  const Point d = difference(point, other, shift_of(&live->box, image));
  const Settings *settings = &live->query.settings;
  return bin_of(&live->query, &settings->first, settings->form.equal, dot(d, d));
}

static u32 *bin_batch(const Live *live, Point point, Batch *batch, int places, u32 *found) {
  const int count = sift(batch, places);
  const Axis axis = live->query.settings.first;
  const bool equal = live->query.settings.form.equal;
  const vfloat share = splat(live->error_share), slack = splat(live->slack);
  u32 unsure[BATCH_PLACES / LANES], *last = unsure;  // where a vector starts, above its lanes
  for (int k = 0; k < count; k += LANES) {
    const vfloat distance = vsqrt((vfloat)lanes_at(batch->squares + k));
    vuint bin;
    const vmask sure =
        place_on(&live->query, &axis, equal, distance, vfma(distance, share, slack), &bin);
    const vuint cells = lanes_at(batch->tags + k) / BATCH_PLACES * (u32)axis.bins + bin;
    const u32 inside = mask_bits(sure & vis_index(bin, axis.bins));
    if (inside == ALL_LANES && k + LANES <= count) {  // a branch that is well predicted
      memcpy(found, &cells, sizeof cells), found += LANES;
      continue;
    }
    const u32 present = ALL_LANES >> MAX(k + LANES - count, 0), rest = ~mask_bits(sure) & present;
    pack(found, cells, inside & present), found += count_bits(inside & present);
    *last = (u32)k << 16 | rest, last += rest != 0;
  }
  for (const u32 *one = unsure; one < last; one++)
    for (u32 lanes = *one & ALL_LANES; lanes; lanes &= lanes - 1) {
      const u32 place = batch->tags[(*one >> 16) + lowest_bit(lanes)] % BATCH_PLACES;
      const i64 row = live->rows[batch->chunks[place / CHUNK] * CHUNK + place % CHUNK];
      const int bin = exact_bin(live, point, live->points[row]);
      *found = live->labels[row] * axis.bins + bin, found += bin >= 0;
    }
  return found;
}

INLINE u32 *list_pairs(Live *live, Point point, bool triclinic, u32 *found) {
  const Location location = location_of(live, point);
  const Bucket *near[4 * 4 * 4 + 1];
  const int buckets = buckets_near(live, &location, near);
  const Live own = *live;  // which the compiler knows that no store changes
  Batch batch;
  int place = 0;
  for (int b = 0; b < buckets; b++) {
    u32 present = (2u << (near[b]->size - 1) % CHUNK) - 1;
    for (i64 number = near[b]->first; number; number = own.next[number], present = ~0u) {
      batch.chunks[place / CHUNK] = number;
      measure_chunk(&own, &location, triclinic, number, present, place, &batch);
      if ((place += CHUNK) == BATCH_PLACES)
        found = bin_batch(live, point, &batch, place, found), place = 0;
    }
  }
  return bin_batch(live, point, &batch, place, found);
}

// Lists in `live->found` the pairs of a point of the box with all that are in, each as the other's
// label * bins + its bin. Returns their number.
static i64 find_pairs(Live *live, Point point) {
  const u32 *end = live->box.triclinic ? list_pairs(live, point, true, live->found)
                                       : list_pairs(live, point, false, live->found);
  return end - live->found;
}

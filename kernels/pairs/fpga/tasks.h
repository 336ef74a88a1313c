// What the host, the units and the aggregator pass to each other.
#pragma once
#include "dialect/fpga.h"

#if COORDINATE_BITS == 64
typedef double Coordinate, Length, Square;
#elif COORDINATE_BITS == 32
typedef uint Coordinate;  // of which 31 bits are used, so that three squares fit 64
typedef long Length;
typedef ulong Square;
#else
typedef ushort Coordinate;
typedef int Length;
typedef ulong Square;
#endif

#if WEIGHTS
#define IF_WEIGHTS(statement) statement
#else
#define IF_WEIGHTS(statement)
#endif
#if OFFSETS
#define IF_OFFSETS(statement) statement
#else
#define IF_OFFSETS(statement)
#endif

// Some points of one block against another block, for a window of the bins.
// No lane meets more pairs in a task than its counters hold.
typedef struct {
  long first_a, first_b, rows[2];
  int size_a, size_b;
  int first_bin, bins;
  int diagonal;  // the blocks are one, and a pair counts only if a comes before b
  int first_tally;
} Task;

// A task leaves one tally for each cell: cell 0 is below its window, and cell bins + 1 above.
#define CELLS (BINS + 2)
#define FRACTION_UNIT 0x1p-24

typedef struct {
  long count;
#if WEIGHTS
  double weighted;
#endif
#if OFFSETS
  long fraction;  // the sum of how far through the bin the pairs lie, in FRACTION_UNIT
#endif
} Tally;

// Lengths are in the units of the coordinates.
typedef struct {
  double box[3];  // in open space, so large that no way around is shorter
  double first_edge, per_width;
  long point_stride;
  int shift;  // a bin is 2^shift steps of integer coordinates
  int weighted;
} Geometry;

// The cell of a pair, and how far through it the pair lies, from 0 to 1.
typedef struct {
  int cell;
  double fraction;
} Place;

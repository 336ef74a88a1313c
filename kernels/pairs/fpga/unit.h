// A distance unit. It holds two blocks on chip, and each step pairs one point of the first with
// UNROLL points of the second. Every lane has its own histograms, so that no two ever collide.
// The design that includes this supplies the window: DECLARE_WINDOW, load_edge and locate.
#pragma once
#include "pairs/fpga/tasks.h"

#if COUNTER_BITS == 16
typedef ushort Counter;
#else
typedef uint Counter;
#endif

#define STEPS CEIL_DIV(BLOCK, UNROLL)
#define HELD (STEPS * UNROLL)

INLINE Square squared_gap(Coordinate a, Coordinate b, Length side) {
  Length gap = a > b ? a - b : b - a;
  if (PERIODIC && side - gap < gap) gap = side - gap;
  return (Square)(Coordinate)gap * (Coordinate)gap;
}

INLINE void run_unit(IN(Geometry) shared, IN(Coordinate) xyz, IN(double) weights, IN(Square) squared_edges,
                     IN(double) plain_edges, IN(Task) tasks, int task_count, OUT(Tally) tallies) {
  const Geometry geometry = *shared;
  const Length side_x = (Length)geometry.box[0], side_y = (Length)geometry.box[1], side_z = (Length)geometry.box[2];
  const long stride = geometry.point_stride;

  Coordinate ax[BLOCK], ay[BLOCK], az[BLOCK];
  Coordinate bx[STEPS][LANE_ROOM] PER_LANE(LANE_ROOM, COORDINATE_BITS / 8);
  Coordinate by[STEPS][LANE_ROOM] PER_LANE(LANE_ROOM, COORDINATE_BITS / 8);
  Coordinate bz[STEPS][LANE_ROOM] PER_LANE(LANE_ROOM, COORDINATE_BITS / 8);
  // A lane takes its banks in turn, so an update has BANKS steps to finish before it is needed.
  Counter counts[CELLS * BANKS][LANE_ROOM] PER_LANE(LANE_ROOM, COUNTER_BITS / 8);
#if WEIGHTS
  double aw[BLOCK];
  double bw[STEPS][LANE_ROOM] PER_LANE(LANE_ROOM, 8);
  double weighted[CELLS * BANKS][LANE_ROOM] PER_LANE(LANE_ROOM, 8);
#endif
#if OFFSETS
  long fractions[CELLS * BANKS][LANE_ROOM] PER_LANE(LANE_ROOM, 8);
#endif
  DECLARE_WINDOW;

  PIPELINED for (int word = 0; word < CELLS * BANKS; word++) {
    UNROLLED for (int lane = 0; lane < UNROLL; lane++) {
      counts[word][lane] = 0;
      IF_WEIGHTS(weighted[word][lane] = 0);
      IF_OFFSETS(fractions[word][lane] = 0);
    }
  }

  for (int number = 0; number < task_count; number++) {
    const Task task = tasks[number];
    PIPELINED for (int edge = 0; edge <= task.bins; edge++) {
      const int at = task.first_bin + edge;
      load_edge(WINDOW, edge, squared_edges[at], plain_edges[at], plain_edges[at + 1]);
    }

    for (int from_a = 0; from_a < task.size_a; from_a += BLOCK) {
      const int size_a = min(BLOCK, task.size_a - from_a);
      PIPELINED for (int i = 0; i < size_a; i++) {
        const long point = task.first_a + from_a + i;
        ax[i] = xyz[point], ay[i] = xyz[stride + point], az[i] = xyz[2 * stride + point];
        IF_WEIGHTS(aw[i] = geometry.weighted ? weights[point] : 0);
      }

      for (int from_b = 0; from_b < task.size_b; from_b += HELD) {
        const int size_b = min(HELD, task.size_b - from_b), steps = CEIL_DIV(size_b, UNROLL);
        // Point i pairs with point j only if i + lead < j.
        const int lead = task.diagonal ? (int)(task.first_a - task.first_b) + from_a - from_b : -BLOCK;
        if (lead + 1 >= size_b) continue;
        PIPELINED for (int j = 0; j < steps * UNROLL; j++) {
          const long point = task.first_b + from_b + min(j, size_b - 1);
          const Coordinate x = xyz[point], y = xyz[stride + point], z = xyz[2 * stride + point];
          const double weight = WEIGHTS && geometry.weighted ? weights[point] : 0;
          // With a lane that is known when compiling, each memory has one writer and no arbiter.
          UNROLLED for (int lane = 0; lane < UNROLL; lane++) {
            if (lane != j % UNROLL) continue;
            bx[j / UNROLL][lane] = x, by[j / UNROLL][lane] = y, bz[j / UNROLL][lane] = z;
            IF_WEIGHTS(bw[j / UNROLL][lane] = weight);
          }
        }

        // One flat loop over both blocks, or the pipeline would drain after every point.
        int i = 0, step = 0;
        APART(BANKS) for (int turn = 0; turn < size_a * steps; turn++) {
          UNROLLED for (int lane = 0; lane < UNROLL; lane++) {
            const Square d2 = (squared_gap(ax[i], bx[step][lane], side_x) + squared_gap(ay[i], by[step][lane], side_y)) +
                              squared_gap(az[i], bz[step][lane], side_z);
            const Place place = locate(WINDOW, lane, &geometry, &task, d2);
            const int j = step * UNROLL + lane, word = place.cell * BANKS + turn % BANKS;
            if (j < size_b && i + lead < j) {
              counts[word][lane]++;
              IF_WEIGHTS(weighted[word][lane] += aw[i] * bw[step][lane]);
              // Outside the window a fraction can be anything, and is not used.
              IF_OFFSETS(fractions[word][lane] += (int)(fmin(fmax(place.fraction, -1.0), 2.0) / FRACTION_UNIT + 0.5));
            }
          }
          const bool last = step == steps - 1;
          i += last, step = last ? 0 : step + 1;
        }
      }
    }

    // Adds up the lanes, a word a cycle, and leaves them zeroed.
    Tally tally = {0};
    PIPELINED for (int word = 0; word < (task.bins + 2) * BANKS; word++) {
      Tally bank = {0};
      UNROLLED for (int lane = 0; lane < UNROLL; lane++) {
        bank.count += counts[word][lane], counts[word][lane] = 0;
        IF_WEIGHTS((bank.weighted += weighted[word][lane], weighted[word][lane] = 0));
        IF_OFFSETS((bank.fraction += fractions[word][lane], fractions[word][lane] = 0));
      }
      if (word % BANKS) {
        bank.count += tally.count;
        IF_WEIGHTS(bank.weighted += tally.weighted);
        IF_OFFSETS(bank.fraction += tally.fraction);
      }
      tally = bank;
      if (word % BANKS == BANKS - 1) tallies[task.first_tally + word / BANKS] = tally;
    }
  }
}

// Each copy is a kernel of its own, and so a circuit of its own.
#define UNIT(copy)                                                                                       \
  PIPELINE(unit_##copy)(IN(Geometry) shared, IN(Coordinate) xyz, IN(double) weights,                     \
                        IN(Square) squared_edges, IN(double) plain_edges, IN(Task) tasks, int task_count, \
                        OUT(Tally) tallies) {                                                            \
    run_unit(shared, xyz, weights, squared_edges, plain_edges, tasks, task_count, tallies);              \
  }
EACH_COPY(UNIT)

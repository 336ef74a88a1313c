// Estimates the work in strips of tiles, in units of one pair of the fine kernel.
#include "pairs/tiles.h"

#define SAMPLES 64       // tiles looked at in a long strip
#define DISMISSAL 20.0   // a tile that misses the bins
#define LEAF_PAIR 300.0  // two leaves against one edge, in the coarse kernel

static double tile_cost(const Plan *plan, Tile tile, bool coarse) {
  Reach span = tile_reach(plan, tile, plan->settings.periodic);
  if (misses_bins(plan, span)) return DISMISSAL;
  double pairs = (double)tile_pairs(plan, tile);
  if (!coarse) return 50 * DISMISSAL + pairs;
  // An edge cuts through about as many leaves of a block as lie along one of its sides.
  Slots slots = slots_reached(plan, every_slot(plan), span);
  double leaf_pairs = ceil(pairs / (LEAF * LEAF)), edges = MIN(slots.last - slots.first, 6);
  return DISMISSAL * (2 + sqrt(leaf_pairs)) + LEAF_PAIR * edges * pow(leaf_pairs, 0.75);
}

void estimate_costs(const Plan *plan, i64 coarse, double *costs, i64 first, i64 stop) {
  for (i64 strip = first; strip < stop; strip++) {
    i64 start = plan->strips[strip].first_tile, tiles = plan->strips[strip + 1].first_tile - start;
    i64 samples = MIN(tiles, SAMPLES);
    double sum = 0;
    for (i64 k = 0; k < samples; k++)
      sum += tile_cost(plan, tile_in(plan, strip, start + (2 * k + 1) * tiles / (2 * samples)),
                       coarse);
    costs[strip] = sum * tiles / samples;
  }
}

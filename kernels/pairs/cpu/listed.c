// Counts a list of pairs, such as the bonded ones, one at a time by the definition.
#include "pairs/policies/metric.h"

// Point i of `a` pairs with the points of `b` in partners[starts[i] .. stops[i]). All lie in the
// box. The counts are [label of a][label of b][bin]; within `one_set`, the lower label comes first.
void count_listed(const Point *a, const i32 *labels_a, i64 size_a, const Point *b,
                  const i32 *labels_b, i64 label_count_b, i64 one_set, const i64 *starts,
                  const i64 *stops, const i64 *partners, const Box *box,
                  const double *squared_edges, i64 bins, i64 *counts) {
  for (i64 i = 0; i < size_a; i++)
    for (i64 k = starts[i]; k < stops[i]; k++) {
      const i64 j = partners[k];
      const Point d = difference(a[i], b[j], shift_of(box, nearest_image(box, a[i], b[j])));
      const double square = dot(d, d);
      if (square < squared_edges[0] || square >= squared_edges[bins]) continue;
      i64 bin = 0;
      for (i64 left = bins; left > 1; left -= left / 2)
        bin += squared_edges[bin + left / 2] <= square ? left / 2 : 0;
      const i64 first = labels_a[i], second = labels_b[j];
      const bool swapped = one_set && first > second;
      counts[((swapped ? second : first) * label_count_b + (swapped ? first : second)) * bins +
             bin]++;
    }
}

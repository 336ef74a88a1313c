"""Numbers the pairs of blocks that a query counts: its tiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distpairs.pairs.index import SHARED, running_total
from distpairs.pairs.query import Product, Query, Rows

STRIP = np.dtype(SHARED.struct("Strip"))


# Up to this many labels, the tiles of a pair of labels are numbered together, so that a device
# seldom changes rows. With more, there would be nearly as many strips as tiles.
FEW_LABELS = 32


@dataclass(frozen=True)
class Tiling:
    """Tile `strip.first_tile + k` pairs block `strip.a` with block `strip.first_b + k`."""

    blocks: np.ndarray
    strips: np.ndarray  # of STRIP; an extra last one holds the number of tiles

    @property
    def tile_count(self) -> int:
        return int(self.strips["first_tile"][-1])

    def pairs_in(self, tiles: range) -> int:
        ends = np.array([tiles.start, tiles.stop])
        strips = np.searchsorted(self._first_tiles, ends, side="right") - 1
        within = self._pairs_in_strips(strips, ends - self._first_tiles[strips])
        before = self._pairs_before_strips[strips] + within
        return int(before[1] - before[0])

    @cached_property
    def _first_tiles(self) -> np.ndarray:
        return self.strips["first_tile"].copy()

    @cached_property
    def _points_before_blocks(self) -> np.ndarray:
        return running_total(self.blocks["size"])

    @cached_property
    def _pairs_before_strips(self) -> np.ndarray:
        lengths = np.diff(self._first_tiles)
        return running_total(self._pairs_in_strips(np.arange(len(lengths)), lengths))

    def _pairs_in_strips(self, strips: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        """The pairs in the first `tiles` tiles of each of `strips`."""
        a, b = self.strips["a"][strips], self.strips["first_b"][strips]
        before = self._points_before_blocks
        size = before[np.minimum(a + 1, len(self.blocks))] - before[a]
        on_diagonal = (a == b) & (tiles > 0)
        return size * (before[b + tiles] - before[b]) - on_diagonal * (size * (size + 1) // 2)


def number_tiles(query: Query) -> Tiling:
    blocks = query.index.blocks
    bounds = np.searchsorted(blocks["start"], running_total(list(map(len, query.index.sets))))
    pieces = [_strips(query, product, blocks, bounds) for product in query.products]
    strips = np.concatenate([*(strips for strips, _ in pieces), np.zeros(1, STRIP)], dtype=STRIP)
    strips["first_tile"] = running_total(np.concatenate([lengths for _, lengths in pieces]))
    return Tiling(blocks, strips)


def _strips(
    query: Query, product: Product, blocks: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A product's strips, and their lengths. `bounds` are the sets' first blocks."""
    second = product.first if product.second is None else product.second
    cuts = bounds[second : second + 2]
    if query.rows is Rows.BY_LABEL and query.index.sets[second].label_count <= FEW_LABELS:
        labels = np.arange(query.index.sets[second].label_count + 1)
        cuts = cuts[0] + np.searchsorted(blocks["label"][cuts[0] : cuts[1]], labels)
    firsts = np.arange(bounds[product.first], bounds[product.first + 1])
    a = np.tile(firsts, len(cuts) - 1)
    first_b, stop_b = np.repeat(cuts[:-1], len(firsts)), np.repeat(cuts[1:], len(firsts))
    if product.second is None:
        first_b = np.maximum(first_b, a)
    kept = first_b < stop_b

    strips = np.zeros(kept.sum(), STRIP)
    strips["a"], strips["first_b"] = a[kept], first_b[kept]
    strips["first_row"] = query.table_rows[product.table].start
    strips["row_width"] = (1, *query.table_shapes[product.table])[-1]
    return strips, (stop_b - first_b)[kept]

"""Cuts a plan's sets into blocks, and numbers the pairs of blocks: its tiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distpairs.pairs.plan import Plan, Product, Rows
from distpairs.pairs.points import PointSet

# These mirror kernels/pairs/tiles.h.
LEAF = 64
BLOCK = np.dtype(
    [
        ("low", "f8", 3),
        ("high", "f8", 3),
        ("weight", "f8"),
        ("start", "i8"),
        ("first_leaf", "i8"),
        ("size", "i4"),
        ("label", "i4"),
    ]
)
STRIP = np.dtype(
    [("first_tile", "i8"), ("first_row", "i8"), ("a", "i4"), ("first_b", "i4"), ("row_width", "i8")]
)

SMALLEST_BLOCK, LARGEST_BLOCK = 256, 4096
# Up to this many labels, the tiles of a pair of labels are numbered together, so that a device
# seldom changes rows. With more, there would be nearly as many strips as tiles.
FEW_LABELS = 32


@dataclass(frozen=True)
class Numbering:
    """Tile `strip.first_tile + k` pairs block `strip.a` with block `strip.first_b + k`."""

    blocks: np.ndarray  # of BLOCK, without their boxes and weights
    strips: np.ndarray  # of STRIP; an extra last one holds the number of tiles

    @property
    def tile_count(self) -> int:
        return int(self.strips["first_tile"][-1])

    @property
    def point_count(self) -> int:
        return int(self.blocks["size"].sum(dtype=np.int64))

    @property
    def leaf_count(self) -> int:
        return int(_ceil_div(self.blocks["size"], LEAF).sum(dtype=np.int64))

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
        return _running_total(self.blocks["size"])

    @cached_property
    def _pairs_before_strips(self) -> np.ndarray:
        lengths = np.diff(self._first_tiles)
        return _running_total(self._pairs_in_strips(np.arange(len(lengths)), lengths))

    def _pairs_in_strips(self, strips: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        """The pairs in the first `tiles` tiles of each of `strips`."""
        a, b = self.strips["a"][strips], self.strips["first_b"][strips]
        before = self._points_before_blocks
        size = before[np.minimum(a + 1, len(self.blocks))] - before[a]
        on_diagonal = (a == b) & (tiles > 0)
        return size * (before[b + tiles] - before[b]) - on_diagonal * (size * (size + 1) // 2)


def block_size(plan: Plan) -> int:
    """Large blocks suit the kernels, but there must be enough tiles to share out."""
    points = sum(len(points) for points in plan.sets)
    return min(max(1 << (points // 128).bit_length(), SMALLEST_BLOCK), LARGEST_BLOCK)


def _label_sizes(points: PointSet) -> np.ndarray:
    if points.labels is None:
        return np.array([len(points)])
    sizes = np.zeros(points.label_count, np.int64)
    for start in range(0, len(points), 1 << 22):  # bincount widens what it is given to 64 bits
        sizes += np.bincount(points.labels[start : start + (1 << 22)], minlength=len(sizes))
    return sizes


def number_tiles(plan: Plan) -> Numbering:
    size = block_size(plan)
    by_set = [_cut(_label_sizes(points), size) for points in plan.sets]
    blocks = np.concatenate(by_set)
    blocks["start"] = _running_total(blocks["size"])[:-1]
    blocks["first_leaf"] = _running_total(_ceil_div(blocks["size"], LEAF))[:-1]

    bounds = _running_total(np.array([len(of_set) for of_set in by_set]))
    pieces = [_strips(plan, product, blocks, bounds) for product in plan.products]
    strips = np.concatenate([*(strips for strips, _ in pieces), np.zeros(1, STRIP)])
    strips["first_tile"] = _running_total(np.concatenate([lengths for _, lengths in pieces]))
    return Numbering(blocks, strips)


def _cut(sizes: np.ndarray, block: int) -> np.ndarray:
    """Full blocks for each label, then one for its remainder."""
    counts = _ceil_div(sizes, block)
    blocks = np.zeros(counts.sum(), BLOCK)
    labels = blocks["label"] = np.repeat(np.arange(len(sizes)), counts)
    within_label = np.arange(len(blocks)) - _running_total(counts)[labels]
    blocks["size"] = np.minimum(sizes[labels] - within_label * block, block)
    return blocks


def _strips(
    plan: Plan, product: Product, blocks: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A product's strips, and their lengths. `bounds` are the sets' first blocks."""
    second = product.first if product.second is None else product.second
    cuts = bounds[second : second + 2]
    if plan.rows is Rows.BY_LABEL and plan.sets[second].label_count <= FEW_LABELS:
        labels = np.arange(plan.sets[second].label_count + 1)
        cuts = cuts[0] + np.searchsorted(blocks["label"][cuts[0] : cuts[1]], labels)
    firsts = np.arange(bounds[product.first], bounds[product.first + 1])
    a = np.tile(firsts, len(cuts) - 1)
    first_b, stop_b = np.repeat(cuts[:-1], len(firsts)), np.repeat(cuts[1:], len(firsts))
    if product.second is None:
        first_b = np.maximum(first_b, a)
    kept = first_b < stop_b

    strips = np.zeros(kept.sum(), STRIP)
    strips["a"], strips["first_b"] = a[kept], first_b[kept]
    strips["first_row"] = plan.table_rows[product.table].start
    strips["row_width"] = (1, *plan.table_shapes[product.table])[-1]
    return strips, (stop_b - first_b)[kept]


def _running_total(values: np.ndarray) -> np.ndarray:
    """Starts with 0, so that it is one longer."""
    return np.concatenate([[0], np.cumsum(values, dtype=np.int64)])


def _ceil_div(values: np.ndarray, divisor: int) -> np.ndarray:
    return (values + (divisor - 1)) // divisor

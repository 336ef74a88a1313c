"""A plan: which pairs to count, into which bins and rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from distpairs.errors import InputError
from distpairs.pairs.bins import Bins
from distpairs.pairs.histogram import Histogram
from distpairs.pairs.points import PointSet, real_array
from distpairs.pairs.precision import Precision


class Rows(IntEnum):
    """How a pair's two labels choose its rows. kernels/pairs/tiles.h applies the rule."""

    TOTAL = 0  # a table is [bin]
    BY_LABEL = 1  # [a, b, bin]; within one set, a <= b only
    BY_REGION = 2  # [3, region, bin]: both inside, only the first inside, only the second inside


@dataclass(frozen=True)
class Product:
    """The pairs between two of a plan's sets, or within one if `second` is None.

    Products that name one table add up in it. Within one set, the first point of a pair is the
    one with the lower label.
    """

    first: int
    second: int | None = None
    table: str = "pairs"


@dataclass(frozen=True)
class Plan:
    """If any set has weights, they are summed, and a set without them weighs 1 a point."""

    sets: Sequence[PointSet]
    products: Sequence[Product]
    bins: Bins
    rows: Rows = Rows.TOTAL
    box: np.ndarray | None = None  # from `periodic_box`
    precision: Precision = "exact"
    offsets: bool = False  # for mean distances; every pair in the bins is then visited

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            choices = ", ".join(get_args(Precision))
            raise InputError(f"precision must be one of {choices}, not {self.precision!r}")
        if self.box is not None and self.bins.edges[-1] > self.box.min() / 2:
            raise InputError(
                f"the last edge, {self.bins.edges[-1]}, is above half the shortest side of the "
                f"periodic box, {self.box.min() / 2}"
            )

    @property
    def weighted(self) -> bool:
        return any(points.weights is not None for points in self.sets)

    @cached_property
    def table_shapes(self) -> dict[str, tuple[int, ...]]:
        """Each table's shape, less the bin axis."""
        shapes: dict[str, tuple[int, ...]] = {}
        for product in self.products:
            first = self.sets[product.first].label_count
            second = first if product.second is None else self.sets[product.second].label_count
            shape = {
                Rows.TOTAL: (),
                Rows.BY_LABEL: (first, second),
                Rows.BY_REGION: (3, max(first, second)),
            }[self.rows]
            if shapes.setdefault(product.table, shape) != shape:
                raise ValueError(f"the products of {product.table!r} differ in their labels")
        return shapes

    @cached_property
    def table_rows(self) -> dict[str, slice]:
        """Where each table lies among the rows of a device's [row, bin] arrays."""
        rows, start = {}, 0
        for table, shape in self.table_shapes.items():
            rows[table] = slice(start, start + math.prod(shape))
            start = rows[table].stop
        return rows

    @property
    def row_count(self) -> int:
        return sum(math.prod(shape) for shape in self.table_shapes.values())

    @property
    def pair_count(self) -> int:
        sizes = [len(points) for points in self.sets]
        return sum(
            math.comb(sizes[p.first], 2) if p.second is None else sizes[p.first] * sizes[p.second]
            for p in self.products
        )

    def binned_pairs(self, counts: np.ndarray) -> int:
        """The number of pairs in [row, bin] counts, where a pair of two regions is in two rows."""
        totals = counts.sum(axis=1)
        if self.rows is not Rows.BY_REGION:
            return int(totals.sum())
        return sum(int(totals[rows].reshape(3, -1)[:2].sum()) for rows in self.table_rows.values())

    def table(self, name: str, rows: Histogram) -> Histogram:
        """One table, cut from a device's [row, bin] arrays."""
        shape = (*self.table_shapes[name], len(self.bins))
        return rows.map(lambda array: array[self.table_rows[name]].reshape(shape))


def periodic_box(box: ArrayLike | None) -> np.ndarray | None:
    """The three sides of a box that is given as one length or three."""
    if box is None:
        return None
    sides = real_array(box, "box")
    if sides.shape not in ((), (1,), (3,)) or not (np.isfinite(sides) & (sides > 0)).all():
        raise InputError(f"box must be one or three finite lengths above 0, not {sides.tolist()}")
    return np.broadcast_to(sides, 3).copy()


def wrap(coordinates: np.ndarray, side: float | np.ndarray) -> None:
    """Move coordinates into [0, side), in place."""
    np.mod(coordinates, side, out=coordinates)
    coordinates[coordinates >= side] = 0  # a tiny negative value rounds up to the side

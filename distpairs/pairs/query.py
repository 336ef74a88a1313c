"""A query: which pairs of an index to count, into which bins and rows, and what to sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from distpairs.base.errors import InputError
from distpairs.pairs.bins import Bins
from distpairs.pairs.channels import CHANNELS, Channel, Table
from distpairs.pairs.index import Index

Precision = Literal["exact", "single", "u16"]  # docs/conventions.md defines them


class Rows(IntEnum):
    """How a pair's two labels choose its rows. kernels/pairs/tiles.h applies the rule."""

    TOTAL = 0  # a table is [bin]
    BY_LABEL = 1  # [a, b, bin]; within one set, a <= b only
    BY_REGION = 2  # [3, region, bin]: both inside, only the first inside, only the second inside


@dataclass(frozen=True)
class Product:
    """The pairs between two of an index's sets, or within one if `second` is None.

    Products that name one table add up in it. Within one set, the first point of a pair is the
    one with the lower label.
    """

    first: int
    second: int | None = None
    table: str = "pairs"


@dataclass(frozen=True)
class Query:
    """Pairs are always counted, and their weights summed if the index has any."""

    index: Index
    products: Sequence[Product]
    bins: Bins
    rows: Rows = Rows.TOTAL
    precision: Precision = "exact"
    also: tuple[str, ...] = ()  # further channels, for which every pair in the bins is visited

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            choices = ", ".join(get_args(Precision))
            raise InputError(f"precision must be one of {choices}, not {self.precision!r}")
        if (box := self.index.box) is not None and self.bins.edges[-1] > box.min() / 2:
            raise InputError(
                f"the last edge, {self.bins.edges[-1]}, is above half the shortest side of the "
                f"periodic box, {box.min() / 2}"
            )

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(CHANNELS[n] for n in ("count", *["weight"] * self.index.weighted, *self.also))

    @cached_property
    def table_shapes(self) -> dict[str, tuple[int, ...]]:
        """Each table's shape, less the bin axis."""
        shapes: dict[str, tuple[int, ...]] = {}
        for product in self.products:
            first = self.index.sets[product.first].label_count
            second = (
                first if product.second is None else self.index.sets[product.second].label_count
            )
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
        sizes = [len(points) for points in self.index.sets]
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

    def tables(self, rows: Table) -> dict[str, Table]:
        """Cut from a device's [row, bin] arrays."""
        return {
            name: {
                channel: values[self.table_rows[name]].reshape(*shape, *values.shape[1:])
                for channel, values in rows.items()
            }
            for name, shape in self.table_shapes.items()
        }

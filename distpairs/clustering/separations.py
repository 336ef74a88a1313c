"""Bins as the user gives them, and as the engine counts them: an angle is a chord."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.clustering.counts import Sample, ratio
from distpairs.clustering.options import AngleUnit
from distpairs.pairs.bins import Bins
from distpairs.pairs.channels import Table
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Precision, Product, Query

HALF_TURN = {"deg": 180, "arcmin": 180 * 60, "arcsec": 180 * 3600, "mas": 180 * 3.6e6, "rad": np.pi}

# Over this many radians a mean chord gives the mean angle to 1 part in 1e5.
NEARLY_STRAIGHT = np.radians(1.5)


class Distances:
    """Bins of plain distance, perhaps in a periodic box."""

    def __init__(self, edges: ArrayLike, box: np.ndarray | None = None) -> None:
        self.bins = Bins(edges)
        self.edges = self.bins.edges
        self.box = box
        Query(Index([], box), [], self.bins)  # refuses a box that is too small, before any reading

    def identity(self) -> np.ndarray:
        """What decides the bins, with no sine in it, since sines differ between machines."""
        return np.concatenate([self.edges, [] if self.box is None else -self.box.ravel()])

    def mean_query(self, samples: Sequence[Sample], precision: Precision) -> Query:
        """Of the data pairs, with a table for each slice.

        A query of its own, since every pair must be visited and the randoms can be spared that.
        """
        sets: list[PointSet] = []
        products = []
        for index, sample in enumerate(samples):
            second = None if sample.other is None else len(sets) + 1
            products.append(Product(len(sets), second, str(index)))
            sets += [sample.data] if sample.other is None else [sample.data, sample.other]
        bins, _ = self._pieces()
        return Query(Index(sets, self.box), products, bins, precision=precision, also=("offset",))

    def means(self, tables: Mapping[str, Table]) -> np.ndarray:
        """The mean separations, [slice, bin], from those tables; NaN where there are no pairs."""
        (bins, starts), means = self._pieces(), []
        for table in tables.values():
            counts = table["count"]
            offsets = table["offset"] * np.diff(bins.edges) / np.maximum(counts, 1)
            sums = counts * self._separations(bins.centres + offsets)
            means.append(ratio(*np.add.reduceat([sums, counts], starts, axis=1)))
        return np.array(means)

    def _pieces(self) -> tuple[Bins, np.ndarray]:
        """Bins in which the separation is linear in distance, and where each of ours begins."""
        return self.bins, np.arange(len(self.bins))

    def _separations(self, distances: np.ndarray) -> np.ndarray:
        return distances


class Angles(Distances):
    """Bins of angle, as chords between unit vectors."""

    def __init__(self, edges: ArrayLike, units: AngleUnit) -> None:
        self.edges, self.box = Bins(edges).edges, None
        self._half_turn = HALF_TURN[units]
        if self.edges[-1] > self._half_turn:
            raise InputError(
                f"the last edge, {self.edges[-1]:g} {units}, is above 180°; check --units"
            )
        self._radians = self.edges / self._half_turn * np.pi
        self.bins = _chords(self._radians)

    def identity(self) -> np.ndarray:
        return self._radians

    def _pieces(self) -> tuple[Bins, np.ndarray]:
        counts = np.ceil(np.diff(self._radians) / NEARLY_STRAIGHT).astype(int)
        starts = np.cumsum([0, *counts])
        return _chords(np.interp(np.arange(starts[-1] + 1), starts, self._radians)), starts[:-1]

    def _separations(self, distances: np.ndarray) -> np.ndarray:
        return 2 * np.arcsin(np.minimum(distances / 2, 1)) / np.pi * self._half_turn


def _chords(radians: np.ndarray) -> Bins:
    return Bins(2 * np.sin(radians / 2))

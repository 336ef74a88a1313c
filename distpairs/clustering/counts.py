"""DD, every DR and every RR, of every slice, as one query; and their sums by region."""

import math
from collections.abc import Container, Mapping, Sequence
from ctypes import c_int64
from dataclasses import dataclass
from itertools import chain

import numpy as np

from distpairs.base.kernels import chosen_instruction_set, library, pointer
from distpairs.clustering.chunks import CHUNK_ROWS, Threads
from distpairs.clustering.options import Scheme
from distpairs.clustering.samples import Sample
from distpairs.pairs.bins import Bins
from distpairs.pairs.channels import Table
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Precision, Product, Query, Rows


@dataclass(frozen=True)
class PairSums:
    """One of DD, DR, RD and RR.

    The three rows of a region hold the pairs with both points, only the first, and only the
    second in it.
    """

    counts: np.ndarray  # int64 [slice, 3, region, bin]
    weighted: np.ndarray  # Σ wᵢwⱼ [slice, 3, region, bin]
    normalisation: np.ndarray  # Σ wᵢwⱼ over pairs at any distance [slice, 3, region, 1]

    def fractions(self) -> np.ndarray:
        """The share of all pairs in each bin."""
        return ratio(total(self.weighted), total(self.normalisation))

    def sample_fractions(self, dropped: Sequence[float]) -> np.ndarray:
        """The same, [region, slice, bin], once a share of each of a region's rows is dropped."""

        def samples(rows: np.ndarray) -> np.ndarray:
            return total(rows) - np.einsum("r,srkb->ksb", dropped, rows)

        # A sample with no pairs left is exactly 0, not the rounding error of a difference.
        emptied = (samples(self.counts) == 0) & (total(self.counts) > 0)
        return ratio(np.where(emptied, 0, samples(self.weighted)), samples(self.normalisation))


def total(rows: np.ndarray) -> np.ndarray:
    """The sum over regions. A pair across two regions is in two rows, and counts once."""
    return rows[:, :2].sum(axis=(1, 2))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where `below` is 0."""
    return above / np.where(below == 0, np.nan, below)


def dropped_shares(scheme: Scheme, term: str, regions: int) -> tuple[float, float, float]:
    """How much of a region's three rows its sample leaves out."""
    if scheme == "first-point":  # the data point is the first of DR and of RD alike
        return {"dd": (1, 0.5, 0.5), "dr": (1, 1, 0), "rd": (1, 1, 0), "rr": (0, 0, 0)}[term]
    match = regions / (2 + math.sqrt(2) * (regions - 1))
    alpha = {"match": match, "simple": 1.0, "mean": 0.5}[scheme]
    return (1, alpha, alpha)


def region_weights(points: PointSet, threads: Threads) -> np.ndarray:
    """Σw and Σw² of each region, [2, region]."""
    regions = points.label_count
    kernel = library("clustering", chosen_instruction_set()).add_weights

    def add_chunk(rows: slice) -> np.ndarray:
        weights = None if points.weights is None else np.ascontiguousarray(points.weights[rows])
        if points.labels is None:
            size = rows.stop - rows.start
            sums = (size, size) if weights is None else (weights.sum(), np.square(weights).sum())
            return np.array(sums, float)[:, None]
        labels, by_region = np.ascontiguousarray(points.labels[rows]), np.zeros((regions, 2))
        kernel(pointer(labels), pointer(weights), c_int64(len(labels)), pointer(by_region))
        return by_region.T

    chunks = threads.each_chunk(add_chunk, len(points), max(8 * CHUNK_ROWS, 16 * regions))
    return sum(chunks, np.zeros((2, regions)))


def all_pairs(first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """The normalisation of two sets, or of one, from their `region_weights`."""
    a, squares = first
    if second is None:  # the first point of a pair is the one in the lower region
        before = np.cumsum(a) - a
        rows = [(a * a - squares) / 2, a * (a.sum() - a - before), a * before]
    else:
        b = second[0]
        rows = [a * b, a * (b.sum() - b), b * (a.sum() - a)]
    return np.array(rows)[:, :, None]


class Terms:
    """Gathers the query. A term that several slices share, such as an uncut RR, is counted once."""

    def __init__(self, samples: Sequence[Sample], threads: Threads) -> None:
        self._sets: list[PointSet] = []
        self._places: dict[int, int] = {}
        self._products: dict[str, list[Product]] = {}  # by table
        self._tables: dict[str, list[str]] = {}  # by term, one for each slice
        names: dict[tuple[tuple[int, int | None], ...], str] = {}
        for index, sample in enumerate(samples):
            for term, pairings in sample.pairings():
                key = tuple(
                    (self._place(a), None if b is None else self._place(b)) for a, b in pairings
                )
                table = names.setdefault(key, f"{term}{index}")
                self._products[table] = [Product(a, b, table) for a, b in key]
                self._tables.setdefault(term, []).append(table)

        weights = [region_weights(points, threads) for points in self._sets]

        def pairs(product: Product) -> np.ndarray:
            second = None if product.second is None else weights[product.second]
            return all_pairs(weights[product.first], second)

        self.normalisations = {
            term: np.array([sum(map(pairs, self._products[table])) for table in tables])
            for term, tables in self._tables.items()
        }

    def query(
        self, bins: Bins, box: np.ndarray | None, precision: Precision, without: Container[str]
    ) -> Query:
        wanted = [tables for term, tables in self._tables.items() if term not in without]
        products = [p for table in dict.fromkeys(chain(*wanted)) for p in self._products[table]]
        return Query(Index(self._sets, box), products, bins, Rows.BY_REGION, precision)

    def sums(self, counted: Mapping[str, Table]) -> dict[str, PairSums]:
        """The sums of each term that was counted."""
        sums = {}
        for term, tables in self._tables.items():
            if tables[0] in counted:
                parts = [counted[table] for table in tables]
                counts = np.array([part["count"] for part in parts])
                weighted = [part.get("weight", part["count"]) for part in parts]
                sums[term] = PairSums(counts, np.array(weighted, float), self.normalisations[term])
        return sums

    def _place(self, points: PointSet) -> int:
        if id(points) not in self._places:
            self._places[id(points)] = len(self._sets)
            self._sets.append(points)
        return self._places[id(points)]


def expected_in_box(dd: PairSums, bins: Bins, box: np.ndarray) -> PairSums:
    """What unclustered points give in a periodic box, in place of DR and RR."""
    shells = 4 / 3 * np.pi * np.diff(bins.edges**3) / box.prod()
    return PairSums(np.zeros_like(dd.counts), dd.normalisation * shells, dd.normalisation)

"""The sets of each slice, their DD, DR and RR as one query, and those sums by region."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from ctypes import c_int64
from dataclasses import dataclass
from itertools import chain, cycle, islice, pairwise

import numpy as np

from distpairs.base.kernels import chosen_instruction_set, library, pointer
from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import CHUNK_ROWS, Threads
from distpairs.clustering.options import CorrelationOptions, Scheme
from distpairs.pairs.bins import Bins
from distpairs.pairs.box import volume
from distpairs.pairs.channels import Table
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet
from distpairs.pairs.query import Precision, Product, Query, Rows

Pairing = tuple[PointSet, PointSet | None]


@dataclass(frozen=True)
class Sample:
    """The point sets of one slice. A second catalogue without randoms shares the first's."""

    data: PointSet
    randoms: Sequence[PointSet]
    other: PointSet | None = None
    other_randoms: Sequence[PointSet] = ()

    def pairings(self) -> Iterator[tuple[str, list[Pairing]]]:
        """The pairs of sets that add up in each term. A data set always comes first."""
        yield "dd", [(self.data, self.other)]
        if not self.randoms:
            return
        yield "dr", [(self.data, randoms) for randoms in self.other_randoms or self.randoms]
        if self.other is not None:
            yield "rd", [(self.other, randoms) for randoms in self.randoms]
        partners: Sequence[PointSet | None] = self.other_randoms or [None]
        turns = max(len(self.randoms), len(partners))
        yield "rr", list(islice(zip(cycle(self.randoms), cycle(partners)), turns))


def samples_of(
    catalogues: list[Catalogue], options: CorrelationOptions, region_count: int, threads: Threads
) -> list[Sample]:
    """Empties `catalogues`, so that each is freed as soon as its parts are made."""
    slices: list[dict[str, list[PointSet]]] = [
        defaultdict(list) for _ in range(options.slice_count)
    ]
    while catalogues:
        catalogue = catalogues.pop(0)
        points = PointSet(catalogue.positions, catalogue.weights, catalogue.regions, region_count)
        sets = options.split_randoms if catalogue.role.endswith("randoms") else 1
        parts = _divide(points, catalogue.slices, len(slices), sets, options.seed, threads)
        for by_role, part in zip(slices, parts, strict=True):
            by_role[catalogue.role] += part
    return [
        Sample(s["data"][0], s["randoms"], next(iter(s["other"]), None), s["other_randoms"])
        for s in slices
    ]


def _divide(
    points: PointSet,
    slices: np.ndarray | None,
    slice_count: int,
    sets: int,
    seed: int,
    threads: Threads,
) -> list[list[PointSet]]:
    """The points as [slice][set]. Without `slices`, every slice holds the same whole sets."""
    if slices is None and sets == 1:
        return [[points]] * slice_count
    kept = sets * (1 if slices is None else slice_count)
    groups = np.empty(len(points), np.min_scalar_type(kept + sets))

    def deal(rows: slice) -> np.ndarray:
        rng = np.random.default_rng([seed, rows.start])
        group = rng.permutation(np.arange(rows.start, rows.stop) % sets)
        if slices is not None:
            group += sets * slices[rows].astype(int)
        groups[rows] = group
        return np.bincount(group, minlength=kept + sets)[:kept]

    bounds = np.cumsum([0, *np.sum(threads.each_chunk(deal, len(points)), axis=0)])
    order = np.argsort(groups, kind="stable")
    parts = [_select(points, order[start:stop], threads) for start, stop in pairwise(bounds)]
    if slices is None:
        return [parts] * slice_count
    return [parts[start : start + sets] for start in range(0, kept, sets)]


def _select(points: PointSet, rows: np.ndarray, threads: Threads) -> PointSet:
    return PointSet(
        threads.take(points.positions, rows),
        None if points.weights is None else threads.take(points.weights, rows),
        None if points.labels is None else threads.take(points.labels, rows),
        points.label_count,
    )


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
    shells = 4 / 3 * np.pi * np.diff(bins.edges**3) / volume(box)
    return PairSums(np.zeros_like(dd.counts), dd.normalisation * shells, dd.normalisation)

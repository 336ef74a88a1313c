"""DD, every DR and every RR, of every slice, as one query."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np

from distpairs.clustering.chunks import Workers
from distpairs.clustering.sums import PairSums, all_pairs, region_weights
from distpairs.pairs.bins import Bins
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


class Terms:
    """Gathers the query. A term that several slices share, such as an uncut RR, is counted once."""

    def __init__(self, samples: Sequence[Sample], workers: Workers) -> None:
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

        weights = [region_weights(points, workers) for points in self._sets]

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

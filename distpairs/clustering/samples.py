"""The point sets that are counted: catalogues cut into slices, and randoms into seeded sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, pairwise

import numpy as np

from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import Threads
from distpairs.clustering.options import CorrelationOptions
from distpairs.pairs.points import PointSet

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

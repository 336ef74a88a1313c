"""The point sets of each slice, and which of them pair in each term."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np

from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.chunks import Threads
from distpairs.clustering.options import CorrelationOptions
from distpairs.pairs.points import PointSet

Pairing = tuple[PointSet, PointSet]  # a set with itself stands for the pairs within it
ARRAYS = ("positions", "weights", "labels", "bits")


@dataclass(frozen=True)
class Tracer:
    """One catalogue in one slice, with its sets of randoms."""

    data: PointSet
    randoms: Sequence[PointSet]
    shifted: Sequence[PointSet]


def pairings(first: Tracer, second: Tracer, with_rd: bool) -> Iterator[tuple[str, list[Pairing]]]:
    """The pairs of sets that add up in each term. A data set always comes first."""
    yield "dd", [(first.data, second.data)]
    random_sets = {"s": (first.shifted, second.shifted), "r": (first.randoms, second.randoms)}
    for k, letter in enumerate(letter for letter, sets in random_sets.items() if sets[0]):
        own, others = random_sets[letter]
        if k == 0:
            yield f"d{letter}", [(first.data, randoms) for randoms in others]
        if k == 0 and with_rd:
            yield f"{letter}d", [(second.data, randoms) for randoms in own]
        yield 2 * letter, [*islice(zip(cycle(own), cycle(others)), max(len(own), len(others)))]


def samples_of(
    catalogues: list[Catalogue], options: CorrelationOptions, region_count: int, threads: Threads
) -> list[tuple[Tracer, Tracer]]:
    """For each of the options' `slice_pairs`. A second catalogue may share the first's randoms.

    Empties `catalogues`, so that each is freed as soon as its parts are made.
    """
    slices: list[dict[str, list[PointSet]]] = [
        defaultdict(list) for _ in range(options.slice_count)
    ]
    while catalogues:
        given = catalogues.pop(0)
        points = PointSet(given.positions, given.weights, given.regions, region_count, given.bits)
        sets = options.split_randoms if given.role.endswith("randoms") else 1
        parts = _divide(points, given.slices, len(slices), sets, options.seed, threads)
        for by_role, part in zip(slices, parts, strict=True):
            by_role[given.role] += part
    firsts = [Tracer(s["data"][0], s["randoms"], s["shifted_randoms"]) for s in slices]
    seconds = [
        Tracer(
            (s["other"] or s["data"])[0],
            s["other_randoms"] or s["randoms"],
            s["other_shifted_randoms"] or s["shifted_randoms"],
        )
        for s in slices
    ]
    return [(firsts[a], seconds[b]) for a, b in options.slice_pairs()]


def joined(sets: Sequence[PointSet]) -> PointSet:
    """Random sets as one."""
    if len(sets) == 1:
        return sets[0]
    weights = labels = None
    if any(s.weights is not None for s in sets):
        weights = np.concatenate(
            [np.ones(len(s)) if s.weights is None else s.weights for s in sets]
        )
    if sets[0].labels is not None:
        labels = np.concatenate([s.labels for s in sets if s.labels is not None])
    positions = np.concatenate([s.positions for s in sets])
    return PointSet(positions, weights, labels, sets[0].label_count)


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
    arrays = {name: array for name in ARRAYS if (array := getattr(points, name)) is not None}
    taken: dict[str, Any] = {name: threads.take(array, rows) for name, array in arrays.items()}
    return replace(points, **taken)

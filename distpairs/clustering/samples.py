"""The point sets of each slice, and which of them pair in each term."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from operator import itemgetter

import numpy as np

from distpairs.clustering.catalogues import Catalogue
from distpairs.clustering.options import CorrelationOptions
from distpairs.mpi.team import CHUNK_ROWS, Team
from distpairs.pairs.points import PointSet
from distpairs.pairs.sorting import Sorter

Pairing = tuple[PointSet, PointSet]  # a set with itself stands for the pairs within it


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
    catalogues: list[Catalogue], options: CorrelationOptions, region_count: int, team: Team
) -> list[tuple[Tracer, Tracer]]:
    """For each of the options' `slice_pairs`. A second catalogue may share the first's randoms.

    Empties `catalogues`, so that each is freed as soon as its parts are made.
    """
    slices: list[dict[str, list[PointSet]]] = [
        defaultdict(list) for _ in range(options.slice_count)
    ]
    while catalogues:
        given = catalogues.pop(0)
        total = given.size if team.world.size > 1 else None
        points = PointSet(
            given.positions, given.weights, given.regions, region_count, given.bits, total
        )
        sets = options.split_randoms if given.role.endswith("randoms") else 1
        parts = _divide(points, given.slices, len(slices), sets, options.seed, team)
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


def joined(sets: Sequence[PointSet], team: Team) -> PointSet:
    """Random sets as one."""
    if len(sets) == 1:
        return sets[0]
    weights = labels = None
    if any(s.weights is not None for s in sets):
        weights = team.joined([np.ones(len(s)) if s.weights is None else s.weights for s in sets])
    if sets[0].labels is not None:
        labels = team.joined([s.labels for s in sets if s.labels is not None])
    positions = team.joined([s.positions for s in sets])
    total = None if sets[0].total is None else sum(s.size for s in sets)
    return PointSet(positions, weights, labels, sets[0].label_count, total=total)


def _divide(
    points: PointSet,
    slices: np.ndarray | None,
    slice_count: int,
    sets: int,
    seed: int,
    team: Team,
) -> list[list[PointSet]]:
    """The points as [slice][set]. Without `slices`, every slice holds the same whole sets."""
    if slices is None and sets == 1:
        return [[points]] * slice_count
    kept = sets * (1 if slices is None else slice_count)
    groups = np.empty(len(points), np.min_scalar_type(kept + sets))
    own, _ = team.own_rows(len(points))
    cycle_of_sets = np.arange(CHUNK_ROWS + sets) % sets

    def dealt(start: int) -> np.ndarray:
        """Sets are dealt in chunks of the rows of all ranks, and so do not depend on the shares."""
        in_turn = cycle_of_sets[start % sets :][: min(CHUNK_ROWS, points.size - start)]
        return np.random.default_rng([seed, start]).permutation(in_turn)

    def deal(part: range) -> np.ndarray:
        rows, first = slice(part.start, part.stop), own.start + part.start
        starts = range(first - first % CHUNK_ROWS, first + len(part), CHUNK_ROWS)
        group = np.concatenate([*map(dealt, starts)])[first % CHUNK_ROWS :][: len(part)]
        if slices is not None:
            group += sets * slices[rows].astype(int)
        groups[rows] = group
        return np.bincount(group, minlength=kept + sets)

    sorter = Sorter(team)
    runs = sorter.parts(range(len(points)), least=CHUNK_ROWS)
    sizes = np.array([*team.map(deal, runs)], int).reshape(-1, kept + sets)  # [run, group]
    bounds = np.append(0, sizes.sum(axis=0)[:kept].cumsum())
    order = sorter.order(groups, runs, sizes)[: bounds[-1]]
    _reorder(points.positions, order, team)
    ordered = points.mapped(
        lambda column: (
            column[: len(order)] if column is points.positions else team.take(column, order)
        )
    )
    totals = np.sum(team.world.meet(np.diff(bounds)), axis=0).tolist()
    parts = [
        ordered.mapped(itemgetter(slice(*ends)), None if points.total is None else total)
        for ends, total in zip(pairwise(bounds), totals, strict=True)
    ]
    if slices is None:
        return [parts] * slice_count
    return [parts[start : start + sets] for start in range(0, kept, sets)]


def _reorder(positions: np.ndarray, order: np.ndarray, team: Team) -> None:
    """In place, and an axis at a time: a second copy would be the peak of the job's memory."""
    taken = np.empty(len(order))

    def reorder(axis: np.ndarray) -> None:
        team.each_chunk(lambda rows: np.copyto(taken[rows], axis[order[rows]]), len(order))
        team.each_chunk(lambda rows: np.copyto(axis[rows], taken[rows]), len(order))

    for axis in positions.T:
        reorder(axis)

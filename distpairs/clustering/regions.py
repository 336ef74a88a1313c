"""Gives every catalogue the same jackknife regions: from a column, or around k-means centres."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.kernels import call
from distpairs.clustering.catalogues import Catalogue, share_region_names
from distpairs.clustering.options import MAX_REGIONS, CorrelationOptions, XiOptions
from distpairs.clustering.positions import directions
from distpairs.mpi.team import Team
from distpairs.pairs.box import vectors_of

MAP_POINTS = 10_000

SAMPLES_PER_REGION = 200  # sizes then scatter by about a tenth
MIN_SAMPLES = 20_000
MOST_BOX_SAMPLES = 1_000_000  # or as many as the points, whose own numbers then scatter as much
ROUNDS = 8  # few are needed, since the start is already even
POINTS_PER_TASK = 1 << 16

View = Callable[[np.ndarray], np.ndarray]  # of some rows of positions


@dataclass
class Regions:
    names: np.ndarray
    centres: np.ndarray | None = None  # a point is in the region of the nearest
    map_positions: np.ndarray = field(init=False)  # a few points, to draw the regions with
    map_regions: np.ndarray = field(init=False)


def assign_regions(
    catalogues: Sequence[Catalogue],
    options: CorrelationOptions,
    centres: np.ndarray | None,
    box: np.ndarray | None,
    as_version_1: bool,
    team: Team,
) -> Regions | None:
    """Sets each catalogue's `regions`. `centres` are those of an earlier run."""
    randoms = [c for c in catalogues if c.role == "randoms"]
    # A survey's regions are patches of sky, each of its whole depth.
    seen: View = directions if isinstance(options, XiOptions) and options.on_sky else np.asarray
    if options.jackknife and centres is None:
        rng = np.random.default_rng(options.seed)
        size = max(MIN_SAMPLES, SAMPLES_PER_REGION * options.jackknife)
        if randoms:
            sample = seen(subsample([c.positions for c in randoms], size, rng, team))
        else:
            assert box is not None
            size = min(size, max(MOST_BOX_SAMPLES, catalogues[0].size))
            sample = rng.random((size, 3)) @ vectors_of(box)
        mending = 0 if as_version_1 else ROUNDS // 2
        centres = team.world.meet(k_means(sample, options.jackknife, team, mending))[0]

    if centres is not None:
        regions = Regions(np.arange(len(centres)), centres)
        for catalogue in catalogues:
            catalogue.regions = nearest_centres(catalogue.positions, centres, team, seen)
    elif options.regions:
        regions = Regions(_named_regions(catalogues, options.regions, team))
    else:
        return None

    shown = (randoms or catalogues)[0]
    assert shown.regions is not None
    rows = np.arange(0, shown.size, -(-shown.size // MAP_POINTS))
    regions.map_positions = seen(team.rows_at(shown.positions, rows)).astype(np.float32)
    regions.map_regions = team.rows_at(shown.regions, rows)
    return regions


def _named_regions(catalogues: Sequence[Catalogue], column: str, team: Team) -> np.ndarray:
    names = share_region_names(catalogues, team)
    if not 2 <= len(names) <= MAX_REGIONS:
        raise InputError(
            f"a jackknife needs 2 to {MAX_REGIONS:,} regions, but {column} has {len(names):,}"
        )
    return names


def subsample(
    sets: Sequence[np.ndarray], size: int, rng: np.random.Generator, team: Team
) -> np.ndarray:
    """Up to `size` rows, drawn evenly from all the sets on all ranks, in random order."""
    starts = np.cumsum([0, *np.sum(team.world.meet([*map(len, sets)]), axis=0)])
    rows = rng.choice(starts[-1], min(size, starts[-1]), replace=False)
    owners = np.searchsorted(starts, rows, side="right") - 1
    sample = np.empty((len(rows), 3))
    for index, positions in enumerate(sets):
        mine = owners == index
        sample[mine] = team.rows_at(positions, rows[mine] - starts[index])
    return sample


def nearest_centres(
    positions: np.ndarray, centres: np.ndarray, team: Team, seen: View = np.asarray
) -> np.ndarray:
    centres = np.ascontiguousarray(centres, np.float64)
    nearest = np.empty(len(positions), np.int32)

    def assign(rows: slice) -> None:
        points = np.ascontiguousarray(seen(positions[rows]), np.float64)
        room = np.empty(len(points) + 5 * len(centres), np.int32)
        call("nearest_centres", points, len(points), centres, len(centres), room, nearest[rows])

    # Points share the search among the centres, so a task has several for each.
    team.each_chunk(assign, len(positions), max(POINTS_PER_TASK, 8 * len(centres)))
    return nearest


def k_means(sample: np.ndarray, count: int, team: Team, mending_rounds: int) -> np.ndarray:
    """The centres of `count` compact regions of about equal size."""
    if len(sample) < count:
        raise InputError(f"{count:,} regions cannot be made from {len(sample):,} random points")
    # A jackknife wants equal regions, and k-means from random centres stalls far from them.
    sample, labels = even_parts(sample, count)
    axes, centres = np.ascontiguousarray(sample.T), np.empty((count, 3))
    for turn in range(1 + ROUNDS):
        labels = (nearest_centres(sample, centres, team) if turn else labels).astype(np.intp)
        sizes = np.bincount(labels, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(labels, axis, count) for axis in axes])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
        # A part that spans two fields has its centre in the gap: it moves into a full region.
        if turn < mending_rounds and len(starved := np.flatnonzero(sizes < sizes.mean() / 3)):
            fullest = np.argsort(-sizes[:, 0], kind="stable")[: len(starved)]
            a_row_of = np.zeros(count, np.intp)
            np.maximum.at(a_row_of, labels, np.arange(len(labels)))
            centres[starved] = sample[a_row_of[fullest]]
    return centres


def even_parts(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points in order of place, and the label of each among `count` equally full boxes."""
    ordered, labels = np.array(points, np.float64, order="C"), np.empty(len(points), np.int32)
    call("even_parts", ordered, len(ordered), count, 0, labels)
    return ordered, labels

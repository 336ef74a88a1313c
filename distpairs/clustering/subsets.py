"""Cuts a catalogue into slices, and randoms into seeded sets."""

from itertools import pairwise

import numpy as np

from distpairs.clustering.chunks import Workers
from distpairs.pairs.points import PointSet


def slice_indices(values: np.ndarray, edges: np.ndarray, workers: Workers) -> np.ndarray:
    """Each value's slice, `edges[k] <= value < edges[k + 1]`, or the number of slices if none."""
    outside = len(edges) - 1
    indices = np.empty(len(values), np.min_scalar_type(outside))

    def find(rows: slice) -> None:
        found = np.searchsorted(edges, values[rows], side="right") - 1
        indices[rows] = np.where(found < 0, outside, found)

    workers.each_chunk(find, len(values))
    return indices


def divide(
    points: PointSet,
    slices: np.ndarray | None,
    slice_count: int,
    sets: int,
    seed: int,
    workers: Workers,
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

    bounds = np.cumsum([0, *np.sum(workers.each_chunk(deal, len(points)), axis=0)])
    order = np.argsort(groups, kind="stable")
    parts = [_select(points, order[start:stop], workers) for start, stop in pairwise(bounds)]
    if slices is None:
        return [parts] * slice_count
    return [parts[start : start + sets] for start in range(0, kept, sets)]


def _select(points: PointSet, rows: np.ndarray, workers: Workers) -> PointSet:
    return PointSet(
        workers.take(points.positions, rows),
        None if points.weights is None else workers.take(points.weights, rows),
        None if points.labels is None else workers.take(points.labels, rows),
        points.label_count,
    )

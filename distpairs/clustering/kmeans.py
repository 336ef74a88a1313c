"""Seeded subsamples, the centres of compact regions, and each point's nearest centre."""

from collections.abc import Sequence
from ctypes import c_int64

import numpy as np

from distpairs.clustering.chunks import CHUNK_ROWS, Workers
from distpairs.errors import InputError
from distpairs.native import chosen_instruction_set, library, pointer

SAMPLES_PER_REGION = 200  # sizes then scatter by about a tenth
MIN_SAMPLES = 20_000
ROUNDS = 8  # few are needed, since the start is already even
DISTANCES_PER_CHUNK = 500_000


def sample_size(regions: int) -> int:
    return max(MIN_SAMPLES, SAMPLES_PER_REGION * regions)


def subsample(sets: Sequence[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` rows, drawn evenly from all the sets, in random order."""
    starts = np.cumsum([0, *map(len, sets)])
    rows = rng.choice(starts[-1], min(size, starts[-1]), replace=False)
    owners = np.searchsorted(starts, rows, side="right") - 1
    sample = np.empty((len(rows), 3))
    for index, positions in enumerate(sets):
        mine = owners == index
        sample[mine] = positions[rows[mine] - starts[index]]
    return sample


def nearest_centres(positions: np.ndarray, centres: np.ndarray, workers: Workers) -> np.ndarray:
    kernel = library("clustering", chosen_instruction_set()).nearest_centres
    centres = np.ascontiguousarray(centres, np.float64)
    nearest = np.empty(len(positions), np.int32)

    def assign(rows: slice) -> None:
        points, found = np.ascontiguousarray(positions[rows], np.float64), nearest[rows]
        sizes = c_int64(len(points)), c_int64(len(centres))
        kernel(pointer(points), sizes[0], pointer(centres), sizes[1], pointer(found))

    size = min(CHUNK_ROWS, max(2048, DISTANCES_PER_CHUNK // len(centres)))
    workers.each_chunk(assign, len(positions), size)
    return nearest


def k_means(sample: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    """The centres of `count` compact regions of about equal size."""
    if len(sample) < count:
        raise InputError(f"{count:,} regions cannot be made from {len(sample):,} random points")
    axes = np.ascontiguousarray(sample.T)
    centres = np.array(_even_centres(axes, count))
    for _ in range(ROUNDS):
        nearest = nearest_centres(sample, centres, workers)
        sizes = np.bincount(nearest, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(nearest, axis, count) for axis in axes])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres


def _even_centres(axes: np.ndarray, count: int) -> list[np.ndarray]:
    """Centres of equally full parts, by cutting the longest axis again and again.

    A jackknife wants equal regions, and k-means from random centres stalls far from them.
    """
    if count == 1:
        return [axes.mean(axis=1)]
    left = count // 2
    cut = axes.shape[1] * left // count
    along = axes[np.ptp(axes, axis=1).argmax()]
    # By value, since the order that argpartition leaves differs between processors.
    below = along < np.partition(along, cut)[cut]
    ties = np.flatnonzero(along == along[~below].min())
    below[ties[: cut - np.count_nonzero(below)]] = True
    lower, upper = axes.compress(below, axis=1), axes.compress(~below, axis=1)
    return _even_centres(lower, left) + _even_centres(upper, count - left)

"""Seeded subsamples, the centres of compact regions, and each point's nearest centre."""

from collections.abc import Sequence
from ctypes import c_int64

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.kernels import chosen_instruction_set, library, pointer
from distpairs.clustering.chunks import Workers

SAMPLES_PER_REGION = 200  # sizes then scatter by about a tenth
MIN_SAMPLES = 20_000
ROUNDS = 8  # few are needed, since the start is already even
DISTANCES_PER_TASK = (4_000_000, 200_000_000)  # the most still lets Ctrl-C through at once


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
        sample[mine] = positions.take(rows[mine] - starts[index], axis=0)
    return sample


def nearest_centres(positions: np.ndarray, centres: np.ndarray, workers: Workers) -> np.ndarray:
    kernel = library("clustering", chosen_instruction_set()).nearest_centres
    centres = np.ascontiguousarray(centres, np.float64)
    nearest = np.empty(len(positions), np.int32)

    def assign(rows: slice) -> None:
        points = np.ascontiguousarray(positions[rows], np.float64)
        room = np.empty(len(centres), np.int32)
        given = pointer(points), c_int64(len(points)), pointer(centres), c_int64(len(centres))
        kernel(*given, pointer(room), pointer(nearest[rows]))

    # One task a thread, since waking a thread costs as much as a million distances.
    share = -(-len(positions) // workers.threads)
    least, most = (distances // len(centres) for distances in DISTANCES_PER_TASK)
    workers.each_chunk(assign, len(positions), min(max(share, least), most))
    return nearest


def k_means(sample: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    """The centres of `count` compact regions of about equal size."""
    if len(sample) < count:
        raise InputError(f"{count:,} regions cannot be made from {len(sample):,} random points")
    # A jackknife wants equal regions, and k-means from random centres stalls far from them.
    sample, labels = even_parts(sample, count)
    axes, centres = np.ascontiguousarray(sample.T), np.empty((count, 3))
    for turn in range(1 + ROUNDS):
        labels = (nearest_centres(sample, centres, workers) if turn else labels).astype(np.intp)
        sizes = np.bincount(labels, minlength=count)[:, None]
        sums = np.column_stack([np.bincount(labels, axis, count) for axis in axes])
        np.divide(sums, sizes, out=centres, where=sizes > 0)
    return centres


def even_parts(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points in order of place, and the label of each among `count` equally full boxes."""
    ordered, labels = np.array(points, np.float64, order="C"), np.empty(len(points), np.int32)
    kernel = library("clustering", chosen_instruction_set()).even_parts
    kernel(pointer(ordered), *map(c_int64, (len(ordered), count, 0)), pointer(labels))
    return ordered, labels

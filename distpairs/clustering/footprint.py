"""Whether data and randoms cover the same ground, judged from small samples."""

from collections.abc import Sequence

import numpy as np

from distpairs.clustering.chunks import Workers
from distpairs.clustering.kmeans import nearest_centres, subsample

PROBES = 1000
LANDMARKS = 8000
TOO_FEW = 20  # points that say nothing of a footprint
DATA_PER_CELL = 25  # so many that clustering alone seldom empties a cell


def footprint_mismatch(
    data: np.ndarray, randoms: Sequence[np.ndarray], workers: Workers
) -> str | None:
    """What is amiss, in words."""
    rng = np.random.default_rng(0)
    data, sample = subsample([data], PROBES, rng), subsample(randoms, PROBES + LANDMARKS, rng)
    if len(sample) < TOO_FEW:
        return None
    probes, landmarks = np.split(sample, [min(PROBES, len(sample) // 2)])

    def gaps(points: np.ndarray) -> np.ndarray:
        nearest = landmarks[nearest_centres(points, landmarks, workers)]
        return np.linalg.norm(points - nearest, axis=1)

    uncovered = np.mean(gaps(data) > 1.5 * gaps(probes).max())
    if uncovered > 0.01:
        return f"about {uncovered:.0%} of the points lie outside the footprint of the randoms"
    if len(data) >= 4 * DATA_PER_CELL:
        cells = landmarks[: len(data) // DATA_PER_CELL]
        occupied = np.unique(nearest_centres(data, cells, workers))
        unused = 1 - np.isin(nearest_centres(probes, cells, workers), occupied).mean()
        if unused > 0.2:
            return f"about {unused:.0%} of the randoms lie outside the footprint of the points"
    return None

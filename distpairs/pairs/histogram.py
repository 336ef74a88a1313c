"""Sums over pairs, bin by bin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Histogram:
    """Arrays of one shape, whose last axis is the bin."""

    counts: np.ndarray  # int64
    weighted: np.ndarray | None = None  # Σ wᵢwⱼ
    offsets: np.ndarray | None = None  # Σ (distance − the bin's centre), not weighted

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Histogram":
        """The same selection, reshaping or sum of every array."""
        return Histogram(
            change(self.counts),
            None if self.weighted is None else change(self.weighted),
            None if self.offsets is None else change(self.offsets),
        )

    def mean_distances(self, centres: np.ndarray) -> np.ndarray:
        """Each bin's mean distance, or its centre where it is empty or has no offsets."""
        if self.offsets is None:
            return np.broadcast_to(centres, self.counts.shape)
        return centres + self.offsets / np.maximum(self.counts, 1)

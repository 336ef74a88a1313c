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


@dataclass
class Sums:
    """A device's [row, bin] arrays, as in kernels/pairs/sums.h. Those not asked for are empty."""

    counts: np.ndarray
    weighted: np.ndarray
    weighted_error: np.ndarray  # what rounding has taken from `weighted`
    offsets: np.ndarray  # in widths of the bin
    outside: np.ndarray  # one count: the pairs in no bin

    @classmethod
    def zeros(
        cls, rows: int, bins: int, weighted: bool, offsets: bool, zeros: Callable = np.zeros
    ) -> "Sums":
        """`zeros(shape, dtype)` makes each array, perhaps on a device."""
        count, real = np.dtype(np.int64), np.dtype(float)
        return cls(
            zeros((rows, bins), count),
            zeros((rows, bins * weighted), real),
            zeros((rows, bins * weighted), real),
            zeros((rows, bins * offsets), real),
            zeros((1,), count),
        )

    @property
    def arrays(self) -> list[np.ndarray]:
        return list(vars(self).values())

    def add(self, other: "Sums") -> None:
        self.counts += other.counts
        self.offsets += other.offsets
        self.outside += other.outside
        total = self.weighted + other.weighted  # Knuth's two-sum
        taken = total - self.weighted
        lost = (self.weighted - (total - taken)) + (other.weighted - taken)
        self.weighted_error += other.weighted_error + lost
        self.weighted = total

    def histogram(self, edges: np.ndarray) -> Histogram:
        return Histogram(
            self.counts,
            self.weighted + self.weighted_error if self.weighted.shape[1] else None,
            self.offsets * np.diff(edges) if self.offsets.shape[1] else None,
        )

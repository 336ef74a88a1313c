"""Checked bin edges."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.pairs.points import real_array, require_finite

MAX_BINS = 10_000_000


class Bins:
    """A pair is in bin k when `edges[k]**2 <= d2 < edges[k + 1]**2`."""

    def __init__(self, edges: ArrayLike) -> None:
        self.edges = real_array(edges, "edges").copy()
        if self.edges.ndim != 1 or len(self.edges) < 2:
            raise InputError(f"edges must list two or more values, not shape {self.edges.shape}")
        require_bin_count(len(self))
        require_finite(self.edges, "edges: the value")
        rising = np.diff(self.edges) > 0
        if not rising.all():
            k = int(np.argmin(rising))
            raise InputError(
                f"edges must be strictly rising, but {self.edges[k + 1]} in row {k + 1} (from 0) "
                f"follows {self.edges[k]}"
            )
        if self.edges[0] < 0:
            raise InputError(f"edges must not be negative, but the first is {self.edges[0]}")

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def centres(self) -> np.ndarray:
        return 0.5 * (self.edges[:-1] + self.edges[1:])

    @cached_property
    def squared_edges(self) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            return self.edges * self.edges

    @property
    def width(self) -> float:
        """The mean width."""
        return float(self.edges[-1] - self.edges[0]) / len(self)

    @cached_property
    def unevenness(self) -> float:
        """The farthest that an edge lies from where equal bins would put it, in widths."""
        with np.errstate(all="ignore"):
            places = (self.edges - self.edges[0]) / self.width
        return float(np.abs(places - np.arange(len(self.edges))).max())


def require_bin_count(count: int) -> None:
    """Refuse a number of bins before any array of that size is made."""
    if not 1 <= count <= MAX_BINS:
        raise InputError(f"there must be 1 to {MAX_BINS:,} bins, not {count:,}")

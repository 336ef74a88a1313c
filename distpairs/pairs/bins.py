"""Checked bin edges."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.pairs.points import real_array, require_finite

MAX_BINS = 10_000_000
LineOfSight = Literal["x", "y", "z", "midpoint", "first", "second"]
MOST_EDGE = 1e150


class Bins:
    """A pair is in bin k when `edges[k]**2 <= d2 < edges[k + 1]**2`."""

    def __init__(self, edges: ArrayLike, name: str = "edges", may_be_signed: bool = False) -> None:
        self.edges = real_array(edges, name).copy()
        if self.edges.ndim != 1 or len(self.edges) < 2:
            raise InputError(f"{name} must list two or more values, not shape {self.edges.shape}")
        require_bin_count(len(self))
        require_finite(self.edges, f"{name}: the value")
        rising = np.diff(self.edges) > 0
        if not rising.all():
            k = int(np.argmin(rising))
            raise InputError(
                f"{name} must be strictly rising, but {self.edges[k + 1]} in row {k + 1} (from 0) "
                f"follows {self.edges[k]}"
            )
        self._require_squares(name)
        if self.signed and not may_be_signed:
            raise InputError(f"{name} must not be negative, but the first is {self.edges[0]}")

    def _require_squares(self, name: str) -> None:
        """Pairs are binned by their squares. The last edge may stand for infinity."""
        near_0 = self.edges[max((place := self.edges.searchsorted(0)) - 1, 0) : place + 2]
        for edge in *near_0.tolist(), self.edges[0], self.edges[-2]:
            if 0 < abs(edge) < 1 / MOST_EDGE or (abs(edge) > MOST_EDGE and edge != self.edges[-1]):
                raise InputError(
                    f"{name}: {edge:g} has no square in float64. An edge is 0, or lies between "
                    f"{1 / MOST_EDGE:g} and {MOST_EDGE:g}"
                )

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def signed(self) -> bool:
        return bool(self.edges[0] < 0)

    @property
    def centres(self) -> np.ndarray:
        return 0.5 * (self.edges[:-1] + self.edges[1:])

    @cached_property
    def squared_edges(self) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            return self.edges * np.abs(self.edges)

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

    def means(self, sums: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of channels [bin] or [bin, second bin], weighted if the offsets are; NaN where empty."""
        weighted = "weighted_offset" in sums
        offsets, total = (
            sums[k] for k in (("weighted_offset", "weight") if weighted else ("offset", "count"))
        )
        return (self.centres + np.diff(self.edges) * (offsets / np.where(total, total, np.nan)).T).T


class SecondAxis(Bins):
    """Bins of μ beside those of s, or of π beside those of r_p."""

    def __init__(self, measure: Literal["mu", "pi"], edges: ArrayLike, line_of_sight: str) -> None:
        super().__init__(edges, f"{measure}_edges", may_be_signed=True)
        self.measure, self.line_of_sight = measure, str(line_of_sight).lower()
        if self.line_of_sight not in get_args(LineOfSight):
            choices = ", ".join(get_args(LineOfSight))
            raise InputError(f"line_of_sight must be one of {choices}, not {line_of_sight!r}")
        if measure == "mu" and np.abs(self.edges).max() > 1:
            first, last = self.edges[[0, -1]]
            raise InputError(f"mu_edges must lie within -1 to 1, not {first:g} to {last:g}")
        if measure == "mu":  # rounding can take a pair along the line of sight past 1
            self.squared_edges[np.abs(self.edges) == 1] *= np.inf

    @property
    def surveyed(self) -> bool:
        """Whether each pair has a line of sight of its own."""
        return self.line_of_sight not in ("x", "y", "z")

    @property
    def ordered(self) -> bool:
        """Whether it matters which point is the first, so that one set's pairs count both ways."""
        return self.signed or self.line_of_sight in ("first", "second")

    @property
    def asymmetry(self) -> float:
        return float(np.abs(self.edges + self.edges[::-1]).max())

    @property
    def mirrors(self) -> bool:
        """Whether a pair's two orders lie in opposite bins, unless it is all but on an edge."""
        symmetric = self.signed and self.asymmetry <= 1e-9 * self.width
        return symmetric and self.line_of_sight not in ("first", "second")


def second_axis(
    mu_edges: ArrayLike | None,
    pi_edges: ArrayLike | None,
    line_of_sight: str | None,
    periodic: bool,
) -> SecondAxis | None:
    sight = ("z" if periodic else "midpoint") if line_of_sight is None else line_of_sight
    if mu_edges is not None and pi_edges is not None:
        raise InputError("the second axis is either mu or pi: give the bins of one")
    if mu_edges is not None:
        return SecondAxis("mu", mu_edges, sight)
    if pi_edges is None and line_of_sight is not None:
        raise InputError("a line of sight needs a second axis: give the bins of mu or of pi")
    return None if pi_edges is None else SecondAxis("pi", pi_edges, sight)


def require_bin_count(count: int) -> None:
    """Refuse a number of bins before any array of that size is made."""
    if not 1 <= count <= MAX_BINS:
        raise InputError(f"there must be 1 to {MAX_BINS:,} bins, not {count:,}")

"""Bins as the user gives them, and as the engine counts them: an angle is a chord."""

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.errors import InputError
from distpairs.base.units import HALF_TURN
from distpairs.clustering.options import AngleUnit
from distpairs.clustering.sines import SinCos, sin_cos
from distpairs.clustering.sums import ratio
from distpairs.pairs.bins import Bins, SecondAxis
from distpairs.pairs.channels import Totals
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query

# Over this many radians a mean chord gives the mean angle to 1 part in 1e5.
NEARLY_STRAIGHT = np.radians(1.5)


class Distances:
    """Bins of plain distance, perhaps with a second axis, or in a periodic box."""

    def __init__(
        self, edges: ArrayLike, box: np.ndarray | None = None, axis: SecondAxis | None = None
    ) -> None:
        self.bins, self.box, self.axis = Bins(edges), box, axis
        self.edges = self.bins.edges
        # Bins in which the separation is linear in distance, and where each of ours begins in them.
        self.pieces, self._starts = self.bins, np.arange(len(self.bins))
        self.joined_bins = 0  # the first so many, in which the random sets are joined
        self._runs = {range(len(self.bins)): self.bins}
        Query(Index([], box), [], self.bins, second_axis=axis)  # refuses a box that is too small

    def join_below(self, separation: float) -> None:
        self.joined_bins = int((self.edges[1:] <= separation * (1 + 1e-9)).sum())
        if not self.joined_bins:
            raise InputError(
                f"no bin lies below {separation:g}, where the randoms are to be joined: the first "
                f"ends at {self.edges[1]:g}"
            )

    def bins_in(self, run: range) -> Bins:
        """The same object for the same run."""
        return self._runs.setdefault(run, Bins(self.bins.edges[run.start : run.stop + 1]))

    def identity(self) -> np.ndarray:
        """What decides the bins, with no sine in it, since sines differ between machines."""
        return np.concatenate([self.edges, [] if self.box is None else -self.box.ravel()])

    def from_pieces(self, sums: np.ndarray) -> np.ndarray:
        """[…, piece, second bin] as […, bin, second bin]."""
        return sums if self.pieces is self.bins else np.add.reduceat(sums, self._starts, axis=-2)

    def means(self, sums: Totals) -> np.ndarray:
        """The mean separations, from channels [piece, second bin]; NaN where there are no pairs."""
        pairs = sums["weight" if "weighted_offset" in sums else "count"]
        moments = pairs * self._separations(np.nan_to_num(self.pieces.means(sums)))
        return ratio(self.from_pieces(moments), self.from_pieces(pairs))

    def _separations(self, distances: np.ndarray) -> np.ndarray:
        return distances


class Angles(Distances):
    """Bins of angle, as chords between unit vectors."""

    def __init__(self, edges: ArrayLike, units: AngleUnit, sines: SinCos = sin_cos) -> None:
        angles, self._half_turn = Bins(edges).edges, HALF_TURN[units]
        if angles[-1] > self._half_turn:
            raise InputError(f"the last edge, {angles[-1]:g} {units}, is above 180°; check --units")
        self._radians = angles / self._half_turn * np.pi
        super().__init__(2 * sines(self._radians / 2)[0])
        starts = np.cumsum([0, *np.ceil(np.diff(self._radians) / NEARLY_STRAIGHT).astype(int)])
        chords = 2 * sines(np.interp(np.arange(starts[-1] + 1), starts, self._radians) / 2)[0]
        chords[starts] = self.bins.edges
        self.edges, self.pieces, self._starts = angles, Bins(chords), starts[:-1]

    def identity(self) -> np.ndarray:
        return self._radians

    def _separations(self, distances: np.ndarray) -> np.ndarray:
        return 2 * np.arcsin(np.minimum(distances / 2, 1)) / np.pi * self._half_turn

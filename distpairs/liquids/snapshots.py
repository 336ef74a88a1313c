"""The points that g(r) pairs in each frame, and the periodic box in which it does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.jobs.trajectories import Snapshots
from distpairs.liquids.centres import Centres
from distpairs.pairs.box import heights, inverse_of, periodic_box, vectors_of
from distpairs.pairs.index import Index
from distpairs.pairs.points import PointSet

ROOM = 4  # along an open axis, over what the first frame needs


@dataclass(frozen=True)
class Space:
    """Kernels know only periodic boxes. So an open axis is stretched until no image is in reach,
    and a plane is a box whose points all lie on its floor. Powers of two keep the volumes exact."""

    periodic: tuple[bool, ...]
    normal: int | None  # the axis that a plane lacks
    reach: float
    stretch: np.ndarray  # of each vector; for the normal, its length

    @classmethod
    def of(
        cls, periodic: tuple[bool, ...], plane: str | None, reach: float, positions: Any, cell: Any
    ) -> Self:
        normal = {"yz": 0, "xz": 1, "xy": 2}.get(plane or "")
        needed = ROOM * np.maximum(_spans(positions, cell, reach), 1)
        stretch = np.where(periodic, 1, 2 ** np.ceil(np.log2(needed)))
        if normal is not None:
            stretch[normal] = 2.0 ** math.ceil(math.log2(ROOM * max(reach, heights(cell).max())))
        return cls(periodic, normal, reach, stretch)

    @property
    def excess(self) -> float:
        """The volume of a box, over the volume or area of its cell."""
        return float(self.stretch.prod())

    def shells(self, edges: np.ndarray) -> np.ndarray:
        if self.normal is None:
            return 4 / 3 * np.pi * np.diff(edges**3)
        return np.pi * np.diff(edges**2)

    def index(self, sets: list[PointSet], cell: np.ndarray) -> Index:
        if self.normal is None and all(self.periodic):
            return Index(sets, cell)
        vectors = vectors_of(cell).copy()
        if (normal := self.normal) is not None:
            others = np.arange(3) != normal
            if vectors[others, normal].any() or (
                self.periodic[normal] and vectors[normal, others].any()
            ):
                raise InputError(
                    "the cell must have two vectors in the plane, and the third along "
                    + "xyz"[normal]
                )
            vectors[normal] = ~others
            sets = [replace(points, positions=points.positions * others) for points in sets]
        box = vectors * self.stretch[:, None]
        positions = np.vstack([points.positions for points in sets])
        if (_spans(positions, box, self.reach) > 1)[np.logical_not(self.periodic)].any():
            raise InputError("its atoms have gone far beyond the open sides of the cell")
        return Index(sets, periodic_box(box))


def _spans(positions: np.ndarray, cell: np.ndarray, reach: float) -> np.ndarray:
    """Of the points and the reach on both sides of them, in units of each vector."""
    fractions = positions[np.isfinite(positions[:, 0])] @ inverse_of(cell)
    return (np.ptp(fractions, axis=0) if len(fractions) else 0) + 2 * reach / heights(cell)


@dataclass(frozen=True)
class LiquidSnapshots(Snapshots):
    space: Space
    centres: Sequence[Centres] = ()  # of each selection, in place of its atoms
    alike: bool = True  # or else some atoms are absent from some frames

    def index(self, positions: np.ndarray, box: Any) -> Index:
        selections = self.selections
        if not self.alike:
            present = (np.isfinite(positions[one.rows, 0]) for one in selections)
            sets = [
                PointSet(positions[one.rows[kept]], None, one.labels[kept], len(one.names))
                for one, kept in zip(selections, present, strict=True)
            ]
        elif self.centres:
            places = (one.places(positions, box, self.space.periodic) for one in self.centres)
            sets = [
                PointSet(own, None, one.labels, len(one.names))
                for one, own in zip(selections, places, strict=True)
            ]
        else:
            sets = [one.points(positions) for one in selections]
        return self.space.index(sets, box)

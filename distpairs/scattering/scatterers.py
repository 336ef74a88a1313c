"""What every model becomes before it is counted: groups of points that scatter alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from distpairs.jobs.trajectories import Snapshots
from distpairs.pairs.box import heights
from distpairs.pairs.points import PointSet

ModelKind = Literal["atoms", "shapes"]
MAX_LABELS = 16  # a table has a row for each pair of labels


@dataclass(frozen=True)
class Group:
    """Each point scatters as `amount` × the form factor or contrast of `name`."""

    name: str
    amount: float  # an atom's occupancy, or the volume that a pseudo-electron stands for
    positions: np.ndarray


@dataclass(frozen=True)
class Scatterers:
    """Clouds of groups: the frames of atoms, or independent samples of one set of shapes."""

    kind: ModelKind
    clouds: Sequence[Sequence[Group]]
    contrasts: Mapping[str, float] = field(default_factory=dict)  # of the layers of shapes
    boxes: Sequence[np.ndarray] = ()  # of periodic frames
    independent_points: bool = False  # so pairs within one sample of the shapes count too
    snapshots: Snapshots | None = None  # every frame of a trajectory, whose first is the one cloud
    their_reach: float = 0.0

    @property
    def frames(self) -> int:
        return len(self.snapshots or self.clouds)

    @property
    def periodic(self) -> bool:
        return bool(self.boxes)

    @cached_property
    def labels(self) -> list[tuple[str, float]]:
        """Names and amounts. Labels count faster than weights, so only many amounts are weights."""
        distinct = sorted({(group.name, group.amount) for cloud in self.clouds for group in cloud})
        return distinct if len(distinct) <= MAX_LABELS else list(dict(distinct).items())

    def label_of(self, group: Group) -> int:
        if (group.name, group.amount) in self.labels:
            return self.labels.index((group.name, group.amount))
        return [name for name, _ in self.labels].index(group.name)

    def label_sums(self, power: int) -> np.ndarray:
        """Σ weightᵖ as [cloud, label]."""
        sums = np.zeros((len(self.clouds), len(self.labels)))
        for row, cloud in zip(sums, self.clouds, strict=True):
            for group in cloud:
                label = self.label_of(group)
                row[label] += len(group.positions) * (group.amount / self.labels[label][1]) ** power
        return sums

    @property
    def populations(self) -> np.ndarray:
        """Σ weight of each label, in a mean cloud."""
        return self.label_sums(1).mean(axis=0)

    @cached_property
    def point_sets(self) -> list[PointSet]:
        """One for each cloud. Weights, if there are any, are shares of the label's amount."""
        labels = [[self.label_of(group) for group in cloud] for cloud in self.clouds]
        shares = [
            [group.amount / self.labels[label][1] for group, label in zip(*pair, strict=True)]
            for pair in zip(self.clouds, labels, strict=True)
        ]
        weighted = any(share != 1 for cloud in shares for share in cloud)
        sets = []
        for cloud, label, share in zip(self.clouds, labels, shares, strict=True):
            positions = [group.positions for group in cloud]
            sizes = list(map(len, positions))
            sets.append(
                PointSet(
                    np.concatenate(positions) if len(cloud) > 1 else positions[0],
                    np.repeat(share, sizes) if weighted else None,
                    np.repeat(np.array(label, np.int32), sizes) if len(self.labels) > 1 else None,
                    len(self.labels),
                )
            )
        return sets

    def piece(self, size: int) -> "Scatterers":
        """The first frame's atoms that lie nearest to its median, as a free particle."""
        positions = self.point_sets[0].positions
        centre = np.median(positions[:: len(positions) // size + 1], axis=0)
        squares = [_squared_distances(group.positions, centre) for group in self.clouds[0]]
        farthest = np.partition(np.concatenate(squares), size - 1)[size - 1]
        groups = (
            replace(group, positions=group.positions.compress(square <= farthest, axis=0))
            for group, square in zip(self.clouds[0], squares, strict=True)
        )
        return Scatterers("atoms", [[group for group in groups if len(group.positions)]])

    @cached_property
    def reach(self) -> float:
        """No pair that counts is farther apart than this."""
        if self.snapshots:
            return self.their_reach
        if self.boxes:
            return min(float(heights(box).min()) for box in self.boxes) / 2
        positions = [points.positions for points in self.point_sets]
        together = [positions] if self.kind == "shapes" else [[frame] for frame in positions]
        return max(diameter(arrays) for arrays in together)


def diameter(arrays: Sequence[np.ndarray]) -> float:
    """The lesser of the bounding box's diagonal and the diameter of a ball about its centre."""
    low = np.min([[axis.min() for axis in xyz.T] for xyz in arrays], axis=0)
    high = np.max([[axis.max() for axis in xyz.T] for xyz in arrays], axis=0)
    farthest = max(_squared_distances(xyz, (low + high) / 2).max() for xyz in arrays)
    return float(min(np.linalg.norm(high - low), 2 * np.sqrt(farthest)))


def _squared_distances(xyz: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Axis by axis, since NumPy is several times slower along rows of three."""
    x, y, z = xyz.T
    return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2

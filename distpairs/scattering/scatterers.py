"""The one kind of model: named points with signed weights. Atoms, shapes and tables all make it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from distpairs.jobs.trajectories import Snapshots
from distpairs.pairs.box import heights
from distpairs.pairs.points import PointSet

ModelKind = Literal["atoms", "shapes", "points"]  # what it was made from
MAX_LABELS = 16  # a table has a row for each pair of labels
LATTICE_POINTS = 200  # that show whether the rest lie on one


class Group(NamedTuple):
    """Each point scatters as `amount` × the form factor or contrast of `name`."""

    name: str
    # Its weight, or each point's: an occupancy, or the volume that a pseudo-electron stands for.
    amount: float | np.ndarray
    positions: np.ndarray


def grouped(
    names: Sequence[str], kinds: np.ndarray | None, weights: np.ndarray | None, xyz: np.ndarray
) -> Iterator[Group]:
    """Points of the `names[kinds]`, less those that weigh nothing: by weight, if those are few."""
    for kind, name in enumerate(names):
        chosen = slice(None) if kinds is None or len(names) == 1 else kinds == kind
        own, positions = None if weights is None else weights[chosen], xyz[chosen]
        if own is None:
            yield from [Group(name, 1.0, positions)] if len(positions) else ()
        elif (amounts := _few_amounts(own)) is not None:
            for amount in amounts:
                yield Group(name, amount, positions.compress(own == amount, axis=0))
        else:
            yield Group(name, own[own != 0], positions.compress(own != 0, axis=0))


def _few_amounts(weights: np.ndarray) -> list[float] | None:
    """The distinct weights but 0, or None if they are many. A sample may spare a sort of all."""
    for some in (weights[:: len(weights) // 1000 + 1], weights):
        if len(distinct := np.unique(some[some != 0])) > MAX_LABELS:
            return None
    return list(distinct.tolist())


@dataclass(frozen=True)
class Scatterers:
    """Clouds of groups: frames, whose curves are averaged, or samples of one density."""

    kind: ModelKind
    clouds: Sequence[Sequence[Group]]
    contrasts: Mapping[str, float] = field(default_factory=dict)  # with none, names are species
    boxes: Sequence[np.ndarray] = ()  # of periodic frames
    samples: int = 0  # if the clouds are such. The pairs between them count, and show the noise
    independent_points: bool = False  # so pairs within one sample count too
    snapshots: Snapshots | None = None  # every frame of a trajectory, whose first is the one cloud
    their_reach: float = 0.0

    @property
    def frames(self) -> int:
        return len(self.snapshots or self.clouds)

    @property
    def periodic(self) -> bool:
        return bool(self.boxes)

    @property
    def size(self) -> int:
        """The points of a frame."""
        return sum(map(len, self.point_sets[: self.samples or 1]))

    @cached_property
    def labels(self) -> list[tuple[str, float]]:
        """Names and amounts. Labels count faster than weights, so only many amounts are weights."""
        groups = [group for cloud in self.clouds for group in cloud]
        distinct = sorted({(one.name, _greatest(one.amount)) for one in groups})
        if len(distinct) <= MAX_LABELS and all(isinstance(one.amount, float) for one in groups):
            return distinct
        return sorted(dict(sorted(distinct, key=lambda label: abs(label[1]))).items())

    def label_sums(self, power: int) -> np.ndarray:
        """Σ weightᵖ as [cloud, label]."""
        sums = np.zeros((len(self.clouds), len(self.labels)))
        for row, cloud in zip(sums, self._counted, strict=True):
            for label, share, xyz in cloud:
                powers = share**power
                row[label] += powers.sum() if isinstance(powers, np.ndarray) else len(xyz) * powers
        return sums

    @cached_property
    def _counted(self) -> list[list[tuple[int, float | np.ndarray, np.ndarray]]]:
        """Each group's label, its weights as shares of that label's amount, and its positions."""
        places: dict[object, int] = {label: k for k, label in enumerate(self.labels)}
        places |= {name: k for k, (name, _) in enumerate(self.labels)}

        def counted(group: Group) -> tuple[int, float | np.ndarray, np.ndarray]:
            label = places.get((group.name, _greatest(group.amount)), places[group.name])
            return label, group.amount / self.labels[label][1], group.positions

        return [list(map(counted, cloud)) for cloud in self.clouds]

    @property
    def populations(self) -> np.ndarray:
        """Σ weight of each label, in a mean cloud."""
        return self.label_sums(1).mean(axis=0)

    @cached_property
    def point_sets(self) -> list[PointSet]:
        """One for each cloud."""
        every = (share for cloud in self._counted for _, share, _ in cloud)
        weighted, sets = any(isinstance(share, np.ndarray) or share != 1 for share in every), []
        for cloud in self._counted:
            labels, shares, positions = zip(*cloud, strict=True)
            sizes = list(map(len, positions))
            sets.append(
                PointSet(
                    np.concatenate(positions) if len(cloud) > 1 else positions[0],
                    np.concatenate([*map(np.broadcast_to, shares, sizes)]) if weighted else None,
                    np.repeat(np.array(labels, np.int32), sizes) if len(self.labels) > 1 else None,
                    len(self.labels),
                )
            )
        return sets

    def piece(self, size: int) -> "Scatterers":
        """The first frame's points that lie nearest to its median, as a free particle."""
        positions = self.point_sets[0].positions
        centre = np.median(positions[:: len(positions) // size + 1], axis=0)
        squares = [_squared_distances(group.positions, centre) for group in self.clouds[0]]
        farthest = np.partition(np.concatenate(squares), size - 1)[size - 1]
        groups = []
        for (name, amount, xyz), square in zip(self.clouds[0], squares, strict=True):
            if len(rows := np.flatnonzero(square <= farthest)):
                own = amount[rows] if isinstance(amount, np.ndarray) else amount
                groups.append(Group(name, own, xyz[rows]))
        return Scatterers(self.kind, [groups], self.contrasts)

    @cached_property
    def spacing(self) -> float:
        """Of the nearest points, if they lie on a lattice, and so have few distances; or else 0."""
        xyz = self.piece(min(self.size, LATTICE_POINTS)).point_sets[0].positions[:LATTICE_POINTS]
        r = np.linalg.norm(xyz[:, None] - xyz, axis=2)
        r = r[r > 0]
        filled = np.count_nonzero(np.histogram(r, len(r) // 20 + 1)[0])
        return float(r.min()) if 50 * filled < len(r) else 0.0

    @cached_property
    def reach(self) -> float:
        """No pair that counts is farther apart than this."""
        if self.snapshots:
            return self.their_reach
        if self.boxes:
            return min(float(heights(box).min()) for box in self.boxes) / 2
        positions = [points.positions for points in self.point_sets]
        return max(map(diameter, [positions] if self.samples else [[xyz] for xyz in positions]))


def _greatest(amount: float | np.ndarray) -> float:
    """With its sign."""
    return float(amount[np.abs(amount).argmax()] if isinstance(amount, np.ndarray) else amount)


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

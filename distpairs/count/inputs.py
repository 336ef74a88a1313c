"""A caller's points, weights and labels as a checked set: whole, or one rank's share."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import in_unit, unit_of
from distpairs.mpi.world import World
from distpairs.pairs.points import PointSet, index_labels, point_set

NOT_GIVEN = "points and edges must be given; with comm, on rank 0 at least"


class Labelled(NamedTuple):
    points: PointSet
    labels: np.ndarray | None  # the distinct ones
    unit: Any = None  # astropy's, to which every other length is converted

    @classmethod
    def of(cls, points: Any, weights: Any, labels: Any, name: str = "points") -> "Labelled":
        if points is None:
            raise InputError(NOT_GIVEN)
        unit = unit_of(points)
        if labels is None:
            return cls(point_set(points, weights, name=name, unit=unit), None, unit)
        distinct, indices = index_labels(labels, f"the labels of {name}")
        return cls(point_set(points, weights, indices, len(distinct), name, unit), distinct, unit)

    @classmethod
    def scattered(
        cls, world: World, points: Any, weights: Any, labels: Any, first: "Labelled | None" = None
    ) -> "Labelled | None":
        """Collective. A share may be empty, or None; if every one is None, so is the set.

        For a second set, `first` is the first.
        """
        name = "other" if first else "points"
        with world.together():
            given, units = zip(*world.meet((points is not None, unit_of(points))), strict=True)
            if not any(given) and weights is None and labels is None:
                return None
            unit = first.unit if first else next((u for u in units if u is not None), None)
            own_name = f"{name} on rank {world.rank}"
            points = in_unit([] if points is None else points, unit, own_name)
            own = cls.of(points, weights, labels, own_name)
            shares = world.meet((len(own.points), weights is not None, own.labels))
            total = sum(size for size, _, _ in shares)
            # What goes with no points says nothing, not even of the labels' type.
            filled = {rank: share for rank, share in enumerate(shares) if share[0] or not total}
            weighted = _all_or_none({r: share[1] for r, share in filled.items()}, "weights", name)
            whole = replace(own.points, weights=None, labels=None, label_count=1, total=total)
            if weighted:
                whole = replace(whole, weights=own.points.weights if len(whole) else np.empty(0))
            if not _all_or_none({r: s[2] is not None for r, s in filled.items()}, "labels", name):
                return cls(whole, None, unit)
            distinct = _joined([share[2] for share in filled.values()], name)
            indices = np.empty(0, np.int32)
            if len(whole) and own.labels is not None:
                indices = distinct.searchsorted(own.labels).astype(np.int32)[own.points.labels]
            return cls(replace(whole, labels=indices, label_count=len(distinct)), distinct, unit)


def _all_or_none(has: dict[int, bool], what: str, name: str) -> bool:
    if len(set(has.values())) > 1:
        one, other = (min(rank for rank in has if has[rank] is wanted) for wanted in (True, False))
        raise InputError(f"{name} has {what} on rank {one}, but none on rank {other}")
    return any(has.values())


def _joined(labels: list[np.ndarray], name: str) -> np.ndarray:
    if len({own.dtype.kind in "US" for own in labels if own.dtype.kind != "O"}) > 1:
        raise InputError(f"the labels of {name} are words on some ranks, and numbers on others")
    return index_labels(np.concatenate(labels), f"the labels of {name}")[0]

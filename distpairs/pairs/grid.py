"""`precision="u16"`: points rounded to a grid whose step is the width of a bin."""

from dataclasses import replace

import numpy as np

from distpairs.base.errors import InputError
from distpairs.pairs.bins import Bins
from distpairs.pairs.box import wrapped
from distpairs.pairs.index import Index
from distpairs.pairs.query import Query

LARGEST = 2**16 - 1
TOLERANCE = 1e-6  # of a step; edges such as 0.1 × k are not exactly on any grid


def as_counted(query: Query) -> Query:
    """A `u16` query in steps of its grid, and any other as it is.

    Float64 holds these integers and their squared distances exactly, so that the `exact` kernels
    do integer arithmetic on them, and agree with hardware that has only integers.
    """
    if query.precision != "u16":
        return query
    width, sides = query.bins.width, query.index.box
    triclinic = sides is not None and sides.ndim == 2
    if query.second_axis or query.pair_weights or query.index.own_boxes or triclinic:
        raise InputError(
            "precision u16 takes no second axis, no pair weights, and no triclinic or changing box"
        )
    if not query.bins.unevenness <= TOLERANCE:
        raise InputError("precision u16 needs equal bins, and these are unequal")
    first = _in_steps(query.bins.edges[:1], width, "the first edge")
    box = None if sides is None else _in_steps(sides, width, "each side of the box")

    sets = [*query.index.sets, *(query.other.sets if query.other else ())]
    positions = [s.positions if sides is None else wrapped(s.positions, sides) for s in sets]
    origin = np.min([xyz.min(axis=0, initial=np.inf) for xyz in positions], axis=0)
    with np.errstate(over="ignore"):
        positions = [np.rint((xyz - origin) / width) for xyz in positions]
    span = max(xyz.max(initial=0) for xyz in positions)
    if span > LARGEST:
        raise InputError(
            f"the points span {span:,.0f} bin widths, too many for the 16 bits of precision u16 "
            f"({LARGEST:,}): widen the bins, or use exact"
        )
    sets = [replace(s, positions=xyz) for s, xyz in zip(sets, positions, strict=True)]
    own, bins = len(query.index.sets), Bins(first + np.arange(len(query.bins) + 1))
    other = query.other and Index(sets[own:], box)
    return replace(query, index=Index(sets[:own], box), bins=bins, other=other)


def _in_steps(lengths: np.ndarray, width: float, what: str) -> np.ndarray:
    steps = np.rint(lengths / width)
    if np.abs(lengths / width - steps).max() > TOLERANCE:
        raise InputError(
            f"precision u16 needs {what} on its grid: a whole number of bin widths ({width:g})"
        )
    return steps

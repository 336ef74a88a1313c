"""`precision="u16"`: points rounded to a grid whose step is the width of a bin."""

from dataclasses import replace

import numpy as np

from distpairs.base.errors import InputError
from distpairs.pairs.bins import Bins
from distpairs.pairs.index import Index, wrap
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
    width = query.bins.width
    if not query.bins.unevenness <= TOLERANCE:
        raise InputError("precision u16 needs equal bins, and these are unequal")
    first = _in_steps(query.bins.edges[:1], width, "the first edge")
    box = (
        None
        if query.index.box is None
        else _in_steps(query.index.box, width, "each side of the box")
    )

    positions = [points.positions.copy() for points in query.index.sets]
    if query.index.box is not None:
        for xyz in positions:
            wrap(xyz, query.index.box)
    origin = np.min([xyz.min(axis=0, initial=np.inf) for xyz in positions], axis=0)
    with np.errstate(over="ignore"):
        positions = [np.rint((xyz - origin) / width) for xyz in positions]
    span = max(xyz.max(initial=0) for xyz in positions)
    if span > LARGEST:
        raise InputError(
            f"the points span {span:,.0f} bin widths, too many for the 16 bits of precision u16 "
            f"({LARGEST:,}): widen the bins, or use exact"
        )
    sets = [replace(s, positions=xyz) for s, xyz in zip(query.index.sets, positions, strict=True)]
    return replace(query, index=Index(sets, box), bins=Bins(first + np.arange(len(query.bins) + 1)))


def _in_steps(lengths: np.ndarray, width: float, what: str) -> np.ndarray:
    steps = np.rint(lengths / width)
    if np.abs(lengths / width - steps).max() > TOLERANCE:
        raise InputError(
            f"precision u16 needs {what} on its grid: a whole number of bin widths ({width:g})"
        )
    return steps

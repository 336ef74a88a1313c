"""`precision="u16"`: points rounded to a grid whose step is the width of a bin."""

from dataclasses import replace

import numpy as np

from distpairs.errors import InputError
from distpairs.pairs.bins import Bins
from distpairs.pairs.plan import Plan, wrap

LARGEST = 2**16 - 1
TOLERANCE = 1e-6  # of a step; edges such as 0.1 × k are not exactly on any grid


def as_counted(plan: Plan) -> Plan:
    """A `u16` plan in steps of its grid, and any other as it is.

    Float64 holds these integers and their squared distances exactly, so that the `exact` kernels
    do integer arithmetic on them, and agree with hardware that has only integers.
    """
    if plan.precision != "u16":
        return plan
    width = plan.bins.width
    if not plan.bins.unevenness <= TOLERANCE:
        raise InputError("precision u16 needs equal bins, and these are unequal")
    first = _in_steps(plan.bins.edges[:1], width, "the first edge")
    box = None if plan.box is None else _in_steps(plan.box, width, "each side of the box")

    positions = [points.positions.copy() for points in plan.sets]
    if plan.box is not None:
        for xyz in positions:
            wrap(xyz, plan.box)
    origin = np.min([xyz.min(axis=0, initial=np.inf) for xyz in positions], axis=0)
    with np.errstate(over="ignore"):
        positions = [np.rint((xyz - origin) / width) for xyz in positions]
    span = max(xyz.max(initial=0) for xyz in positions)
    if span > LARGEST:
        raise InputError(
            f"the points span {span:,.0f} bin widths, too many for the 16 bits of precision u16 "
            f"({LARGEST:,}): widen the bins, or use exact"
        )
    sets = [replace(s, positions=xyz) for s, xyz in zip(plan.sets, positions, strict=True)]
    return replace(plan, sets=sets, bins=Bins(first + np.arange(len(plan.bins) + 1)), box=box)


def _in_steps(lengths: np.ndarray, width: float, what: str) -> np.ndarray:
    steps = np.rint(lengths / width)
    if np.abs(lengths / width - steps).max() > TOLERANCE:
        raise InputError(
            f"precision u16 needs {what} on its grid: a whole number of bin widths ({width:g})"
        )
    return steps

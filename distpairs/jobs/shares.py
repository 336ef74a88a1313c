"""Notices ranks that each pass their own share of the points to a call that uses rank 0's."""

import hashlib
import os
from typing import Any

import numpy as np

from distpairs.base.errors import warn
from distpairs.mpi.world import World

SAMPLED_ROWS = 64


def warn_of_own_rows(world: World, *inputs: Any) -> None:
    """Collective. Every rank warns, so that all of them raise where warnings are errors."""
    if world.size == 1:
        return
    marks = world.allgather([_mark(given) for given in inputs])
    ranks = [
        rank
        for rank, own in enumerate(marks)
        if any(mark and mark != first for mark, first in zip(own, marks[0], strict=True))
    ]
    if ranks:
        warn(
            f"only rank 0's points are used, and the different ones of {len(ranks)} other ranks "
            f"(the first is rank {ranks[0]}) are ignored: gather all rows on rank 0, and pass None "
            "on the others"
        )


def _mark(given: Any) -> str:
    """Tells inputs apart by their length and a few rows. It is empty where there are no rows."""
    if isinstance(given, str | os.PathLike):
        return str(given)
    if hasattr(given, "keys"):
        return "".join(_mark(given[key]) for key in given.keys())  # noqa: SIM118, astropy's tables
    if isinstance(given, list | tuple):
        sample = "".join(map(_mark, given[:: 1 + len(given) // SAMPLED_ROWS]))
        return sample and f"{len(given)} {sample}"
    if not getattr(given, "shape", ()):
        return repr(given) if isinstance(given, int | float) else ""
    if not len(given):
        return ""
    rows = np.asarray(given[:: 1 + len(given) // SAMPLED_ROWS]) if hasattr(given, "dtype") else None
    values = b"" if rows is None or rows.dtype.hasobject else rows.tobytes()
    return f"{given.shape} {hashlib.sha256(values).hexdigest()}"

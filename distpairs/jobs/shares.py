"""Tells whether ranks read or pass their own shares of the points, and notices it if unasked."""

import hashlib
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.engine.roster import Roster
from distpairs.engine.worker import Worker
from distpairs.io.portions import file_bytes
from distpairs.io.provenance import InputHashes, Piece, digest_of, pieces_of
from distpairs.mpi.team import Team
from distpairs.mpi.world import World

SAMPLED_ROWS = 64
MANY_BYTES = 200_000_000  # of a job's tables, beyond which every rank reads its share
MANY_HASHED_BYTES = 1 << 32


def all_ranks_read(tables: Sequence[object], roster: Roster) -> bool:
    """On rank 0. They do if all the tables are files that each of them sees, and are large."""
    sizes = list(map(file_bytes, tables))
    if roster.size == 1 or not all(sizes) or sum(sizes) <= MANY_BYTES:
        return False
    return roster.all_take(_sees_alike, tables)


def input_hashes(paths: Sequence[Path], roster: Roster) -> InputHashes:
    """On rank 0. All ranks share in the work first, if it could outlast the job."""
    pieces = pieces_of(paths)
    if sum(len(span) for _, span in pieces) > MANY_HASHED_BYTES and all_ranks_read(paths, roster):
        return InputHashes(paths, roster.all_take(_hash_own, pieces))
    return InputHashes(paths)


def _hash_own(worker: Worker, team: Team, pieces: list[Piece]) -> dict[Piece, bytes]:
    own = pieces[team.world.rank :: team.world.size]
    return dict(chain(*team.world.meet([*zip(own, team.map(digest_of, own), strict=True)])))


def _sees_alike(worker: Worker, team: Team, files: Sequence[object]) -> bool:
    return len({*team.world.meet(tuple(map(file_bytes, files)))}) == 1


def is_scattered(world: World, asked: bool, *inputs: Any) -> bool:
    """Collective. Every rank warns, so that all of them raise where warnings are errors."""
    if world.size == 1:
        return False
    own = [] if asked else [_mark(given) for given in inputs]
    answers, marks = zip(*world.allgather((bool(asked), own)), strict=True)
    if any(answers) and not all(answers):
        raise InputError(
            f"scattered=True must be on every rank, but is not on {answers.index(False)}"
        )
    ranks = [
        rank
        for rank, own in enumerate(marks)
        if any(mark and mark != first for mark, first in zip(own, marks[0], strict=True))
    ]
    if ranks:
        warn(
            f"only rank 0's points are used, and the different ones of {len(ranks)} other ranks "
            f"(the first is rank {ranks[0]}) are ignored: to count them all, pass scattered=True"
        )
    return any(answers)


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

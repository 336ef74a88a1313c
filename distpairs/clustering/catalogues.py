"""A job's catalogues. Each rank reads its share of the rows, and then the ranks compare notes.

A catalogue is the shares joined in rank order, so nothing in a result depends on the ranks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.clustering.choices import Choices, Role
from distpairs.clustering.rows import ARRAYS, Reader, Rows
from distpairs.clustering.sources import InMemory, Origin
from distpairs.io.portions import ALL_ROWS, file_bytes, portions
from distpairs.mpi.team import Team
from distpairs.pairs.points import MAX_POINTS

COMPARED_ROWS = 64  # the first so many tell whether two ranks were given the same share


@dataclass
class Catalogue:
    """Its arrays are those of `Rows`, and hold this rank's rows."""

    name: str
    role: Role
    size: int  # on all ranks
    digest: str  # of the positions
    positions: np.ndarray
    weights: np.ndarray | None = None
    slices: np.ndarray | None = None
    regions: np.ndarray | None = None
    bits: np.ndarray | None = None
    region_names: np.ndarray | None = None
    bit_count: int = 0
    rows_cut: int = 0


def read_catalogues(reader: Reader, choices: Choices, team: Team) -> list[Catalogue]:
    world = team.world
    groups = [
        (role, f"{role}[{index}]" if len(group) > 1 else role, parts)
        for role, group in choices.sources.items()
        for index, parts in enumerate(group)
    ]
    named = world.meet([(name, [*map(_shared_name, parts)]) for _, name, parts in groups])
    layouts = [[(name, len(parts)) for name, parts in own] for own in named]
    if unlike := [rank for rank, layout in enumerate(layouts) if layout != layouts[0]]:
        raise InputError(f"ranks 0 and {unlike[0]} pass different numbers of catalogues or parts")

    def read(number: int) -> list[Rows]:
        role, name, parts = groups[number]
        is_shared = all(theirs[number] == named[0][number] for theirs in named)
        is_shared = is_shared and None not in named[0][number][1]
        own = portions(parts, number, world.rank, world.size)
        own = own if is_shared else [ALL_ROWS] * len(parts)
        names = [f"{name}[{k}]" for k in range(len(parts))] if parts[1:] else [name]
        return [reader.read(*part, role) for part in zip(parts, names, own, strict=True)]

    # Ranks read all before any waits for another. One alone frees what it has hashed sooner.
    shares: Iterable[list[Rows]] = map(read, range(len(groups)))
    catalogues = [
        _joined([_of_all_ranks(parts.pop(0), role, team) for _ in range(len(parts))], team)
        for parts, (role, _, _) in zip([*shares] if world.size > 1 else shares, groups, strict=True)
    ]
    for catalogue in catalogues:
        if catalogue.bit_count not in (0, own := catalogues[0].bit_count):
            raise InputError(
                f"{catalogue.name} has {catalogue.bit_count} bits in a row, and the data {own}"
            )
    choices.warn_of_what_was_lacking(world)
    return catalogues


def share_region_names(parts: Sequence[Catalogue], team: Team) -> np.ndarray:
    """Renumbers the regions of each by the labels that any has on any rank, and returns those."""
    own = [np.asarray(part.region_names) for part in parts]
    names = np.unique(np.concatenate([n for some in team.world.meet(own) for n in some]))
    for part, its_names in zip(parts, own, strict=True):
        assert part.regions is not None
        if not np.array_equal(its_names, names):
            numbers = names.searchsorted(its_names.astype(names.dtype)).astype(np.int32)
            part.regions = team.take(numbers, part.regions)
    return names


def _shared_name(origin: Origin) -> str | None:
    return None if isinstance(origin, InMemory) else f"{origin} {file_bytes(origin)}"


def _of_all_ranks(rows: Rows, role: Role, team: Team) -> Catalogue:
    notes = team.world.meet((len(rows.positions), rows.without_rows()))
    filled = {rank: own for rank, (_, own) in enumerate(notes) if own.rows_kept}
    size, read = sum(size for size, _ in notes), sum(own.rows_read for _, own in notes)
    kept = sum(own.rows_kept for own in filled.values())
    if read and not kept:
        raise InputError(f"the cut leaves none of the {read:,} rows of {rows.name}")
    if not size:
        raise InputError(f"{rows.name} has no rows with a position")
    (first, model), *others = filled.items()
    for rank, own in others:
        if own.form != model.form:
            raise InputError(f"ranks {first} and {rank} differ in the columns of {rows.name}")
    heads = team.world.meet(rows.positions[:COMPARED_ROWS].tobytes())
    if twins := [rank for rank, head in enumerate(heads) if head and heads.index(head) < rank]:
        warn(
            f"ranks {heads.index(heads[twins[0]])} and {twins[0]} hold the same rows of "
            f"{rows.name}, which are counted for each. With scattered=True, a rank passes only "
            "its own share"
        )
    for message in dict.fromkeys(key for own in filled.values() for key in own.oddities):
        counts, places = zip(
            *(own.oddities[message] for own in filled.values() if message in own.oddities),
            strict=True,
        )
        warn(f"{message.format(f'{sum(counts):,}')}; the first is {places[0]}")
    if all(own.like_radians for own in filled.values()):
        warn(
            f"the coordinates of {rows.name} look like radians (RA within 2π, Dec within π/2), "
            "but are read as degrees; say which they are with --coordinate-units rad or deg"
        )
    rows = rows if rows.rows_kept else model
    hashed = (part if isinstance(part, str) else team.digest(*part) for part in rows.hashed)
    return Catalogue(
        notes[0][1].name,
        role,
        size,
        " ".join(hashed),
        **{name: getattr(rows, name) for name in (*ARRAYS, "region_names", "bit_count")},
        rows_cut=read - kept,
    )


def _joined(parts: list[Catalogue], team: Team) -> Catalogue:
    if len(parts) == 1:
        return parts[0]
    whole = replace(parts[0], name="+".join(part.name for part in parts))
    if sum(len(part.positions) for part in parts) > MAX_POINTS:
        raise InputError(f"{whole.name} has over {MAX_POINTS:,} rows on one rank")
    if len({part.digest for part in parts}) < len(parts):
        warn(f"{whole.name} holds the same points twice")
    if whole.regions is not None:
        whole.region_names = share_region_names(parts, team)
    for name in ARRAYS:
        arrays = [array for part in parts if (array := getattr(part, name)) is not None]
        if 0 < len(arrays) < len(parts):
            raise InputError(f"only some parts of {whole.name} have the columns of the {name}")
        if name == "bits" and len({part.bit_count for part in parts}) > 1:
            raise InputError(f"the parts of {whole.name} differ in the number of bits in a row")
        setattr(whole, name, np.concatenate(arrays) if arrays else None)
    whole.digest = "+".join(part.digest for part in parts)
    whole.size = sum(part.size for part in parts)
    whole.rows_cut = sum(part.rows_cut for part in parts)
    return whole

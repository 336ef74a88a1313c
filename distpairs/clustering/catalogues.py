"""Reads a catalogue: which columns hold what, then positions, weights, regions and slices."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.units import require_one_length
from distpairs.clustering.chunks import Threads
from distpairs.clustering.options import CorrelationOptions, Slices, WthetaOptions
from distpairs.clustering.positions import cartesian_positions, sky_positions
from distpairs.clustering.sources import Origin, open_source
from distpairs.io.points import find_axes, require_room, stated_lengths
from distpairs.io.sky import find_sky_columns
from distpairs.io.tables import Table
from distpairs.pairs.points import MAX_POINTS

Role = Literal["data", "other", "randoms", "other_randoms"]


class Columns(NamedTuple):
    coordinates: list[int]
    weights: int | None
    slices: int | None
    regions: int | None


def _choose_columns(
    table: Table, role: Role, options: CorrelationOptions, data_header: list[str]
) -> Columns:
    """The data must have every column that the options name; the other catalogues may lack some."""

    def find(choice: str | None) -> int | None:
        if not choice:
            return None
        # A column's number means nothing under another header than the data's.
        alike = table.names == data_header or not any(table.names)
        numbered = alike and choice.isdecimal() and 1 <= int(choice) <= len(table.names)
        return table.column(choice) if numbered or role == "data" else table.find(choice)

    own = _own_weights(role, options)
    weights = own or options.weights
    if weights and weights.lower() == "none":
        weights = own = None
    choices = [weights, options.slices.column if options.slices else None]
    extras = [table.column(own) if own else find(weights), find(choices[1])]
    regions = table.column(options.regions) if options.regions else None

    named = options.coordinate_columns()
    given = [find(choice) for choice in named]
    if given.count(None) > named.count(None):  # all or none, lest a number fall on the wrong one
        given = [None] * len(named)
    if isinstance(options, WthetaOptions):
        coordinates = find_sky_columns(table, given)
    else:
        coordinates = _cartesian_columns(table, given, [*extras, regions])

    if role != "data":  # in a narrower table, the data's number may be that of a coordinate
        extras = [
            None if column in coordinates and str(choice).isdecimal() else column
            for choice, column in zip(choices, extras, strict=True)
        ]
    return Columns(coordinates, extras[0], extras[1], regions)


def _own_weights(role: Role, options: CorrelationOptions) -> str | None:
    """The choice that was made for this very kind of catalogue."""
    if role == "data":
        return options.weights
    return options.other_weights if role == "other" else options.random_weights


def _cartesian_columns(table: Table, given: list[int | None], taken: list[int | None]) -> list[int]:
    if axes := [column for column in given if column is not None]:
        if not len(axes) == len(set(axes)) == 3:
            raise InputError(f"{table.source}: --columns must name three different columns")
        return axes
    return find_axes(table, [k for k in taken if k is not None and len(table.numeric) > 3])


@dataclass
class Catalogue:
    name: str
    role: Role
    positions: np.ndarray
    digest: str  # of the positions
    weights: np.ndarray | None
    slices: np.ndarray | None  # from `_slices`; None if it is not cut
    regions: np.ndarray | None = None  # int32
    region_names: np.ndarray | None = None  # what `regions` indexes, if they come from a column


def read_catalogues(options: CorrelationOptions, threads: Threads) -> list[Catalogue]:
    origins: dict[Role, list[Origin]] = {
        "data": [options.data],
        "other": [] if options.other is None else [options.other],
        "randoms": options.randoms,
        "other_randoms": options.other_randoms,
    }
    catalogues: list[Catalogue] = []
    lengths: dict[str, str] = {}
    for role, group in origins.items():
        for index, origin in enumerate(group):
            with open_source(origin, f"{role}[{index}]" if len(group) > 1 else role) as table:
                if role == "data":
                    data_header = table.names
                chosen = _choose_columns(table, role, options, data_header)
                lengths |= stated_lengths(table, chosen.coordinates)
                require_one_length(lengths)
                loaded = sum(len(catalogue.positions) for catalogue in catalogues)
                require_room(loaded + table.rows(chosen.coordinates[0]), table.source)
                catalogues.append(_read(table, chosen, role, options, threads))
    if options.weights:
        bare = [
            c.name for c in catalogues if c.weights is None and not _own_weights(c.role, options)
        ]
        if bare:
            warn(
                f"{bare[0]}{f' and {len(bare) - 1} more' if bare[1:] else ''}: no column "
                f"{options.weights!r}, so each point weighs 1. To say so, or to name another "
                "column, give --random-weights or --other-weights"
            )
    return catalogues


def _read(
    table: Table, chosen: Columns, role: Role, options: CorrelationOptions, threads: Threads
) -> Catalogue:
    names = regions = slices = None
    # Columns that shrink come first, so that their float64 forms never lie beside the positions.
    if chosen.regions is not None:
        names, regions = _regions(table, chosen.regions, threads)
    if chosen.slices is not None and options.slices:
        slices = _slices(table, chosen.slices, options.slices, threads)
    positions, digest, blank = (
        sky_positions(table, chosen.coordinates, options.coordinate_units, threads)
        if isinstance(options, WthetaOptions)
        else cartesian_positions(table, chosen.coordinates, threads)
    )
    weights = None if chosen.weights is None else _weights(table, chosen.weights, blank)

    columns = [positions, weights, slices, regions]
    if len(lengths := {len(column) for column in columns if column is not None}) > 1:
        raise InputError(f"{table.source}: the columns differ in length: {sorted(lengths)}")
    if not len(blank) < len(positions) <= MAX_POINTS:
        raise InputError(f"{table.source} must have 1 to {MAX_POINTS:,} rows with a position")
    if len(blank):
        warn(f"left out {len(blank):,} rows with no position; the first is {table.where(blank[0])}")
        positions = np.delete(positions, blank, axis=0)
        weights, slices, regions = (c if c is None else np.delete(c, blank) for c in columns[1:])
    return Catalogue(table.source, role, positions, digest, weights, slices, regions, names)


def _weights(table: Table, column: int, blank: np.ndarray) -> np.ndarray:
    weights = table.numbers([column], missing=True)[:, 0]
    if len(missing := np.setdiff1d(np.flatnonzero(np.isnan(weights)), blank)):
        raise InputError(f"{table.where(missing[0], column)}: the weight is empty or NaN")
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        warn(
            f"{negative.sum():,} weights are negative, and count as such; the first is "
            f"{weights[row]:g} in {table.where(row, column)}"
        )
    return weights


def _slices(table: Table, column: int, slices: Slices, threads: Threads) -> np.ndarray:
    """Each value's slice, `edges[k] <= value < edges[k + 1]`, or the number of slices if none."""
    values = table.numbers([column], missing=True)[:, 0]
    if (missing := np.isnan(values)).any():
        place = table.where(int(missing.argmax()), column)
        warn(f"{missing.sum():,} rows have no value, and are in no slice; the first is {place}")
    outside = len(slices.edges) - 1
    indices = np.empty(len(values), np.min_scalar_type(outside))

    def find(rows: slice) -> None:
        found = np.searchsorted(slices.edges, values[rows], side="right") - 1
        indices[rows] = np.where(found < 0, outside, found)

    threads.each_chunk(find, len(values))
    return indices


def _regions(table: Table, column: int, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
    """As `index_labels`, but in chunks: one sort of a survey's labels takes many seconds."""
    labels = table.labels(column)
    if labels.dtype.kind == "f":
        name = table.names[column] or column + 1
        raise InputError(f"{table.source}: column {name} holds fractions, not labels of regions")
    seen = threads.each_chunk(lambda rows: np.unique(labels[rows]), len(labels))
    names, indices = np.unique(np.concatenate([labels[:0], *seen])), np.empty(len(labels), np.int32)
    threads.each_chunk(lambda r: np.copyto(indices[r], names.searchsorted(labels[r])), len(labels))
    return names, indices

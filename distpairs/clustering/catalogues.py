"""Reads a catalogue: positions, weights, regions and slices."""

from dataclasses import dataclass

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.clustering.chunks import Workers
from distpairs.clustering.columns import Columns, Role, choose_columns, own_weights
from distpairs.clustering.options import CorrelationOptions, Slices, WthetaOptions
from distpairs.clustering.positions import cartesian_positions, sky_positions
from distpairs.clustering.sources import Origin, open_source
from distpairs.clustering.subsets import slice_indices
from distpairs.io.points import require_room
from distpairs.io.tables import Table
from distpairs.pairs.points import MAX_POINTS


@dataclass
class Catalogue:
    name: str
    role: Role
    positions: np.ndarray
    digest: str  # of the positions
    weights: np.ndarray | None
    slices: np.ndarray | None  # from `slice_indices`; None if it is not cut
    regions: np.ndarray | None = None  # int32
    region_names: np.ndarray | None = None  # what `regions` indexes, if they come from a column


def read_catalogues(options: CorrelationOptions, workers: Workers) -> list[Catalogue]:
    origins: dict[Role, list[Origin]] = {
        "data": [options.data],
        "other": [] if options.other is None else [options.other],
        "randoms": options.randoms,
        "other_randoms": options.other_randoms,
    }
    catalogues: list[Catalogue] = []
    for role, group in origins.items():
        for index, origin in enumerate(group):
            with open_source(origin, f"{role}[{index}]" if len(group) > 1 else role) as table:
                if role == "data":
                    data_header = table.names
                chosen = choose_columns(table, role, options, data_header)
                loaded = sum(len(catalogue.positions) for catalogue in catalogues)
                require_room(loaded + table.rows(chosen.coordinates[0]), table.source)
                catalogues.append(_read(table, chosen, role, options, workers))
    if options.weights:
        bare = [
            c.name for c in catalogues if c.weights is None and not own_weights(c.role, options)
        ]
        if bare:
            warn(
                f"{bare[0]}{f' and {len(bare) - 1} more' if bare[1:] else ''}: no column "
                f"{options.weights!r}, so each point weighs 1. To say so, or to name another "
                "column, give --random-weights or --other-weights"
            )
    return catalogues


def _read(
    table: Table, chosen: Columns, role: Role, options: CorrelationOptions, workers: Workers
) -> Catalogue:
    names = regions = slices = None
    # Columns that shrink come first, so that their float64 forms never lie beside the positions.
    if chosen.regions is not None:
        names, regions = _regions(table, chosen.regions, workers)
    if chosen.slices is not None and options.slices:
        slices = _slices(table, chosen.slices, options.slices, workers)
    positions, digest, blank = (
        sky_positions(table, chosen.coordinates, options.coordinate_units, workers)
        if isinstance(options, WthetaOptions)
        else cartesian_positions(table, chosen.coordinates, workers)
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


def _slices(table: Table, column: int, slices: Slices, workers: Workers) -> np.ndarray:
    values = table.numbers([column], missing=True)[:, 0]
    if (missing := np.isnan(values)).any():
        place = table.where(int(missing.argmax()), column)
        warn(f"{missing.sum():,} rows have no value, and are in no slice; the first is {place}")
    return slice_indices(values, np.array(slices.edges), workers)


def _regions(table: Table, column: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """As `index_labels`, but in chunks: one sort of a survey's labels takes many seconds."""
    labels = table.labels(column)
    if labels.dtype.kind == "f":
        name = table.names[column] or column + 1
        raise InputError(f"{table.source}: column {name} holds fractions, not labels of regions")
    seen = workers.each_chunk(lambda rows: np.unique(labels[rows]), len(labels))
    names, indices = np.unique(np.concatenate([labels[:0], *seen])), np.empty(len(labels), np.int32)
    workers.each_chunk(lambda r: np.copyto(indices[r], names.searchsorted(labels[r])), len(labels))
    return names, indices

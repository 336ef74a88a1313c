"""Reads catalogues: their cuts, and then positions, weights, bits, regions and slices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.units import require_one_length
from distpairs.clustering.choices import Choices, Columns, Role, Use
from distpairs.clustering.chunks import Threads
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.options import CorrelationOptions, Slices, WthetaOptions, XiOptions
from distpairs.clustering.pair_weights import packed_bits
from distpairs.clustering.positions import (
    Positions,
    cartesian_positions,
    sky_positions,
    survey_positions,
)
from distpairs.clustering.sources import Origin, open_source
from distpairs.io.points import require_room, stated_lengths
from distpairs.io.tables import Table
from distpairs.pairs.points import MAX_POINTS, real_array

ARRAYS = ("positions", "weights", "slices", "regions", "bits")


@dataclass
class Catalogue:
    name: str
    role: Role
    positions: np.ndarray
    digest: str  # of the positions
    weights: np.ndarray | None = None
    slices: np.ndarray | None = None  # from `_slices`; None if it is not cut
    regions: np.ndarray | None = None  # int32
    region_names: np.ndarray | None = None  # what `regions` indexes, if they come from a column
    bits: np.ndarray | None = None  # with the number in a row, from `packed_bits`
    bit_count: int = 0
    rows_cut: int = 0


def read_catalogues(
    options: CorrelationOptions, cosmology: Cosmology | None, threads: Threads
) -> list[Catalogue]:
    choices = Choices(options)
    reader, catalogues = _Reader(options, choices, cosmology, threads), []
    for role, group in choices.sources.items():
        for index, parts in enumerate(group):
            name = f"{role}[{index}]" if len(group) > 1 else role
            names = [f"{name}[{k}]" for k in range(len(parts))] if parts[1:] else [name]
            named = zip(parts, names, strict=True)
            catalogues.append(_joined([reader.read(*part, role) for part in named], threads))
    choices.warn_of_what_was_lacking()
    return catalogues


def share_region_names(catalogues: Sequence[Catalogue], threads: Threads) -> np.ndarray:
    """Renumbers each catalogue's regions by the labels that any of them has, and returns those."""
    own = [np.asarray(catalogue.region_names) for catalogue in catalogues]
    names = np.unique(np.concatenate(own))
    for catalogue, its_names in zip(catalogues, own, strict=True):
        assert catalogue.regions is not None
        if not np.array_equal(its_names, names):
            numbers = names.searchsorted(its_names.astype(names.dtype)).astype(np.int32)
            catalogue.regions = threads.take(numbers, catalogue.regions)
    return names


def _joined(parts: list[Catalogue], threads: Threads) -> Catalogue:
    if len(parts) == 1:
        return parts[0]
    whole = replace(parts[0], name="+".join(part.name for part in parts))
    if sum(len(part.positions) for part in parts) > MAX_POINTS:
        raise InputError(f"{whole.name} has over {MAX_POINTS:,} rows")
    if len({part.digest for part in parts}) < len(parts):
        warn(f"{whole.name} holds the same points twice")
    if whole.regions is not None:
        whole.region_names = share_region_names(parts, threads)
    for name in ARRAYS:
        arrays = [array for part in parts if (array := getattr(part, name)) is not None]
        if 0 < len(arrays) < len(parts):
            raise InputError(f"only some parts of {whole.name} have the columns of the {name}")
        setattr(whole, name, np.concatenate(arrays) if arrays else None)
    whole.digest = "+".join(part.digest for part in parts)
    whole.rows_cut = sum(part.rows_cut for part in parts)
    return whole


class _Reader:
    """Remembers what the tables of one job must agree in."""

    def __init__(
        self,
        options: CorrelationOptions,
        choices: Choices,
        cosmology: Cosmology | None,
        threads: Threads,
    ) -> None:
        self._options, self._choices = options, choices
        self._cosmology, self._threads = cosmology, threads
        self._lengths: dict[str, str] = {}
        self._loaded, self._bit_count = 0, 0

    def read(self, origin: Origin, name: str, role: Role) -> Catalogue:
        with open_source(origin, name) as table:
            chosen = self._choices.columns(table, role, origin)
            self._lengths |= stated_lengths(table, chosen.coordinates)
            require_one_length(self._lengths)
            require_room(self._loaded + table.rows(chosen.coordinates[0]), table.source)
            kept = self._kept(table, chosen.cuts)
            catalogue = self._read(table if kept is None else table.only(kept), chosen, role, kept)
        self._loaded += len(catalogue.positions)
        catalogue.rows_cut = 0 if kept is None else len(kept) - int(np.count_nonzero(kept))
        if catalogue.bit_count:
            if self._bit_count not in (0, catalogue.bit_count):
                counts = f"{catalogue.bit_count} bits in a row, and the data {self._bit_count}"
                raise InputError(f"{catalogue.name} has {counts}")
            self._bit_count = catalogue.bit_count
        return catalogue

    def _kept(self, table: Table, cuts: list[Use]) -> np.ndarray | None:
        if not cuts:
            return None
        masks = [formula.values(table, places, self._threads) for formula, places in cuts]
        _require_equal_rows(table, masks)
        if not (kept := np.logical_and.reduce(masks)).any():
            raise InputError(f"the cut leaves none of the {len(kept):,} rows of {table.source}")
        return kept

    def _read(
        self, table: Table, chosen: Columns, role: Role, kept: np.ndarray | None
    ) -> Catalogue:
        def rows_kept(given: np.ndarray) -> np.ndarray:
            _require_equal_rows(table, [given] if kept is None else [given, kept])
            return given if kept is None else given[kept]

        threads, read = self._threads, Catalogue(table.source, role, np.empty(0), "")
        # Columns that shrink come first, lest their float64 forms lie beside the positions.
        if chosen.regions is not None:
            read.region_names, read.regions = _regions(table, chosen.regions, threads)
        if chosen.slices is not None and self._options.slices:
            read.slices = _slices(table, chosen.slices, self._options.slices, threads)
        if words := [*map(table.cells, chosen.bits), *map(rows_kept, chosen.given_bits)]:
            _require_equal_rows(table, words)
            read.bits, read.bit_count = packed_bits(words, table.source)
        read.positions, read.digest, blank = self._positions(table, chosen.coordinates)
        column = None
        if chosen.weights is not None:
            formula, places = chosen.weights
            read.weights = formula.values(table, places, threads)
            column = None if places[1:] else places[0]
        elif chosen.given_weights is not None:
            given = real_array(chosen.given_weights, f"the weights of {table.source}")
            if given.ndim != 1:
                raise InputError(
                    f"the weights of {table.source} have shape {given.shape}, not (N,)"
                )
            read.weights = rows_kept(given)

        arrays = {name: array for name in ARRAYS if (array := getattr(read, name)) is not None}
        _require_equal_rows(table, [*arrays.values()])
        if not len(blank) < len(read.positions) <= MAX_POINTS:
            raise InputError(f"{table.source} must have 1 to {MAX_POINTS:,} rows with a position")
        if read.weights is not None:
            _check_weights(table, read.weights, column, blank)
        if len(blank):
            first = table.where(blank[0])
            warn(f"left out {len(blank):,} rows with no position; the first is {first}")
            vars(read).update({name: np.delete(array, blank, 0) for name, array in arrays.items()})
        return read

    def _positions(self, table: Table, columns: list[int]) -> Positions:
        options, threads = self._options, self._threads
        if isinstance(options, WthetaOptions):
            return sky_positions(table, columns, options.coordinate_units, threads)
        assert isinstance(options, XiOptions)
        if not options.on_sky:
            return cartesian_positions(table, columns, threads)
        return survey_positions(table, columns, options.coordinate_units, self._cosmology, threads)


def _require_equal_rows(table: Table, columns: Sequence[np.ndarray]) -> None:
    if len(lengths := set(map(len, columns))) > 1:
        raise InputError(f"{table.source}: the columns differ in length: {sorted(lengths)}")


def _check_weights(
    table: Table, weights: np.ndarray, column: int | None, blank: np.ndarray
) -> None:
    if len(faulty := np.setdiff1d(np.flatnonzero(~np.isfinite(weights)), blank)):
        fault = "empty or NaN" if np.isnan(weights[faulty[0]]) else "infinite"
        raise InputError(f"{table.where(faulty[0], column)}: the weight is {fault}")
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        warn(
            f"{negative.sum():,} weights are negative, and count as such; the first is "
            f"{weights[row]:g} in {table.where(row, column)}"
        )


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

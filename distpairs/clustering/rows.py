"""Reads a rank's rows of one table: its cuts, then positions, weights, bits, regions and slices.

Nothing here waits for another rank.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import require_one_length
from distpairs.clustering.choices import Choices, Columns, Role
from distpairs.clustering.cosmology import Cosmology
from distpairs.clustering.options import CorrelationOptions, Slices, WthetaOptions, XiOptions
from distpairs.clustering.pair_weights import packed_bits
from distpairs.clustering.positions import (
    Hashed,
    Positions,
    cartesian_positions,
    sky_positions,
    survey_positions,
)
from distpairs.clustering.sines import SinCos
from distpairs.clustering.sources import InMemory, Origin, is_blank, open_source
from distpairs.io.points import require_room, stated_lengths
from distpairs.io.portions import Portion
from distpairs.io.tables import Table
from distpairs.mpi.team import Team
from distpairs.pairs.points import MAX_POINTS, real_array

ARRAYS = ("positions", "weights", "slices", "regions", "bits")


@dataclass
class Rows:
    name: str
    rows_read: int = 0
    rows_kept: int = 0  # by the cut
    positions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    weights: np.ndarray | None = None
    slices: np.ndarray | None = None  # from `_slices`; None if it is not cut
    regions: np.ndarray | None = None  # int32
    region_names: np.ndarray | None = None  # what `regions` indexes, if they come from a column
    bits: np.ndarray | None = None  # with the number in a row, from `packed_bits`
    bit_count: int = 0
    hashed: Hashed = ()
    like_radians: bool = False
    # For each warning, with {} for their number: how many rows it is about, and the first.
    oddities: dict[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}

    @property
    def form(self) -> list[object]:
        """What all shares of a table must agree in."""
        return [*self.arrays, self.bit_count, *(p for p in self.hashed if isinstance(p, str))]

    def without_rows(self) -> Self:
        hashed = [p if isinstance(p, str) else [c[:0].copy() for c in p] for p in self.hashed]
        bare = replace(self, hashed=hashed)
        vars(bare).update({name: array[:0].copy() for name, array in self.arrays.items()})
        return bare


class Reader:
    """Remembers what the tables of one job must agree in."""

    def __init__(
        self,
        options: CorrelationOptions,
        choices: Choices,
        cosmology: Cosmology | None,
        sin_cos: SinCos,
        team: Team,
    ) -> None:
        self._options, self._choices = options, choices
        self._cosmology, self._sin_cos, self._team = cosmology, sin_cos, team
        self._lengths: dict[str, str] = {}
        self._loaded = 0

    def read(self, origin: Origin, name: str, portion: Portion, role: Role) -> Rows:
        world, is_given = self._team.world, isinstance(origin, InMemory)
        if is_blank(origin):
            self._choices.pass_over(role)
            return Rows(name)
        own_name = f"rank {world.rank}'s {name}" if world.size > 1 else name
        with open_source(origin, own_name, is_share=world.size > 1) as whole:
            chosen = self._choices.columns(whole, role, origin)
            self._lengths |= stated_lengths(whole, chosen.coordinates)
            require_one_length(self._lengths)
            table = portion.of(whole, chosen.coordinates[0])
            require_room(self._loaded + table.rows(chosen.coordinates[0]), table.source)
            rows, kept = Rows(name if is_given else table.source), None
            if chosen.cuts:
                masks = [formula.values(table, at, self._team) for formula, at in chosen.cuts]
                _require_equal_rows(table, masks)
                table = table.only(kept := np.logical_and.reduce(masks))
            self._fill(rows, table, chosen, kept)
        self._loaded += len(rows.positions)
        return rows

    def _fill(self, rows: Rows, table: Table, chosen: Columns, kept: np.ndarray | None) -> None:
        def rows_kept(given: np.ndarray) -> np.ndarray:
            _require_equal_rows(table, [given] if kept is None else [given, kept])
            return given if kept is None else given[kept]

        # Columns that shrink come first, lest their float64 forms lie beside the positions.
        team, column = self._team, None
        if chosen.regions is not None:
            rows.region_names, rows.regions = _regions(table, chosen.regions, team)
        if chosen.slices is not None and self._options.slices:
            rows.slices = _slices(rows, table, chosen.slices, self._options.slices, team)
        if words := [*map(table.cells, chosen.bits), *map(rows_kept, chosen.given_bits)]:
            _require_equal_rows(table, words)
            rows.bits, rows.bit_count = packed_bits(words, table.source)
        if chosen.weights is not None:
            formula, places = chosen.weights
            rows.weights = formula.values(table, places, team)
            column = None if places[1:] else places[0]
        elif chosen.given_weights is not None:
            given = real_array(chosen.given_weights, f"the weights of {table.source}")
            if given.ndim != 1:
                raise InputError(
                    f"the weights of {table.source} have shape {given.shape}, not (N,)"
                )
            rows.weights = rows_kept(given)
        rows.positions, rows.hashed, blank, rows.like_radians = self._positions(
            table, chosen.coordinates
        )

        _require_equal_rows(table, [*rows.arrays.values()])
        rows.rows_kept = len(rows.positions)
        rows.rows_read = rows.rows_kept if kept is None else len(kept)
        if rows.rows_kept > MAX_POINTS:
            raise InputError(f"{table.source} has over {MAX_POINTS:,} rows on one rank")
        if rows.weights is not None:
            _check_weights(rows, table, rows.weights, column, blank)
        if len(blank):
            rows.oddities["left out {} rows with no position"] = len(blank), table.where(blank[0])
            vars(rows).update({name: np.delete(a, blank, 0) for name, a in rows.arrays.items()})

    def _positions(self, table: Table, columns: list[int]) -> Positions:
        options, means = self._options, (self._sin_cos, self._team)
        if isinstance(options, WthetaOptions):
            return sky_positions(table, columns, options.coordinate_units, *means)
        assert isinstance(options, XiOptions)
        if not options.on_sky:
            return cartesian_positions(table, columns)
        return survey_positions(table, columns, options.coordinate_units, self._cosmology, *means)


def _require_equal_rows(table: Table, columns: list[np.ndarray]) -> None:
    if len(lengths := set(map(len, columns))) > 1:
        raise InputError(f"{table.source}: the columns differ in length: {sorted(lengths)}")


def _check_weights(
    rows: Rows, table: Table, weights: np.ndarray, column: int | None, blank: np.ndarray
) -> None:
    if len(faulty := np.setdiff1d(np.flatnonzero(~np.isfinite(weights)), blank)):
        fault = "empty or NaN" if np.isnan(weights[faulty[0]]) else "infinite"
        raise InputError(f"{table.where(faulty[0], column)}: the weight is {fault}")
    if len(negative := np.flatnonzero(weights < 0)):
        first = f"{weights[negative[0]]:g} in {table.where(negative[0], column)}"
        rows.oddities["{} weights are negative, and count as such"] = len(negative), first


def _slices(rows: Rows, table: Table, column: int, slices: Slices, team: Team) -> np.ndarray:
    """Each value's slice, `edges[k] <= value < edges[k + 1]`, or the number of slices if none."""
    values = table.numbers([column], missing=True)[:, 0]
    if len(missing := np.flatnonzero(np.isnan(values))):
        first = table.where(missing[0], column)
        rows.oddities["{} rows have no value, and are in no slice"] = len(missing), first
    outside = len(slices.edges) - 1
    indices = np.empty(len(values), np.min_scalar_type(outside))

    def find(chunk: slice) -> None:
        found = np.searchsorted(slices.edges, values[chunk], side="right") - 1
        indices[chunk] = np.where(found < 0, outside, found)

    team.each_chunk(find, len(values))
    return indices


def _regions(table: Table, column: int, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """As `index_labels`, but in chunks: one sort of a survey's labels takes many seconds."""
    labels = table.labels(column)
    if labels.dtype.kind == "f":
        name = table.names[column] or column + 1
        raise InputError(f"{table.source}: column {name} holds fractions, not labels of regions")
    seen = team.each_chunk(lambda rows: np.unique(labels[rows]), len(labels))
    names, indices = np.unique(np.concatenate([labels[:0], *seen])), np.empty(len(labels), np.int32)
    team.each_chunk(lambda r: np.copyto(indices[r], names.searchsorted(labels[r])), len(labels))
    return names, indices

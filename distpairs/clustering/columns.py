"""Decides which of a catalogue's columns hold what, before any is loaded."""

from itertools import islice
from typing import Literal, NamedTuple

from distpairs.base.errors import InputError
from distpairs.clustering.options import CorrelationOptions, WthetaOptions
from distpairs.clustering.sexagesimal import SEXAGESIMAL
from distpairs.io.points import find_axes
from distpairs.io.tables import Table

Role = Literal["data", "other", "randoms", "other_randoms"]

# Letter case, spaces and underscores do not matter.
RA_NAMES = "ra raj2000 radeg raicrs rightascension alphaj2000 targetra coordra alpha"
DEC_NAMES = (
    "dec decj2000 dej2000 decdeg dedeg decicrs deicrs declination decl de deltaj2000 targetdec "
    "coorddec delta"
)


class Columns(NamedTuple):
    coordinates: list[int]
    weights: int | None
    slices: int | None
    regions: int | None


def choose_columns(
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

    own = own_weights(role, options)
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
        coordinates = _sky_columns(table, given)
    else:
        coordinates = _cartesian_columns(table, given, [*extras, regions])

    if role != "data":  # in a narrower table, the data's number may be that of a coordinate
        extras = [
            None if column in coordinates and str(choice).isdecimal() else column
            for choice, column in zip(choices, extras, strict=True)
        ]
    return Columns(coordinates, extras[0], extras[1], regions)


def own_weights(role: Role, options: CorrelationOptions) -> str | None:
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


def _sky_columns(table: Table, given: list[int | None]) -> list[int]:
    found = [
        table.find(*usual.split()) if column is None else column
        for column, usual in zip(given, (RA_NAMES, DEC_NAMES), strict=True)
    ]
    if found == [None, None] and len(set(table.names)) == 1:  # no header, or one (N, 2) array
        found = list(_first_angles(table))
    columns = [column for column in found if column is not None]
    if len(set(columns)) < 2:
        raise InputError(
            f"cannot tell which two columns of {table.source} are RA and Dec: name them with --ra "
            f"and --dec. {table.describe()}"
        )
    return columns


def _first_angles(table: Table) -> list[int]:
    def is_angle(column: int) -> bool:
        return column in table.numeric or any(map(SEXAGESIMAL.fullmatch, table.text(column)[:100]))

    columns = list(islice(filter(is_angle, range(len(table.names))), 2))
    if len(table.names) > 2 and columns and columns[0] in table.numeric:
        first = table.numbers(columns[:1], missing=True)[:1000]
        if len(first) > 10 and (first % 1 == 0).all():  # identifiers, or hours with parts to come
            return []
    return columns

"""Which columns of each catalogue hold what. The data must have all that the options name.

The other catalogues take the data's weights, cut and slices as far as they have the columns.
"""

from collections import ChainMap, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.clustering.cosmology import REDSHIFTS
from distpairs.clustering.formulas import Formula
from distpairs.clustering.options import NEEDS_COSMOLOGY, Arrays, CorrelationOptions, XiOptions
from distpairs.clustering.sources import InMemory, Origin, Parts
from distpairs.io.columns import plain_name
from distpairs.io.points import find_axes
from distpairs.io.sky import find_sky_columns, named_sky_columns
from distpairs.io.tables import Table
from distpairs.mpi.world import World

Role = Literal[
    "data", "other", "randoms", "other_randoms", "shifted_randoms", "other_shifted_randoms"
]
Use = tuple[Formula, list[int]]  # with the column of each of its names

# The options that may give a role's weights, its own first. The first that is given holds.
WEIGHTS: dict[Role, tuple[str, ...]] = {
    "data": ("weights",),
    "other": ("other_weights", "weights"),
    "randoms": ("random_weights", "weights"),
    "other_randoms": ("random_weights", "weights"),
    "shifted_randoms": ("shifted_weights", "random_weights", "weights"),
    "other_shifted_randoms": ("shifted_weights", "random_weights", "weights"),
}
CUTS = {"data": ("where",), "other": ("other_where", "where")}  # and random_where for the rest


@dataclass
class Columns:
    coordinates: list[int] = field(default_factory=list)
    cuts: list[Use] = field(default_factory=list)
    weights: Use | None = None
    bits: list[int] = field(default_factory=list)
    slices: int | None = None
    regions: int | None = None
    given_weights: Any = None  # the caller's arrays
    given_bits: list[np.ndarray] = field(default_factory=list)

    @property
    def beside_coordinates(self) -> list[int]:
        columns = [
            *(self.weights[1] if self.weights else ()),
            *self.bits,
            self.slices,
            self.regions,
        ]
        return [column for column in columns if column is not None]


class Choices:
    def __init__(self, options: CorrelationOptions) -> None:
        self._options = options
        self.sources: dict[Role, list[Parts]] = {}
        for role in WEIGHTS:
            given = getattr(options, role, None) or []
            self.sources[role] = [given] if isinstance(given, Parts) else given
        self._data_header: list[str] | None = None
        self._data_weights: Formula | None = None
        self._lacking: dict[str, dict[str, None]] = defaultdict(dict)  # tables, by what follows
        self._seen: dict[str, int] = defaultdict(int)  # tables, by their own option of weights

    def columns(self, table: Table, role: Role, origin: Origin) -> Columns:
        """For each table in turn, in the order of `sources`."""
        self._table, self._role, options = table, role, self._options
        self._unnumbered: list[int] = []
        self._data_header = self._data_header or table.names
        named = options.coordinate_columns()
        given = [self._find(choice) if choice else None for choice in named]
        if given.count(None) > named.count(None):  # all or none, lest a number fall on another
            given = [None] * len(named)

        chosen = Columns(regions=table.column(options.regions) if options.regions else None)
        self._choose_others(chosen)
        if isinstance(origin, InMemory) and not any(named) and not any(table.names):
            self._check_last_column(chosen, is_tuple=isinstance(origin.table, tuple))
        chosen.coordinates = self._coordinates(given, chosen.beside_coordinates)
        if role != "data":  # in a narrower table, the data's number may be that of a coordinate
            self._unnumbered = chosen.coordinates
            chosen = self._choose_others(Columns(chosen.coordinates, regions=chosen.regions))
        self.pass_over(role)
        return chosen

    def pass_over(self, role: Role) -> None:
        """Goes on to the next table."""
        self._seen[WEIGHTS[role][0]] += 1

    def warn_of_what_was_lacking(self, world: World) -> None:
        """Collective, since a rank that has no rows of a table knows nothing of its columns."""
        for what, (first, *more) in ChainMap(*world.meet(dict(self._lacking))).items():
            warn(f"{first}{f' and {len(more)} more' if more else ''}: {what}")

    def _find(self, choice: str, own: bool = False) -> int | None:
        table = self._table
        if own or self._role == "data":
            return table.column(choice)
        # A column's number means nothing under another header than the data's.
        alike = table.names == self._data_header or not any(table.names)
        numbered = choice.isdecimal() and 1 <= int(choice) <= len(table.names)
        numbered = alike and numbered and int(choice) - 1 not in self._unnumbered
        return table.column(choice) if numbered else table.find(choice)

    def _first_given(self, names: tuple[str, ...]) -> tuple[str, Any]:
        """The option's name and value, which is None for the word none."""
        name = next((n for n in names if getattr(self._options, n)), names[0])
        value = getattr(self._options, name)
        return name, None if isinstance(value, str) and value.lower() == "none" else value

    def _lack(self, what: str) -> None:
        self._lacking[what][self._table.source] = None

    def _choose_others(self, chosen: Columns) -> Columns:
        if self._options.slices:
            chosen.slices = self._find(self._options.slices.column)
        self._choose_bits(chosen)
        self._choose_weights(chosen)
        self._choose_cuts(chosen)
        return chosen

    def _choose_weights(self, chosen: Columns) -> None:
        own, table = WEIGHTS[self._role][0], self._table
        option, given = self._first_given(WEIGHTS[self._role])
        inherited, flag = option == "weights" != own, f"--{own.replace('_', '-')}"
        advice = f"so each point weighs 1. To say so, or to name other weights, give {flag}"
        if isinstance(given, Arrays) and inherited:
            self._lack(f"no weights of its own, {advice}")
        elif isinstance(given, Arrays):
            tables = self._tables(*(role for role in WEIGHTS if WEIGHTS[role][0] == own))
            if len(given.arrays) != tables:
                raise InputError(
                    f"{option} has {len(given.arrays)} arrays, but {own} needs one for each of "
                    f"{tables} tables. Weights of one table are multiplied into one array"
                )
            chosen.given_weights = given.arrays[self._seen[own]]
        elif given:
            formula = (inherited and self._data_weights) or Formula.of_weights(given, table)
            self._data_weights = formula if option == "weights" else self._data_weights
            places = [self._find(name, not inherited) for name in formula.names]
            found = [place for place in places if place is not None]
            if not found:
                self._lack(f"no column {given!r}, {advice}")
            elif None in places:
                lacking = formula.names[places.index(None)]
                raise InputError(
                    f"{table.source} has no column {lacking!r}: give it its own {flag}"
                )
            else:
                chosen.weights = formula, found

    def _choose_cuts(self, chosen: Columns) -> None:
        options = CUTS.get(self._role, ("random_where", "where"))
        option, given = self._first_given(options)
        for formula in Formula.of_cut(given) if given else ():
            places = [self._find(name, option == options[0]) for name in formula.names]
            if None in places:
                self._lack(
                    f"no column {formula.names[places.index(None)]!r}, so that part of the cut "
                    f"is not applied. To say so, give --{options[0].replace('_', '-')}"
                )
            else:
                chosen.cuts.append((formula, [place for place in places if place is not None]))

    def _choose_bits(self, chosen: Columns) -> None:
        given = self._options.bitwise_weights
        if not given or self._role not in ("data", "other"):
            return
        if isinstance(given, Arrays):
            arrays, tables = given.arrays, self._tables("data", "other")
            if tables > 1:
                if len(arrays) not in (self._tables("data"), tables):
                    raise InputError("bitwise_weights needs one array for each table of the data")
                arrays = arrays[self._seen["weights"] + self._seen["other_weights"] :][:1]
            chosen.given_bits = [word for a in arrays for word in np.atleast_2d(np.transpose(a))]
        else:
            vectors = [self._vector(name) for name in given]
            places = dict.fromkeys(chain(*vectors))
            chosen.bits = [] if None in places else [k for k in places if k is not None]
        if not (chosen.bits or chosen.given_bits):
            self._lack("no bitwise weights, so each point of the data weighs by its own bits alone")

    def _vector(self, name: str) -> Sequence[int | None]:
        found: Sequence[int | None] = self._table.matches(name)
        return found or [self._find(name)]

    def _tables(self, *roles: Role) -> int:
        return sum(len(parts) for role in roles for parts in self.sources[role])

    def _check_last_column(self, chosen: Columns, is_tuple: bool) -> None:
        """Other programs take the weights from there."""
        table, own = self._table, WEIGHTS[self._role][0]
        last, used = len(table.names), [*chosen.beside_coordinates]
        used += [place for _, places in chosen.cuts for place in places]
        needed = 2 + isinstance(self._options, XiOptions) + len(set(chosen.beside_coordinates))
        if not needed < last < 6 or last - 1 in used or getattr(self._options, own):
            return
        message = (
            f"{table.source} has {last} columns, and the last has no use. If it holds weights, "
            f'give {own}={last}; if not, leave it out, or give {own}="none"'
        )
        if is_tuple:
            raise InputError(message)
        warn(message)

    def _coordinates(self, given: list[int | None], taken: list[int]) -> list[int]:
        table, options = self._table, self._options
        if not isinstance(options, XiOptions):
            return find_sky_columns(table, given)
        if options.columns and (len(given) != 3 or len({*given} - {None}) not in (0, 3)):
            raise InputError(f"{table.source}: --columns must name three different columns")
        if options.on_sky:
            angles = find_sky_columns(table, given[:2])
            return [*angles, self._depth(angles, taken) if given[2] is None else given[2]]

        sky, axes = named_sky_columns(table, [None, None]), [k for k in given if k is not None]
        deep = [k for k, name in enumerate(table.names) if plain_name(name) in REDSHIFTS]
        try:
            axes = axes or find_axes(table, taken if len(table.numeric) > 3 else [])
        except InputError:
            if None in sky:
                raise
        names = ", ".join(table.names[k] or str(k + 1) for k in sky + deep[:1] if k is not None)
        if not axes or ({*sky} < {*axes} and {*deep} & {*axes}):
            raise InputError(
                f"{table.source} has {names}: angles{' and a redshift' * bool(deep)}, not "
                f"Cartesian coordinates. A survey {NEEDS_COSMOLOGY}"
            )
        if {*sky} < {*axes}:
            self._lack(f"RA and Dec are taken as lengths, but a survey {NEEDS_COSMOLOGY}")
        return axes

    def _depth(self, angles: list[int], taken: list[int]) -> int:
        table, options = self._table, self._options
        assert isinstance(options, XiOptions)
        if options.distance or options.redshift:
            return table.column(options.distance or options.redshift or "")
        is_cartesian = table.matches("x") and table.matches("y")
        found = table.find(*(name for name in REDSHIFTS if name != "z" or not is_cartesian))
        spare = [k for k in table.numeric if k not in angles]
        spare = [k for k in spare if k not in taken] if spare[1:] else spare
        if found is None and len(set(table.names)) == len(spare) == 1:  # no header
            found = spare[0]
        if found is None:
            raise InputError(
                f"cannot tell which column of {table.source} is the redshift: name it with "
                f"--redshift. {table.describe()}"
            )
        return found

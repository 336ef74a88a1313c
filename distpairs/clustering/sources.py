"""Where a catalogue comes from: a file, a generator, or the caller's arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from distpairs.base.errors import InputError
from distpairs.base.options import Accepts
from distpairs.clustering.mocks import Mock
from distpairs.io.binary import ArrayTable, columns_of
from distpairs.io.points import require_room
from distpairs.io.tables import Table, open_table
from distpairs.jobs.options import InputPath


@dataclass(frozen=True, eq=False)
class InMemory:
    table: Any

    def __str__(self) -> str:
        return f"<{type(self.table).__name__}>"


Origin = Path | Mock | InMemory


def _origin(value: Any, info: ValidationInfo) -> Origin:
    if not isinstance(value, str | Path):
        return InMemory(value)
    if str(value).lower().startswith("mock:"):
        return Mock.parse(str(value))
    return TypeAdapter(InputPath).validate_python(value, context=info.context)


def _catalogues(value: Any) -> list[Any]:
    """Several catalogues, as against one, which may itself be a list of rows or of columns."""
    if isinstance(value, list | tuple) and not (value and _is_flat(value[0])):
        return list(value)
    return [] if value is None else [value]


def _is_flat(item: Any) -> bool:
    """Whether it is one row or one column."""
    if isinstance(item, list | tuple):
        return not item or isinstance(item[0], str | Real)
    return getattr(item, "ndim", 0) == 1 and not getattr(item.dtype, "names", None)


_GIVEN = "str | Path | Mapping[str, Any] | ArrayLike"
Source = Annotated[
    Origin, PlainValidator(_origin), PlainSerializer(str), Accepts(f"{_GIVEN} | None")
]
Sources = Annotated[list[Source], BeforeValidator(_catalogues), Accepts(f"{_GIVEN} | list[Any]")]


@contextmanager
def open_source(origin: Origin, name: str) -> Iterator[Table]:
    """`name` stands for arrays in messages."""
    if isinstance(origin, Path):
        with open_table(origin) as table:
            yield table
    elif isinstance(origin, Mock):
        require_room(origin.count, str(origin))
        yield _table_of(origin.columns(), str(origin))
    else:
        yield _table_of(origin.table, name)


def _table_of(given: Any, name: str) -> Table:
    """Of a dict, a data frame, a record array, an array or list of rows, or a tuple of columns."""
    if hasattr(given, "keys"):
        named = [(str(key), given[key]) for key in given.keys()]  # noqa: SIM118, astropy yields rows
    else:
        named = [("", column) for column in (given if isinstance(given, tuple) else [given])]
    columns = []
    for key, values in named:
        if hasattr(values, "transform_to"):  # astropy's coordinates, which are no array
            if key:
                continue
            raise InputError(f"{name} is a {type(values).__name__}: give (its.ra, its.dec)")
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise InputError(f"{name} is not a table: {error}") from None
        if np.ma.is_masked(values) and array.dtype.kind in "fiu":
            array = np.where(np.ma.getmaskarray(values), np.nan, array)
        if array.ndim == 2 and array.shape[0] <= 3 < array.shape[1]:
            raise InputError(
                f"{name} has shape {array.shape}, but a point is a row: transpose it, or give the "
                "columns as a tuple"
            )
        columns += columns_of(name, key, array, getattr(values, "unit", None) or "")
    return ArrayTable(name, columns)

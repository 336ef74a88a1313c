"""Bin edges and values of q, as users give them: a spacing, a file or a list."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.paths import split_member
from distpairs.io.tables import open_table
from distpairs.pairs.bins import MAX_BINS
from distpairs.pairs.points import real_array, require_finite


@dataclass(frozen=True)
class Grid:
    """A file is read only by `values`, and so only on the rank that needs it."""

    source: str | Path | tuple[float, ...]
    edges: bool  # then N counts bins, and there are N + 1 values
    signed: bool = False  # whether a spacing may start below 0

    @classmethod
    def parse(cls, given: Any, *, edges: bool, signed: bool = False) -> Self:
        if isinstance(given, str) and "," in given:
            with suppress(ValueError):
                given = [float(word) for word in given.strip("[]").split(",")]
        if isinstance(given, str):
            file = split_member(Path(given))[0]
            if ":" in file.name and not os.access(file, os.F_OK):
                _spacing(given, edges, signed)
                return cls(given, edges, signed)
        if isinstance(given, str | Path):
            return cls(Path(given), edges)
        values = real_array(given, "the list")
        if values.ndim != 1 or not len(values):
            raise InputError(f"expected {_form(edges)}, a file or a list, not {given!r:.80}")
        require_finite(values, "the value")
        return cls(tuple(values.tolist()), edges)

    def spelling(self) -> str | list[float]:
        return list(self.source) if isinstance(self.source, tuple) else str(self.source)

    def values(self, check_unit: Callable[[str], None] | None = None) -> np.ndarray:
        """`check_unit` gets the unit that a file states, or else the name of its column."""
        if isinstance(self.source, tuple):
            return np.array(self.source)
        if isinstance(self.source, Path):
            return _read(self.source, self.edges, check_unit)
        kind, first, last, count = _spacing(self.source, self.edges, self.signed)
        return (np.linspace if kind == "lin" else np.geomspace)(first, last, count + self.edges)


def _form(edges: bool) -> str:
    return "lin:FIRST:LAST:N or log:FIRST:LAST:N" if edges else "FIRST:LAST:N or log:FIRST:LAST:N"


def _spacing(text: str, edges: bool, signed: bool) -> tuple[str, float, float, int]:
    parts = re.split(r"\s*:\s*", text.strip().lower())
    try:
        kind, *numbers = ["lin", *parts] if len(parts) == 3 and not edges else parts
        first, last, count = map(float, numbers)
        if kind not in ("lin", "log") or not count.is_integer():
            raise ValueError
    except ValueError:
        raise InputError(f"expected {_form(edges)}, with a whole number N, not {text!r}") from None
    if not 1 <= count <= MAX_BINS:
        raise InputError(f"N must be 1 to {MAX_BINS:,} in {text!r}")
    if not (math.isfinite(first) and math.isfinite(last) and (signed or first >= 0)):
        raise InputError(f"FIRST and LAST must be finite and not negative in {text!r}")
    if kind == "log" and first <= 0:
        raise InputError(f"a log spacing must start above 0, unlike {text!r}")
    if count == 1 and not edges:
        if first != last:
            raise InputError(f"one value cannot be both ends of {text!r}")
    elif first >= last:
        raise InputError(f"the values must be rising, but LAST is not above FIRST in {text!r}")
    return kind, first, last, int(count)


def _read(path: Path, edges: bool, check_unit: Callable[[str], None] | None) -> np.ndarray:
    with open_table(path) as table:
        named = table.find("edges", "edge") if edges else table.find("q")
        columns = table.numeric if named is None else [named]
        if edges and named is None and table.find("lower", "upper") is not None:
            columns = [table.column("lower"), table.column("upper")]
        if not columns:
            raise InputError(f"{path} holds no numbers")
        if check_unit:
            check_unit(table.unit(columns[0]) or table.names[columns[0]])
        values = table.numbers(columns if edges else columns[:1])
        if not edges and table.names == ["", ""] and not (values % 1).any():
            raise InputError(
                f"{path} may be one column with decimal commas, or two: write decimal points, "
                "or name the column q"
            )
    if 1 in values.shape:
        return values.ravel()
    if values.shape[1] == 2 and np.array_equal(values[1:, 0], values[:-1, 1]):
        return np.append(values[:, 0], values[-1, 1])
    raise InputError(
        f"{path} has {values.shape[1]} columns of numbers. Edges are one row, one column (with "
        "decimal points, not commas), a column named edges, or the two ends of adjoining bins"
    )

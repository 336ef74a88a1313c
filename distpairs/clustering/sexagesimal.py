"""Angles written in hours or degrees, minutes and seconds."""

import re

import numpy as np

from distpairs.base.errors import InputError
from distpairs.io.cells import MISSING
from distpairs.io.tables import Table

_PART = r"(\d+(?:[.,]\d*)?)"
SEXAGESIMAL = re.compile(
    rf"([-+−–]?)\s*(\d+)(\s*[hd°:]\s*|\s+){_PART}(?:(?:\s*[m'′:]\s*|\s+){_PART})?\s*[ms'\"′″]*",
    re.IGNORECASE,
)


def sexagesimal_degrees(table: Table, column: int, hours: bool) -> np.ndarray:
    """Of `12:30:15.5`, `12 30 15.5`, `12h30m15.5s` or `-0°30′`; NaN for an empty cell.

    An h, d or ° overrules `hours`.
    """
    cells = table.text(column).tolist()
    degrees = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            degrees[row] = np.nan if cell.lower() in MISSING else _degrees(cell, hours)
        except ValueError as fault:
            raise InputError(f"{table.where(row, column)}: {cell!r:.60} {fault}") from None
    return degrees


def _degrees(cell: str, hours: bool) -> float:
    if not (found := SEXAGESIMAL.fullmatch(cell)):
        raise ValueError("is not an angle. A column is all numbers, or all like 12:30:15.5")
    sign, whole, mark, *parts = found.groups("0")
    minutes, seconds = (float(part.replace(",", ".")) for part in parts)
    hours = {"h": True, "d": False, "°": False}.get(mark.strip().lower(), hours)
    if minutes > 60 or seconds > 60:  # 60 itself comes of rounding
        raise ValueError("has minutes or seconds above 60")
    if hours and int(whole) > 24:
        raise ValueError("is above 24 hours. If it is in degrees, give --coordinate-units deg")
    angle = (int(whole) + minutes / 60 + seconds / 3600) * (15 if hours else 1)
    return angle if sign in ("", "+") else -angle

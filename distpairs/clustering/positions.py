"""Loads a table's coordinates. On the sky, they become unit vectors."""

import re
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.clustering.chunks import Threads
from distpairs.clustering.options import CoordinateUnit, short_unit
from distpairs.io.cells import MISSING
from distpairs.io.tables import Table

# A file may state any of these; the option has the first three.
DEGREES = {"deg": 1.0, "rad": 180 / np.pi, "hour": 15.0, "arcmin": 1 / 60, "arcsec": 1 / 3600}

_PART = r"(\d+(?:[.,]\d*)?)"
SEXAGESIMAL = re.compile(
    rf"([-+−–]?)\s*(\d+)(\s*[hd°:]\s*|\s+){_PART}(?:(?:\s*[m'′:]\s*|\s+){_PART})?\s*[ms'\"′″]*",
    re.IGNORECASE,
)


# Points; a hash of the coordinates as they were read, since sines differ between machines; and the
# rows that have no coordinate at all.
Positions = tuple[np.ndarray, str, np.ndarray]


class _Angle(NamedTuple):
    column: int
    values: np.ndarray
    unit: str | None  # None if nobody says
    limit: int  # degrees


def cartesian_positions(table: Table, columns: list[int], threads: Threads) -> Positions:
    xyz = table.numbers(columns)
    return xyz, threads.digest(xyz), np.empty(0, int)


def sky_positions(
    table: Table, columns: list[int], units: CoordinateUnit | None, threads: Threads
) -> Positions:
    ra, dec = _read_angles(table, columns, units)
    vectors = np.empty((len(ra.values), 3))

    def convert(rows: slice) -> np.ndarray:
        blank = np.isnan(ra.values[rows]) & np.isnan(dec.values[rows])
        longitude, latitude = (_radians(table, angle, rows, blank) for angle in (ra, dec))
        across = np.cos(latitude)
        np.multiply(across, np.cos(longitude), out=vectors[rows, 0])
        np.multiply(across, np.sin(longitude), out=vectors[rows, 1])
        np.sin(latitude, out=vectors[rows, 2])
        return rows.start + np.flatnonzero(blank)

    blank = np.concatenate([np.empty(0, int), *threads.each_chunk(convert, len(vectors))])
    if len(blank) < len(vectors) and _look_like_radians(ra, dec):
        warn(
            f"the coordinates of {table.source} look like radians (RA within 2π, Dec within π/2), "
            "but are read as degrees; say which they are with --coordinate-units rad or deg"
        )
    digest = f"{threads.digest(ra.values, dec.values)} {ra.unit or 'deg'} {dec.unit or 'deg'}"
    return vectors, digest, blank


def _read_angles(table: Table, columns: list[int], given: CoordinateUnit | None) -> list[_Angle]:
    numeric = [column for column in columns if column in table.numeric]
    numbers = table.numbers(numeric, missing=True) if numeric else np.empty((0, 0))
    angles = []
    for column, is_ra in zip(columns, (True, False), strict=True):
        stated = short_unit(table.unit(column))
        unit = given or (stated if stated in DEGREES else None)
        if unit == "hour" and not is_ra:
            unit = "deg"
        if column in numeric:
            values = numbers[:, numeric.index(column)]
        else:
            values, unit = _sexagesimal_degrees(table, column, is_ra and given != "deg"), "deg"
        angles.append(_Angle(column, values, unit, 720 if is_ra else 90))
    return angles


def _radians(table: Table, angle: _Angle, rows: slice, blank: np.ndarray) -> np.ndarray:
    values, scale = angle.values[rows], DEGREES[angle.unit or "deg"]
    # The slack admits a pole that was rounded in radians.
    valid = blank | (np.abs(values) <= angle.limit / scale * (1 + 1e-6 * (angle.unit == "rad")))
    if not valid.all():
        row = rows.start + int(np.argmin(valid))
        value = angle.values[row] * scale
        raise InputError(
            f"{table.where(row, angle.column)}: {'Dec' if angle.limit == 90 else 'RA'} is "
            f"{'empty or NaN' if np.isnan(value) else f'{value:.10g}°'}, and must lie within "
            f"±{angle.limit}°"
        )
    return values * (scale * np.pi / 180)


def _look_like_radians(ra: _Angle, dec: _Angle) -> bool:
    step = max(1, len(ra.values) // 10_000)
    beyond = (np.abs(ra.values[::step]) > 6.2832) | (np.abs(dec.values[::step]) > 1.5708)
    return ra.unit is None and dec.unit is None and not beyond.any()


def _sexagesimal_degrees(table: Table, column: int, hours: bool) -> np.ndarray:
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

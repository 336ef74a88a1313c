"""Positions on the sky, from a table: which columns are RA and Dec, and the angles in them."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.base.units import ANGLE_WORDS, DEGREES, short_unit
from distpairs.io.cells import MISSING
from distpairs.io.columns import Table, plain_name

# In order of preference. Letter case, spaces and underscores do not matter.
_USUAL = [
    ("ra", "dec"),
    ("raj2000", "decj2000"),
    ("raj2000", "dej2000"),
    ("radeg", "decdeg"),
    ("radeg", "dedeg"),
    ("raicrs", "decicrs"),
    ("raicrs", "deicrs"),
    ("rightascension", "declination"),
    ("ra", "decl"),
    ("ra", "de"),
    ("alphaj2000", "deltaj2000"),
    ("targetra", "targetdec"),
    ("coordra", "coorddec"),
    ("alpha", "delta"),
    ("α", "δ"),
]
# What stands before and after the word for RA or Dec, and a unit at the end: raMean, gal_dec_rad.
_UNIT = "|".join(word for word in ANGLE_WORDS if word.isalpha() and word != "d")
_NAMES = (
    re.compile(rf"(.*?)(?:rightascension|ra|alpha)(.*?)({_UNIT})?"),
    re.compile(rf"(.*?)(?:declination|decl|dec|delta|de)(.*?)({_UNIT}|d)?"),
)
_NO_POSITION = re.compile(r"^[deu]?,$(?<=.,)|,[em]$|pm|mu|err|sig|std|unc|var|off|del|diff|res|cos")
_MENTIONS = (
    re.compile(r"(?i)\b(ra|r\.a|right ascension|alpha)(\b|_)"),
    re.compile(r"(?i)(?<!\d\W)\b(decl?|declination|delta)(\b|_)(?!\W+\d)"),  # not December
)
# A remark that speaks of RA or of coordinates, and of hours that are not a number of them.
_IN_HOURS = re.compile(
    r"(?i)(?=.*(\b(ra|r\.a|right ascension|alpha|α)(\b|_)|coord|position|unit))"
    r".*((?<!\d )\b(hours?|hrs?|hourangle)\b|[(\[]h[)\]])"
)
_SIGN = re.compile(r"-$|sign|sgn", re.I)
_FRAME = re.compile(r"\b([jb]?(19|20)\d\d(\.\d+)?|icrs|fk[45]|ep(och)?|decimal|sexagesimal)\b|[,=]")
_SCALED = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?)?\s*(.*)")

_PART = r"(\d+(?:[.,]\d*)?)"
_SEXAGESIMAL = re.compile(
    rf"([-+−–]?)\s*(\d+)(\s*[hd°:]\s*|\s+){_PART}(?:(?:\s*[m'′:]\s*|\s+){_PART})?\s*[ms'\"′″]*",
    re.IGNORECASE,
)


class Angle(NamedTuple):
    column: int
    values: np.ndarray
    unit: str | None  # a key of DEGREES; None if nobody says
    limit: int  # degrees


def find_sky_columns(table: Table, given: list[int | None]) -> list[int]:
    """RA and Dec. Those that are `given` stay. Of an angle in several columns, it is the first."""
    found = given if None not in given else named_sky_columns(table, given)
    if found == [None, None] and len(set(table.names)) == 1:  # no header, or one (N, 2) array
        found = list(_first_angles(table))
    columns = [column for column in found if column is not None]
    if len(set(columns)) < 2:
        raise InputError(
            f"cannot tell which two columns of {table.source} are RA and Dec: name them with --ra "
            f"and --dec. {table.describe()}"
        )
    return columns


def named_sky_columns(table: Table, given: list[int | None]) -> list[int | None]:
    """A pair of names comes before any two: the RA of 1950 must not meet the Dec of 2000."""
    if given == [None, None]:
        for pair in _USUAL:
            if all(map(table.matches, pair)):
                return [table.find(name) for name in pair]
    ras, decs = (
        {k: stem for k, stem in _stems(table, axis).items() if own in (None, k)}
        for axis, own in enumerate(given)
    )
    pairs = [(ra, dec) for ra, dec in product(ras, decs) if ra != dec and ras[ra] == decs[dec]]
    pairs = [pair for pair in pairs if ras[pair[0]] == ","] or pairs
    if len(pairs) == 1 and given != [None, None]:
        return list(pairs[0])
    usual = [
        table.find(*names) if own is None else own
        for own, names in zip(given, zip(*_USUAL, strict=True), strict=True)
    ]
    return list(pairs[0]) if None in usual and len(pairs) == 1 else usual


def _stems(table: Table, axis: int) -> dict[int, str]:
    """The columns whose names speak of RA (0) or Dec (1), each with the rest of its name."""
    stems = {
        k: f"{found[1]},{found[2]}"
        for k, name in enumerate(table.names)
        if (found := _NAMES[axis].fullmatch(plain_name(name))) and not _SIGN.search(name)
    }
    lesser = {part for k in stems for part in _named_parts(table, k)[1:]}
    return {
        k: stem for k, stem in stems.items() if k not in lesser and not _NO_POSITION.search(stem)
    }


def _first_angles(table: Table) -> list[int]:
    head, remarks = table.part(0, 1000), "\n".join(table.preamble)
    ra, dec = ([found.start() for found in word.finditer(remarks)] for word in _MENTIONS)
    if ra and dec and dec[-1] < ra[0]:
        return []

    def is_angle(column: int) -> bool:
        return column in table.numeric or any(map(_SEXAGESIMAL.fullmatch, head.text(column)))

    columns = [k for k in range(min(len(table.names), 20)) if is_angle(k)]
    if len(table.names) == 2 or not columns or columns[0] not in table.numeric:
        return columns[:2]
    if starts := [k for k in columns[:2] if _spell_angles(table, k, k + 3)]:
        return [starts[0], starts[0] + 3]
    values = head.numbers([k for k in columns[:3] if k in table.numeric], missing=True)
    whole = (values % 1 == 0).all(axis=0).tolist()
    counts_rows = len(values) > 2 and (np.diff(values[:, 0]) == 1).all() and not all(whole)
    stands_out = len(columns) > 2 and (counts_rows or not any(whole[1:]))
    identifiers = whole[0] and (len(values) > 10 or stands_out)
    split = len(columns) > 4 and all(whole[:2])
    return [] if identifiers or split else columns[:2]


def _spell_angles(table: Table, ra: int, dec: int) -> bool:
    """Whether three unnamed columns from each of these are hours or degrees, minutes, seconds."""
    columns = [*range(ra, ra + 3), *range(dec, dec + 3)]
    if len(set(columns) & set(table.numeric)) < 6 or len({table.names[k] for k in columns}) > 1:
        return False
    values = table.part(0, 1000).numbers(columns, missing=True)
    within = (values >= [0, 0, 0, -90, 0, 0]) & (values <= [24, 60, 60, 90, 60, 60])
    return bool(within.all() and not (values[:, [0, 1, 3, 4]] % 1).any() and values[:, 2].any())


def read_angles(table: Table, columns: list[int], given: str | None) -> list[Angle]:
    """RA and Dec. A unit that is `given` overrules the file's; hour is for RA alone."""
    bare = _spell_angles(table, *columns)
    parts = [[k, k + 1, k + 2] if bare else _named_parts(table, k) for k in columns]
    plain = [own[0] for own in parts if len(own) == 1 and own[0] in table.numeric]
    numbers = table.numbers(plain, missing=True) if plain else np.empty((0, 0))
    angles = []
    for axis, column in enumerate(columns):
        if column in plain:
            values = numbers[:, plain.index(column)]
            unit, scale = _unit(table, column, axis, given)
            if scale != 1:
                values *= scale
        else:
            stated = table.unit(column).strip('"').lower()
            hours = axis == 0 and given != "deg" and not re.fullmatch(r"d+:?m+:?s+", stated)
            if len(parts[axis]) > 1:
                hours = hours and not plain_name(table.names[column]).endswith(("d", "deg"))
                values = _joined_parts(table, parts[axis]) * (15 if hours else 1)
            else:
                values = _sexagesimal_degrees(table, column, hours)
            unit = "deg"
        angles.append(Angle(column, values, unit, 90 if axis else 720))
    remark = next((line for line in table.preamble if _IN_HOURS.match(line)), None)
    if remark and angles[0].unit is None and not (np.abs(angles[0].values) > 24).any():
        raise InputError(
            f"{table.source} says {remark!r:.80}, so its RA may be in hours: give "
            "--coordinate-units hour or deg"
        )
    return angles


def _unit(table: Table, column: int, axis: int, given: str | None) -> tuple[str | None, float]:
    """A key of DEGREES, and the factor in a unit such as 0.001 deg."""
    name = table.names[column]
    stated = _FRAME.sub("", table.unit(column).casefold()).strip()
    if not stated.strip("-") and (found := _NAMES[axis].fullmatch(plain_name(name))):
        stated = found[3] or ""
    scale, word = _SCALED.findall(stated)[0]
    unit = short_unit(word.strip('"') or word)
    if axis and "hour" in (given, unit):
        given, unit = ("deg" if own == "hour" else own for own in (given, unit))
    place = f"{table.source}: column {name or column + 1} is in {table.unit(column) or stated}"
    if given and unit in DEGREES and unit != given:
        warn(f"{place}, but is read in {given}, as --coordinate-units says")
    elif not given and unit not in DEGREES and stated.strip("-"):
        raise InputError(f"{place}, which is no known unit of angle: give --coordinate-units")
    return (given, 1) if given or unit not in DEGREES else (unit, float(scale or 1))


def _named_parts(table: Table, column: int) -> list[int]:
    """The column, and those of its minutes and seconds: RAh RAm RAs, or dec_d dec_min dec_sec."""
    stem = re.sub(r"(h+|hours?|hrs?|d+|deg(rees?)?)$", "", plain_name(table.names[column]))
    parts = [column]
    for name, part in zip(
        table.names[column + 1 :], ("m+|min(ute)?s?", "s+|sec(ond)?s?"), strict=False
    ):
        if not re.fullmatch(rf"{re.escape(stem)}(arc)?({part})", plain_name(name)):
            break
        parts.append(parts[-1] + 1)
    return parts


def _joined_parts(table: Table, columns: list[int]) -> np.ndarray:
    parts = table.numbers(columns, missing=True)
    faulty = np.abs(parts[:, 1:]) > 60
    if faulty.any():
        row, k = np.argwhere(faulty)[0]
        raise InputError(f"{table.where(row, columns[k + 1])}: {parts[row, k + 1]:g} is above 60")
    negative = np.signbit(parts).any(axis=1)  # -00 too
    if columns[0] and _SIGN.search(table.names[columns[0] - 1]):
        negative |= np.isin(table.text(columns[0] - 1), ["-", "−", "-1", "-1.0", "S"])
    size = sum(np.abs(part) / 60**k for k, part in enumerate(parts.T))
    return np.where(negative, -size, size)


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
    if not (found := _SEXAGESIMAL.fullmatch(cell)):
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

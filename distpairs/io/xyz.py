"""XYZ and extended XYZ files, of one frame or many."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.paths import open_text, require_text
from distpairs.pairs.box import periodic_box

_KEY = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_SEPARATORS = str.maketrans(",;", "  ")


class XyzFrame(NamedTuple):
    positions: np.ndarray
    species: np.ndarray
    occupancies: np.ndarray | None
    box: np.ndarray | None


class Place(NamedTuple):
    """Where a frame starts."""

    offset: int = 0
    line: int = 1


class _Lines(NamedTuple):
    """Those of a frame, with their numbers."""

    number: int
    comment: str
    rows: list[tuple[int, str]]


def read_xyz(path: Path, periodic: bool | None) -> Iterator[XyzFrame]:
    """With `periodic` None, a frame is periodic if it has a Lattice and pbc does not deny it."""
    with open_text(path) as stream:
        yield from (_frame(path, lines, periodic) for lines in _frames(path, stream))


def places_in(path: Path) -> list[Place]:
    with open_text(path) as stream:
        ends = [Place(stream.tell(), lines.rows[-1][0] + 1) for lines in _frames(path, stream)]
    return [Place(), *ends][:-1]


def frame_at(path: Path, stream: TextIO, place: Place, periodic: bool | None) -> XyzFrame:
    if stream.tell() != place.offset:  # or gzip would start again
        stream.seek(place.offset)
    return _frame(path, next(_frames(path, stream, place.line)), periodic)


def warn_of_torn_frame(path: object, whole: int) -> None:
    warn(f"{path} ends in the middle of frame {whole + 1:,}, which is left out")


def _frames(path: Path, stream: TextIO, first_line: int = 1) -> Iterator[_Lines]:
    lines, count, whole = enumerate(iter(stream.readline, ""), first_line), 0, 0
    for number, line in lines:
        require_text(path, line)
        if not (words := line.split("#")[0].translate(_SEPARATORS).split()):
            continue
        if len(words) > 1 or not words[0].isdecimal():
            raise InputError(
                f"{path}, line {number}: expected the number of atoms in a frame, "
                f"not {line.strip()!r:.60}"
                + (f". Has the frame above more than {count}?" if count else "")
            )
        count, comment = int(words[0]), next(lines, (0, ""))[1]
        rows = list(islice((row for row in lines if _is_row(row[1])), count))
        if whole and (len(rows) < count or (rows and _is_torn(rows))):
            return warn_of_torn_frame(path, whole)
        if len(rows) < count or not count:
            raise InputError(
                f"{path}, line {number}: the frame should have {count} atoms after its comment "
                f"line, and has {len(rows)}"
            )
        whole += 1
        yield _Lines(number, comment, rows)
    return None


def _is_torn(rows: list[tuple[int, str]]) -> bool:
    """Short of a cell or, where the others have equally many, of a digit."""
    if (last := rows[-1][1]).endswith("\n"):
        return False
    decimals = [len(row.rstrip().rpartition(".")[2]) for _, row in rows]
    is_cut = len(rows) > 3 and len(set(decimals[:-1])) == 1 and decimals[-1] != decimals[0]
    return is_cut or len(last.split()) < len(rows[0][1].split())


def _is_row(line: str) -> bool:
    return line.lstrip(" \t\n,;")[:1] not in ("", "#")


def _frame(path: Path, lines: _Lines, periodic: bool | None) -> XyzFrame:
    number, comment, rows = lines
    keys = {key.lower(): "".join(value) for key, *value in _KEY.findall(comment)}
    box = _box(keys, periodic, f"{path}, line {number + 1}")
    columns = _columns(path, keys.get("properties") or "species:S:1:pos:R:3")
    record = np.dtype([("species", "U8"), ("numbers", float, len(columns) - 1)])

    def parse(lines: list[str]) -> np.ndarray:
        if any("," in line or ";" in line for line in lines):
            # Commas separate cells, unless something else does: then they are decimal marks.
            cells = re.split(r"(?<![,\s])[\s;]+(?![,\s])", lines[0].strip())
            marks = str.maketrans(",;", ". ") if len(cells) >= len(columns) else _SEPARATORS
            lines = [line.translate(marks) for line in lines]
        table = np.loadtxt(lines, record, usecols=columns, quotechar='"', ndmin=1)
        if not np.isfinite(table["numbers"]).all():
            raise ValueError
        return table

    try:
        table = parse([line for _, line in rows])
    except ValueError:
        for number, line in rows:
            try:
                parse([line])
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a species and three finite coordinates, "
                    f"not {line.strip()!r:.80}"
                ) from None
        raise InputError(f"{path}: the rows from line {rows[0][0]} mix their separators") from None
    numbers = table["numbers"]
    occupancies = numbers[:, 3] if len(columns) > 4 else None
    return XyzFrame(numbers[:, :3], table["species"], occupancies, box)


def _columns(path: Path, properties: str) -> list[int]:
    """Those of the species, x, y, z, and the occupancy if there is one."""
    starts, column = {}, 0
    for name, width in re.findall(r"([^:]+):[a-z]:(\d+)", properties.lower()):
        starts[name], column = column, column + int(width)
    species = next((starts[name] for name in ("species", "element", "z") if name in starts), None)
    if species is None or "pos" not in starts:
        raise InputError(f"{path}: Properties must name species and pos, unlike {properties!r}")
    occupancy = [starts["occupancy"]] if "occupancy" in starts else []
    return [species, *range(starts["pos"], starts["pos"] + 3), *occupancy]


def _box(keys: dict[str, str], periodic: bool | None, where: str) -> np.ndarray | None:
    if periodic is None:
        flags = {flag[0] in "Tt1" for flag in re.findall(r"\w+", keys.get("pbc", "T"))}
        if len(flags) > 1:
            raise InputError(
                f"{where}: pbc={keys['pbc']!r} is periodic along some axes only. Choose "
                "--boundary periodic or --boundary free"
            )
        periodic = "lattice" in keys and True in flags
    if not periodic:
        return None
    try:
        vectors = np.array(re.findall(r"[^\s,\[\]]+", keys["lattice"]), float).reshape(3, 3)
    except (KeyError, ValueError):
        raise InputError(f'{where}: expected Lattice="…" with nine numbers, or --box') from None
    return cell_as_box(vectors, where)


def without_rounding(vectors: np.ndarray) -> np.ndarray:
    """Right angles leave 1e-17 in place of 0."""
    return np.where(np.abs(vectors) > 1e-9 * np.abs(vectors).max(), vectors, 0)


def cell_as_box(vectors: np.ndarray, where: str) -> np.ndarray | None:
    """A file's cell, with its vectors as rows."""
    try:
        return periodic_box(without_rounding(vectors))
    except InputError as error:
        raise InputError(
            f"{where}: {error}. --boundary free takes the atoms as one particle"
        ) from None

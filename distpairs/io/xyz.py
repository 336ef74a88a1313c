"""XYZ and extended XYZ files, of one frame or many."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.cells import find_dialect, is_row
from distpairs.io.paths import open_text, require_text

_KEY = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
PERIODIC = (True,) * 3


class Frame(NamedTuple):
    """As the reader of any format of structures gives it."""

    positions: np.ndarray
    columns: dict[str, np.ndarray]  # for a `Topology`
    cell: np.ndarray | None = None  # its vectors, unchecked
    periodic: tuple[bool, ...] = (False,) * 3  # along each of those, if the file says so
    is_measured: bool = False  # so that the cell is a crystal's, and no simulation's


class Place(NamedTuple):
    """Where a frame starts."""

    offset: int = 0
    line: int = 1


class _Lines(NamedTuple):
    """Those of a frame, with their numbers."""

    number: int
    comment: str
    rows: list[tuple[int, str]]


def read_xyz(path: Path) -> Iterator[Frame]:
    with open_text(path) as stream:
        yield from (_frame(path, lines) for lines in _frames(path, stream))


def places_in(path: Path) -> list[Place]:
    with open_text(path) as stream:
        ends = [Place(stream.tell(), lines.rows[-1][0] + 1) for lines in _frames(path, stream)]
    return [Place(), *ends][:-1]


def frame_at(path: Path, stream: TextIO, place: Place) -> Frame:
    if stream.tell() != place.offset:  # or gzip would start again
        stream.seek(place.offset)
    return _frame(path, next(_frames(path, stream, place.line)))


def warn_of_torn_frame(path: object, whole: int) -> None:
    warn(f"{path} ends in the middle of frame {whole + 1:,}, which is left out")


def _frames(path: Path, stream: TextIO, first_line: int = 1) -> Iterator[_Lines]:
    lines, count, whole = enumerate(iter(stream.readline, ""), first_line), 0, 0
    for number, line in lines:
        require_text(path, line)
        if not is_row(line):
            continue
        if not (stated := re.fullmatch(r'[\s"]*(\d+)[\s",;|]*(#.*\n?)?', line)):
            raise InputError(
                f"{path}, line {number}: expected the number of atoms in a frame, "
                f"not {line.strip()!r:.60}"
                + (f". Has the frame above more than {count}?" if count else "")
            )
        count, comment = int(stated[1]), next(lines, (0, ""))[1]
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
    return line.lstrip()[:1].isalnum() or is_row(line)  # the first test is the quicker


def _frame(path: Path, lines: _Lines) -> Frame:
    keys = {key.lower(): "".join(value) for key, *value in _KEY.findall(lines.comment)}
    places = _columns(path, keys.get("properties") or "species:S:1:pos:R:3")
    record = np.dtype([("names", "U8"), ("numbers", float, len(places) - 1)])
    try:
        table = np.loadtxt([row for _, row in lines.rows], record, usecols=places, ndmin=1)
        if not np.isfinite(table["numbers"]).all() or re.search('[",;|]', table["names"][0]):
            raise ValueError
    except ValueError:
        table = np.array(list(_by_cell(path, lines.rows, places)), record)
    columns, numbers = {"names": table["names"]}, table["numbers"]
    columns |= {"occupancies": numbers[:, 3]} if len(places) > 4 else {}
    if "lattice" not in keys:
        return Frame(numbers[:, :3], columns)
    try:
        cell = np.array(re.findall(r"[^\s,\[\]]+", keys["lattice"]), float).reshape(3, 3)
    except ValueError:
        raise InputError(f"{path}, line {lines.number + 1}: a Lattice is nine numbers") from None
    periodic = tuple(flag[0] in "Tt1" for flag in re.findall(r"\w+", keys.get("pbc", "T T T")))
    return Frame(numbers[:, :3], columns, without_rounding(cell), periodic)


def _by_cell(path: Path, rows: list[tuple[int, str]], places: list[int]) -> Iterator[tuple]:
    dialect = find_dialect([line for _, line in rows[:200]])
    for number, line in rows:
        cells = dialect.split(line)
        values = [dialect.number(cells[k]) for k in places[1:] if k < len(cells)]
        if len(cells) <= max(places) or not all(map(math.isfinite, values)):
            raise InputError(
                f"{path}, line {number}: expected a species and three finite coordinates, "
                f"not {line.strip()!r:.80}"
            )
        yield cells[places[0]], values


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


def without_rounding(vectors: np.ndarray) -> np.ndarray:
    """Right angles leave 1e-17 in place of 0."""
    return np.where(np.abs(vectors) > 1e-9 * np.abs(vectors).max(), vectors, 0)

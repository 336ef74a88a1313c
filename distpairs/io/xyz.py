"""The atoms and the cell of a frame of an XYZ or extended XYZ file."""

import math
import re
from collections.abc import Iterator

import numpy as np

from distpairs.base.units import ANGSTROMS, length_in
from distpairs.io.cells import find_dialect
from distpairs.io.elements import SYMBOLS
from distpairs.io.frames import PERIODIC, Frame, LineError, vectors_from, without_rounding

_KEY = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# i-PI writes "# CELL(abcABC): 10 10 10 90 90 90 … positions{angstrom} cell{angstrom}".
_IPI_CELL = re.compile(r"CELL[({\[]abcABC[)}\]]:((?:\s+\S+){6})")
_IPI_UNIT = re.compile(r"\b(positions|x_centroid|cell)\{(\w*)\}")
_SAID_UNIT = re.compile(  # as in "units=bohr" or "coordinates in nm"
    r"(?i)(?:^|\b(?:units?|coord\w*|positions?|geometry)\W+(?:(?:are|in)\W+)*)(bohr|nm\b|nanometer)"
)
_BY_NUMBER = {str(number): symbol for number, symbol in enumerate(SYMBOLS, 1)}


def parse(comment: str, rows: list[str]) -> Frame:
    keys = {key.lower(): "".join(value) for key, *value in _KEY.findall(comment)}
    if not (places := _places(keys.get("properties") or "species:S:1:pos:R:3")):
        raise LineError("Properties must name species and pos", comment)
    record = np.dtype([("names", "U8"), ("numbers", float, len(places) - 1)])
    try:
        table = np.loadtxt(rows, record, usecols=places, ndmin=1)
        if not np.isfinite(table["numbers"]).all() or re.search('[",;|]', table["names"][0]):
            raise ValueError
    except ValueError:
        table = np.array(list(_by_cell(rows, places)), record)
    columns, numbers = {"names": table["names"]}, table["numbers"]
    if "species" not in keys.get("properties", "species").lower():  # but Z
        columns["names"] = np.array([_BY_NUMBER.get(name, name) for name in table["names"]])
    columns |= {"occupancies": numbers[:, 3]} if len(places) > 4 else {}
    units = dict(_IPI_UNIT.findall(comment))
    said = _SAID_UNIT.search(comment)
    unit = units.get("positions", units.get("x_centroid", said and said[1]))
    positions = numbers[:, :3] * (scale := _angstroms(unit))
    if stated := _IPI_CELL.search(comment):
        if units.keys() == {"cell"}:
            raise LineError("i-PI's file must be one of positions", comment)
        sides, angles = np.array(stated[1].split(), float).reshape(2, 3)
        cell = vectors_from([*sides * _angstroms(units.get("cell")), *angles])
        return Frame(positions, columns, cell, PERIODIC)
    if "lattice" not in keys:
        return Frame(positions, columns)
    try:
        cell = np.array(re.findall(r"[^\s,\[\]]+", keys["lattice"]), float).reshape(3, 3)
    except ValueError:
        raise LineError("a Lattice must have nine numbers", comment) from None
    periodic = tuple(flag[0] in "Tt1" for flag in re.findall(r"\w+", keys.get("pbc", "T T T")))
    return Frame(positions, columns, without_rounding(cell) * scale, periodic)


def _angstroms(unit: str | None) -> float:
    """In a stated unit. i-PI's own is the bohr."""
    name = "bohr" if unit in ("", "atomic_unit", "automatic") else length_in(unit or "")
    return ANGSTROMS.get(name or "", 1.0)


def _by_cell(rows: list[str], places: list[int]) -> Iterator[tuple[str, list[float]]]:
    dialect = find_dialect(rows[:200])
    for line in rows:
        cells = dialect.split(line)
        values = [dialect.number(cells[k]) for k in places[1:] if k < len(cells)]
        if len(cells) <= max(places) or not all(map(math.isfinite, values)):
            raise LineError("expected a species and three finite coordinates", line)
        yield cells[places[0]], values


def _places(properties: str) -> list[int]:
    """The columns of the species, x, y, z, and the occupancy if there is one."""
    starts, column = {}, 0
    for name, width in re.findall(r"([^:]+):[a-z]:(\d+)", properties.lower()):
        starts[name], column = column, column + int(width)
    species = next((starts[name] for name in ("species", "element", "z") if name in starts), None)
    if species is None or "pos" not in starts:
        return []
    occupancy = [starts["occupancy"]] if "occupancy" in starts else []
    return [species, *range(starts["pos"], starts["pos"] + 3), *occupancy]

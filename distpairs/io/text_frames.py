"""Frames of GRO files, PDB files and LAMMPS dumps, cut out and mended for MDAnalysis.

Alone, it reads only the first frame of a GRO file, no PDB frames that END divides, and no dump that
states its units or times.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from distpairs.base.errors import InputError
from distpairs.base.units import ANGSTROMS
from distpairs.io.paths import open_text, require_text
from distpairs.io.xyz import warn_of_torn_frame

# Of each of LAMMPS's styles of units. The others are in Å, or reduced.
_LENGTHS = {"electron": "bohr", "nano": "nm", "micro": "μm", "cgs": "cm", "si": "m"}


class TextFrame(NamedTuple):
    above: list[str]
    rows: list[str]  # one for each atom
    below: list[str]
    angstroms: float = 1.0  # in a unit of the lengths that MDAnalysis gives
    periodic: tuple[bool, ...] = (True,) * 3

    @property
    def text(self) -> str:
        return "".join([*self.above, *self.rows, *self.below])


def frame_at(stream: TextIO, form: str, first: TextFrame | None = None) -> TextFrame | None:
    """The next frame, with what only the `first` states. A torn one raises EOFError."""
    return FORMATS[form](iter(stream.readline, ""), first)


def first_frame(path: Path, form: str) -> TextFrame:
    with open_text(path) as stream, suppress(EOFError):
        require_text(path, stream.read(100))
        stream.seek(0)
        with _naming(path, 0):
            if frame := frame_at(stream, form):
                return frame
    raise InputError(f"{path} has no whole frame")


def starts_in(path: Path, form: str, first: TextFrame) -> list[int]:
    """Of the whole frames."""
    starts = [0]
    with open_text(path) as stream:
        try:
            while True:
                with _naming(path, len(starts) - 1):
                    if not frame_at(stream, form, first if starts[1:] else None):
                        break
                starts.append(stream.tell())
        except EOFError:
            warn_of_torn_frame(path, len(starts) - 1)
    return starts[:-1]


def places_of_types(frame: TextFrame, known: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """An order of a dump's atoms that gives them their `known` types; None if they have those.

    Monte Carlo swaps of types are swaps of places.
    """
    columns = frame.above[-1].split()[2:]
    if (name := next((name for name in known if name in columns), None)) is None:
        return None
    wanted = columns.index("id"), columns.index(name)
    table = np.loadtxt(frame.rows, "i8, U16", usecols=wanted, ndmin=1)
    now, then = table["f1"][table["f0"].argsort()], known[name]
    now = np.strings.capitalize(now) if name == "element" else now
    if not len(changed := np.flatnonzero((now != then) & (then != ""))):
        return None
    order = np.arange(len(now))
    order[changed[then[changed].argsort()]] = changed[now[changed].argsort()]
    if (now[order] != then)[changed].any():
        raise InputError(f"the number of atoms of each {name} has changed, and must stay the same")
    return order


@contextmanager
def _naming(path: Path, frame: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, frame {frame + 1}: {error}") from None


def _take(lines: Iterator[str], count: int) -> list[str]:
    if len(taken := list(islice(lines, count))) < count:
        raise EOFError
    return taken


def _count(line: str) -> int:
    if not line.endswith("\n"):
        raise EOFError
    if not line.strip().isdecimal():
        raise InputError(f"expected the number of atoms, not {line.strip()!r:.60}")
    return int(line)


def _gro(lines: Iterator[str], first: TextFrame | None) -> TextFrame | None:
    above = list(islice(lines, 2))
    if not "".join(above).strip() and not any(map(str.strip, lines)):
        return None
    *rows, box = _take(lines, _count("".join(above[1:])) + 1)
    if first and not box.endswith("\n") and len(box) < len(first.below[0].rstrip()):
        raise EOFError
    return TextFrame(above, rows, [box])


def _pdb(lines: Iterator[str], first: TextFrame | None) -> TextFrame | None:
    cell, rows = first.above if first else [], list[str]()
    for line in lines:
        if line.startswith(("ATOM", "HETATM")):
            rows.append(line)
        elif line.startswith("CRYST1"):
            cell = [line]
        elif line.startswith("MODEL") and rows:
            raise InputError("it has no ENDMDL before the next MODEL")
        elif line.startswith("END") and rows:
            return TextFrame(cell, rows, [])
    if rows and first and (len(rows) < len(first.rows) or len(rows[-1].rstrip()) < 54):
        raise EOFError
    return TextFrame(cell, rows, []) if rows else None


def _dump(lines: Iterator[str], first: TextFrame | None) -> TextFrame | None:
    angstroms = first.angstroms if first else 1.0
    if (item := next(filter(str.strip, lines), None)) is None:
        return None
    while item.split() in (["ITEM:", "UNITS"], ["ITEM:", "TIME"]):
        value, item = _take(lines, 2)
        angstroms = ANGSTROMS.get(_LENGTHS.get(value.strip(), ""), angstroms)
    above = [item, *_take(lines, 8)]
    if not (above[0].startswith("ITEM: TIMESTEP") and "NUMBER OF ATOMS" in above[2]):
        raise InputError(f"expected a TIMESTEP and a NUMBER OF ATOMS, from {item.strip()!r:.60}")
    rows = _take(lines, _count(above[3]))
    if first and rows and not rows[-1].endswith("\n"):  # perhaps within the last number
        raise EOFError
    if "abc" in above[4]:
        raise InputError("its cell is a general one: dump it with `triclinic/general no`")
    if "id" not in above[8].split():
        raise InputError("it has no column id, by which to follow its atoms")
    periodic = tuple(not set(flag) <= set("fsm") for flag in above[4].split()[-3:])
    return TextFrame(above, rows, [], angstroms, periodic)


FORMATS: dict[str, Callable[[Iterator[str], TextFrame | None], TextFrame | None]] = {
    "GRO": _gro,
    "PDB": _pdb,
    "ENT": _pdb,
    "LAMMPSDUMP": _dump,
}

"""What MDAnalysis must be told of LAMMPS's dumps and data files, and the atoms of a dump."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from distpairs.base.errors import InputError, warn
from distpairs.io.text_frames import TextFrame
from distpairs.pairs.points import require_finite

# The columns of a data file's atoms, from LAMMPS's manual. Image flags may follow, and for
# three styles other numbers.
_STYLES = {
    "full": "id resid type charge x y z",
    **dict.fromkeys(["molecular", "bond", "angle"], "id resid type x y z"),
    **dict.fromkeys(["atomic", "hybrid", "spin"], "id type x y z"),
    **dict.fromkeys(["charge", "dipole"], "id type charge x y z"),
    **dict.fromkeys(["sphere", "ellipsoid", "peri", "body"], "id type - - x y z"),
    **dict.fromkeys(["line", "tri", "bpm/sphere"], "id resid type - - x y z"),
    "template": "id resid - - type x y z",
    "electron": "id type charge - - x y z",
    "dpd": "id type - x y z",
    "sph": "id type - - - x y z",
}
_VECTORS = ["avec"], ["bvec"], ["cvec"]


def atom_style(frame: TextFrame) -> str:
    """The columns of a data file: by the comment of its Atoms, or else by its number of types."""
    comment = re.sub(r"/(kk|omp)\b\S*", "", frame.above[-1].partition("#")[2]).split()
    table = np.loadtxt(frame.rows, str, ndmin=2)
    style = comment[0].lower() if comment else ""
    spare = table.shape[1] - len(_STYLES.get(style, "").split())
    if style in _STYLES and (spare in (0, 3) or style in ("hybrid", "spin", "dipole")):
        return _STYLES[style]
    counts = re.findall(r"(?m)^\s*(\d+)\s+(atom types|bonds)", "".join(frame.above))
    stated = {name: int(number) for number, name in counts}
    count = stated.get("atom types", 0)
    readings = {}  # the types that each style would give
    for name in ["full", "molecular"] + ["atomic", "charge", "sphere"] * (not stated.get("bonds")):
        columns = _STYLES[name].split()
        if table.shape[1] - len(columns) in (0, 3):
            types = table[:, columns.index("type")]
            if all(t[0].isalpha() or (t.isdigit() and 0 < int(t) <= count) for t in set(types)):
                readings[name] = types
    readings = {k: types for k, types in readings.items() if len(set(types)) == count} or readings
    if len({types.tobytes() for types in readings.values()}) != 1:
        raise InputError(
            "it does not say which column holds the types: write its atom_style after Atoms, "
            f"as in 'Atoms # {next(iter(readings), 'full')}'"
        )
    return _STYLES[next(iter(readings))]


def with_bounds(frame: TextFrame) -> tuple[TextFrame, np.ndarray | None]:
    """A data file with LAMMPS's default bounds where it has none, and any general cell."""
    vectors = sorted((w[3], w[:3]) for w in map(str.split, frame.above) if w[3:4] in _VECTORS)
    defaults = [f"-0.5 0.5 {axis}lo {axis}hi\n" for axis in "xyz"]  # which later lines overrule
    cell = np.array([numbers for _, numbers in vectors], float) if vectors else None
    return frame._replace(above=[*defaults[0 if vectors else 2 :], *frame.above]), cell


def names_of(frame: TextFrame) -> list[str]:
    """Of a dump's columns."""
    return frame.above[-1].split()[2:]


def plain(frame: TextFrame) -> TextFrame:
    """As MDAnalysis takes it: with ids, with types, and with a unit cube for a general cell."""
    names, above, rows = names_of(frame), frame.above[:-1], frame.rows
    if "type" not in names:
        names = ["type" if name == "typelabel" else name for name in names]
    if "id" not in names:
        names, rows = ["id", *names], [f"{k} {row}" for k, row in enumerate(rows, 1)]
    if "abc" in above[4]:
        above = [*above[:4], "ITEM: BOX BOUNDS pp pp pp\n", *["0 1\n"] * 3]
    return frame._replace(above=[*above, f"ITEM: ATOMS {' '.join(names)}\n"], rows=rows)


def in_general_cell(frame: TextFrame, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions that `plain` gave, and the three vectors, which may point any way."""
    cell = np.loadtxt(frame.above[5:8], usecols=range(3))
    first = next(name for name in ("x", "xs", "xu", "xsu") if name in names_of(frame))
    return positions @ cell if "s" in first else positions, cell


def drop_defaults(universe: Any, frame: TextFrame, path: Path) -> None:
    """MDAnalysis makes up masses, and LAMMPS calls each type C until it is told the elements."""
    atoms, has_masses = universe.atoms, "mass" in names_of(frame)
    if not has_masses:
        universe.del_TopologyAttr("masses")
    if set(getattr(atoms, "elements", "")) == {"C"} and (has_masses or len(set(atoms.types)) > 1):
        universe.del_TopologyAttr("elements")
        if not has_masses:
            warn(f"{path} calls every type C, as LAMMPS does by default, so types are kept apart")


def _column(frame: TextFrame, name: str) -> np.ndarray:
    """In the order of the ids."""
    wanted = [names_of(frame).index(one) for one in ("id", name)]
    table = np.loadtxt(frame.rows, "i8, U16", usecols=wanted, ndmin=1)
    column = table["f1"][table["f0"].argsort()]
    return np.strings.capitalize(column) if name == "element" else column


def kinds_of(frame: TextFrame) -> np.ndarray:
    """The types or elements of a `plain` frame's atoms, in the order of their ids."""
    name = next((name for name in ("type", "element") if name in names_of(frame)), None)
    return _column(frame, name) if name and frame.rows else np.full(len(frame.rows), "1")


def roster(frames: Iterable[TextFrame]) -> TextFrame:
    """A frame with a place for each atom of any of these: the most that each type ever has."""
    most: dict[str, list[str]] = {}
    for frame in map(plain, frames):
        names = names_of(frame)
        ids = [int(row.split()[names.index("id")]) for row in frame.rows]
        ordered, kinds = np.array(frame.rows, object)[np.argsort(ids)], kinds_of(frame)
        for kind in set(kinds.tolist()):
            most[kind] = max(most.get(kind, []), ordered[kinds == kind].tolist(), key=len)
    rows = [f"{row.rstrip()}\n" for kind in sorted(most) for row in most[kind]]
    names = ["-" if name in ("id", "mol") else name for name in names]
    above = [
        *frame.above[:3],
        f"{len(rows)}\n",
        *frame.above[4:-1],
        f"ITEM: ATOMS {' '.join(names)}",
    ]
    return frame._replace(above=above, rows=rows)


class Places(NamedTuple):
    """What a topology of LAMMPS's says of its atoms, by the names of a dump's columns."""

    columns: dict[str, np.ndarray]
    has_molecules: bool
    is_roster: bool = False

    @classmethod
    def of(cls, universe: Any, is_roster: bool = False) -> Self | None:
        """Another program's topology, which names its atoms, has types of its own."""
        if universe is None or hasattr(atoms := universe.atoms, "names"):
            return None
        names = {"type": "types", "element": "elements", "mol": "resids"}
        columns = {k: getattr(atoms, v).astype(str) for k, v in names.items() if hasattr(atoms, v)}
        has_molecules = len(universe.residues) > 1 or len(getattr(atoms, "bonds", ())) > 0
        return cls(columns, has_molecules, is_roster)

    def filled(self, frame: TextFrame, positions: np.ndarray) -> np.ndarray:
        """The positions, each in a place of its type. Swaps of types are swaps of places.

        Of a roster, the places that are left over hold NaN.
        """
        has_ids, frame = "id" in names_of(frame), plain(frame)
        present = [name for name in self.columns if name in names_of(frame)]
        if not (name := next((name for name in present if name != "mol"), "type" * self.is_roster)):
            return positions
        now, then = kinds_of(frame), self.columns[name]
        if self.is_roster:
            require_finite(positions, "a coordinate")
            filled = np.full((len(then), 3), np.nan)
            for kind in set(now.tolist()):
                own = positions[now == kind]
                filled[np.flatnonzero(then == kind)[: len(own)]] = own
            return filled
        if now[0][0].isdigit() != then[0][:1].isdigit():  # one has numbers, and the other labels
            return positions
        if by_molecule := not has_ids and "mol" in present:
            now, then = _column(frame, "mol") + " " + now, self.columns["mol"] + " " + then
        if not len(changed := np.flatnonzero((now != then) & (then != ""))):
            return positions
        order = np.arange(len(now))
        order[changed[then[changed].argsort()]] = changed[now[changed].argsort()]
        if (now[order] != then)[changed].any():
            raise InputError(
                f"the number of atoms of each {name} has changed, and must stay the same"
            )
        if self.has_molecules and not by_molecule:
            raise InputError("atoms of its molecules have changed their types, or it has no ids")
        return positions[order]
